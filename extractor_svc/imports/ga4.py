"""Google Analytics 4's BigQuery export: nested as BigQuery writes it, or flattened by a query."""

import re
from itertools import chain

import msgspec
import numpy as np
import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats.categories import join_path
from aislemap.formats.tables import ROW, Columns
from aislemap.formats.times import read_times
from extractor_svc.imports.actions import PAGE, as_actions, cells

SIGN = "user_pseudo_id"
COLUMNS = Columns(("event_name", "event_timestamp"), aliases={"subscriber": ["user_id"]})
_KINDS = {
    "view_item": "view",
    "view_item_list": "list",
    "add_to_cart": "cart",
    "purchase": "purchase",
    "page_view": PAGE,
}
_CONSENT, _NO = "(?:analytics|ads?)_storage", "(?i:no|denied|false)"
_NOT_SET = "(not set)"


class _Item(msgspec.Struct):
    item_id: str | int | None = None
    item_name: str | None = None
    item_category: str | None = None
    item_category2: str | None = None
    item_category3: str | None = None


_ITEMS = msgspec.json.Decoder(list[_Item])
_ITEM_SCHEMA = pl.Schema({"item_id": pl.String, "title": pl.String, "category": pl.String})


def actions(rows: pl.DataFrame, origin: str) -> pl.DataFrame:
    def parameter(key: str) -> pl.Series:
        listed = cells(rows, "event_params")
        listed = listed.set(~listed.str.contains(key, literal=True), None)  # parsing JSON costs far more than a search
        nested = listed.str.json_path_match(f"$[?(@.key == '{key}')].value.string_value")
        return cells(rows, key).fill_null(nested)

    kinds = rows["event_name"].replace_strict(_KINDS, default=None, return_dtype=pl.String)
    declined = cells(rows, "privacy_info").str.contains(f'"{_CONSENT}":\\s*"?{_NO}\\b').fill_null(False)
    for name in filter(re.compile(f"{_CONSENT}$").search, rows.columns):
        declined |= rows[name].str.contains(f"^{_NO}$").fill_null(False)
    order_ids = cells(rows, "ecommerce").str.json_path_match("$.transaction_id").replace(_NOT_SET, None)
    events = pl.DataFrame(
        {
            "line": rows[ROW],
            "subscriber": cells(rows, "subscriber", SIGN),
            "device": cells(rows, SIGN),
            "start": read_times(rows["event_timestamp"], origin),
            "kind": kinds,
            "url": parameter("page_location"),
            "order_id": order_ids.fill_null(parameter("transaction_id")),
            "declined": declined,
        }
    )
    if "items" in rows.columns:
        lists = rows["items"].set(kinds.is_null() | (kinds == PAGE), None)
        # A series of lists of structs is built a row at a time, at ten times the cost.
        found = [_items(text, origin, line) for text, line in zip(lists, rows[ROW], strict=True)]
        items = pl.DataFrame(list(chain.from_iterable(found)), _ITEM_SCHEMA, orient="row")
        events = events[np.repeat(np.arange(len(found)), list(map(len, found)))].hstack(items)
    else:
        flat = {"item_id": "item_id", "title": "item_name", "category": "item_category"}
        events = events.with_columns(cells(rows, name, f"items.{name}").alias(ours) for ours, name in flat.items())
    return as_actions(events.with_columns(pl.col("item_id", "title", "order_id").replace(_NOT_SET, None)))


def _items(text: str | None, origin: str, line: int) -> list[tuple[str | None, ...]]:
    """At least one row of _ITEM_SCHEMA."""
    try:
        items = _ITEMS.decode(text or "[]")
    except msgspec.DecodeError as error:
        raise BadInputError(f"{origin}, line {line}: `items` is not GA4's list of items: {error}") from error
    return [(str(item.item_id or _NOT_SET), item.item_name, _category(item)) for item in items] or [(None, None, None)]


def _category(item: _Item) -> str:
    levels = (item.item_category, item.item_category2, item.item_category3)
    return join_path([level for level in levels if level and level != _NOT_SET])
