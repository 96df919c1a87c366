"""Generates the events of the profile and console benchmarks, a day at a time."""

import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl

from aislemap.privacy.instants import microseconds
from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.settings import Settings
from aislemap.storage.events import TIME, EventLog

KEPT = Path(__file__).resolve().parent.parent / ".scratch" / "profile"
DAYS = 30
EVENTS_EACH = 20
LAST_DAY = datetime(2026, 6, 30, tzinfo=UTC)
_LEAVES, _ITEMS_A_LEAF = 2000, 500
# Ten events: four visits that show eight items. A call is fired by the view before it.
_KINDS = ["view", "call", "view", "view", "call", "view", "view", "view", "view", "cart"]
_VISIT = np.array([0, 0, 0, 1, 1, 1, 2, 2, 3, 3])
_SHOWN = np.array([0, 0, 1, 2, 2, 3, 4, 5, 6, 7])
_MILLISECONDS = np.array([0, 300, 20_000, 0, 300, 20_000, 0, 20_000, 0, 20_000])


def lay_down(home: Path, subscribers: int) -> None:
    """A new home with all but the last day. They are made once and kept, as the largest size takes minutes."""
    if not (kept := KEPT / str(subscribers)).exists():
        shutil.rmtree(unfinished := kept.with_suffix(".unfinished"), ignore_errors=True)
        add_days(Settings(unfinished, {}), subscribers, range(DAYS - 1, 0, -1))
        unfinished.rename(kept)
    shutil.copytree(kept, home, copy_function=_copy)


def _copy(source: str, target: str) -> None:
    if source.endswith(".parquet"):
        Path(source).read_bytes()  # into the page cache, where a run that has just labelled them leaves them
        Path(target).symlink_to(source)
    else:
        shutil.copy2(source, target)


def add_days(settings: Settings, subscribers: int, ages: Iterable[int]) -> None:
    """The subscribers' IDs count from 0, and the days back from LAST_DAY."""
    pseudonyms = load_pseudonyms(settings).of_column(pl.int_range(subscribers, eager=True).cast(pl.String))
    with ThreadPoolExecutor(1) as writer:
        written = writer.submit(int)
        for rows in map(partial(_day, pseudonyms), ages):
            written.result()
            written = writer.submit(EventLog(settings).append, rows)
        written.result()


def _day(pseudonyms: pl.Series, age: int) -> pl.DataFrame:
    draw, tens = np.random.default_rng(age), -(-len(pseudonyms) * EVENTS_EACH // DAYS // 10)
    visit, shown = ((np.arange(tens)[:, None] * (at.max() + 1) + at).ravel() for at in (_VISIT, _SHOWN))
    who = draw.integers(len(pseudonyms), size=4 * tens)
    if age < 4:  # so that everyone has a profile
        who[: len(pseudonyms[age::4])] = np.arange(age, len(pseudonyms), 4)
    leaves, paths, item_ids = _catalogue()
    leaf = leaves[draw.integers(len(leaves), size=8 * tens)]
    item = leaf * _ITEMS_A_LEAF + draw.integers(_ITEMS_A_LEAF, size=8 * tens)
    began = np.sort(draw.integers(86_300_000, size=4 * tens))
    start = microseconds(LAST_DAY - timedelta(days=age)) + 1000 * (began[visit] + np.tile(_MILLISECONDS, tens))
    return paths[leaf[shown]].with_columns(
        subscriber=pseudonyms.gather(who).gather(visit),
        start=pl.Series(start).cast(TIME),
        end=pl.Series(start + draw.integers(90, size=8 * tens)[shown] * 10**6).cast(TIME),
        item_id=item_ids.gather(item[shown]),
        kind=pl.Series(_KINDS).gather(np.tile(np.arange(10), tens)),
        store=pl.lit("jd"),
        labelled_at=datetime.now(UTC),
        taxonomy_version=1,
    )


@cache
def _catalogue() -> tuple[np.ndarray, pl.DataFrame, pl.Series]:
    """The leaves, each as often as Zipf's law has it in demand; their labels; and the items' IDs."""
    demand = (20_000 / np.arange(1, _LEAVES + 1) ** 0.8).round().astype(int)
    levels = [(1 + leaf // 100, 1 + leaf // 10 % 10, 1 + leaf % 10) for leaf in range(_LEAVES)]
    paths = {
        "label_id": ["{:03}{:03}{:03}".format(*path) for path in levels],
        "label": ["Floor {} > Aisle {} > Shelf {}".format(*path) for path in levels],
    }
    item_ids = pl.int_range(_LEAVES * _ITEMS_A_LEAF, eager=True).cast(pl.String)
    return np.random.default_rng(DAYS).permutation(_LEAVES).repeat(demand), pl.DataFrame(paths), item_ids
