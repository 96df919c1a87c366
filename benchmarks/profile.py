"""Profiles and audiences, on generated events: 30 days, 2,000 leaf categories on three levels, Zipf demand.

DuckDB has the easier job: it recomputes the leaves' weights only, and looks for no replays or reloads. A sample of its
weights is checked against ours. Command times include start-up. The last rows score predictions on Online Retail.
"""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

from aislemap.ports.profile import LiveAction, Profiles, Rule
from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.settings import Settings
from aislemap.storage.events import TIME, EventLog, stage_parts
from aislemap_app.wiring.profile import embedded_profile, open_audiences, open_profiles
from benchmarks import profile_baskets
from benchmarks.figures import AISLEMAP, Figure, aislemap, beside, duration, timed
from tests.rpc.servers import RunningServer

DAYS = 30
EVENTS_EACH = 20
LAST_DAY = datetime(2026, 6, 30, tzinfo=UTC)
RULE = Rule(
    all=(
        Rule(any=(Rule(category="001", min_views=2, within_days=14), Rule(category="002001", min_weight=0.2))),
        Rule(not_=Rule(category="003")),
    )
)
_WEIGHTS = f"""
    SELECT subscriber, label_id, evidence / (evidence + 3) AS weight FROM (
        SELECT subscriber, label_id, sum(
            CASE kind WHEN 'cart' THEN 3 ELSE 1 + 0.05 * least(date_diff('us', start, "end") // 30000000, 2) END
            * 30 / (30 + (DATE '{LAST_DAY.date()}' - day))) AS evidence
        FROM read_parquet($files, hive_partitioning = true) WHERE kind IN ('view', 'cart') GROUP BY ALL)"""


def run(data: Path, scratch: Path) -> Iterator[Figure]:
    for subscribers in (100_000, 1_000_000):
        yield from _at_size(Settings(scratch / str(subscribers), {}), subscribers)
    yield from profile_baskets.run(data, scratch)


def _at_size(settings: Settings, subscribers: int) -> Iterator[Figure]:
    size = f"{subscribers:,} subscribers and {subscribers * EVENTS_EACH:,} events"
    pseudonyms = load_pseudonyms(settings).of_column(pl.Series(range(subscribers)).cast(pl.String))
    for age in range(DAYS - 1, 0, -1):
        add_day(settings, pseudonyms, age)
    seconds, peak = _command(settings, "profile", "fold")
    yield Figure(f"{size}: fold {DAYS - 1} days, CLI", f"{duration(seconds)}, {peak}")
    add_day(settings, pseudonyms, 0)
    seconds, peak = _command(settings, "profile", "fold")
    figure = beside(f"{size}: fold one more day, CLI", seconds, {"DuckDB": _recomputed(settings, pseudonyms)})
    yield figure._replace(ours=f"{figure.ours}, {peak}")
    yield from _reads(settings, subscribers, size)
    aislemap(settings.home, "privacy", "erase", "1")
    seconds, peak = _command(settings, "privacy", "purge")
    yield Figure(f"{size}: purge one erased subscriber, CLI", f"{duration(seconds)}, {peak}")


