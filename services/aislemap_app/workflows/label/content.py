"""A log's unpacked content, read here and there."""

from contextlib import ExitStack
from typing import IO, Self

from aislemap.storage import filesystem
from extractor_svc.fingerprints import COVERED_BYTES, fingerprint
from extractor_svc.layouts import Layout
from extractor_svc.reading.files import opened_log
from extractor_svc.reading.pieces import Fit

_LONGEST_LINE = 1 << 20
_SKIP_BYTES = 1 << 20


class Content:
    def __init__(self, path: str, layout: Layout, fit: Fit) -> None:
        self._path, self._layout = filesystem.location(path), layout
        self._is_plain, self._has_comments = fit.splittable or fit.parquet, fit.form.comments
        self._stack, self._at = ExitStack(), 0
        self._stream: IO[bytes] | None = None
        self._starts: dict[int, bytes] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.__exit__(*error)  # type: ignore[arg-type]

    def read(self, offset: int, size: int) -> bytes:
        data = self._from(offset).read(size)
        self._at += len(data)
        return data

    def first_record(self, offset: int) -> tuple[int, bytes]:
        """The next line that is neither blank nor a comment, and where it starts. It is empty at the end."""
        stream = self._from(offset)
        while line := stream.readline(_LONGEST_LINE):
            self._at += len(line)
            if line.strip() and not (self._has_comments and line.startswith(b"#")):
                break
        return self._at - len(line), line

    def fingerprint(self, base: int, length: int) -> int | None:
        """Of the log that starts at `base`."""
        if base not in self._starts:
            self._starts[base] = self.read(base, COVERED_BYTES)
        start = self._starts[base]

        def read_at(offset: int, size: int) -> bytes:
            is_known = offset + size <= len(start) or len(start) < COVERED_BYTES
            return start[offset : offset + size] if is_known else self.read(base + offset, size)

        return fingerprint(read_at, length)

    def _from(self, offset: int) -> IO[bytes]:
        if self._stream is None or (offset < self._at and not self._is_plain):
            self._stack.close()
            self._stream, self._at = self._stack.enter_context(opened_log(self._path, self._layout)), 0
        if self._is_plain:
            self._at = self._stream.seek(offset)
        while self._at < offset and (skipped := len(self._stream.read(min(offset - self._at, _SKIP_BYTES)))):
            self._at += skipped
        return self._stream
