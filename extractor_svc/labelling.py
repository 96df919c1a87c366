"""The stages that turn a batch of records into events: consent, items, times, pseudonyms, labels, sensitivity."""

from typing import NamedTuple

import numpy as np
import polars as pl

from aislemap.formats.times import parse_times
from aislemap.ports.labeler import LABEL_SCHEMA, Labeler
from aislemap.privacy.pseudonyms import Pseudonyms
from aislemap.privacy.sensitive import Sensitivity
from aislemap.privacy.withholding import withheld
from extractor_svc.consent_list import ConsentList
from extractor_svc.extractor import NO_STORE, Extractor
from extractor_svc.layouts import Layout
from extractor_svc.outcomes import OUTCOME_NAMES, Counts, Outcome, StoreCounts


class Labelled(NamedTuple):
    outcomes: np.ndarray  # of each record
    rows: pl.DataFrame  # `row` and an event's columns but `labelled_at`; the label is null where it is awaited
    rejects: dict[str, list[int]]  # line numbers, by reason
    counts: Counts


class Labelling(NamedTuple):
    extractor: Extractor
    labeler: Labeler
    pseudonyms: Pseudonyms
    sensitivity: Sensitivity
    consent: ConsentList | None  # None: everyone in the input
    ledger: pl.DataFrame
    sites: pl.DataFrame | None

    def label(self, records: pl.DataFrame, layout: Layout, time_format: str) -> Labelled:
        """`records` are the sieve's."""
        codes = records["code"].to_numpy()
        stores, urls = self.extractor.store_of_code[codes], records["url"]
        outcomes = np.full(len(codes), Outcome.STORE_PAGE, np.int8)
        outcomes[~urls.str.contains("/", literal=True).to_numpy()] = Outcome.STORE_HOST_ONLY
        outcomes[stores == NO_STORE] = Outcome.OTHER_SITE

        candidates = np.ones(len(codes), bool)

        def end_as(outcome: Outcome, which: np.ndarray) -> np.ndarray:
            ended: np.ndarray = which & candidates
            outcomes[ended] = outcome
            candidates[ended] = False
            return ended

        if layout.record_types:
            end_as(Outcome.OTHER_SITE, ~records["note"].cast(pl.String).is_in(layout.record_types).to_numpy())
        is_site = self._site_records(codes, urls)
        is_sensitive = self.extractor.sensitive_code[codes]
        end_as(Outcome.OTHER_SITE, (stores == NO_STORE) & ~is_site & ~is_sensitive)
        nameless = end_as(Outcome.MALFORMED, records["subscriber"].bin.size().to_numpy() == 0)
        end_as(Outcome.NO_CONSENT, ~self._consents(records["subscriber"], candidates))
        end_as(Outcome.SENSITIVE, is_sensitive)

        rows = self._labelled_items(records, stores, candidates & ~is_site, np.flatnonzero(candidates & is_site))
        at = rows["row"].to_numpy()
        start, end = record_times(records.select("start", "end", "note")[at], layout, time_format)
        subscribers = self.pseudonyms.of_column(records["subscriber"].gather(at))
        rows = rows.hstack([subscribers.alias("subscriber"), start.alias("start"), end.alias("end")])

        fates = np.where(rows["label_id"].is_null().to_numpy(), Outcome.AWAITING_LABEL, Outcome.LABELLED).astype(
            np.int8
        )
        fates[withheld(rows, self.sensitivity)] = Outcome.SENSITIVE
        if len(suppressed := self.in_ledger(granted=False)):
            fates[subscribers.is_in(suppressed.implode()).to_numpy()] = Outcome.NO_CONSENT
        fates[start.is_null().to_numpy()] = Outcome.MALFORMED
        outcomes[at] = Outcome.MALFORMED
        np.minimum.at(outcomes, at, fates)

        lines = records["line"].to_numpy()
        rejects = {
            "no subscriber": lines[nameless].tolist(),
            "unreadable time": lines[(outcomes == Outcome.MALFORMED) & ~nameless].tolist(),
        }
        counts = self._count(outcomes, stores, urls, np.where(is_site[at], NO_STORE, stores[at]), fates)
        kept = rows.drop("category")
        if fates.max(initial=0) > Outcome.AWAITING_LABEL:
            kept = kept.filter(fates <= Outcome.AWAITING_LABEL)
        return Labelled(outcomes, kept, rejects, counts)

    def _site_records(self, codes: np.ndarray, urls: pl.Series) -> np.ndarray:
        if self.sites is None:
            return np.zeros(len(codes), bool)
        return np.asarray((self.extractor.site_of_code[codes] >= 0) & urls.str.contains("^[^/]*/?$").to_numpy())

    def _consents(self, subscribers: pl.Series, candidates: np.ndarray) -> np.ndarray:
        if self.consent is None:
            return candidates
        consents = self.consent.holds(subscribers)
        if len(granted := self.in_ledger(granted=True)):
            unlisted = np.flatnonzero(candidates & ~consents)
            consents[unlisted] = (
                self.pseudonyms.of_column(subscribers.gather(unlisted)).is_in(granted.implode()).to_numpy()
            )
        return consents

    def in_ledger(self, granted: bool) -> pl.Series:
        return self.ledger["subscriber"].filter((self.ledger["state"] == "granted") == granted)

    def _labelled_items(
        self, records: pl.DataFrame, stores: np.ndarray, searched: np.ndarray, site_rows: np.ndarray
    ) -> pl.DataFrame:
        found = [_NO_ROWS]
        for store in np.flatnonzero(np.bincount(stores[searched])).tolist():
            rows, name = np.flatnonzero(searched & (stores == store)), self.extractor.store_names[store]
            items = self.extractor.items(store, records["url"].gather(rows))
            if items.height:
                columns = [pl.Series("row", rows[items["row"].to_numpy()]), items["item_id"], items["kind"]]
                columns.append(pl.Series("store", [name]).new_from_index(0, items.height))
                found.append(pl.DataFrame(columns).hstack(self.labeler.look_up(name, items["item_id"])))
        if self.sites is not None and len(site_rows):
            sites = self.sites[self.extractor.site_of_code[records["code"].to_numpy()[site_rows]]]
            sites = sites.with_columns(row=site_rows, item_id=None, kind=pl.lit("site"), store="domain")
            found.append(sites.select(_NO_ROWS.columns).cast(_NO_ROWS.schema))
        return pl.concat(found)

    def _count(
        self, outcomes: np.ndarray, stores: np.ndarray, urls: pl.Series, item_stores: np.ndarray, fates: np.ndarray
    ) -> Counts:
        def by_store(of_rows: np.ndarray, chosen: np.ndarray) -> list[int]:
            return list(np.bincount(of_rows[chosen] + 1, minlength=len(self.extractor.store_names) + 1).tolist()[1:])

        columns = (
            by_store(stores, outcomes < Outcome.OTHER_SITE),
            by_store(stores, outcomes == Outcome.STORE_HOST_ONLY),
            by_store(stores, (outcomes == Outcome.STORE_PAGE) & urls.str.ends_with("?").to_numpy()),
            by_store(item_stores, fates <= Outcome.SENSITIVE),
            by_store(item_stores, fates == Outcome.AWAITING_LABEL),
        )
        return Counts(
            dict(zip(OUTCOME_NAMES, np.bincount(outcomes, minlength=len(Outcome)).tolist(), strict=True)),
            {
                name: StoreCounts(*row)
                for name, *row in zip(self.extractor.store_names, *columns, strict=True)
                if row[0]
            },
            site_events=int(((item_stores == NO_STORE) & (fates == Outcome.LABELLED)).sum()),
        )


def record_times(records: pl.DataFrame, layout: Layout, time_format: str) -> tuple[pl.Series, pl.Series]:
    """Start and end. The end is null where it is absent or unreadable, which costs no record."""
    columns, records = layout.columns, records.select(pl.col("start", "end", "note").cast(pl.String))
    end = parse_times(records["end"], time_format, layout.timezone) if columns.end else None
    if columns.start:
        start = parse_times(records["start"], time_format, layout.timezone)
        return start, start.clear(len(start)) if end is None else end
    assert end is not None
    if not columns.duration_ms:
        return end, end
    return end - records["note"].cast(pl.UInt32, strict=False).fill_null(0).cast(pl.Duration("ms")), end


_NO_ROWS = pl.DataFrame(
    schema={"row": pl.Int64, "item_id": pl.String, "kind": pl.String, "store": pl.String, **LABEL_SCHEMA}
)
