"""What others may ask of the extractor."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol, Self

import msgspec
from msgspec.structs import replace

from aislemap.ports.privacy import ALL, ConsentSource

if TYPE_CHECKING:
    import polars as pl

TASK_FORMAT = 2
"""The version of the JSON in which a driver and its replicas exchange tasks and results."""

FIXED = "fixed"
"""As `leases`: the operator's statement that addresses never change hands."""


class LabelOptions(msgspec.Struct, frozen=True):
    """What decides, beside the layout, what a record becomes."""

    consent: ConsentSource = msgspec.field(default_factory=lambda: ConsentSource(""))
    leases: list[str] = []  # files or folders that say who held each address when, or FIXED
    lease_seconds: int = 0  # how long dnsmasq's leases last, which its file does not say
    sites: bool = False

    @property
    def paths(self) -> list[str]:
        return [path for path in (self.consent.path, *self.leases) if path not in ("", ALL, FIXED)]

    def with_paths(self, change: Callable[[str], str]) -> Self:
        changed = {path: change(path) for path in self.paths}
        consent = replace(self.consent, path=changed.get(self.consent.path, self.consent.path))
        return replace(self, consent=consent, leases=[changed.get(path, path) for path in self.leases])


class UrlExtractor(Protocol):
    def extract(self, urls: Sequence[str]) -> "pl.DataFrame":
        """`store` and the list `item_ids` for each URL, in order. The store is null where the URL names no item."""