def _reads(settings: Settings, subscribers: int, size: str) -> Iterator[Figure]:
    embedded = embedded_profile(settings)
    embedded.audiences.save("trial", RULE)
    seconds, peak = min(_command(settings, "audience", "size", "trial") for _ in range(3))
    yield Figure(f"{size}: size an audience of three categories, CLI", f"{duration(seconds)}, {peak}")
    seconds, _ = min(_command(settings, "profile", "show", "7", "--json") for _ in range(3))
    yield Figure(f"{size}: read a profile, CLI", duration(seconds))
    yield Figure(f"{size}: read a profile, embedded", _latencies(embedded.profiles, subscribers))
    with _served(settings) as remote:
        profiles, audiences = open_profiles(remote), open_audiences(remote)
        yield Figure(f"{size}: read a profile, gRPC", _latencies(profiles, subscribers))
        for what, work in (
            ("size the audience", lambda: audiences.size(RULE)),
            ("size its look-alikes", lambda: audiences.size(Rule(look_alike="trial", size=subscribers // 20))),
            ("export it", lambda: b"".join(audiences.export("trial", "dsp"))),
        ):
            yield Figure(f"{size}: {what}, gRPC", duration(timed(work, 2)))
        yield Figure(f"{size}: trends of two weeks, gRPC", duration(timed(profiles.trends)))
        actions = [
            LiveAction("view", LAST_DAY, session=str(number), consented=True, category="001001001")
            for number in range(subscribers // 50)
        ]
        seconds = timed(lambda: profiles.collect(actions))
        yield Figure(f"{size}: collect {len(actions):,} live actions, gRPC", duration(seconds))


@contextmanager
def _served(settings: Settings) -> Iterator[Settings]:
    command = [AISLEMAP, "serve", "profile", "--port", "0"]
    server = RunningServer(command, ["profile"], settings.home / "server.log", {"AISLEMAP_HOME": str(settings.home)})
    try:
        yield Settings(settings.home, server.env)
    finally:
        server.stop()


def _latencies(profiles: Profiles, subscribers: int) -> str:
    chosen = np.random.default_rng(0).integers(subscribers, size=2100)
    seconds = [timed(lambda: profiles.profile(str(number))) for number in chosen][100:]  # noqa: B023
    return "p50 {}, p99 {}".format(*map(duration, np.percentile(seconds, [50, 99])))


def add_day(settings: Settings, pseudonyms: pl.Series, age: int) -> None:
    """Of each ten events, seven are views, two are calls that views fired, and one is a cart."""
    draw = np.random.default_rng(age)
    tenth = -(-len(pseudonyms) * EVENTS_EACH // DAYS // 10)
    demand = 1 / np.arange(1, 2001) ** 0.8
    leaf = np.random.default_rng(DAYS).permutation(2000)[draw.choice(2000, 8 * tenth, p=demand / demand.sum())]
    who = draw.integers(len(pseudonyms), size=8 * tenth)
    if age < 2:  # so that everyone has a profile
        who[: len(pseudonyms) // 2] = np.arange(age, len(pseudonyms), 2)
    levels = [(1 + number // 100, 1 + number // 10 % 10, 1 + number % 10) for number in range(2000)]
    start = pl.lit(LAST_DAY - timedelta(days=age)) + pl.duration(milliseconds=pl.col("at"))
    shown = pl.DataFrame(
        {
            "subscriber": pseudonyms.gather(who),
            "at": draw.integers(86_300_000, size=8 * tenth),
            "dwell": draw.integers(90, size=8 * tenth),
            "item_id": pl.Series(leaf * 500 + draw.integers(500, size=8 * tenth)).cast(pl.String),
            "kind": pl.Series(["view", "cart"]).gather((np.arange(8 * tenth) >= 7 * tenth).astype(int)),
            "label_id": pl.Series(["{:03}{:03}{:03}".format(*path) for path in levels]).gather(leaf),
            "label": pl.Series(["Floor {} > Aisle {} > Shelf {}".format(*path) for path in levels]).gather(leaf),
        }
    )
    calls = shown.head(2 * tenth).with_columns(pl.col("at") + 300, kind=pl.lit("call"))
    rows = pl.concat([shown, calls]).sort("at")
    rows = rows.with_columns(
        start=start.cast(TIME),
        end=(start + pl.duration(seconds=pl.col("dwell"))).cast(TIME),
        store=pl.lit("jd"),
        labelled_at=pl.lit(datetime.now(UTC)),
        taxonomy_version=1,
    )
    log = EventLog(settings)
    with log.writer():
        log.commit("label", stage_parts(log.root, "events", rows))


def _recomputed(settings: Settings, pseudonyms: pl.Series) -> float:
    files = {"files": str(settings.home / "events/*/*.parquet")}
    with duckdb.connect(config={"memory_limit": "4GB", "temp_directory": str(settings.home / "duckdb")}) as peer:
        peer.execute("SET enable_progress_bar = false")
        seconds = timed(lambda: peer.execute(f"CREATE TABLE weights AS {_WEIGHTS}", files))
        profiles = open_profiles(settings)
        for number in range(5):
            theirs = peer.execute("SELECT label_id, weight FROM weights WHERE subscriber = ?", [pseudonyms[number]])
            ours = {interest.label_id: interest.weight for interest in profiles.profile(str(number)).interests}
            if any(abs(ours[label_id] - weight) > 1e-5 for label_id, weight in theirs.fetchall()):
                raise RuntimeError("DuckDB's weights differ from ours")
    return seconds


def _command(settings: Settings, *arguments: str) -> tuple[float, str]:
    """The wall time, and the peak memory of the command with its workers."""
    started = time.perf_counter()
    environment = {**os.environ, "AISLEMAP_HOME": str(settings.home)}
    process = subprocess.Popen([AISLEMAP, *arguments], env=environment, stdout=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        peak = max(peak, _resident_bytes(process.pid))
        time.sleep(0.01)
    if process.returncode:
        raise RuntimeError(f"{arguments} failed")
    return time.perf_counter() - started, f"{peak / 1e9:.2f} GB"


def _resident_bytes(pid: int | str) -> int:
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(_resident_bytes, children))
