"""Baskets as lines of items. Spaces part the items, but in a line that starts with a tab, tabs do."""

import re
from collections.abc import Iterable, Sequence
from itertools import dropwhile
from pathlib import Path

from aislemap.errors import BadInputError
from aislemap.formats.arguments import many
from aislemap.formats.compression import open_text
from aislemap.formats.table_options import TableOptions

_ORDERS = ("order_id", "order_number", "invoice_no", "invoice", "transaction_id", "transaction", "basket_id", "basket")
_ITEMS = ("item_id", "product_id", "sku", "stock_code", "product", "item_name", "product_name", "lineitem_name")
_ORDER_ALIASES = {"order": (*_ORDERS, "name"), "item": _ITEMS}  # `name` is Shopify's
_NOT_TEXT = (".parquet", ".xlsx", ".xlsm", ".xls", ".ods")
_PREAMBLE = re.compile(r"@[A-Z_]+(?:=|\s*$)|[#%](?:\s|$)|\s*$")  # as in SPMF's files


def as_lines(baskets: Iterable[str | Iterable[object]]) -> list[str]:
    """A basket is a line, or a list of its items."""
    return [
        basket if isinstance(basket, str) else "".join(f"\t{' '.join(str(item).split())}" for item in basket)
        for basket in many(baskets, "baskets")
    ]


def items_of(line: str) -> list[str]:
    return [item for cell in line.split("\t") if (item := cell.strip())] if line.startswith("\t") else line.split()


def read_baskets(path: Path, options: TableOptions) -> list[str]:
    """From a file of a basket a line, or a table with a row for each item of an order."""
    if options.columns or path.suffix.lower() in _NOT_TEXT:
        return _orders(path, options)
    with open_text(path, options.encoding) as text:
        lines = list(dropwhile(_PREAMBLE.match, map(str.strip, text)))
    if not lines:
        raise BadInputError(f"{path} is empty")
    if "\0" in lines[0]:
        raise BadInputError(f"{path} is not {options.encoding} text: save it as UTF-8, or name its encoding")
    if any(map(_is_header_of_orders, lines[:10])):
        return _orders(path, options)
    if _splits_by_tabs(lines[:1000]):
        firsts = [line.partition("\t")[0] for line in lines if line.count("\t") == 1]
        if len(firsts) == len(set(firsts)) == len(lines) > 2 and any(map(str.isdigit, firsts[-1])):
            raise BadInputError(f"each line of {path} seems to start with its own ID and a tab: keep only the items")
        return [f"\t{line}" for line in lines]
    if _splits_by_punctuation(lines):
        raise BadInputError(
            f"{path} seems to split its items by commas or semicolons: split them by spaces or tabs. "
            "For a table with a row for each item of an order, give --column order=HEADER --column item=HEADER"
        )
    return lines


def _is_header_of_orders(line: str) -> bool:
    names = {re.sub(r"[\W_]", "", cell.lower()) for cell in re.split(r"[,;|\t:]", line)}
    return all(
        not names.isdisjoint(header.replace("_", "") for header in (name, *aliases))
        for name, aliases in _ORDER_ALIASES.items()
    )


def _orders(path: Path, options: TableOptions) -> list[str]:
    import polars as pl

    from aislemap.formats.tables import Columns, read_batches

    batches = read_batches(path, Columns(["order", "item"], aliases=_ORDER_ALIASES), options)
    rows = pl.concat(batch.select("order", "item").drop_nulls() for batch in batches)
    items = ("\t" + pl.col("item").str.replace_all(r"\s+", " ")).str.join("")
    return rows.group_by("order", maintain_order=True).agg(items=items)["items"].to_list()


def _splits_by_tabs(lines: Sequence[str]) -> bool:
    """As in `whole milk<tab>bread`: a cell holds a space, and few lines are parted by spaces alone."""
    cells = {cell.strip() for line in lines if "\t" in line for cell in line.split("\t")}
    spaced = sum(" " in line and "\t" not in line and line not in cells for line in lines)
    return any(" " in cell for cell in cells) and spaced < sum("\t" in line for line in lines)


def _splits_by_punctuation(lines: Sequence[str]) -> bool:
    """As in `1,2` or `a, b`, where no space parts two items by itself, or in most lines as in `whole milk,bread`."""
    several = [line for line in lines[:1000] if re.search(r"[\s,;|]", line)]
    if 2 * sum(bool(re.search(r"[^\d\s][,;|]|[,;|][^\d\s]", line)) for line in several) > len(several):
        return True
    words = (word for line in lines for word in line.split()[:-1])
    return bool(re.search("[,;|]", "".join(several))) and all(word.endswith((",", ";", "|")) for word in words)
