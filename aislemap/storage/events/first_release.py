"""Moves the first release's event log in: its parts, its commit files with their runs and logs, and its rejects.

It writes new parts beside the old, which go only once the transaction is stored.
"""

import logging
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from aislemap.errors import StateError
from aislemap.privacy.consent_index import EARLIEST, ROSTER, ListHasher, StoredLists, index_of
from aislemap.privacy.instants import microseconds
from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.storage.database import Database
from aislemap.storage.events.part_list import PartList
from aislemap.storage.events.parts import STAGING, Part, stage, stage_by_label
from aislemap.storage.events.rows import ALL_TIME, IDENTITY, IDENTITY_NAMES, LABEL_COLUMNS, Period, covering, periods_by
from aislemap.storage.events.runs import Runs
from aislemap.storage.events.spans import Limit, Span, Spans
from aislemap.storage.events.state import State
from aislemap.storage.parquet import scan_parquet

ROSTER_LIMIT = Limit(ROSTER, EARLIEST)
_FORMAT = 1


class _Added(msgspec.Struct):
    path: str


class _Source(msgspec.Struct, array_like=True):
    path: str
    size: int
    modified: int
    head: str
    complete: bool


class _Details(msgspec.Struct):
    sources: list[_Source] = []
    summary: dict[str, Any] = {}
    before: float = 0


class _Commit(msgspec.Struct):
    number: int
    added: list[_Added]
    removed: list[str]
    details: _Details


def move_in(database: Database, settings: Settings) -> list[Path]:
    root = filesystem.data_root(settings)
    found = (filesystem.read_json(path, _Commit, _FORMAT) for path in (root / "commits").glob("[0-9p]*.json"))
    commits = sorted(found, key=lambda commit: commit.number)  # one may be pending.json
    if not commits:
        return []
    summaries = {summary["run"]: summary for commit in commits if (summary := commit.details.summary)}
    started = {run: microseconds(datetime.fromisoformat(summary["started"])) for run, summary in summaries.items()}
    rewriter = _Rewriter(root, started)
    for paths in _live_paths_by_day(commits).values():
        rewriter.rewrite_day(paths)

    listed = PartList(settings, database)
    listed.note(rewriter.parts, [], "delete")
    listed.mark_root()
    for run, summary in summaries.items():
        path = root / "rejects" / f"{run}.json"
        rejects = filesystem.read_json(path, list[Any], _FORMAT) if path.exists() else []
        Runs(database).put(run, rewriter.periods.get(run), msgspec.json.encode(summary), msgspec.json.encode(rejects))
    Spans(database).put(_spans(commits, started, rewriter))
    if any(map(_has_left_out, summaries.values())):
        _store_roster(settings, rewriter)
    State(database)["purged before"] = int(max(commit.details.before for commit in commits) * 1e6)
    old_parts = {added.path for commit in commits for added in commit.added}
    in_place = [f"{area}/{name}" for area in ("events", "waiting") for name, _ in filesystem.files_under(root / area)]
    return [root / path for path in (*old_parts.intersection(in_place), "commits", "rejects")]


def _has_left_out(summary: dict[str, Any]) -> bool:
    return bool(summary.get("outcomes", {}).get("no_consent"))


def _store_roster(settings: Settings, rewriter: "_Rewriter") -> None:
    """All that is known of that release's consent lists: who has rows, from the start of the first run with one."""
    starts = {run: period.earliest for run, period in rewriter.periods.items() if period}
    since = pl.col("run").replace_strict(starts, default=None, return_dtype=pl.Int64)
    people = rewriter.first_runs.select("subscriber", since=since)
    hashes = ListHasher(load_pseudonyms(settings)).hashes(people["subscriber"])
    lists = StoredLists(settings)
    lists.put(ROSTER, index_of(people.with_columns(subscriber=hashes)))
    lists.note_use(ROSTER)


