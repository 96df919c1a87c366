"""Opens a log file's content, and reads its first lines."""

import codecs
import csv
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, NamedTuple, cast

from aislemap.errors import BadInputError
from aislemap.formats import compression
from extractor_svc.kernel import memory as m
from extractor_svc.layouts import Layout
from extractor_svc.reading.plans import VALUE_SEPARATOR

SAMPLE_BYTES = 1 << 16
SAMPLE_LINES = 80
_PARQUET = b"PAR1"


class Head(NamedTuple):
    """The start of a file's content, in whole lines."""

    path: Path
    content: bytes  # after the zeros
    zeros: int
    splittable: bool

    @property
    def is_parquet(self) -> bool:
        return self.splittable and self.content.startswith(_PARQUET)

    def lines(self) -> list[bytes]:
        return [bare(line) for line in self.content.split(b"\n", SAMPLE_LINES)[:SAMPLE_LINES]]

    def bytes_of(self, lines: int) -> int:
        return sum(len(line) + 1 for line in self.content.split(b"\n", lines)[:lines])


class _Recoded(io.RawIOBase):
    """Text in a wide encoding, or with a long separator, as UTF-8 with a one-byte separator."""

    def __init__(self, file: IO[bytes], layout: Layout) -> None:
        self._text = io.TextIOWrapper(file, layout.encoding, errors="replace", newline="")
        self._separator = layout.separator or VALUE_SEPARATOR
        self._ready = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if count := self._ready.readinto(buffer):
            return count
        text = self._text.read(SAMPLE_BYTES) + self._text.readline(m.MAX_LINE_BYTES)
        self._ready = io.BytesIO(text.replace(self._separator, VALUE_SEPARATOR).encode())
        return self._ready.readinto(buffer)


def is_recoded(layout: Layout) -> bool:
    return _is_wide(layout.separator, layout.encoding)


@cache
def _is_wide(separator: str, encoding: str) -> bool:
    return len("\n".encode(encoding)) > 1 or len(separator.encode(encoding)) > 1


def text_encoding(layout: Layout) -> str:
    return "utf-8" if is_recoded(layout) else layout.encoding


@contextmanager
def opened_log(path: Path, layout: Layout, threads: int = 1) -> Iterator[IO[bytes]]:
    with compression.opened(path, threads) as file:
        try:
            yield cast(IO[bytes], io.BufferedReader(_Recoded(file, layout))) if is_recoded(layout) else file
        except UnicodeError as error:
            raise BadInputError(f"{path} is not in the layout's encoding, {layout.encoding}") from error


def read_head(path: Path, layout: Layout, size: int = SAMPLE_BYTES) -> Head:
    with opened_log(path, layout) as file:
        splittable = not is_recoded(layout) and not compression.is_unpacked(file)
        content, zeros = file.read(size), 0
        while content.startswith(b"\0\0"):  # rotation by copytruncate leaves zeros, and UTF-16 has them singly
            rest = b"" if content == bytes(len(content)) else content.lstrip(b"\0")
            zeros += len(content) - len(rest)
            if splittable and not rest:
                with suppress(OSError, ValueError):  # a hole need not be read, where the file system knows of it
                    zeros = file.seek(zeros, os.SEEK_DATA)
            content = rest + file.read(size - len(rest))
        return Head(path, content + file.readline(m.MAX_LINE_BYTES), zeros, splittable)


def bare(line: bytes) -> bytes:
    return line.strip(b"\0").removeprefix(codecs.BOM_UTF8).strip(b"\r\n \0")


def splittings(line: bytes, separator: str | None, encoding: str) -> list[list[str]]:
    """The ways that a line may split: by quotes that wrap whole fields, by characters, and by bytes.

    A GBK character may hold the separator's byte, and a broken one may swallow a real separator.
    """
    text = line.rstrip(b"\r").decode(encoding, "surrogateescape")
    ways = [text.split(separator)]
    if separator and (text.startswith('"') or f'{separator}"' in text):
        with suppress(csv.Error):
            ways.insert(0, next(csv.reader([text], delimiter=separator, strict=True)))
    if encoding != "utf-8" and not line.isascii():
        ways.append(line.rstrip(b"\r").decode("ascii", "surrogateescape").split(separator))
    return ways
