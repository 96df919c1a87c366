"""What a run reports, and what is kept of it."""

from datetime import datetime

import msgspec

from aislemap.errors import NotFoundError
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.storage.events import FORMAT, EventLog
from aislemap.storage.filesystem import data_root
from extractor_svc.outcomes import Counts

RECRAWL_MISS_RATE = 0.05
MAX_LISTED_REJECTS = 100_000


class StoreCoverage(msgspec.Struct, frozen=True):
    records: int
    host_only: int
    items: int
    missing: int
    miss_rate: float


class Reject(msgspec.Struct, frozen=True, array_like=True):
    file: str
    line: int
    reason: str


class RunSummary(msgspec.Struct, frozen=True):
    run: str
    started: datetime
    seconds: float
    files: int  # read by this run
    files_already_labelled: int
    bytes: int
    records: int
    records_per_second: int
    outcomes: dict[str, int]
    events_added: int
    site_events: int
    miss_rate: float
    stores: dict[str, StoreCoverage]
    failures: list[str]
    notes: list[str]
    shards_by_worker: dict[str, int] = {}

    def stores_to_recrawl(self) -> list[str]:
        return [name for name, store in self.stores.items() if store.miss_rate > RECRAWL_MISS_RATE]


def coverage(counts: Counts) -> dict[str, StoreCoverage]:
    return {
        name: StoreCoverage(store.records, store.host_only, store.items, store.missing, round(store.miss_rate, 6))
        for name, store in sorted(counts.stores.items())
    }


def advice(counts: Counts) -> list[str]:
    outcomes, stores = counts.outcomes, counts.stores.values()
    records, items = sum(store.records for store in stores), sum(store.items for store in stores)
    notes = {
        "No store record is of a subscriber who consented. Does the list spell IDs as the log does?": (
            outcomes["no_consent"] and not records
        ),
        "No item is in the catalogue yet. Records wait, and become events after `aislemap catalog import`.": (
            items and items == sum(store.missing for store in stores)
        ),
        "Most store records show a host alone, as HTTPS does. `--sites` gives them a site-level label.": (
            outcomes["store_host_only"] * 2 > records
        ),
        "Queries are stripped from URLs, which hides Taobao's IDs. In Squid, set `strip_query_terms off`.": (
            sum(store.query_stripped for store in stores) * 100 > records
        ),
        "`aislemap events rejects` lists the malformed records by file and line.": outcomes["malformed"],
    }
    return [note for note, applies in notes.items() if applies]


def past_runs(settings: Settings) -> list[RunSummary]:
    """Oldest first."""
    summaries = (commit.details.get("summary") for commit in EventLog(settings).commits())
    return list({run.run: run for run in msgspec.convert(list(filter(None, summaries)), list[RunSummary])}.values())


def save_rejects(settings: Settings, run: str, rejects: list[Reject]) -> None:
    if rejects:
        filesystem.write_json(data_root(settings) / "rejects" / f"{run}.json", rejects[:MAX_LISTED_REJECTS], FORMAT)


def past_rejects(settings: Settings, run: str = "") -> list[Reject]:
    """Of the latest run, unless one is named."""
    runs = [summary.run for summary in past_runs(settings)]
    if run and run not in runs:
        raise NotFoundError(f"there is no run {run}; `aislemap events runs` lists them")
    path = data_root(settings) / "rejects" / f"{run or ''.join(runs[-1:])}.json"
    return filesystem.read_json(path, list[Reject], FORMAT) if path.exists() else []
