"""What a run reports, and what is kept of it."""

from datetime import datetime

import msgspec

from aislemap.storage.events.runs import Runs
from extractor_svc.outcomes import OUTCOME_NAMES, Counts, StageCounts

RECRAWL_MISS_RATE = 0.05


class StoreCoverage(msgspec.Struct, frozen=True):
    records: int
    host_only: int
    items: int
    missing: int
    miss_rate: float


class Reject(msgspec.Struct, frozen=True, array_like=True, order=True):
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
    events_removed: int = 0  # as their layout changed, or their line turned out longer
    stages: dict[str, StageCounts] = {}
    reverted: bool = False

    def __post_init__(self) -> None:
        # An earlier release knew fewer outcomes, and gRPC's maps keep no order.
        msgspec.structs.force_setattr(self, "outcomes", dict.fromkeys(OUTCOME_NAMES, 0) | self.outcomes)
        msgspec.structs.force_setattr(self, "stores", dict(sorted(self.stores.items())))

    def stores_to_recrawl(self) -> list[str]:
        return [name for name, store in self.stores.items() if store.miss_rate > RECRAWL_MISS_RATE]


def coverage(counts: Counts) -> dict[str, StoreCoverage]:
    return {
        name: StoreCoverage(store.records, store.host_only, store.items, store.missing, round(store.miss_rate, 6))
        for name, store in counts.stores.items()
    }


def advice(counts: Counts) -> list[str]:
    outcomes, stores = counts.outcomes, counts.stores.values()
    records, items = sum(store.records for store in stores), sum(store.items for store in stores)
    notes = {
        "No store record is of a subscriber who consented. Does the list spell IDs as the log does?"
        " Revert this run before you try another.": outcomes["no_consent"] and not records,
        "None of these items is in the catalogue yet. Their records wait for `aislemap catalog import`.": (
            items and items == sum(store.missing for store in stores)
        ),
        "Most store records show a host alone, as HTTPS does. `--sites` gives them a site-level label.": (
            outcomes["store_host_only"] * 2 > records
        ),
        "Queries are stripped from URLs, which hides Taobao's IDs. In Squid, set `strip_query_terms off`.": (
            sum(store.query_stripped for store in stores) * 100 > records
        ),
        "No lease covers most records. Do the lease files reach over the log's times, in the same zone?": (
            outcomes["no_holder"] > records
        ),
        "No record goes to a known store. Import a shop with `catalog import FILE --store HOST`, or give --sites.": (
            0 < outcomes["other_site"] == sum(outcomes.values())
        ),
        "`aislemap events rejects` lists the malformed records by file and line.": outcomes["malformed"],
    }
    return [note for note, applies in notes.items() if applies]


def past_runs(runs: Runs, latest: int = 0) -> list[RunSummary]:
    """Oldest first; all of them unless `latest` says how many."""
    decode = msgspec.json.Decoder(RunSummary).decode
    return [msgspec.structs.replace(decode(summary), reverted=flag) for summary, flag in runs.latest(latest)]


def past_rejects(runs: Runs, run: str = "") -> list[Reject]:
    return msgspec.json.decode(runs.rejects(run), type=list[Reject])
