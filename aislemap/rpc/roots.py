"""The folders and URLs that a request may name."""

import os
from pathlib import Path
from urllib.parse import unquote

from aislemap.errors import RefusedError
from aislemap.privacy.pseudonyms import KeySettings
from aislemap.rpc.config import ServerSettings, TlsSettings
from aislemap.settings import Settings
from aislemap.storage.filesystem import DataSettings


class Roots:
    def __init__(self, settings: Settings) -> None:
        named = settings.section("server", ServerSettings).roots or [str(settings.folder("inbox"))]
        self._roots = [_resolved(root) for root in named]
        private = [
            str(settings.home),
            settings.section("data", DataSettings).root,
            settings.section("key", KeySettings).file,
            settings.section("tls", TlsSettings).folder,
        ]
        self._private = [_resolved(place) for place in private if place]

    def confine(self, named: str) -> str:
        """The path with its links followed, or the URL, if it lies in a root. Check each file of a folder too.

        aislemap's own state and keys stay closed even inside a root, but for a root that is a folder within them.
        """
        if not self.holds(named):
            raise RefusedError(
                "a path in the call is not an absolute path inside the server's roots: see `aislemap serve --root`"
            )
        return _resolved(named)

    def holds(self, named: str) -> bool:
        if "://" in named:
            # fsspec chains file systems with "::", and some servers decode a path before they resolve it.
            plain = unquote(named).replace("\\", "/")
            usable = ".." not in plain.split("/") and not any(mark in plain for mark in ("::", "?", "#", "\0"))
        else:
            usable = "\0" not in named and Path(named).is_absolute()
        if not usable:
            return False
        place = _resolved(named)
        closed = [private for private in self._private if _within(place, private)]
        return any(
            _within(place, root) and all(root != other and _within(root, other) for other in closed)
            for root in self._roots
        )


def _resolved(named: str) -> str:
    named = named.removeprefix("file://") if named.startswith("file:///") else named
    if "://" not in named:
        return os.path.realpath(Path(named).expanduser())
    scheme, _, rest = named.partition("://")
    host, *steps = rest.split("/")
    return "/".join([f"{scheme.lower()}://{host}", *(step for step in steps if step not in ("", "."))])


def _within(place: str, folder: str) -> bool:
    return place == folder or place.startswith(folder.rstrip("/") + "/")
