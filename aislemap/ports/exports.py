"""What an export of an audience is asked for with, and what it gives."""

from collections.abc import Callable, Iterable, Iterator
from datetime import date
from typing import Literal

import msgspec
import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats.arguments import Table, as_table, many

ExportFormat = Literal["csv", "parquet", "openrtb"]
Platform = Literal["standard", "google", "meta"]
"""Whose rules normalise e-mail addresses and phone numbers before they are hashed."""

ID_COLUMNS = ("partner_id", "email", "phone")
IAB_AUDIENCE_TAXONOMY = 4
"""The `segtax` of IAB Tech Lab's Audience Taxonomy 1.1."""


class ExportOptions(msgspec.Struct, frozen=True, kw_only=True):
    changes: bool = False  # who to add and who to remove since the last export, in place of all members
    platform: Platform | None = None  # None goes by the recipient's name
    country: str = ""  # of phone numbers that name none, such as "DE"
    segments: tuple[str, ...] = ()  # for OpenRTB: their IDs in the taxonomy `segtax`
    segtax: int = 0  # 0 stands for IAB_AUDIENCE_TAXONOMY

    def __post_init__(self) -> None:
        many(self.segments, "segments")


class ExportSummary(msgspec.Struct, frozen=True):
    as_of: date  # the newest day with data
    added: int  # rows
    removed: int = 0
    without_id: int = 0  # members for whom the table has no usable ID
    unnamed: int = 0  # removals that cannot be written, as the table no longer has the ID that was sent
    ended: str = ""  # why the changes remove everyone
    platform: Platform | None = None  # whose rules the hashes follow


class Export(Iterator[bytes]):
    """The file's bytes. Once they are read to the end, it counts as delivered, and the next changes start from it."""

    def __init__(self, summary: ExportSummary, delivery: str, chunks: Iterable[bytes], confirm: Callable[[str], None]):
        self.summary, self.delivery = summary, delivery
        self.chunks = iter(chunks)
        """For a reader who first stores the bytes, and then calls `confirm`."""
        self._confirm = confirm

    def __next__(self) -> bytes:
        if (chunk := next(self.chunks, None)) is None:
            self.confirm()
            raise StopIteration
        return chunk

    def confirm(self) -> None:
        self._confirm(self.delivery)


def id_frame(table: Table) -> pl.DataFrame:
    """The subscriber and ID columns of the operator's own table, as text."""
    frame = as_table(table, "ids")
    names = [name for name in ID_COLUMNS if name in frame.columns]
    if "subscriber" not in frame.columns or not names:
        raise BadInputError(f"a table of IDs has the column subscriber, and one or more of {', '.join(ID_COLUMNS)}")
    frame = frame.select("subscriber", *names)
    if inexact := [name for name, kind in frame.schema.items() if kind.is_float() or kind.is_nested()]:
        raise BadInputError(f"the column {inexact[0]} must hold text or whole numbers")
    return frame.cast(pl.String)
