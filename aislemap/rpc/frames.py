"""Polars frames as Arrow IPC streams, each small enough for one message."""

import io
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from aislemap.errors import BadInputError, LimitError
from aislemap.rpc.access import current_call
from aislemap.rpc.config import MAX_TABLE_ROWS

CHUNK_BYTES = 2 << 20  # half of what a gRPC client accepts by default
MAX_JOINED_BYTES = 2 << 30
MAX_SPOOLED_BYTES = 32 << 30


def to_arrow(frame: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    # Plain strings, which every Arrow library reads, in place of string views.
    frame.write_ipc_stream(buffer, compression="uncompressed", compat_level=pl.CompatLevel.oldest())
    return buffer.getvalue()


def from_arrow(data: bytes, schema: pl.Schema | None = None) -> pl.DataFrame:
    """The frame in an Arrow IPC stream; with a schema, just those columns, which must have those types."""
    try:
        frame = _read(data)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise BadInputError("a table in the call is not an Arrow IPC stream") from error
    if schema is None:
        return frame
    for name, wanted in schema.items():
        found = frame.schema.get(name)
        if found is None:
            raise BadInputError(f"a table in the call lacks the column {name}")
        both_numbers = found.is_integer() and wanted.is_numeric()
        if found.base_type() not in (wanted.base_type(), pl.Null) and not both_numbers:
            raise BadInputError(f"the column {name} must be {wanted}, not {found}")
    try:
        return frame.select(schema.names()).cast(schema)
    except pl.exceptions.PolarsError as error:
        raise BadInputError(f"a table in the call has values that do not fit {dict(schema)}") from error


def _read(data: bytes) -> pl.DataFrame:
    if current_call.get(None) is None:  # a client trusts its server, and need not load pyarrow
        return pl.read_ipc_stream(data)
    from aislemap.rpc.arrow_checks import read_checked

    return read_checked(data)


def chunks(frame: pl.DataFrame) -> Iterator[bytes]:
    """The rows in order, as one or more whole streams of at most CHUNK_BYTES (or one row)."""
    rows = max(
        1, frame.height * (CHUNK_BYTES * 9 // 10) // (int(frame.estimated_size()) + 8 * frame.height * frame.width + 1)
    )
    for offset in range(0, max(frame.height, 1), rows):
        yield from _halved(frame.slice(offset, rows))


def table_requests(frame: pl.DataFrame) -> Iterator[bytes]:
    """Chunks for a call each. Unlike one long stream, such a call can be retried on another replica."""
    for offset in range(0, max(frame.height, 1), MAX_TABLE_ROWS):
        yield from chunks(frame.slice(offset, MAX_TABLE_ROWS))


def _halved(frame: pl.DataFrame) -> Iterator[bytes]:
    data = to_arrow(frame)
    if len(data) <= CHUNK_BYTES or frame.height <= 1:
        yield data
    else:
        yield from _halved(frame.head(frame.height // 2))
        yield from _halved(frame.slice(frame.height // 2))


def joined(parts: Iterable[bytes], schema: pl.Schema | None = None) -> pl.DataFrame:
    """The frame that `chunks` split."""
    frames, size = [], 0
    for part in parts:
        if (size := size + len(part)) > MAX_JOINED_BYTES:
            raise LimitError(f"a table in one call may hold {MAX_JOINED_BYTES >> 30} GiB")
        frames.append(from_arrow(part, schema))
    if any(frame.schema != frames[0].schema for frame in frames):
        raise BadInputError("the parts of a table in the call have different columns")
    return pl.concat(frames) if frames else pl.DataFrame(schema=schema)


def spooled(frames: Iterable[pl.DataFrame], folder: Path) -> Iterator[pl.DataFrame]:
    """Takes all the frames now, into a file with no name, and gives them back later: an upload that a job waits on."""
    with ExitStack() as on_failure:
        file = on_failure.enter_context(tempfile.TemporaryFile(dir=folder))
        sizes = []
        for frame in frames:
            sizes.append(file.write(to_arrow(frame)))
            if file.tell() > MAX_SPOOLED_BYTES:
                raise LimitError(f"an upload may hold {MAX_SPOOLED_BYTES >> 30} GiB")
        on_failure.pop_all()

    def replay() -> Iterator[pl.DataFrame]:
        with file:
            file.seek(0)
            yield from (pl.read_ipc_stream(file.read(size)) for size in sizes)

    return replay()
