"""Tells crawlers by their user agent, from the list in the package crawler-user-agents."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import msgspec
import polars as pl

from extractor_svc.distinct import Numbering

# The list also matches these in the agents of people's apps and browsers, and of a CDN that passes their requests on.
_NOT_CRAWLERS = {"^curl", "okhttp", "HttpUrlConnection", "Sonic", "Sogou", "Viber", "Amazon CloudFront"}
_IN_THEIR_PLACE = ["Sogou [a-zA-Z ]*[sS]pider"]
_PATTERN_SIGNS = set("[]()|^$*+?.")


class _Entry(msgspec.Struct):
    pattern: str


def are_crawlers(agents: pl.Series) -> pl.Series:
    """Each distinct agent is judged once."""
    numbers, firsts = Numbering().of(agents)
    if ((distinct := agents.gather(firsts)) == "").all():
        return agents != ""
    # IIS writes a plus for a space, and CloudFront an escape.
    texts = distinct.str.replace_many(["%2520", "%20", "+"], [" "])
    words, pattern = _signs()
    return (texts.str.contains_any(words) | texts.str.contains(pattern)).gather(numbers)


@cache
def _signs() -> tuple[list[str], str]:
    """The plain words, which need no pattern to be compiled, and one pattern of the rest."""
    # Importing the package would parse all of the list's examples and descriptions too.
    package = find_spec("crawleruseragents")
    assert package and package.origin
    entries = msgspec.json.decode(
        Path(package.origin).with_name("crawler-user-agents.json").read_bytes(), type=list[_Entry]
    )
    patterns = [entry.pattern for entry in entries if entry.pattern not in _NOT_CRAWLERS] + _IN_THEIR_PLACE
    plain = {pattern for pattern in patterns if _PATTERN_SIGNS.isdisjoint(pattern.replace(r"\.", ""))}
    return [word.replace("\\", "") for word in plain], "|".join(pattern for pattern in patterns if pattern not in plain)
