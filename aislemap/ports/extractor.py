"""What others may ask of the extractor."""

from collections.abc import Sequence
from typing import Protocol

import polars as pl

TASK_FORMAT = 1
"""The version of the JSON in which a driver and its replicas exchange tasks and results."""

PROBES = "probes"
"""The folder of the data root where a driver leaves a file, to learn whether a replica shares that root."""


class UrlExtractor(Protocol):
    def extract(self, urls: Sequence[str]) -> pl.DataFrame:
        """`store` and the list `item_ids` for each URL, in order. The store is null where the URL names no item."""
