"""Opens plain, gzip and zstd files alike, by their first bytes."""

import codecs
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from aislemap.errors import BadInputError

_GZIP, _ZSTD, _ZSTD_SKIPPABLE = b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\x2a\x4d\x18"
_UNREAD = {b"BZh9": "bzip2", b"\xfd7zX": "xz", b"PK\x03\x04": "zip", b"\x04\x22\x4d\x18": "lz4", b"7z\xbc\xaf": "7z"}


def is_unpacked(file: IO[bytes]) -> bool:
    """Whether `opened` decompresses this file, so that it cannot be read from the middle."""
    return type(file).__name__ in ("IGzipFile", "ZstdFile")


def _is_compressed(start: bytes) -> bool:
    return start.startswith((_GZIP, _ZSTD)) or start[1:4] == _ZSTD_SKIPPABLE


@contextmanager
def opened(path: Path, threads: int = 1) -> Iterator[IO[bytes]]:
    """The file's content. A file that is cut short or corrupt raises, by name, when the read reaches the damage."""
    damage: tuple[type[Exception], ...] = (EOFError, zlib.error)
    try:
        with path.open("rb") as file:
            if not file.seekable():
                raise BadInputError(f"{path} is a pipe, which cannot be read twice: save it to a file first")
            start = file.read(4)
            file.seek(0)
            if start in _UNREAD:
                raise BadInputError(f"{path} is a {_UNREAD[start]} file: unpack it, or use gzip or zstd")
            if not _is_compressed(start):
                yield file
            elif start.startswith(_GZIP):
                from isal import igzip, isal_zlib

                damage += (cast(type[Exception], isal_zlib.error), igzip.BadGzipFile)
                yield cast(IO[bytes], igzip.IGzipFile(fileobj=file))  # type: ignore[no-untyped-call]
            else:
                from backports import zstd

                damage += (zstd.ZstdError,)
                yield cast(IO[bytes], zstd.ZstdFile(file))
    except damage as error:
        raise BadInputError(f"{path} is corrupt or cut short: {error}") from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise BadInputError(f"cannot read {path}: {error.strerror or 'no such file'}") from error


@contextmanager
def open_text(path: Path, encoding: str = "utf-8") -> Iterator[IO[str]]:
    """A plain, gzip or zstd text file, with its line ends as they are."""
    with opened(path) as file:
        if encoding == "utf-8" and file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            encoding = "utf-16"  # as Windows saves "Unicode text"
        file.seek(0)
        try:
            text = io.TextIOWrapper(file, encoding="utf-8-sig" if encoding == "utf-8" else encoding, newline="")
        except LookupError as error:
            raise BadInputError(f"{encoding!r} is not an encoding") from error
        try:
            yield text
        except UnicodeError as error:
            raise BadInputError(f"{path} is not {encoding} text: save it as UTF-8, or name its encoding") from error
