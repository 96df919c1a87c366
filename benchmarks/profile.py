"""Profiles and audiences, on generated events: 30 days, 2,000 leaf categories on three levels, Zipf demand.

DuckDB reads the same days as each fold. It has the easier job: it computes the leaves' weights only, looks for no
replays or reloads, and stores nothing. A sample of its weights is checked against ours. Command times include start-up.
`SUBSCRIBERS=1000000,10000000` sets other sizes. The last rows score predictions on Online Retail.
"""

import os
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

from aislemap.ports.profile import LiveAction, Profiles, Rule
from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.settings import Settings
from aislemap.storage.events import TIME, EventLog
from aislemap_app.wiring.profile import embedded_profile, open_audiences, open_privacy, open_profiles
from benchmarks import profile_baskets
from benchmarks.figures import AISLEMAP, Figure, beside, duration, timed
from benchmarks.hbase import real_hbase
from benchmarks.servers import served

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
    sizes = [int(size) for size in os.environ.get("SUBSCRIBERS", "100000,1000000").split(",")]
    for subscribers in sizes:
        yield from _at_size(Settings(scratch / str(subscribers), {}), subscribers)
    with real_hbase():
        hbase = {name: value for name, value in os.environ.items() if name.startswith("AISLEMAP_HBASE_")}
        yield from _at_size(Settings(scratch / "hbase", hbase), sizes[0])
    yield from profile_baskets.run(data, scratch)


def _at_size(settings: Settings, subscribers: int) -> Iterator[Figure]:
    size = f"{subscribers:,} subscribers and {subscribers * EVENTS_EACH:,} events"
    size += " on HBase" if settings.environment else ""
    pseudonyms = load_pseudonyms(settings).of_column(pl.Series(range(subscribers)).cast(pl.String))
    for what, ages in ((f"{DAYS - 1} days", range(DAYS - 1, 0, -1)), ("one more day", [0])):
        for age in ages:
            add_day(settings, pseudonyms, age)
        seconds, peak = _command(settings, "profile", "fold")
        with _peer(settings) as peer:
            theirs = timed(partial(peer.execute, f"CREATE TABLE weights AS {_WEIGHTS}", _files(settings, ages)))
        figure = beside(f"{size}: fold {what}, CLI", seconds, {"DuckDB": theirs})
        yield figure._replace(ours=f"{figure.ours}, {peak}")
    _check_weights(settings, pseudonyms)
    yield from _reads(settings, subscribers, size)
    yield from _rights(settings, subscribers, size)


def _rights(settings: Settings, subscribers: int, size: str) -> Iterator[Figure]:
    many = subscribers // 100
    with _served(settings) as remote:
        for interface, privacy in (("embedded", open_privacy(settings)), ("gRPC", open_privacy(remote))):
            ids = [f"{interface} {number}" for number in range(many)]
            for what, work in (("grant", privacy.grant), ("withdraw", privacy.withdraw), ("erase", privacy.erase_many)):
                yield Figure(f"{size}: {what} {many:,} IDs, {interface}", duration(timed(partial(work, ids))))
    for what, *arguments in (("erase one subscriber", "erase", "1"), ("purge them", "purge")):
        seconds, peak = _command(settings, "privacy", *arguments)
        yield Figure(f"{size}: {what}, CLI", f"{duration(seconds)}, {peak}")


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
    with served(settings.home, settings.home, "profile", env=settings.environment) as server:
        yield Settings(settings.home, server.env)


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
    EventLog(settings).append(rows)


def _peer(settings: Settings) -> duckdb.DuckDBPyConnection:
    peer = duckdb.connect(config={"memory_limit": "4GB", "temp_directory": str(settings.home / "duckdb")})
    peer.execute("SET enable_progress_bar = false")
    return peer


def _files(settings: Settings, ages: Iterable[int]) -> dict[str, object]:
    days = [(LAST_DAY - timedelta(days=age)).date() for age in ages]
    return {"files": [str(settings.home / f"events/day={day}/*.parquet") for day in days]}


def _check_weights(settings: Settings, pseudonyms: pl.Series) -> None:
    sample, profiles = pseudonyms.head(5).to_list(), open_profiles(settings)
    with _peer(settings) as peer:
        query = f"SELECT * FROM ({_WEIGHTS}) WHERE subscriber IN $sample"
        theirs = peer.execute(query, _files(settings, range(DAYS)) | {"sample": sample}).fetchall()
    ours = {
        (pseudonym, interest.label_id): interest.weight
        for number, pseudonym in enumerate(sample)
        for interest in profiles.profile(str(number)).interests
    }
    if not theirs or any(abs(ours[pseudonym, label_id] - weight) > 1e-5 for pseudonym, label_id, weight in theirs):
        raise RuntimeError("DuckDB's weights differ from ours")


def _command(settings: Settings, *arguments: str) -> tuple[float, str]:
    """The wall time, and the peak memory of the command with its workers."""
    started = time.perf_counter()
    environment = {**os.environ, **settings.environment, "AISLEMAP_HOME": str(settings.home)}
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
