"""Files on S3, HDFS and fsspec's other file systems, behind the methods of `pathlib.Path` that aislemap calls.

Unlike fsspec's own helpers, these never take an outage for a missing file, never answer from a cached listing, and
never read a name as a pattern. A path is only its URL, so it can be sent to another process or used after a fork.
"""

import errno
import io
import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple

import fsspec

from aislemap.errors import AislemapError, BadInputError, UnavailableError

READ_AHEAD_BYTES = 4 << 20
_WITH_FOLDERS = {"webhdfs", "hdfs", "sftp", "smb"}  # the others are object stores

fsspec.register_implementation("webhdfs", "aislemap.storage.webhdfs.StrictWebHdfs", clobber=True)


class FileStatus(NamedTuple):
    st_mode: int
    st_size: int
    st_mtime: float
    st_mtime_ns: int
    st_ctime_ns: int
    st_ino: int  # differs for a file that took another's place


def remote_path(url: str) -> "RemotePath":
    scheme, _, rest = url.partition("://")
    authority, _, inside = rest.partition("/")
    if ":" in authority.rpartition("@")[0]:
        raise BadInputError(f"a {scheme}:// location must not hold a password, as run records and messages show it")
    path = RemotePath(f"{scheme.lower()}://{authority}", PurePosixPath(os.path.normpath(f"/{inside.lstrip('/')}")))
    try:
        path._locate()
    except (ImportError, TypeError, ValueError) as error:
        raise BadInputError(f"cannot open {scheme}:// locations: {error}") from error
    return path


