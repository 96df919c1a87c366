"""Turns a table of text into stored records: it finds their IDs, and each attribute's type."""

import hashlib
import time
from collections import Counter

import msgspec
import numpy as np
import polars as pl

from aislemap.errors import BadInputError, LimitError
from aislemap.formats import tables
from aislemap.formats.categories import LEVEL_SEPARATOR
from aislemap.formats.headers import column_name
from aislemap.formats.times import fitting_formats, read_times
from aislemap.ports.profile import CATEGORY
from recommender_svc.matching.records import Kind, Records
from recommender_svc.model_files import Model, Texts
from recommender_svc.ragged import Array
from recommender_svc.search.index import Documents, IndexBuilder
from recommender_svc.table_history import NO_VALUE

MAX_ATTRIBUTES = 200
CATALOG_ATTRIBUTES = 30
_ID_COLUMNS = ("id", "item_id", "item", "url")
_NO_INTERESTS = ("link", "image_link", "availability", "inferred")
_MOSTLY = 0.8  # a few cells of "on request" or "#REF!" leave a column of numbers what it is


def with_ids(table: pl.DataFrame) -> pl.DataFrame:
    """A table with no column that names its rows, as a form's results may be, has them named by their content."""
    lines = table.get_column(tables.ROW, default=None)
    table = table.drop(tables.ROW, strict=False)
    if table.is_empty():
        raise BadInputError("there are no records to import")
    if table.width > MAX_ATTRIBUTES:
        raise LimitError(f"records may have {MAX_ATTRIBUTES} attributes at most")
    table = table.rename(lambda name: column_name(name).replace("/", "_"))
    if named := next((name for name in _ID_COLUMNS if name in table.columns), None):
        if table[named].has_nulls():
            place = "" if lines is None else f" on line {lines.filter(table[named].is_null())[0]}"
            raise BadInputError(f"the record{place} has no {named}")
        table = table.with_columns(tables.whole_ids(table[named]))
        return table.rename({named: "id"}).unique("id", keep="last", maintain_order=True)
    rows = table.select(sorted(table.columns)).iter_rows()
    ids = [hashlib.sha256(msgspec.json.encode(row)).hexdigest()[:16] for row in rows]
    return table.with_columns(id=pl.Series(ids)).unique("id", maintain_order=True)


def catalog_table(items: pl.DataFrame) -> pl.DataFrame:
    """The items, with their label as `category` and their commonest attributes."""
    priced = [pl.col("price").cast(pl.String).str.strip_suffix(".0")] if items["price"].count() else []
    items = items.select("store", "attributes", "id", *priced, category="label")
    sample = items["attributes"].drop_nulls().gather_every(items.height // 20_000 + 1)
    counts = Counter(name for attributes in sample for name in msgspec.json.decode(attributes))
    common = (name for name, _ in counts.most_common(CATALOG_ATTRIBUTES))
    names = [name for name in common if name not in (*items.columns, *_NO_INTERESTS) and "/" not in name]
    if not names:
        return items.drop("attributes")
    shape = pl.Struct(dict.fromkeys(names, pl.String))
    return items.with_columns(pl.col("attributes").str.json_decode(shape)).unnest("attributes")


def as_table(records: Records) -> pl.DataFrame:
    columns = {
        name: pl.Series(attribute.values.all(), dtype=pl.String).gather(attribute.value_of)
        for name, attribute in records.attributes.items()
    }
    return pl.DataFrame({"id": pl.Series(records.ids.all(), dtype=pl.String), **columns})


def build(table: pl.DataFrame, old: Records | None, of_catalog: bool = False) -> Model:
    """A record that `old` holds too keeps the time that it first came.

    An ambiguous column is refused in a user's table; in the catalogue, which nobody is there to mend, it stays text.
    """
    table = table.sort("id")
    added = np.full(table.height, time.time_ns() // 1000)
    if old and old.size:
        now = max(int(added.max(initial=0)), int(old.added.max()) + 1)
        added = table["id"].replace_strict(old.ids.all(), old.added, default=now, return_dtype=pl.Int64).to_numpy()
    arrays, kinds = {**Texts.packed("ids", table["id"]), "added": added}, {}
    for column in table.drop("id").fill_null(""):
        values = pl.concat([pl.Series(column.name, [""]), column]).unique().sort()
        value_of = column.cast(pl.Enum(values)).to_physical().cast(pl.Int32).to_numpy()
        kinds[column.name], typed = _typed(values, of_catalog and column.name == CATEGORY, not of_catalog)
        holders = np.bincount(value_of, minlength=len(values))
        own = {**typed, **Texts.packed("values", values), "value_of": value_of, "holders": holders}
        arrays |= {f"{column.name}/{name}": array for name, array in own.items()}
    return Model({"kinds": kinds}, arrays)


def _typed(values: pl.Series, is_path: bool, refuse_ambiguous: bool) -> tuple[Kind, dict[str, Array]]:
    if is_path:
        return "path", {"numbers": values.str.count_matches(LEVEL_SEPARATOR, literal=True).to_numpy() + 1}
    plain = pl.first().str.normalize("NFKC")
    present = values.to_frame().select(pl.when(~plain.str.to_lowercase().is_in(NO_VALUE)).then(plain)).to_series()
    try:
        if (numbers := _numbers(present)).count() > _MOSTLY * present.count():
            return "number", {"numbers": numbers.to_numpy()}
        dated = present.count() and present.str.contains(r"^\w{1,4}[-/. 年]").all()
        if dated and fitting_formats(present.drop_nulls()):
            days = read_times(present, f"the column {values.name}").dt.epoch("d")
            return "date", {"numbers": days.cast(pl.Float64).to_numpy()}
    except BadInputError:
        if refuse_ambiguous:
            raise
    builder, blanks = IndexBuilder(), [""] * len(values)
    builder.add(Documents(list(map(str, range(len(values)))), blanks, values.to_list(), blanks))
    return "text", builder.finish({}).arrays


def _numbers(texts: pl.Series) -> pl.Series:
    """Reads 1,234.5 and 1.234,5 by what the whole column shows, with or without a currency sign."""
    bare = texts.str.replace_all(r"^[$€£¥]|[$€£¥元]$|[ ']", "")
    with_point = bare.str.contains(r"^[-+]?(\d{1,3}(,\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?$")
    with_comma = bare.str.contains(r"^[-+]?([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d+)?$")
    if (with_comma & ~with_point).any() and not (with_point & ~with_comma).any():
        bare = bare.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    elif with_comma.all() and len(dotted := texts.filter(bare.str.contains(".", literal=True))):
        raise BadInputError(
            f"the column {texts.name}: {dotted[0]} may be thousands or a fraction; write it with no grouping, "
            "or with another number of decimals"
        )
    else:
        bare = bare.set(~with_point.fill_null(True), None).str.replace_all(",", "", literal=True)
    return bare.cast(pl.Float64, strict=False)
