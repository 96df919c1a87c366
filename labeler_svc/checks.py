"""What the labeler demands of its input."""

import re

import numpy as np
import polars as pl

from aislemap.errors import BadInputError
from aislemap.ports.labeler import ITEM_ID, ITEM_SCHEMA
from aislemap.ports.stores import STORE_NAME
from labeler_svc.segments import fixed_width

is_store = re.compile(STORE_NAME).fullmatch


def check_store(store: str) -> None:
    if not is_store(store):
        raise BadInputError("a store's name is up to 64 lower-case letters, digits, dots, - and _")


def checked_items(items: pl.DataFrame) -> pl.DataFrame:
    """The items in ITEM_SCHEMA, sorted by ID, each once as its last row has it."""
    if missing := [name for name in ITEM_SCHEMA if name not in items.columns]:
        raise BadInputError(f"the items lack the column {', '.join(missing)}")
    items = items.select(ITEM_SCHEMA.names()).cast(ITEM_SCHEMA)
    if any(column.has_nulls() for column in items.drop("attributes")):
        raise BadInputError("every item needs an ID, a category and a label")
    if not items["item_id"].str.contains(f"^{ITEM_ID}$").all():
        raise BadInputError("an item ID is up to 64 ASCII characters, with no spaces")
    ids = fixed_width(items["item_id"])
    order = ids.argsort(kind="stable")  # faster than Polars' sort of texts
    ids = ids[order]
    is_last = np.append(ids[1:] != ids[:-1], True)[: len(ids)]
    return items[pl.Series(order[is_last])]
