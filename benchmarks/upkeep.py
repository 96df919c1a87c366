"""What history costs: the same commands after 90 and 365 days of hourly runs, a grown log, duplicates and a revert.

Each hour has 100 events. The last day of a history is real hourly runs. The earlier ones are laid down as those
runs leave them, with a part a day, and a run, a span and a finished file an hour; nothing has expired.
"""

import os
import shutil
import sys
import time
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from unittest.mock import patch

import msgspec
import polars as pl
import s3fs

from aislemap import Client
from aislemap.ports.extractor import LabelOptions
from aislemap.ports.privacy import ALL, ConsentSource
from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.settings import Settings
from aislemap.storage.database import open_database
from aislemap.storage.events import EventLog
from aislemap.storage.events.rows import Period
from aislemap.storage.events.spans import FinishedFile, Span
from aislemap_app.wiring.runs import label_logs
from aislemap_app.workflows.label.run import LabelRequest
from benchmarks.figures import AISLEMAP, Figure, aislemap, beside, duration, timed
from benchmarks.figures import run as run_command
from benchmarks.servers import served, without_own_settings
from extractor_svc.layouts import load_layout
from tests.infra.servers.storage import s3_server

LAYOUT = 'separator = "|"\ntime_format = "unix_s"\n[columns]\nsubscriber = 1\nstart = 2\nurl = 3\n'
EVENTS_AN_HOUR, SUBSCRIBERS, ITEMS, REAL_HOURS = 100, 5000, 1000, 24
LARGE_LOG_BYTES = 4 << 30
S3_MILLIONS = 50
_THIS_HOUR = int(time.time()) // 3600
_PEAK_MEMORY = (  # from a small process, as a child starts with its parent's peak
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def run(data: Path, scratch: Path) -> Iterator[Figure]:
    without_own_settings()
    (scratch / "layout.toml").write_text(LAYOUT)
    items = "".join(f"jd,{100_000 + item},Shop > Aisle {item % 20}\n" for item in range(ITEMS))
    (scratch / "items.csv").write_text(f"store,item_id,category\n{items}")
    quarter, year = (history_costs(scratch, days) for days in (90, 365))
    for what, seconds in year.items():
        growth = f"{duration(seconds)}, {seconds / quarter[what]:.2f} times the {duration(quarter[what])} after 90 days"
        yield Figure(f"{what} after a year of hourly runs, CLI", growth)
    files = Counter(part.day for part in EventLog(Settings(scratch / "365", {})).parts())
    yield Figure("Files of the day that has most, after a year", str(max(files.values())))
    yield from grown_log(scratch, LARGE_LOG_BYTES)
    yield from undoing(scratch)
    yield from export_from_s3(scratch, S3_MILLIONS)


def history_costs(scratch: Path, days: int) -> dict[str, float]:
    home = _home(scratch, str(days))
    _lay_down(Settings(home, {}), scratch, days)

    def on_a_copy(*arguments: object) -> float:
        copy = shutil.copytree(home, scratch / "copy")
        aislemap(copy, "label", scratch / "hour.log", *_options(scratch))  # which checks the copied parts
        if arguments[0] == "privacy":
            aislemap(copy, "privacy", "withdraw", 7)
        seconds = timed(partial(aislemap, copy, *arguments))
        shutil.rmtree(copy)
        return seconds

    (scratch / "next.log").write_text(_hour(_THIS_HOUR))
    return {
        "`label` of the next hour": on_a_copy("label", scratch / "next.log", *_options(scratch)),
        "The first `profile show`": on_a_copy("profile", "show", 7, "--json"),
        "A purge of one subscriber who withdrew": on_a_copy("privacy", "purge"),
    }


def grown_log(scratch: Path, size: int) -> Iterator[Figure]:
    home, log = _home(scratch, "grown"), scratch / "grown.log"
    others = f"1|{_THIS_HOUR * 3600}|http://www.example.org/{'x' * 380}\n" * 2500
    hours = iter(range(_THIS_HOUR - 10_000, _THIS_HOUR))

    def append_and_label(megabytes: int) -> float:
        with log.open("a") as file:
            file.writelines(_hour(next(hours)) + others for _ in range(megabytes))
        return timed(partial(aislemap, home, "label", log, *_options(scratch)))

    whole = append_and_label(size >> 20)
    appended = min(append_and_label(1) for _ in range(4))
    yield beside(f"`label` of 1 MB appended to a {size / 2**30:g} GB log, CLI", appended, {"the whole log": whole})
    log.unlink()


def undoing(scratch: Path) -> Iterator[Figure]:
    for hours in (1, 10_000):
        home, count = _home(scratch, f"undoing {hours}"), f"{hours * EVENTS_AN_HOUR:,}"
        (logs := scratch / f"logs {hours}").mkdir()
        lines = "".join(map(partial(_hour, seconds=36), range(_THIS_HOUR * 100 - hours, _THIS_HOUR * 100)))
        (logs / "all").write_text(lines)
        (logs / "overlap").write_text(lines.partition("\n")[2])
        label = partial(aislemap, home, "label", *_options(scratch), "--json")
        new, again = (timed(partial(label, logs / name)) for name in ("all", "overlap"))
        yield beside(f"`label` of {count} duplicates from another file, CLI", again, {"as new events": new})
        with served(home, logs, "extractor") as server, Client(server.endpoint) as client:
            first, second = (summary.run for summary in client.runs.summaries())
            seconds = timed(partial(client.runs.revert, first))
            yield Figure(f"Reverting {count} events that have duplicates, client over gRPC", duration(seconds))
            seconds = timed(partial(lambda batches: sum(map(len, batches)), client.runs.export_events()))
            yield Figure(f"Exporting {count} events, client over gRPC", duration(seconds))
        seconds = timed(partial(aislemap, home, "events", "revert", second))
        yield Figure(f"`events revert` of {count} events, CLI", duration(seconds))


def export_from_s3(scratch: Path, millions: int) -> Iterator[Figure]:
    (folder := scratch / "s3").mkdir()
    with s3_server(folder) as variables, patch.dict(os.environ, variables, AISLEMAP_DATA_ROOT="s3://bucket/data"):
        s3fs.S3FileSystem().mkdir("bucket")
        settings, number = Settings(_home(scratch, "on s3")), pl.int_range(10**6)
        people = load_pseudonyms(settings).of_column(pl.int_range(200_000, eager=True).cast(pl.String))
        rows = pl.select(subscriber=pl.lit(people).gather(number // 5), item_id=100_000 + number % ITEMS)
        texts = {"store": "jd", "kind": "view", "label_id": "001001", "label": "Shop > Aisle 0"}
        rows = rows.with_columns(**{name: pl.lit(text) for name, text in texts.items()}, labelled_at=datetime.now(UTC))
        for day in range(millions):
            EventLog(settings).append(rows.with_columns(start=(_THIS_HOUR // 24 - day) * 86_400 * 10**6 + number))
        command = [sys.executable, "-c", _PEAK_MEMORY, AISLEMAP, "privacy", "export", 7]
        started = time.perf_counter()
        peak = int(run_command(command, "", {"AISLEMAP_HOME": str(settings.home)}))
        cost = f"{peak / 1024:,.0f} MB, {duration(time.perf_counter() - started)}"
        yield Figure(f"One subscriber's export from {millions} million events on S3, CLI", cost)


def _home(scratch: Path, name: str) -> Path:
    aislemap(scratch / name, "catalog", "import", scratch / "items.csv")
    return scratch / name


def _options(scratch: Path) -> list[object]:
    return ["--layout", scratch / "layout.toml", "--consent", ALL]


def _hour(hour: int, seconds: int = 3600) -> str:
    numbers = range(hour * EVENTS_AN_HOUR, (hour + 1) * EVENTS_AN_HOUR)
    return "".join(
        f"{n * 7919 % SUBSCRIBERS}|{n * seconds // EVENTS_AN_HOUR}|http://item.jd.com/{100_000 + n % ITEMS}.html\n"
        for n in numbers
    )


def _lay_down(settings: Settings, scratch: Path, days: int) -> None:
    path, layout = scratch / "hour.log", load_layout(str(scratch / "layout.toml"))
    request, log = LabelRequest([str(path)], layout, LabelOptions(ConsentSource(ALL))), EventLog(settings)
    earlier = range(_THIS_HOUR - days * 24, _THIS_HOUR - REAL_HOURS)
    path.write_text("".join(map(_hour, earlier)))
    summary = msgspec.json.encode(label_logs(settings, request))
    with open_database(settings).transaction():
        for hour in earlier:
            name, period = os.urandom(12).hex(), Period(hour * 3600 * 10**6, (hour + 1) * 3600 * 10**6 - 1)
            log.runs.put(name, period, summary, b"[]")
            log.spans.put([Span(hour, name, 0, 0, run=name, period=period)])
            log.spans.finish_files([FinishedFile(name, 0, name, name)])
    for hour in range(earlier.stop, _THIS_HOUR):
        path.write_text(_hour(hour))
        label_logs(settings, request)
