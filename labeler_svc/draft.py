"""The next snapshot of a store, while it is being made. Every item that it takes in is judged."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from aislemap.ports.labeler import FOUND_SCHEMA, FoundRow, Upserted, attribute
from aislemap.ports.taxonomy import PathLabel
from aislemap.privacy.sensitive import Sensitivity
from aislemap.privacy.withholding import VERDICT, verdicts
from labeler_svc.checks import checked_items
from labeler_svc.segments import ABSENT, Rows, Segment, as_texts, drafted, fixed_width, merged
from labeler_svc.snapshot import Snapshot

_MERGE_RATIO = 3
_SLICE_ROWS = 100_000
_PLACE = ["category", "label_id", "label"]  # a newer taxonomy version alone is no change


class Draft:
    """It meets the StoreEdit port."""

    def __init__(self, start: Snapshot, sensitivity: Sensitivity, scratch: Path) -> None:
        self._start, self._sensitivity, self._scratch = start, sensitivity, scratch
        self._labels = list(start.labels)
        self._codes = {_identity(row): code for code, row in enumerate(start.labels)}
        self._judged_by = start.judged_by if start.segments else sensitivity.fingerprint
        self._now = start
        self.links = start.links
        self.changes: Sequence[Segment] = []  # all that differs from the start, oldest first

    def upsert(self, items: pl.DataFrame) -> Upserted:
        counts = Upserted()

        def differing() -> Iterator[Rows]:
            nonlocal counts
            for part in items.iter_slices(_SLICE_ROWS):
                rows, added = self._differing(part)
                counts += Upserted(added, len(rows.ids) - added, part.height - len(rows.ids))
                yield rows

        items = checked_items(items)
        self._append(items["item_id"], differing())
        if self.changes and self._judged_by != self._sensitivity.fingerprint:
            self._judged_by = ""
        return counts

    def remove(self, item_ids: pl.Series) -> int:
        ids = np.unique(fixed_width(item_ids))
        ids = ids[self._now.swept_codes_of(ids) != ABSENT]
        none = pl.repeat("", len(ids), dtype=pl.String, eager=True)
        self._append(as_texts(ids), [Rows(ids, np.full(len(ids), ABSENT), np.zeros(len(ids), np.uint64), none)])
        return len(ids)

    def link(self, links: Iterable[pl.DataFrame]) -> None:
        self.links = self.links.with_keys(links, self._are_live, self._scratch)

    def item_ids(self) -> Iterator[pl.Series]:
        return (as_texts(rows.ids[rows.codes != ABSENT]) for rows in merged(self._now.segments))

    def relabel(self, labels: Sequence[PathLabel]) -> int:
        wanted = {new.category: (new.category, new.label_id, new.label, new.taxonomy_version, "") for new in labels}
        moving = {row[0]: wanted[row[0]] for row in self._labels if wanted.get(row[0], row)[:3] != row[:3]}
        if not moving:
            return 0
        moves = pl.DataFrame(list(moving.values()), FOUND_SCHEMA, orient="row")
        batches = (items.select("item_id", "category", "attributes") for items in self._now.items())
        return sum(self.upsert(items.join(moves, on="category")).changed for items in batches)

    def rejudge(self) -> int:
        changed = 0
        for items in self._now.items():
            verdict = self._verdicts(items)
            overturned = items.with_columns(verdict).filter(verdict != items[VERDICT])
            self.restore(overturned)
            changed += overturned.height
        self._judged_by = self._sensitivity.fingerprint
        return changed

    def restore(self, stored: pl.DataFrame) -> None:
        """Takes in sorted items with the verdicts that they have, whichever rules gave them."""
        digests = _digests(stored["attributes"], np.zeros(stored.height, np.uint64))
        rows = Rows(fixed_width(stored["item_id"]), self._coded(stored), digests, stored["attributes"])
        self._append(stored["item_id"], [rows])
        self._judged_by = ""

    @property
    def changes_items(self) -> bool:
        return bool(self.changes) or self.links is not self._start.links

    def finished(self, revision: str) -> Snapshot:
        segments = (
            self._compacted(self._now.segments, _MERGE_RATIO, is_bottom=True) if self.changes else self._now.segments
        )
        return Snapshot(self._labels, segments, self.links, self._judged_by, revision)

    def _are_live(self, ids: np.ndarray) -> np.ndarray:
        order, are_live = ids.argsort(), np.empty(len(ids), bool)
        are_live[order] = self._now.swept_codes_of(ids[order]) != ABSENT
        return are_live

    def _differing(self, items: pl.DataFrame) -> tuple[Rows, int]:
        """The rows to write, and how many of them are new."""
        ids, old_digests = fixed_width(items["item_id"]), np.zeros(items.height, np.uint64)
        old_codes = self._now.swept_codes_of(ids, old_digests)
        old, digests = self._now.label_table[old_codes], _digests(items["attributes"], old_digests)
        is_rewritten = digests != old_digests
        differs = np.logical_or.reduce([is_rewritten, *(old[name].ne_missing(items[name]) for name in _PLACE)])
        items = items.filter(differs)
        given = items["attributes"]
        if (given.is_null().to_numpy() & (old_digests[differs] != 0)).any():  # the title that it keeps counts too
            items = items.with_columns(given.fill_null(self._now.attributes_of(items["item_id"])))
        codes = self._coded(items.with_columns(self._verdicts(items)))
        for segment in self._now.segments:
            segment.release()
        rewritten = given.set(pl.Series(~is_rewritten[differs]), None)
        return Rows(ids[differs], codes, digests[differs], rewritten), int((old_codes == ABSENT).sum())

    def _verdicts(self, items: pl.DataFrame) -> pl.Series:
        return verdicts(items.select("category", "label", attribute("title")), self._sensitivity)

    def _coded(self, items: pl.DataFrame) -> np.ndarray:
        distinct = items.select(FOUND_SCHEMA.names()).unique([*_PLACE, VERDICT], maintain_order=True)
        codes = []
        for row in distinct.rows():
            codes.append(self._codes.setdefault(_identity(row), len(self._labels)))
            if codes[-1] == len(self._labels):
                self._labels.append(row)
        distinct = distinct.with_columns(code=pl.Series(codes, dtype=pl.Int64))
        return items.join(distinct, on=[*_PLACE, VERDICT], how="left", maintain_order="left")["code"].to_numpy()

    def _append(self, item_ids: pl.Series, batches: Iterable[Rows]) -> None:
        width = int(item_ids.str.len_bytes().to_numpy().max(initial=1))
        if segment := drafted(self._scratch, width, batches):
            self.changes = self._compacted([*self.changes, segment], 1, is_bottom=not self._start.segments)
            self._now = Snapshot(tuple(self._labels), [*self._start.segments, *self.changes])

    def _compacted(self, segments: Sequence[Segment], ratio: int, is_bottom: bool) -> Sequence[Segment]:
        """Keeps each segment over `ratio` times the size of all later ones, so that there are few to search."""
        sizes = [segment.named.rows for segment in segments]
        kept = next((at for at, size in enumerate(sizes) if size <= ratio * sum(sizes[at + 1 :])), None)
        if kept is None:
            return segments
        batches = merged(segments[kept:])
        if is_bottom and not kept:  # no older segment is left for a removal to hide
            batches = (rows.where(rows.codes != ABSENT) for rows in batches)
        joined = drafted(self._scratch, max(segment.named.width for segment in segments[kept:]), batches)
        return [*segments[:kept], joined] if joined else []


def _identity(row: FoundRow) -> tuple[str, ...]:
    category, label_id, label, _, verdict = row
    return category, label_id, label, verdict


def _digests(attributes: pl.Series, old: np.ndarray) -> np.ndarray:
    digests = old.copy()
    texts = attributes.drop_nulls().cast(pl.Binary).to_list()
    hashed = b"".join([hashlib.blake2b(text, digest_size=8).digest() for text in texts])
    digests[attributes.is_not_null().to_numpy()] = np.frombuffer(hashed, "<u8")
    return digests
