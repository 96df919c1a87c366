"""An extractor for a process that outlives changes to the stores."""

import time
from collections.abc import Callable, Sequence

import polars as pl

from aislemap.ports.labeler import Labeler
from extractor_svc.extractor import Extractor
from extractor_svc.rules import EmbeddedStoreRules


class CurrentExtractor:
    """It meets the UrlExtractor port."""

    def __init__(self, stores: EmbeddedStoreRules, labeler: Callable[[], Labeler]) -> None:
        self._stores, self._labeler = stores, labeler
        self._checked = time.monotonic()
        self._latest = stores.revision(), Extractor(stores.all(), labeler=labeler)

    def extract(self, urls: Sequence[str]) -> pl.DataFrame:
        return self.within(0).extract(urls)

    def within(self, seconds: float) -> Extractor:
        """The extractor of the stores as they were at most so long ago."""
        if (now := time.monotonic()) - self._checked >= seconds:
            if (revision := self._stores.revision()) != self._latest[0]:
                self._latest = revision, Extractor(self._stores.all(), labeler=self._labeler)
            self._checked = now
        return self._latest[1]
