"""A change to the log in the making. Parts never change, so it stages their successors, and commits them at once."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import groupby
from operator import attrgetter

import numpy as np
import polars as pl

from aislemap.progress import Progress, unwatched
from aislemap.storage.events.moves import Step
from aislemap.storage.events.part_list import PartList
from aislemap.storage.events.parts import Part, stage, stage_by_label
from aislemap.storage.events.rows import AREAS, IDENTITY, IDENTITY_NAMES, ROW_FOLDERS, Folder, Period

_PART = "part"


class Edit:
    """Make it inside `EventLog.writer`."""

    def __init__(self, listed: PartList) -> None:
        self._listed = listed
        self._added: dict[Part, None] = {}
        self._removed: dict[Part, None] = {}
        self.erases = False
        """The replaced files go at once, though a scan that had begun may then fail."""

    def parts(self, folders: Collection[Folder] = ROW_FOLDERS) -> list[Part]:
        """As they will be after the commit."""
        kept = [part for part in self._listed.of(folders) if part not in self._removed]
        return kept + [part for part in self._added if part.folder in folders]

    def add(self, staged: Iterable[Part]) -> None:
        self._added.update(dict.fromkeys(staged))

    def add_rows(self, folder: Folder, rows: pl.DataFrame) -> None:
        """Events and waiting rows go by their labels, whichever of the two is named."""
        root = self._listed.root
        self.add(stage_by_label(root, rows) if folder in AREAS else stage(root, folder, rows))

    def drop(self, parts: Iterable[Part]) -> None:
        for part in parts:
            if part in self._added:
                del self._added[part]
            else:
                self._removed[part] = None

    def growth(self, folder: Folder) -> int:
        """In rows."""
        added, removed = (sum(p.rows for p in parts if p.folder == folder) for parts in (self._added, self._removed))
        return added - removed

    def rewrite(
        self, parts: Collection[Part], change: Callable[[pl.DataFrame], pl.DataFrame], progress: Progress = unwatched
    ) -> None:
        """`change` may drop rows, or give them other labels or items. Only the parts that it touches are replaced."""
        done = 0
        for folder, group, rows in self._numbered(parts):
            progress(done, len(parts))
            changed = change(rows)
            touched = _touched(rows, changed)
            self.drop(group[number] for number in touched)
            self.add_rows(folder, changed.filter(pl.col(_PART).is_in(touched)))
            done += len(group)

    def take_back(self, doomed: pl.Expr, periods: Collection[Period]) -> pl.DataFrame:
        """Removes stored rows, and lets a duplicate from elsewhere take each one's place.

        It gives the distinct `span` and `kind` of what it removed.
        """
        gone = [pl.DataFrame(schema={"span": pl.Int64, "kind": pl.String})]

        def without(rows: pl.DataFrame) -> pl.DataFrame:
            gone.append(rows.filter(doomed).select("span", "kind").unique())
            return rows.remove(doomed)

        self.rewrite([part for part in self._meeting(ROW_FOLDERS, periods) if part not in self._added], without)
        for group, scan in self._listed.read(self._meeting(["duplicates"], periods)):
            self._promote(group, scan)
        return pl.concat(gone).unique()

    def commit(self, also: Callable[[], object] = lambda: None, is_quiet: bool = False) -> None:
        """`also` runs in the same transaction."""
        fate: Step = "delete" if self.erases else "retire"
        self._listed.publish(list(self._added), list(self._removed), fate, also, is_quiet)

    def _promote(self, duplicates: list[Part], scan: pl.LazyFrame) -> None:
        """Each of the rows whose event is gone becomes that event."""
        rows = scan.with_columns(IDENTITY).with_row_index().collect()
        orphans = rows.select("index", *IDENTITY_NAMES).unique(IDENTITY_NAMES, keep="first")
        for _, events in self._listed.read(self._meeting(AREAS, [part.period for part in duplicates])):
            orphans = orphans.join(events.select(IDENTITY).collect(), on=IDENTITY_NAMES, how="anti")
        if orphans.height:
            is_orphan = pl.col("index").is_in(orphans["index"].implode())
            self.drop(duplicates)
            self.add_rows("events", rows.filter(is_orphan))
            self.add_rows("duplicates", rows.remove(is_orphan))

    def _meeting(self, folders: Collection[Folder], periods: Collection[Period]) -> list[Part]:
        return [part for part in self.parts(folders) if any(map(part.period.meets, periods))]

    def _numbered(self, parts: Iterable[Part]) -> Iterator[tuple[Folder, list[Part], pl.DataFrame]]:
        for folder, alike in groupby(sorted(parts, key=attrgetter("folder", "earliest")), attrgetter("folder")):
            for group, scan in self._listed.read(alike):
                numbers = np.repeat(np.arange(len(group), dtype=np.int32), [part.rows for part in group])
                yield folder, group, scan.collect().with_columns(pl.Series(_PART, numbers))


def _touched(before: pl.DataFrame, after: pl.DataFrame) -> list[int]:
    """The numbers of the parts that differ."""
    if after is before:
        return []
    digest = (pl.col("item_id").hash(1) ^ pl.col("label_id").hash(2) ^ pl.col("label").hash(3)).sum()
    old, new = (set(rows.group_by(_PART).agg(pl.len(), digest).iter_rows()) for rows in (before, after))
    return sorted({number for number, *_ in old - new})
