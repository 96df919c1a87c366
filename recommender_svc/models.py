"""Named models in the file store. Every replica opens the latest, without a restart."""

import re
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Generic, Protocol, TypeVar

from aislemap.errors import BadInputError, StateError
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.storage.database import open_database
from aislemap.storage.locks import Locks
from aislemap.storage.published import Published
from recommender_svc import first_release
from recommender_svc.model_files import FILE_NAME, Model, published_name, read_model, write_model


class Opened(Protocol):
    @property
    def facts(self) -> dict[str, Any]: ...


T = TypeVar("T", bound=Opened)


class Models(Generic[T]):
    """Those of one part. A replica keeps no copy on its disk of one that `is_personal`, where no purge would reach."""

    def __init__(self, settings: Settings, part: str, opener: Callable[[Model], T], is_personal: bool = False) -> None:
        self._settings, self._part, self._opener, self._is_personal = settings, part, opener, is_personal
        self._published: dict[str, Published] = {}
        self._opened: dict[str, tuple[str, T]] = {}
        self._opening = threading.Lock()

    def exists(self, name: str) -> bool:
        return self._of(name).version() is not None

    def get(self, name: str) -> T | None:
        if (version := self._of(name).version()) is None:
            self._opened.pop(name, None)
            return None
        held = self._opened.get(name)
        if not held or held[0] != version:
            try:
                held = self._open(name, version)
            except FileNotFoundError as error:
                if self._of(name).version() != version:  # a later one replaced it meanwhile
                    return self.get(name)
                raise StateError(f"the {self._part} model {name} has lost its file: index or train again") from error
        return held[1]

    def following(self, name: str, stamp: Callable[[], str], build: Callable[[T | None], Model]) -> T:
        """A model of aislemap's own data, built anew when `stamp` changes. `build` is given the one before."""
        opened = self.get(name)
        if opened and opened.facts.get("stamp") == stamp():
            return opened
        with self.changing():
            opened, now = self.get(name), stamp()
            if opened and opened.facts.get("stamp") == now:
                return opened
            facts, arrays = build(opened)
            self.put(name, Model({**facts, "stamp": now}, arrays))
        return self.get(name) or self.following(name, stamp, build)

    def put(self, name: str, model: Model) -> None:
        with self._of(name).publishing() as folder:
            write_model(folder / FILE_NAME, model)

    def remove(self, name: str) -> None:
        self._of(name).remove()
        self._opened.pop(name, None)

    def changing(self) -> AbstractContextManager[None]:
        """Held from reading a model's sources to writing it, so that nothing slips in behind a purge."""
        return Locks(self._settings).held(f"recommender {self._part}", f"a change to the {self._part} models")

    def _open(self, name: str, version: str) -> tuple[str, T]:
        with self._opening:
            if (held := self._opened.get(name)) and held[0] == version:
                return held
            if (folder := self._of(name).folder()) is None:
                raise FileNotFoundError(name)
            held = self._opened[name] = folder.name, self._opener(read_model(folder / FILE_NAME))
            if self._is_personal and not filesystem.is_local(filesystem.data_root(self._settings)):
                filesystem.remove_tree(folder)  # the map outlives its file
            return held

    def _of(self, name: str) -> Published:
        if name not in self._published:
            if not re.fullmatch(r"\w[\w-]{0,59}", name):
                raise BadInputError(f"{name!r} is not a usable name: use up to 60 letters, digits, _ and -")
            open_database(self._settings, first_release.SCHEMA)
            found = Published(self._settings, published_name(self._part, name))
            if found.version() is None:  # callers may name any number of models that do not exist
                return found
            self._published[name] = found
        return self._published[name]
