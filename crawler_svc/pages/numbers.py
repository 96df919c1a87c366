"""Numbers as pages show them."""

import re
from decimal import Decimal

_PLAIN = re.compile(r"-?\d{1,30}(\.\d{1,30})?([eE][-+]?\d{1,2})?", re.ASCII)
_SHOWN = re.compile(r"([-−]?)[^\w\s]?(\d{1,3}(?:[,.'\s]\d{3}){1,9}(?!\d)|\d{1,30})(?:[.,](\d{1,30}))?", re.ASCII)


def read_number(text: str) -> Decimal | None:
    """The first number in the text: `$1,299.50`, `1.299,50 €` and `1 299,5` are the same."""
    if _PLAIN.fullmatch(text):
        return Decimal(text)
    found = _SHOWN.search(" ".join(text.split()))
    if not found:
        return None
    sign, whole, fraction = found.groups()
    # A lone point is a decimal one, even before three digits.
    digits = whole if not fraction and re.fullmatch(r"\d+\.\d+", whole) else re.sub(r"\D", "", whole)
    return Decimal(f"{'-' if sign else ''}{digits}{'.' + fraction if fraction else ''}")
