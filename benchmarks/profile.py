"""Profiles and audiences, on generated events: 30 days, 2,000 leaf categories on three levels, Zipf demand. A visit has
two or three events; of ten events, seven are views, two are calls that views fired, and one is a cart.

Each store is run at a size and at a tenth of it; "times a tenth" compares the two wall times. Memory is the command's
peak, with the files that it maps, and command times include start-up. HBase shares the machine's cores.
A withdrawal is recorded first; the rest of its time is a scan of the event log, to count the IDs that had data.
DuckDB reads the same days as each fold, with 4 GB of memory, in a process that has started already. It has the easier
job: it computes the leaves' weights only, looks for no replays or reloads, and stores nothing on the disk. It is spared
the 29 days of the largest size. A sample of its weights is checked against ours.
`SUBSCRIBERS=100000 HBASE_SUBSCRIBERS=50000` sets other sizes; 10 million need 19 GB of disk, and keep 11 GB of it
in `.scratch/`. The last rows score predictions on Online Retail.
"""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np

from aislemap.ports.profile import LiveAction, Profiles, Rule
from aislemap.settings import Settings
from aislemap_app.wiring.profile import open_audiences, open_privacy, open_profiles
from benchmarks import profile_baskets
from benchmarks.figures import AISLEMAP, Figure, beside, duration, timed
from benchmarks.figures import run as run_command
from benchmarks.hbase import real_hbase
from benchmarks.profile_events import DAYS, EVENTS_EACH, LAST_DAY, add_days, lay_down
from benchmarks.servers import served

MOST_PEER_EVENTS = 50_000_000
RULE = Rule(
    all=(
        Rule(any=(Rule(category="001", min_views=2, within_days=14), Rule(category="002001", min_weight=0.2))),
        Rule(not_=Rule(category="003")),
    )
)
ABANDONED = Rule(all=(Rule(kind="cart", within_days=7), Rule(not_=Rule(kind="purchase", within_days=7))))
_WEIGHTS = f"""
    SELECT subscriber, label_id, evidence / (evidence + 3) AS weight FROM (
        SELECT subscriber, label_id, sum(
            CASE kind WHEN 'cart' THEN 3 ELSE 1 + 0.05 * least(date_diff('us', start, "end") // 30000000, 2) END
            * 30 / (30 + (DATE '{LAST_DAY.date()}' - day))) AS evidence
        FROM read_parquet($files, hive_partitioning = true) WHERE kind IN ('view', 'cart') GROUP BY ALL)"""


class _Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float
    peers: dict[str, float]


def run(data: Path, scratch: Path) -> Iterator[Figure]:
    yield from _scaled(scratch, {}, int(os.environ.get("SUBSCRIBERS", 10_000_000)))
    with real_hbase():
        hbase = {name: value for name, value in os.environ.items() if name.startswith("AISLEMAP_HBASE_")}
        yield from _scaled(scratch, hbase, int(os.environ.get("HBASE_SUBSCRIBERS", 300_000)))
    yield from profile_baskets.run(data, scratch)


