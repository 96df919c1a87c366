"""Settings come from `config.toml` in the home folder; AISLEMAP_<SECTION>_<NAME> variables override it."""

import os
import stat
import tomllib
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, get_origin

import msgspec

from aislemap.errors import BadInputError

T = TypeVar("T")


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The base of each part's own settings, and of the data files that users write."""


SectionT = TypeVar("SectionT", bound=Section)


class Endpoints(Section, frozen=True):
    """`[endpoints]`: where each service listens. A service with no endpoint, and no `all`, runs embedded."""

    all: str = ""
    crawler: str = ""
    extractor: str = ""
    labeler: str = ""
    profile: str = ""
    recommender: str = ""
    taxonomy: str = ""


SERVICES = tuple(name for name in Endpoints.__struct_fields__ if name != "all")


class Settings:
    def __init__(self, home: Path | None = None, environment: Mapping[str, str] | None = None) -> None:
        self.environment = dict(os.environ if environment is None else environment)
        self.home = (home or Path(self.environment.get("AISLEMAP_HOME") or _data_folder())).expanduser().absolute()

    def section(self, name: str, shape: type[SectionT]) -> SectionT:
        values = dict(self._file.get(name, {}))
        for field in msgspec.structs.fields(shape):
            if text := self.environment.get(f"AISLEMAP_{name}_{field.name}".upper()):
                values[field.name] = text.split(",") if get_origin(field.type) in (list, tuple) else text
        return checked(values, shape, f"the [{name}] settings")

    def endpoint(self, service: str) -> str:
        endpoints = self.section("endpoints", Endpoints)
        return str(getattr(endpoints, service) or endpoints.all)

    def folder(self, name: str) -> Path:
        """A folder of the home, made on first use. Only its owner can enter the home."""
        try:
            make_private(self.home)
            (self.home / name).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BadInputError(f"cannot use {self.home} as the home folder: {error.strerror}") from error
        return self.home / name

    @cached_property
    def _file(self) -> dict[str, Any]:
        path = self.home / "config.toml"
        return read_toml(path, dict[str, dict[str, Any]]) if path.is_file() else {}


def make_private(folder: Path) -> None:
    """Makes the folder, or closes one made beforehand. One that is set-group-ID stays open to its group."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    mode = stat.S_IMODE(folder.stat().st_mode)
    if mode & stat.S_ISVTX:
        raise BadInputError(f"{folder} is shared by all users: name a folder inside it")
    if mode & (opened := 0o007 if mode & stat.S_ISGID else 0o077):
        try:
            folder.chmod(mode & ~opened)
        except PermissionError as error:
            raise BadInputError(f"other users can open {folder}, which is not yours to close") from error


def read_toml(path: Path, shape: type[T]) -> T:
    try:
        values = tomllib.loads(path.read_bytes().decode("utf-8-sig"))
    except OSError as error:
        raise BadInputError(f"cannot read {path}: {error.strerror}") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise BadInputError(f"{path} is not TOML in UTF-8: {error}") from error
    return checked(values, shape, str(path))


def checked(values: object, shape: type[T], origin: str) -> T:
    try:
        return msgspec.convert(values, shape, strict=False)
    except msgspec.ValidationError as error:
        raise BadInputError(f"{origin}: {error}") from error


def _data_folder() -> str:
    import platformdirs

    return platformdirs.user_data_dir("aislemap")
