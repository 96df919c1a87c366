"""What the readers of shops' exports share."""

from collections.abc import Iterable

import polars as pl

from aislemap.formats.offers import IN_STOCK, OUT_OF_STOCK
from aislemap.formats.tables import ROW

OTHER_LINKS = "_other_links"
"""The column of further links to an item's page, parted by spaces. It is no attribute."""

DESCRIPTION_CHARACTERS = 500


def gathered(batches: Iterable[pl.DataFrame], columns: Iterable[str]) -> pl.DataFrame:
    """These columns of a whole file, since an item's variants may lie anywhere in it. A missing one is null."""
    empty = pl.Schema({ROW: pl.UInt32(), **dict.fromkeys(columns, pl.String())}).to_frame()
    text = pl.col("description").str.replace_all(r"(?:<[^>]*>|\\n|\s)+", " ").str.strip_chars()
    return pl.concat(
        pl.concat([empty, batch], how="diagonal")
        .select(empty.columns)
        .with_columns(text.str.head(DESCRIPTION_CHARACTERS).replace("", None))
        for batch in batches
    )


def google_path(column: str) -> pl.Expr:
    """Null where Google's category is only a number."""
    return pl.col(column).str.replace(r"^\d+(?: - |$)", "").replace("", None)


def availability(can_be_bought: pl.Expr) -> pl.Expr:
    return pl.when(can_be_bought).then(pl.lit(IN_STOCK)).otherwise(pl.lit(OUT_OF_STOCK)).alias("availability")
