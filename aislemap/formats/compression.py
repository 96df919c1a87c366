"""Opens plain, gzip, zstd, bzip2 and xz files alike, by their first bytes."""

import codecs
import io
import re
import zlib
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, cast

from aislemap.errors import BadInputError

_PACKING = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<zstd>\x28\xb5\x2f\xfd|.\x2a\x4d\x18)|(?P<bzip2>BZh[1-9])|(?P<xz>\xfd7zX)", re.DOTALL
)
_UNREAD = {b"PK\x03\x04": "zip", b"\x04\x22\x4d\x18": "lz4", b"7z\xbc\xaf": "7z"}
_BLOCK_BYTES, _BLOCKS_AHEAD = 1 << 21, 48  # enough to go on while the reader labels a batch


class _Unpacked(io.RawIOBase):
    def __init__(self, file: IO[bytes], path: Path, packing: str | None) -> None:
        self._path = path
        self._content: io.BufferedIOBase
        self._damage: tuple[type[Exception], ...] = (EOFError, OSError, zlib.error)
        if packing == "gzip":
            from isal import igzip, isal_zlib

            self._damage += (cast(type[Exception], isal_zlib.error),)
            self._content = igzip.IGzipFile(fileobj=file)  # type: ignore[no-untyped-call]
        elif packing == "bzip2":
            import bz2

            self._content = bz2.BZ2File(file)
        elif packing == "xz":
            import lzma

            self._damage += (lzma.LZMAError,)
            self._content = lzma.LZMAFile(file)  # noqa: SIM115 - `opened` closes the file
        else:
            import pyarrow

            self._content = pyarrow.CompressedInputStream(file, "zstd")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        try:
            return self._content.readinto(buffer)
        except self._damage as error:
            raise BadInputError(f"{self._path} is corrupt or cut short: {error}") from error


class _ReadAhead(io.RawIOBase):
    """Decompresses on a core of its own, into blocks that go round."""

    def __init__(self, source: io.RawIOBase) -> None:
        self._source, self._thread = source, ThreadPoolExecutor(1)
        self._block, self._rest = bytearray(_BLOCK_BYTES), memoryview(b"")
        self._coming = deque(self._thread.submit(self._filled, bytearray()) for _ in range(_BLOCKS_AHEAD))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if not self._rest:
            self._coming.append(self._thread.submit(self._filled, self._block))
            self._block, size = self._coming.popleft().result()
            self._rest = memoryview(self._block)[:size]
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        super().close()

    def _filled(self, block: bytearray) -> tuple[bytearray, int]:
        block = block or bytearray(_BLOCK_BYTES)
        return block, self._source.readinto(memoryview(block)) or 0


def is_unpacked(file: IO[bytes]) -> bool:
    """Whether `opened` decompresses this file, so that it cannot be read from the middle."""
    return not file.seekable()


@contextmanager
def opened(path: Path, threads: int = 1) -> Iterator[IO[bytes]]:
    """The file's content. A file that is cut short or corrupt raises, by name, when the read reaches the damage."""
    with ExitStack() as stack:
        try:
            file = stack.enter_context(path.open("rb"))
        except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
            raise BadInputError(f"cannot read {path}: {error.strerror or 'no such file'}") from error
        if not file.seekable():
            raise BadInputError(f"{path} is a pipe, which cannot be read twice: save it to a file first")
        start = file.read(4)
        file.seek(0)
        if start in _UNREAD:
            raise BadInputError(f"{path} is a {_UNREAD[start]} file: unpack it, or use gzip or zstd")
        if packing := _PACKING.match(start):
            content = _Unpacked(file, path, packing.lastgroup)
            file = stack.enter_context(io.BufferedReader(_ReadAhead(content) if threads > 1 else content))
        yield file


@contextmanager
def open_text(path: Path, encoding: str = "utf-8") -> Iterator[IO[str]]:
    """A plain or packed text file, with its line ends as they are."""
    if encoding == "utf-8":
        with opened(path) as file:
            is_wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # as Windows saves "Unicode text"
        encoding = "utf-16" if is_wide else encoding
    with opened(path) as file:
        try:
            text = io.TextIOWrapper(file, encoding="utf-8-sig" if encoding == "utf-8" else encoding, newline="")
        except LookupError as error:
            raise BadInputError(f"{encoding!r} is not an encoding") from error
        try:
            yield text
        except UnicodeError as error:
            raise BadInputError(f"{path} is not {encoding} text: save it as UTF-8, or name its encoding") from error
