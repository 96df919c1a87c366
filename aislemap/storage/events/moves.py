"""The moves of files that a commit leaves to do. They are noted in its transaction, so anyone can finish them."""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from aislemap.storage import filesystem
from aislemap.storage.database import Database
from aislemap.storage.events.parts import DAMAGED, FORMAT, RETIRED, STAGING, Part, aside
from aislemap.storage.events.rows import STORED_SCHEMA
from aislemap.storage.events.state import across_outages
from aislemap.storage.parquet import write_parquet

Step = Literal["arrive", "retire", "set aside", "delete"]
_RETIRED_SECONDS = 3600
"""A part that was replaced stays readable this long, for scans that had begun."""


class Moves:
    def __init__(self, database: Database, root: Path) -> None:
        self._database, self._root = database, root

    def note(self, step: Step, parts: Iterable[Part]) -> None:
        self._database.execute_many("INSERT INTO event_moves VALUES (?, ?, 0)", ((p.path, step) for p in parts))

    def are_pending(self) -> bool:
        return bool(self._database.value("SELECT 1 FROM event_moves WHERE due = 0 LIMIT 1"))

    def finish(self) -> None:
        now = int(time.time())
        moves = self._database.rows("SELECT path, step FROM event_moves WHERE due <= ?", now)
        # Parts leave first, so that a reader of the folder never sees a row twice.
        for path, step in sorted(moves, key=lambda move: move[1] == "arrive"):
            self._move(path, step)

        def forget() -> None:
            self._database.execute("DELETE FROM event_moves WHERE due <= ? AND step <> 'retire'", now)
            retire = "UPDATE event_moves SET step = 'delete', due = ? WHERE step = 'retire'"
            self._database.execute(retire, now + _RETIRED_SECONDS)

        if moves:
            across_outages(self._database, forget)

    def _move(self, path: str, step: Step) -> None:
        in_place, retired = self._root / path, aside(self._root, RETIRED, path)
        with suppress(FileNotFoundError):  # it was moved before a kill, or is lost, which its reader will say
            if step == "arrive":
                filesystem.move(aside(self._root, STAGING, path), in_place)
            elif step == "delete":
                retired.unlink(missing_ok=True)
                in_place.unlink(missing_ok=True)
            else:
                filesystem.move(in_place, retired if step == "retire" else aside(self._root, DAMAGED, path))
        if step == "set aside":  # Spark keeps its list of files, and would fail on one that is gone
            write_parquet(in_place, STORED_SCHEMA.to_frame(), FORMAT)
