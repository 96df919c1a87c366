"""What others may ask of the extractor."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Protocol, Self

import msgspec
import polars as pl

TASK_FORMAT = 1
"""The version of the JSON in which a driver and its replicas exchange tasks and results."""

PROBES = "probes"
"""The folder of the data root where a driver leaves a file, to learn whether a replica shares that root."""

ALL = "all"
"""As `consent`: the operator's statement that the input holds only subscribers who opted in."""

FIXED = "fixed"
"""As `leases`: the operator's statement that addresses never change hands."""


class LabelOptions(msgspec.Struct, frozen=True):
    """What decides, beside the layout, what a record becomes."""

    consent: str = ""  # the list of subscribers who opted in, or ALL
    since: datetime | None = None  # when they did, where the list does not say
    leases: tuple[str, ...] = ()  # files or folders that say who held each address when, or FIXED
    sites: bool = False
    host: str = ""  # of URLs that name none
    user: str = ""  # the column that names the subscriber, in place of the layout's

    @property
    def paths(self) -> list[str]:
        return [path for path in (self.consent, *self.leases) if path not in ("", ALL, FIXED)]

    def with_paths(self, change: Callable[[str], str]) -> Self:
        changed = {path: change(path) for path in self.paths}
        leases = tuple(changed.get(path, path) for path in self.leases)
        return msgspec.structs.replace(self, consent=changed.get(self.consent, self.consent), leases=leases)


class UrlExtractor(Protocol):
    def extract(self, urls: Sequence[str]) -> pl.DataFrame:
        """`store` and the list `item_ids` for each URL, in order. The store is null where the URL names no item."""
