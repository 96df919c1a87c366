"""An audience as a file for a recipient."""

import io
from collections.abc import Iterator

import msgspec
import polars as pl

from aislemap.formats.spreadsheets import as_text_cells
from aislemap.ports.profile import ExportFormat

PROVIDER = "aislemap"
_BATCH_ROWS = 10_000
_CHUNK_BYTES = 1 << 20


def encoded(ids: pl.Series, name: str, segment_id: str, file_format: ExportFormat) -> Iterator[bytes]:
    """In chunks. The rows are sorted by the recipient's IDs, so that their order links them to nothing."""
    rows = pl.DataFrame({"id": ids.sort()}).with_columns(segment=pl.lit(name))
    if file_format == "parquet":
        file = io.BytesIO()
        rows.write_parquet(file)
        file.seek(0)
        yield from iter(lambda: file.read(_CHUNK_BYTES), b"")
        return
    data = [{"id": PROVIDER, "name": PROVIDER, "segment": [{"id": segment_id, "name": name}]}]
    for number, batch in enumerate(rows.iter_slices(_BATCH_ROWS // (1 + len(name) // 20))):
        if file_format == "csv":
            yield as_text_cells(batch).write_csv(include_header=number == 0).encode()
        else:
            yield msgspec.json.Encoder().encode_lines({"user": {"id": one, "data": data}} for one in batch["id"])