def _scaled(scratch: Path, hbase: dict[str, str], largest: int) -> Iterator[Figure]:
    tenth: dict[str, float] = {}
    for subscribers in (largest // 10, largest):
        tables = {"AISLEMAP_HBASE_TABLE_PREFIX": f"size{subscribers}"} if hbase else {}
        size = f"{subscribers:,} subscribers and {subscribers * EVENTS_EACH:,} events{' on HBase' * bool(hbase)}"
        settings = Settings(scratch / str(subscribers), hbase | tables)
        for what, cost in _commands(settings, subscribers):
            figure = beside(f"{size}: {what}, CLI", cost.seconds, cost.peers)
            growth = f", {cost.seconds / tenth[what]:.1f} times a tenth" if what in tenth else ""
            tenth[what] = cost.seconds
            yield figure._replace(
                ours=f"{figure.ours}, {cost.cpu_seconds:.1f} s of CPU, {cost.gigabytes:.2f} GB{growth}"
            )
        if subscribers < largest:
            yield from _reads(settings, subscribers, size)
            yield from _rights(settings, subscribers, size)
        shutil.rmtree(settings.home)


def _commands(settings: Settings, subscribers: int) -> Iterator[tuple[str, _Cost]]:
    for what, ages, add in (
        (f"{DAYS - 1} days", range(1, DAYS), partial(lay_down, settings.home, subscribers)),
        ("one more day", range(1), partial(add_days, settings, subscribers, [0])),
    ):
        add()
        cost = _command(settings, "profile", "fold")
        if not settings.environment and subscribers * EVENTS_EACH * len(ages) // DAYS <= MOST_PEER_EVENTS:
            with _peer(settings) as peer:
                query = partial(peer.execute, f"CREATE TABLE weights AS {_WEIGHTS}", _files(settings, ages))
                cost.peers["DuckDB"] = timed(query)
        yield f"fold {what}", cost
    if subscribers * EVENTS_EACH <= MOST_PEER_EVENTS:
        _check_weights(settings)
    open_audiences(settings).save("trial", RULE)
    open_audiences(settings).save("abandoned", ABANDONED)
    export = ("audience", "export", "trial", "--recipient", "acme", "-o", settings.home / "trial.csv")
    for what, arguments in (
        ("size an audience of three categories", ("audience", "size", "trial")),
        ("export it", export),
        ("size the audience of a week's abandoned carts", ("audience", "size", "abandoned")),
        ("read a profile", ("profile", "show", 7, "--json")),
        ("withdraw one subscriber", ("privacy", "withdraw", subscribers - 1)),
        ("purge them, and fold their days again", ("privacy", "purge")),
    ):
        yield what, _command(settings, *arguments)


def _rights(settings: Settings, subscribers: int, size: str) -> Iterator[Figure]:
    many, erasure = subscribers // 100, _command(settings, "privacy", "erase", 1)
    yield Figure(f"{size}: erase one subscriber, CLI", duration(erasure.seconds))
    with _served(settings) as remote:
        for interface, privacy in (("embedded", open_privacy(settings)), ("gRPC", open_privacy(remote))):
            ids = [f"{interface} {number}" for number in range(many)]
            for what, work in (("grant", privacy.grant), ("withdraw", privacy.withdraw), ("erase", privacy.erase_many)):
                yield Figure(f"{size}: {what} {many:,} IDs, {interface}", duration(timed(partial(work, ids))))


def _reads(settings: Settings, subscribers: int, size: str) -> Iterator[Figure]:
    yield Figure(f"{size}: read a profile, embedded", _latencies(open_profiles(settings), subscribers))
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
    chosen = np.random.default_rng(0).integers(subscribers - 1, size=1100)
    seconds = [timed(lambda: profiles.profile(str(number))) for number in chosen][100:]  # noqa: B023
    return "p50 {}, p99 {}".format(*map(duration, np.percentile(seconds, [50, 99])))


def _peer(settings: Settings) -> duckdb.DuckDBPyConnection:
    peer = duckdb.connect(config={"memory_limit": "4GB", "temp_directory": str(settings.home / "duckdb")})
    peer.execute("SET enable_progress_bar = false")
    return peer


def _files(settings: Settings, ages: Iterable[int]) -> dict[str, object]:
    days = [(LAST_DAY - timedelta(days=age)).date() for age in ages]
    return {"files": [str(settings.home / f"events/day={day}/*.parquet") for day in days]}


def _check_weights(settings: Settings) -> None:
    sample = open_profiles(settings).profiles(list("01234"))
    with _peer(settings) as peer:
        query = f"SELECT * FROM ({_WEIGHTS}) WHERE subscriber IN $sample"
        values = _files(settings, range(DAYS)) | {"sample": [profile.subscriber for profile in sample]}
        theirs = peer.execute(query, values).fetchall()
    ours = {(profile.subscriber, one.label_id): one.weight for profile in sample for one in profile.interests}
    if not theirs or any(abs(ours[pseudonym, label_id] - weight) > 1e-5 for pseudonym, label_id, weight in theirs):
        raise RuntimeError("DuckDB's weights differ from ours")


def _command(settings: Settings, *arguments: object) -> _Cost:
    usage = settings.home / "usage.txt"
    command = ["/usr/bin/time", "-o", usage, "-f", "%U %S %M", AISLEMAP, *arguments]
    retention = {"AISLEMAP_PRIVACY_RETENTION_DAYS": "36500"}  # the kept events may have been labelled long ago
    environment = {**settings.environment, **retention, "AISLEMAP_HOME": str(settings.home)}
    seconds = timed(partial(run_command, command, env=environment))
    user, system, kibibytes = map(float, usage.read_text().split())
    return _Cost(seconds, user + system, kibibytes * 1024 / 1e9, {})
