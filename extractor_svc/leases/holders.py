"""Finds who held an address at a time."""

import ipaddress
from contextlib import suppress

import numpy as np
import polars as pl

from aislemap.privacy.identifiers import canonical_ids
from aislemap.sorted_search import positions
from extractor_svc.leases.spans import undisputed

_ADDRESS = r"^(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}|(?:[0-9a-f]{1,4}:){7}[0-9a-f]{1,4}|[0-9a-f:]*::[0-9a-f:.]*)(?:%\S+)?$"


def are_addresses(canonical: pl.Series) -> pl.Series:
    return canonical.str.contains(_ADDRESS)


class Holders:
    def __init__(self, leases: pl.DataFrame) -> None:
        """`leases` have LEASE_SCHEMA."""
        addresses = canonical_ids(leases["address"])
        self._prefix_lengths: list[int] = []
        if (is_prefix := addresses.str.contains("/", literal=True)).any():
            prefixes = addresses.filter(is_prefix).unique()
            networks = [ipaddress.ip_network(prefix, strict=False) for prefix in prefixes]
            addresses = addresses.replace(prefixes, list(map(str, networks)))
            self._prefix_lengths = sorted({network.prefixlen for network in networks}, reverse=True)
        spans = undisputed(leases.with_columns(canonical_ids(leases["subscriber"]), key=addresses.hash())).rechunk()
        self._starts, self._ends, self._subscribers = (
            spans["start"].to_numpy(),
            spans["end"].to_numpy(),
            spans["subscriber"],
        )
        lengths, keys = spans["key"].rle().struct.unnest()
        self._keys, self._first_spans = keys.to_numpy(), np.append(0, lengths.to_numpy().cumsum(dtype=np.int64))

    def at(self, addresses: pl.Series, times: pl.Series) -> pl.Series:
        """The subscriber of each canonical address, or null. A lease of the address outranks one of a prefix."""
        microseconds = times.to_physical().to_numpy()
        spans = self._spans_at(addresses, microseconds)
        for length in self._prefix_lengths:
            unheld = np.flatnonzero(spans < 0)
            spans[unheld] = self._spans_at(_prefixes(addresses.gather(unheld), length), microseconds[unheld])
        return self._subscribers.gather(pl.Series(spans).replace(-1, None))

    def _spans_at(self, addresses: pl.Series, times: np.ndarray) -> np.ndarray:
        """Bisects all the addresses' own spans at once. -1 stands for none."""
        spans = positions(self._keys, addresses.hash().to_numpy())
        known = np.flatnonzero(spans >= 0)
        low, high, times = self._first_spans[spans[known]], self._first_spans[spans[known] + 1], times[known]
        for _ in range(int((high - low).max(initial=1) - 1).bit_length()):
            middle = (low + high) >> 1
            has_begun = self._starts[middle] <= times
            low, high = np.where(has_begun, middle, low), np.where(has_begun, high, middle)
        spans[known] = np.where((self._starts[low] <= times) & (times < self._ends[low]), low, -1)
        return np.asarray(spans)


def _prefixes(addresses: pl.Series, length: int) -> pl.Series:
    prefixes = {}
    for address in addresses.unique():
        with suppress(ValueError):  # the length is one of the other family
            prefixes[address] = str(ipaddress.ip_network((address, length), strict=False))
    return addresses.replace(prefixes)
