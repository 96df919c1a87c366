"""Finds the log files of a run."""

import glob
import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec

from aislemap.errors import BadInputError
from aislemap.storage import filesystem

MAX_FILES = 1_000_000
_UNFINISHED = (".tmp", ".part", ".partial", ".crc", "._copying_", ".md5", ".sha256", ".done", ".ok")


class Source(msgspec.Struct, frozen=True, array_like=True):
    path: str
    size: int
    inode: int
    modified: int
    changed: int  # which, unlike `modified`, no program can set back

    @classmethod
    def of(cls, path: str, status: os.stat_result) -> "Source":
        return cls(path, status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)

    def is_replaced(self) -> bool:
        """Whether the file was rotated or truncated since it was found."""
        if "://" in self.path:
            return False
        try:
            status = os.stat(self.path)  # noqa: PTH116 - a Path costs more than the call
        except FileNotFoundError:
            return True
        return status.st_ino != self.inode or status.st_size < self.size


def find_sources(paths: Sequence[str], ignored: Iterable[str] = ()) -> list[Source]:
    """Each file once. In folders, hidden and unfinished files and markers such as _SUCCESS are passed over."""
    found: dict[str, Source] = {}
    beside_logs = {str(filesystem.location(path).resolve()) for path in ignored}
    for text in paths:
        path = filesystem.location(text)
        named = [path] if path.exists() else [Path(match).absolute() for match in sorted(glob.glob(text))]  # noqa: PTH207
        if not named:
            raise BadInputError(f"{text} does not exist")
        for source in (source for path in named for source in _sources(path.resolve(), beside_logs)):
            found[source.path] = source
            if len(found) > MAX_FILES:
                raise BadInputError(f"a run reads at most {MAX_FILES:,} files: label a day or a province at a time")
    if not found:
        raise BadInputError(f"there is no log file in {', '.join(paths)}")
    return list(found.values())


def _sources(path: Path, ignored: set[str]) -> Iterator[Source]:
    entered: set[str] = set()
    # A directory entry answers as a path does, without a system call for each question.
    entries: list[Any] = [path]
    while entries:
        entry = entries.pop()
        name = entry.path if isinstance(entry, os.DirEntry) else str(entry)
        if isinstance(entry, os.DirEntry) and entry.is_symlink():
            entries.append(Path(name).resolve())
        elif name in ignored and entry is not path:
            continue
        elif entry.is_file():
            yield Source.of(name, entry.stat())
        elif not entry.is_dir():
            raise BadInputError(f"{name} is not a regular file: logs are read twice, so save a pipe to a file first")
        elif name not in entered:
            entered.add(name)
            children = os.scandir(name) if filesystem.is_local(path) else entry.iterdir()
            logs = (
                c for c in children if not c.name.startswith((".", "_")) and not c.name.lower().endswith(_UNFINISHED)
            )
            entries += sorted(logs, key=attrgetter("name"), reverse=True)


def digest(*values: object) -> str:
    return hashlib.sha256(msgspec.json.encode(values, order="deterministic")).hexdigest()[:32]
