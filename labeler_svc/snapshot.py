"""One store's items at one revision: a small table of labels, a few sorted segments of items, and their links."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl

from aislemap.ports.labeler import FOUND_SCHEMA, STORED_SCHEMA, CodedLabels, FoundRow
from labeler_svc.links import NO_LINKS, Links
from labeler_svc.segments import ABSENT, Rows, Segment, as_texts, fixed_width, merged


class Snapshot:
    def __init__(
        self,
        labels: Sequence[FoundRow] = (),
        segments: Sequence[Segment] = (),
        links: Links = NO_LINKS,
        judged_by: str = "",
        revision: str = "",
    ) -> None:
        self.labels = labels  # an item's code is its row here
        self.segments = segments  # oldest first
        self.links = links
        self.judged_by = judged_by  # the fingerprint of the rules that gave every verdict, if one set did
        self.revision = revision

    @property
    def is_judged(self) -> bool:
        return bool(self.judged_by) or not self.segments

    @cached_property
    def label_table(self) -> pl.DataFrame:
        """The code ABSENT picks the row of nulls at its end."""
        return pl.DataFrame([*self.labels, (None,) * len(FOUND_SCHEMA)], FOUND_SCHEMA, orient="row")

    def coded(self, item_ids: pl.Series) -> CodedLabels:
        ids = fixed_width(item_ids)
        # The order only speeds the search, and the first eight bytes sort ten times as fast as texts do.
        order = ids.astype("S8").view(">u8").astype(np.uint64).argsort()
        ids = ids[order]
        is_first = np.append(True, ids[1:] != ids[:-1])[: len(ids)]
        positions = np.empty(len(ids), np.uint32)
        positions[order] = (self.codes_of(ids[is_first]) % self.label_table.height)[is_first.cumsum() - 1]
        return CodedLabels(self.label_table, pl.Series(positions))

    def rows_of(self, item_ids: Sequence[str]) -> list[FoundRow | None]:
        codes = (self._code_of(item_id.encode()) for item_id in item_ids)
        return [None if code == ABSENT else self.labels[code] for code in codes]

    def attributes_of(self, item_ids: pl.Series) -> pl.Series:
        attributes = pl.Series("attributes", dtype=pl.String).clear(len(item_ids))
        unfound = item_ids.arg_sort().to_numpy()
        ids = fixed_width(item_ids)
        for segment in reversed(self.segments):
            found, at = segment.find(ids[unfound])
            attributes = attributes.scatter(unfound[found], segment.attributes_at(at))
            unfound = unfound[attributes.is_null().to_numpy()[unfound]]
        return attributes.replace("", None)

    def items(self) -> Iterator[pl.DataFrame]:
        batches = (self.as_items(rows.where(rows.codes != ABSENT)) for rows in merged(self.segments))
        return (items for items in batches if items.height)

    def as_items(self, rows: Rows) -> pl.DataFrame:
        attributes = rows.attributes.replace("", None).alias("attributes")
        columns = [as_texts(rows.ids), *self.label_table[rows.codes.astype(np.int64)], attributes]
        return pl.DataFrame(columns).select(STORED_SCHEMA.names())

    def codes_of(self, ids: np.ndarray, digests: np.ndarray | None = None) -> np.ndarray:
        """It also fills in the digests of these items, if given room for them."""
        codes = np.full(len(ids), ABSENT, np.int64)
        unfound = np.arange(len(ids))
        for segment in reversed(self.segments):
            found, at = segment.find(ids[unfound])
            codes[unfound[found]] = segment.codes[at]
            if digests is not None:
                digests[unfound[found]] = segment.digests[at]
            unfound = unfound[~found]
        return codes

    def swept_codes_of(self, ids: np.ndarray, digests: np.ndarray | None = None) -> np.ndarray:
        """The same for sorted IDs, with only a window of each segment in memory at a time."""
        cuts = [ids.searchsorted(segment.fences()) for segment in self.segments]
        codes = np.empty(len(ids), np.int64)
        for start, end in pairwise(np.unique(np.concatenate([[0, len(ids)], *cuts]))):
            codes[start:end] = self.codes_of(ids[start:end], None if digests is None else digests[start:end])
            for segment in self.segments:
                segment.release()
        return codes

    def _code_of(self, item_id: bytes) -> int:
        """For one item. NumPy's search would cost more in making arrays, and would hand the GIL to other calls."""
        for segment in reversed(self.segments):
            at = bisect_left(segment.ids, item_id)
            if at < segment.named.rows and segment.ids[at] == item_id:
                return int(segment.codes[at])
        return ABSENT
