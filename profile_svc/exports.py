"""An audience as a file for a recipient."""

import io
from collections.abc import Iterator
from typing import NamedTuple, get_args

import msgspec
import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats.spreadsheets import as_text_cells
from aislemap.ports.exports import IAB_AUDIENCE_TAXONOMY, ExportFormat, ExportOptions, ExportSummary
from profile_svc.deliveries import Delivery

PROVIDER = "aislemap"
_MAX_SEGMENTS, _MAX_SEGMENT_CHARACTERS = 100, 100
_CHUNK_BYTES, _CHUNKS_AT_ONCE = 1 << 20, 32
_GOOGLE_HEADERS = {"email": "Email", "phone": "Phone"}
# Base64 IDs may start with a sign. They can run nothing, and with an apostrophe they would match no one.
_TOKEN = r"^[+-][\w+/=.:-]*$"


class ExportFile(NamedTuple):
    name: str
    segment: str
    file_format: ExportFormat
    options: ExportOptions

    def check(self, id_columns: list[str]) -> None:
        segments, segtax = self.options.segments, self.options.segtax
        if self.file_format not in get_args(ExportFormat):
            raise BadInputError(f"the format of an export is one of {', '.join(get_args(ExportFormat))}")
        if self.file_format == "openrtb" and len(id_columns) > 1:
            raise BadInputError(f"OpenRTB takes one ID for each user, and the table has {' and '.join(id_columns)}")
        if (segments or segtax) and not (self.file_format == "openrtb" and segments and segtax >= 0):
            raise BadInputError("a taxonomy's segments go with the format openrtb: give at least one segment's ID")
        is_short = all(0 < len(one) <= _MAX_SEGMENT_CHARACTERS for one in segments)
        if len(segments) > _MAX_SEGMENTS or not is_short:
            raise BadInputError(f"give a list of up to {_MAX_SEGMENTS} segments' IDs")

    def chunks(self, delivery: Delivery, summary: ExportSummary) -> Iterator[bytes]:
        rows = self._rows(delivery, summary)
        if self.file_format == "parquet":
            file = io.BytesIO()
            rows.write_parquet(file, metadata={"aislemap.as_of": str(summary.as_of)})
            file.seek(0)
            yield from iter(lambda: file.read(_CHUNK_BYTES), b"")
            return
        data = self._openrtb_data()
        row_bytes = rows.estimated_size() // (rows.height or 1) + len(msgspec.json.encode(data))
        chunk_rows = _CHUNK_BYTES // int(row_bytes) + 1
        if self.file_format == "openrtb":
            yield from (_openrtb(batch, data) for batch in rows.iter_slices(chunk_rows))
            return
        yield rows.clear().write_csv().encode()
        for cells in map(_as_cells, rows.iter_slices(_CHUNKS_AT_ONCE * chunk_rows)):
            yield from (batch.write_csv(include_header=False).encode() for batch in cells.iter_slices(chunk_rows))

    def _rows(self, delivery: Delivery, summary: ExportSummary) -> pl.DataFrame:
        parts = {"remove": delivery.removals, "add": delivery.additions}
        rows = pl.concat(
            ids.with_columns(segment=pl.lit(self.name), change=pl.lit(change)) for change, ids in parts.items()
        )
        # A platform's upload takes only the columns that it knows.
        unwanted = {"change": not self.options.changes, "segment": summary.platform in ("google", "meta")}
        headers = {"partner_id": "id"} | (_GOOGLE_HEADERS if summary.platform == "google" else {})
        return rows.drop(name for name, drop in unwanted.items() if drop).rename(headers, strict=False)

    def _openrtb_data(self) -> list[dict[str, object]]:
        data: dict[str, object] = {"id": PROVIDER, "name": PROVIDER}
        if not self.options.segments:
            return [data | {"segment": [{"id": self.segment, "name": self.name}]}]
        taxonomy = {"segtax": self.options.segtax or IAB_AUDIENCE_TAXONOMY}
        return [data | {"ext": taxonomy, "segment": [{"id": one} for one in self.options.segments]}]


def _as_cells(rows: pl.DataFrame) -> pl.DataFrame:
    cells = rows.with_columns(as_text_cells(rows.select(name for name in ("id", "segment") if name in rows.columns)))
    if "id" in rows.columns:
        cells = cells.with_columns(rows["id"].zip_with(rows["id"].str.contains(_TOKEN), cells["id"]))
    return cells


def _openrtb(rows: pl.DataFrame, data: object) -> bytes:
    lines = [{"user": {"id": one, "data": data}} for one in rows.to_series()]
    for line, change in zip(lines, rows["change"] if "change" in rows.columns else (), strict=False):
        line["change"] = change
    return msgspec.json.Encoder().encode_lines(lines)
