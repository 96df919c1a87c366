"""Hashes each subscriber once a run."""

import polars as pl

from aislemap.privacy.pseudonyms import Pseudonyms
from extractor_svc.distinct import Decisions

MAX_REMEMBERED = 1_000_000


class PseudonymCache:
    def __init__(self, source: Pseudonyms) -> None:
        self.source = source
        self._hashed = Decisions(lambda ids: source.of_column(ids).to_frame("pseudonym"), MAX_REMEMBERED)

    def of(self, canonical_ids: pl.Series) -> pl.Series:
        known, rows = self._hashed.of(canonical_ids)
        return known["pseudonym"].gather(rows)