@dataclass(frozen=True, order=True)
class RemotePath:
    origin: str  # s3://bucket, webhdfs://user@namenode:9870
    inside: PurePosixPath
    _listed: dict[str, Any] | None = field(default=None, compare=False, repr=False)  # saves a request for each file

    def __str__(self) -> str:
        return f"{self.origin}{self.inside}"

    def __truediv__(self, name: str) -> "RemotePath":
        return RemotePath(self.origin, self.inside / name)

    @property
    def parent(self) -> "RemotePath":
        return RemotePath(self.origin, self.inside.parent)

    @property
    def name(self) -> str:
        return self.inside.name

    @property
    def stem(self) -> str:
        return self.inside.stem

    @property
    def suffix(self) -> str:
        return self.inside.suffix

    def with_name(self, name: str) -> "RemotePath":
        return self.parent / name

    def resolve(self) -> "RemotePath":
        return self

    def stat(self) -> FileStatus:
        with self._calling() as (system, path):
            details = self._listed or system.info(path)
        changed = details.get("LastModified") or details.get("mtime") or details.get("modificationTime", 0) / 1000
        seconds = changed.timestamp() if isinstance(changed, datetime) else float(changed)
        mode = stat.S_IFDIR if details["type"] == "directory" else stat.S_IFREG
        nanoseconds, version = round(seconds * 1000) * 1_000_000, str(details.get("ETag") or details.get("fileId"))
        return FileStatus(mode, details["size"] or 0, seconds, nanoseconds, nanoseconds, zlib.crc32(version.encode()))

    def exists(self) -> bool:
        return RemotePath(self.origin, self.inside)._mode() != 0

    def is_dir(self) -> bool:
        return stat.S_ISDIR(self._mode())

    def is_file(self) -> bool:
        return stat.S_ISREG(self._mode())

    def iterdir(self) -> Iterator["RemotePath"]:
        with self._calling() as (system, path):
            listing = system.ls(path, detail=True)
        for details in listing:
            folder, _, name = details["name"].rstrip("/").rpartition("/")
            if folder == path.rstrip("/"):  # S3 lists a folder's own marker too
                yield RemotePath(self.origin, self.inside / name, details)

    def glob(self, pattern: str) -> Iterator["RemotePath"]:
        """Matches names in this folder alone."""
        return (child for child in self._children() if fnmatchcase(child.name, pattern))

    def rglob(self, pattern: str) -> Iterator["RemotePath"]:
        for child in self._children():
            if fnmatchcase(child.name, pattern):
                yield child
            if child.is_dir():
                yield from child.rglob(pattern)

    def files(self) -> Iterator[tuple[str, FileStatus]]:
        """Each file at any depth, by its path below this folder. An object store lists a thousand a request."""
        if self._scheme in _WITH_FOLDERS:  # where fsspec's own walk would take an outage for an empty folder
            found = [path for path in self.rglob("*") if path.is_file()]
        else:
            with self._calling() as (system, path):
                listing = system.find(f"{path}/", detail=True)
            below = ((name.removeprefix(f"{path}/"), details) for name, details in listing.items())
            found = [RemotePath(self.origin, self.inside / name, d) for name, d in below if not name.endswith("/")]
        return ((str(path.inside.relative_to(self.inside)), path.stat()) for path in found)

    def open(self, mode: str = "rb") -> IO[bytes]:
        with self._calling() as (system, path):
            if mode == "rb":
                return io.BufferedReader(_File(self, system.open(path, "rb", cache_type="none")), READ_AHEAD_BYTES)
            return io.BufferedWriter(_File(self, system.open(path, mode)))

    def read_bytes(self) -> bytes:
        with self._calling() as (system, path):
            return bytes(system.cat_file(path))

    def mkdir(self, parents: bool = True, exist_ok: bool = True) -> None:
        if self._scheme in _WITH_FOLDERS:  # in an object store, fsspec would make a misspelt bucket
            with self._calling() as (system, path):
                system.makedirs(path, exist_ok=True)

    def rename(self, target: "RemotePath") -> None:
        """Replaces the target. An object store copies and then deletes, so both names exist for a moment."""
        with self._calling() as (system, path):
            if self._scheme not in _WITH_FOLDERS:
                system.cp_file(path, target._locate()[1])
                system.rm_file(path)
            else:
                system.mv(path, target._locate()[1])

    def unlink(self, missing_ok: bool = False) -> None:
        try:
            with self._calling() as (system, path):
                system.rm_file(path)
        except FileNotFoundError:
            if not missing_ok:
                raise

    def rmdir(self, recursive: bool = True) -> None:
        for child in self._children():
            if child.is_dir():
                child.rmdir()
            else:
                child.unlink(missing_ok=True)
        if self._scheme in _WITH_FOLDERS:
            self.unlink(missing_ok=True)

    @property
    def _scheme(self) -> str:
        return self.origin.partition(":")[0]

    def _children(self) -> list["RemotePath"]:
        try:
            return list(self.iterdir())
        except FileNotFoundError:
            return []

    def _mode(self) -> int:
        try:
            return self.stat().st_mode
        except FileNotFoundError:
            return 0

    def _locate(self) -> tuple[Any, str]:
        # fsspec keeps one file system for each process and set of options.
        system, _ = fsspec.core.url_to_fs(f"{self.origin}/", use_listings_cache=False)
        return system, system._strip_protocol(str(self))

    @contextmanager
    def _calling(self) -> Iterator[tuple[Any, str]]:
        with _translated(self):
            yield self._locate()


class _File(io.RawIOBase):
    """An fsspec file whose errors name its URL."""

    def __init__(self, path: RemotePath, file: Any) -> None:
        self._path, self._file = path, file

    def readable(self) -> bool:
        return bool(self._file.readable())

    def writable(self) -> bool:
        return bool(self._file.writable())

    def seekable(self) -> bool:
        return self.readable()

    def tell(self) -> int:
        return int(self._file.tell())

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return int(self._file.seek(offset, whence))

    def readall(self) -> bytes:
        with _translated(self._path):
            return bytes(self._file.read())

    def readinto(self, buffer: Any) -> int:
        with _translated(self._path):
            return int(self._file.readinto(buffer))

    def write(self, data: Any) -> int:
        with _translated(self._path):
            return int(self._file.write(data))

    def close(self) -> None:
        super().close()
        with _translated(self._path):
            self._file.close()


@contextmanager
def _translated(path: RemotePath) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise FileNotFoundError(errno.ENOENT, "no such file, folder or bucket", str(path)) from error
    except PermissionError as error:
        raise PermissionError(errno.EACCES, f"access denied ({error})", str(path)) from error
    except AislemapError:
        raise
    except Exception as error:  # each file system raises the errors of its own client library
        raise UnavailableError(f"cannot reach {path}: {error}") from error
