"""Reads a caller's Arrow stream. Polars trusts the lengths in one, and a wrong length can abort the whole process."""

import struct

import polars as pl
import pyarrow as pa

from aislemap.errors import BadInputError

# Field numbers of the tables in Arrow's Message.fbs.
_MESSAGE_HEADER, _DICTIONARY_DATA, _BATCH_COMPRESSION = 2, 1, 3


def read_checked(data: bytes) -> pl.DataFrame:
    try:
        if any(map(_is_compressed, pa.ipc.MessageReader.open_stream(pa.BufferReader(data)))):
            raise BadInputError("a table in the call is compressed: send it plain, so that its size is known")
        table = pa.ipc.open_stream(data).read_all()
        table.validate(full=True)
    except (pa.ArrowException, struct.error, ValueError) as error:
        raise OSError("not Arrow") from error
    if table.num_rows > 8 * len(data):  # columns of type null take no bytes until they are cast
        raise BadInputError("a table in the call has more rows than its bytes can hold")
    return pl.DataFrame(table)


def _is_compressed(message: pa.ipc.Message) -> bool:
    """pyarrow has no call that tells, short of decompressing."""
    if message.type == "schema":
        return False
    flat = message.metadata.to_pybytes()
    header = _child(flat, struct.unpack_from("<I", flat)[0], _MESSAGE_HEADER)
    batch = _child(flat, header, _DICTIONARY_DATA) if message.type == "dictionary" else header
    return bool(_child(flat, batch, _BATCH_COMPRESSION))


def _child(flat: bytes, table: int, field: int) -> int:
    """Where the FlatBuffers table in a field of another starts, or 0 if the field is absent."""
    slots = table - struct.unpack_from("<i", flat, table)[0]
    slot = 4 + 2 * field
    offset = struct.unpack_from("<H", flat, slots + slot)[0] if slot < struct.unpack_from("<H", flat, slots)[0] else 0
    return int(offset and table + offset + struct.unpack_from("<I", flat, table + offset)[0])
