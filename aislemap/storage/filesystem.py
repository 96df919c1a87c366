"""Files on a disk, a shared volume, S3 or HDFS: naming them, writing them whole, and versioning them."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar, cast

import msgspec

from aislemap.errors import DiskFullError, StateError
from aislemap.settings import Section, Settings, make_private

T = TypeVar("T")


class DataSettings(Section, frozen=True):
    """`[data]`: the folder or URL that holds the files that never change, in place of the home folder."""

    root: str = ""


def data_root(settings: Settings) -> Path:
    """On a disk, other users cannot enter it."""
    root = location(settings.section("data", DataSettings).root or str(settings.folder("")))
    if is_local(root):
        make_private(root)
    return root


def location(text: str) -> Path:
    """A local path, or for a URL a path with the same methods that goes through fsspec."""
    text = text.removeprefix("file://")
    if text.startswith("/"):
        return Path(text)
    if "://" not in text:
        return Path(text).expanduser().absolute()
    from aislemap.storage.remote_paths import remote_path

    return cast(Path, remote_path(text))


def is_local(path: Path) -> bool:
    return "://" not in str(path)


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """A file that appears whole, or not at all. On a disk, only its owner and group can read it."""
    unfinished = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(unfinished, "wb", opener=_closed_to_others) if is_local(path) else unfinished.open("wb") as file:
            yield file
            if is_local(path):
                file.flush()
                os.fsync(file.fileno())
        move(unfinished, path)
    except BaseException as error:
        unfinished.unlink(missing_ok=True)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFullError(f"the disk of {path.parent} is full: free some space, and try again") from error
        raise


def _closed_to_others(path: str, flags: int) -> int:
    return os.open(path, flags, 0o640)


def files_under(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Each file at any depth, by its path below the folder."""
    if not is_local(folder):
        yield from cast(Any, folder).files()
        return
    top = str(folder)
    for parent, _, names in os.walk(top):
        for path in (f"{parent}/{name}" for name in names):
            with suppress(FileNotFoundError):
                yield path[len(top) + 1 :], os.stat(path)  # noqa: PTH116 - a Path costs more than the call


def move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if is_local(target):
        source.replace(target)
    else:
        source.rename(target)


def remove_tree(path: Path) -> None:
    if not path.exists():
        return
    if is_local(path):
        import shutil

        shutil.rmtree(path)
    else:
        cast(Any, path).rmdir(recursive=True)


class _Stored(msgspec.Struct):
    format: int
    data: msgspec.Raw


def write_json(path: Path, data: object, format_version: int) -> None:
    with writing(path) as file:
        file.write(msgspec.json.encode({"format": format_version, "data": data}))


def read_json(path: Path, shape: type[T], format_version: int) -> T:
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=_Stored)
        check_format(path, stored.format, format_version)
        return msgspec.json.decode(stored.data, type=shape)
    except msgspec.DecodeError as error:
        raise StateError(f"{path} is damaged: {error}") from error


def check_format(what: object, found: int, known: int) -> None:
    if found != known:
        raise StateError(f"{what} has format version {found}, and this release reads {known}: upgrade aislemap")
