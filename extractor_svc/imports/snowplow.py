"""Snowplow's enriched events: the TSV that Enrich writes, or a warehouse's export with a column an entity."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats.compression import open_text
from aislemap.formats.tables import ROW, Columns
from aislemap.formats.times import read_times
from extractor_svc.imports.actions import ACTION_SCHEMA, NO, PAGE, UNDECIDED, YES, as_actions, cells

SIGN = "collector_tstamp"
COLUMNS = Columns((SIGN, "event"), aliases={"subscriber": ["user_id"]})
FIELDS = 131
_POSITIONS = {
    "collector_tstamp": 4, "event": 6, "user_id": 13, "domain_userid": 16, "network_userid": 18, "page_url": 30,
    "contexts": 53, "unstruct_event": 59, "ti_orderid": 68, "ti_sku": 69, "ti_name": 70, "ti_category": 71,
    "useragent": 78, "derived_tstamp": 125,
}  # fmt: skip
_CHUNK_CHARACTERS = 32 << 20
_SPLIT_ROWS = 5000  # a split line takes 2 KB, however short it is
_KINDS = {"product_view": "view", "list_view": "list", "add_to_cart": "cart", "transaction": "purchase"}
_ANSWERS = {"allow_all": YES, "implicit_consent": UNDECIDED, "pending": UNDECIDED, "expired": UNDECIDED}
_PROFILING_SCOPE = re.compile("market|advert|target|personali|profil", re.IGNORECASE)
_VENDOR = "com_snowplowanalytics_snowplow_"
_PAGE_EVENT, _ITEM_EVENT = "page_view", "transaction_item"
_READ_ENTITIES = ("add_to_cart", "ecommerce_", "gdpr", "consent_")
_DETAILS = pl.Schema(
    {"position": pl.UInt32()}
    | {name: ACTION_SCHEMA[name] for name in ("kind", "item_id", "title", "category", "order_id", "declined", "answer")}
)

_Entities = Mapping[str, list[dict[str, Any]]]
"""An event's data and contexts by their schema's name, with keys in lower case and without underscores."""


def tsv_batches(path: Path, encoding: str, subscriber: str) -> Iterator[pl.DataFrame]:
    """The fields that `actions` reads. A line with too few is left with none."""
    if subscriber not in _POSITIONS:
        raise BadInputError("Snowplow's subscriber is user_id, domain_userid or network_userid")
    done = 0
    with open_text(path, encoding) as text:
        while lines := text.readlines(_CHUNK_CHARACTERS):
            rows = pl.DataFrame({"fields": pl.Series(lines).str.strip_chars_end("\r\n")}).with_row_index(ROW, done + 1)
            done += len(lines)
            parts = rows.filter(pl.col("fields") != "").iter_slices(_SPLIT_ROWS)
            yield pl.concat(map(_read_fields, [rows.clear(), *parts])).with_columns(subscriber=subscriber)


def _read_fields(lines: pl.DataFrame) -> pl.DataFrame:
    fields = pl.col("fields")
    whole = pl.when(fields.str.count_matches("\t", literal=True) == FIELDS - 1).then(fields)
    return lines.with_columns(whole.str.split("\t")).select(
        ROW, *(fields.list.get(at - 1).replace("", None).alias(name) for name, at in _POSITIONS.items())
    )


def actions(rows: pl.DataFrame, origin: str) -> pl.DataFrame:
    described = [name for name in rows.columns if name.startswith(("contexts", "unstruct_event"))]
    numbered = rows.select("event", ROW, *described, pl.col("^ti_.*$")).with_row_index("position")
    is_bare = pl.all_horizontal(
        pl.col("event").ne_missing(_ITEM_EVENT), *(pl.col(name).is_null() for name in described)
    )
    bare = numbered.filter(is_bare).select(
        "position", kind=pl.when(pl.col("event") == _PAGE_EVENT).then(pl.lit(PAGE)), declined=pl.lit(False)
    )
    found: list[tuple[object, ...]] = []
    for row in numbered.filter(~is_bare).iter_rows(named=True):
        try:
            found += _details(row, _entities(row, described))
        except (msgspec.DecodeError, RecursionError, LookupError, TypeError, AttributeError) as error:
            raise BadInputError(f"{origin}, line {row[ROW]}: its contexts or data are not Snowplow's JSON") from error
    details = pl.concat([pl.DataFrame(found, _DETAILS, orient="row", strict=False), bare], how="diagonal")
    details = details.sort("position", maintain_order=True)
    events = pl.DataFrame(
        {
            "line": rows[ROW],
            "subscriber": cells(rows, "subscriber", "domain_userid"),
            "device": cells(rows, "domain_userid"),
            "start": read_times(cells(rows, "derived_tstamp", SIGN), origin),
            "url": cells(rows, "page_url"),
            "agent": cells(rows, "useragent"),
        }
    )
    return as_actions(events[details["position"]].hstack(details))


def _details(row: Mapping[str, Any], entities: _Entities) -> Iterator[tuple[object, ...]]:
    """At least one row of _DETAILS, and one for each item."""
    kind, order_id, items = PAGE if row["event"] == _PAGE_EVENT else None, None, []
    if row["event"] == _ITEM_EVENT:
        kind, order_id = "purchase", row.get("ti_orderid")
        items = [{"id": row.get("ti_sku"), "name": row.get("ti_name"), "category": row.get("ti_category")}]
    elif entities["add_to_cart"]:
        kind, items = "cart", [item | {"id": item.get("sku")} for item in entities["add_to_cart"]]
    elif action := entities["ecommerce_snowplow_ecommerce_action"]:
        kind, items = _KINDS.get(action[0].get("type", "")), entities["ecommerce_product"]
        order_id = next((order.get("transactionid") for order in entities["ecommerce_transaction"]), None)
    declined = any(basis.get("basisforprocessing", "").lower() != "consent" for basis in entities["gdpr"])
    answer = _answer(entities)
    for item in items or [{}]:
        yield row["position"], kind, item.get("id"), item.get("name"), item.get("category"), order_id, declined, answer


def _answer(entities: _Entities) -> str | None:
    for choice in entities["consent_preferences"]:
        if choice.get("eventtype") == "allow_selected":
            return YES if any(map(_PROFILING_SCOPE.search, choice.get("consentscopes") or ())) else NO
        return _ANSWERS.get(choice.get("eventtype", ""), NO)
    return NO if entities["consent_withdrawn"] else YES if entities["consent_granted"] else None


def _entities(row: Mapping[str, Any], columns: list[str]) -> _Entities:
    entities = defaultdict[str, list[dict[str, Any]]](list)
    for column in filter(row.get, columns):
        value = msgspec.json.decode(row[column])
        is_enveloped = column in ("contexts", "unstruct_event")
        value = value["data"] if is_enveloped else value
        for one in value if isinstance(value, list) else [value]:
            schema, data = (one["schema"], one["data"]) if is_enveloped else (column, one)
            if name := _name(schema):
                entities[name].append({key.replace("_", "").lower(): field for key, field in data.items()})
    return entities


@cache
def _name(schema: str) -> str:
    """One name for iglu:com.snowplowanalytics.snowplow/gdpr/jsonschema/1-0-0 and its column; none if unread."""
    found = re.search(f"{_VENDOR}(.+?)(?:_jsonschema)?(?:_[0-9]+)+$", re.sub("[./-]", "_", schema))
    return found[1] if found and found[1].startswith(_READ_ENTITIES) else ""
