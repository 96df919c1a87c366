"""A record's path from the reader's batch to event rows. Each record ends in one outcome, at one of these stages."""

import hashlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import msgspec
import polars as pl

from aislemap.ports.extractor import LabelOptions
from aislemap.privacy.consent_check import ConsentTerms
from aislemap.privacy.withholding import VERDICT
from aislemap.storage.events.left_out import Unconsented
from aislemap.storage.events.spans import Limit
from extractor_svc.layouts import Layout
from extractor_svc.outcomes import Counts, Outcome, StageCounts
from extractor_svc.stages import items, people, requests, sites
from extractor_svc.stages.batch import Batch
from extractor_svc.stages.environment import Environment

Batches = Iterable[pl.DataFrame]
Stage = Callable[[Batch, Environment], None]

LOG_STAGES: Sequence[Stage] = (
    requests.hosts,
    requests.views,
    people.subscribers,
    people.leases,
    people.consent,
    items.sensitive_hosts,
    items.items,
    requests.redirects,
    sites.sites,
    items.pages,
    items.sensitive_items,
    people.pseudonyms,
)


class Labelled(NamedTuple):
    rows: pl.DataFrame  # an event's columns but `labelled_at`, and where it was read; no label if that is awaited
    rejects: dict[str, list[int]]  # lines, by reason
    counts: Counts
    unconsented: Unconsented


def run_stages(stages: Sequence[Stage], records: pl.DataFrame, environment: Environment) -> Labelled:
    batch = Batch(records)
    given = len(batch)
    for stage in stages:
        entered, postponed, began = len(batch), batch.postponed, time.perf_counter()
        stage(batch, environment)
        batch.check()
        ended = entered - len(batch) - (batch.postponed - postponed)
        batch.counts.stages[stage.__name__] = StageCounts(entered, ended, time.perf_counter() - began)
    batch.drop("store_number", "category", VERDICT)
    rows = batch.select()
    batch.counts.site_events = int((rows["kind"] == "site").sum())
    waits = rows["label_id"].is_null()
    batch.end_each({Outcome.AWAITING_LABEL: waits, Outcome.LABELLED: ~waits})
    if (ended := sum(batch.counts.outcomes.values())) + batch.postponed != given:
        raise RuntimeError(f"{given} records went into the stages, and {ended} have an outcome")
    return Labelled(rows, batch.rejects, batch.counts, batch.unconsented)


class Terms(msgspec.Struct, frozen=True):
    """All that a worker needs to build the same stages as its driver."""

    layout: Layout
    options: LabelOptions  # with no consent source: only the driver reads that
    consent: ConsentTerms
    key_fingerprint: str

    def with_paths(self, change: Callable[[str], str]) -> Self:
        return msgspec.structs.replace(self, options=self.options.with_paths(change))


class Labelling:
    """The stages of one run over logs. Threads may share it."""

    def __init__(self, terms: Terms, environment: Environment) -> None:
        self.terms, self.layout = terms, terms.layout
        self.hosts, self.store_of_domain = environment.extractor.hosts, environment.extractor.store_of_domain
        self.keep_all = terms.options.sites  # a visit is told by the requests around it, to any host
        self.labeler, self.sensitivity = environment.labeler, environment.sensitivity
        self.pseudonyms, self.head_start = environment.pseudonyms.source, environment.head_start
        self._environment = environment

    def label(self, batches: Batches, before: Batches = (), after: Batches = ()) -> Iterator[Labelled]:
        """One shard's. With sites, a batch's last records may be labelled only with the next.

        The records `before` and `after` the shard are read only for sites, as the neighbours of its own.
        """
        if not self._environment.visits:
            yield from (run_stages(LOG_STAGES, records, self._environment) for records in batches)
            return
        from extractor_svc.browsing import Browsing

        browsing = Browsing(self._environment.visits, self.store_of_domain, *map(self._up_to_sites, (before, after)))
        for records in browsing.followed_to_the_end(batches):
            labelled = run_stages(LOG_STAGES, records, self._environment._replace(browsing=browsing))
            yield labelled._replace(rows=labelled.rows.with_columns(doomed=browsing.likely_repeats(labelled.rows)))

    def _up_to_sites(self, batches: Batches) -> Iterator[pl.DataFrame]:
        for batch in map(Batch, batches):
            for stage in LOG_STAGES[: LOG_STAGES.index(sites.sites)]:
                stage(batch, self._environment)
            yield batch.select(*sites.JUDGED_BY)

    def narrowed(self, limits: Sequence[Limit]) -> "Labelling":
        """For records that an earlier run read under another consent list."""
        consent = self._environment.consent.narrowed(limits)
        return Labelling(self.terms, self._environment._replace(consent=consent))

    @property
    def meaning(self) -> str:
        """If it differs from an earlier run's, the same records give other events."""
        return _digest([self.layout, self._environment.holders is not None])

    @property
    def reach(self) -> frozenset[str]:
        """If it holds something that an earlier run's did not, the same records may give more events."""
        visits = self._environment.visits
        stores, sites = self._environment.extractor.stores, [visits.fingerprint] if visits else []
        return frozenset(map(_digest, [*stores, self.sensitivity.fingerprint, *sites]))


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:16]