def _live_paths_by_day(commits: list[_Commit]) -> dict[str, list[str]]:
    removed = {path for commit in commits for path in commit.removed}
    by_day = defaultdict(list)
    for path in (added.path for commit in commits for added in commit.added if added.path not in removed):
        by_day[path.split("/")[1]].append(path)
    return dict(sorted(by_day.items()))


class _Rewriter:
    """Gives each row its run, and leaves one event for each identity."""

    def __init__(self, root: Path, started: dict[str, int]) -> None:
        self._root = root
        self._runs = sorted(started, key=started.__getitem__)
        self._starts = sorted(started.values())
        self.parts: list[Part] = []
        self.periods: dict[str | None, Period | None] = {}
        self.first_runs = pl.DataFrame(schema={"subscriber": pl.String, "run": pl.String})
        self.has_lost_parts = False

    def rewrite_day(self, paths: list[str]) -> None:
        # Two passes, so that only the day's keys are held.
        keys = {path: rows.select(*IDENTITY, "run") for path in sorted(paths) if (rows := self._rows(path)) is not None}
        if not keys:
            return
        marks = pl.concat(keys.values()).select(
            is_event=pl.struct(IDENTITY_NAMES).is_first_distinct(),
            is_new_to_run=pl.struct(*IDENTITY_NAMES, "run").is_first_distinct(),
        )
        for path in keys:
            rows = self._rows(path)
            assert rows is not None
            rows, marks = rows.hstack(marks.head(rows.height)), marks.slice(rows.height)
            self.parts += stage_by_label(self._root, rows.filter("is_event"))
            self.parts += stage(self._root, "duplicates", rows.filter("is_new_to_run", ~pl.col("is_event")))
            firsts = pl.concat([self.first_runs, rows.select(self.first_runs.columns)])
            self.first_runs = firsts.unique("subscriber", keep="first")
            for run, period in periods_by(rows, "run").items():
                self.periods[run] = covering([self.periods.get(run), period])

    def _rows(self, path: str) -> pl.DataFrame | None:
        staged = self._root / STAGING / f"{path.rpartition('/')[2]}.staged"
        try:
            rows = scan_parquet(staged if staged.exists() else self._root / path, _FORMAT).collect()
        except (FileNotFoundError, StateError, pl.exceptions.ComputeError):
            self.has_lost_parts = True
            message = "%s is damaged or missing. Labelling its logs again restores its rows."
            logging.getLogger("aislemap").warning(message, self._root / path)
            return None
        # A run that was resumed kept the time of the one that was killed before it.
        times = rows["labelled_at"].dt.epoch("us")
        runs = {time: self._run_from(time) for time in times.unique()}
        rows = rows.with_columns(run=times.replace_strict(runs, return_dtype=pl.String))
        return pl.concat([LABEL_COLUMNS.to_frame(), rows], how="diagonal")

    def _run_from(self, time: int) -> str | None:
        at = bisect_left(self._starts, time)
        return self._runs[at] if at < len(self._runs) else None


def _spans(commits: list[_Commit], started: dict[str, int], rewriter: _Rewriter) -> Iterator[Span]:
    """A log was known by its first record and its sizes on disk, which stand for the offsets."""
    runs_by_size = defaultdict[str, dict[int, str]](dict)
    for commit in commits:
        for source in commit.details.sources:
            if source.complete and source.head:
                runs_by_size[source.head].setdefault(source.size, commit.details.summary["run"])
    limited = {commit.details.summary["run"] for commit in commits if _has_left_out(commit.details.summary)}
    ids = count(1)
    for head, runs in runs_by_size.items():
        span = Span(0, head, 0, 0)
        for size, run in sorted(runs.items()):
            span = Span(
                *(next(ids), head, span.id, span.end, size),
                run=run,
                labelled_at=started[run],
                limits=(ROSTER_LIMIT,) if run in limited else (),
                period=rewriter.periods.get(run) or (ALL_TIME if rewriter.has_lost_parts else None),
                is_incomplete=rewriter.has_lost_parts,
            )
            yield span
