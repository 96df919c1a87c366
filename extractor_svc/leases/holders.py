"""Finds who held an address at a time."""

import ipaddress
from contextlib import suppress

import numpy as np
import polars as pl

from aislemap.ordering import run_starts
from aislemap.privacy.identifiers import canonical_ids
from aislemap.sorted_search import hash_positions
from extractor_svc.leases.spans import undisputed

_ADDRESS = r"^(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}|(?:[0-9a-f]{1,4}:){7}[0-9a-f]{1,4}|[0-9a-f:]*::[0-9a-f:.]*)(?:%\S+)?$"


def are_addresses(canonical: pl.Series) -> pl.Series:
    return canonical.str.contains(_ADDRESS)


class Holders:
    def __init__(self, leases: pl.DataFrame) -> None:
        """`leases` have LEASE_SCHEMA."""
        addresses, self._prefix_lengths = _canonical_addresses(leases["address"])
        subscribers = canonical_ids(leases["subscriber"])
        spans = undisputed(leases.with_columns(subscribers, key=addresses.hash())).rechunk()
        self._starts, self._ends = spans["start"].to_numpy(), spans["end"].to_numpy()
        self._subscribers, keys = spans["subscriber"], spans["key"].to_numpy()
        self._first_spans = np.append(np.flatnonzero(run_starts(keys)), len(keys))
        self._keys = keys[self._first_spans[:-1]]

    def at(self, addresses: pl.Series, times: pl.Series) -> pl.Series:
        """The subscriber of each canonical address, or null. A lease of the address outranks one of a prefix."""
        microseconds = times.to_physical().to_numpy()
        spans = self._spans_at(addresses, microseconds)
        for length in self._prefix_lengths:
            unheld = np.flatnonzero(spans < 0)
            spans[unheld] = self._spans_at(_prefixes(addresses.gather(unheld), length), microseconds[unheld])
        return self._subscribers.gather(pl.Series(spans).cast(pl.UInt32, strict=False))

    def _spans_at(self, addresses: pl.Series, times: np.ndarray) -> np.ndarray:
        """Bisects all the addresses' own spans at once. -1 stands for none."""
        if not len(self._keys):
            return np.full(len(times), -1)
        numbers = hash_positions(self._keys, addresses.hash().to_numpy())
        spans, last = self._first_spans.take(numbers), self._first_spans.take(numbers + 1) - 1
        for bit in reversed(range(int((last - spans).max(initial=0)).bit_length())):
            further = np.minimum(spans + (1 << bit), last)
            spans += (further - spans) * (self._starts.take(further) <= times)
        is_held = (self._starts.take(spans, mode="clip") <= times) & (times < self._ends.take(spans, mode="clip"))
        return np.where(is_held & (numbers >= 0), spans, -1)


def _canonical_addresses(written: pl.Series) -> tuple[pl.Series, list[int]]:
    """Also the lengths of the prefixes among them, longest first."""
    if not written.str.join().str.contains("[:/]").item():  # IPv4 addresses are canonical as they are
        return written, []
    addresses = canonical_ids(written)
    prefixes = addresses.filter(addresses.str.contains("/", literal=True)).unique()
    networks = [ipaddress.ip_network(prefix, strict=False) for prefix in prefixes]
    lengths = sorted({network.prefixlen for network in networks}, reverse=True)
    return addresses.replace(prefixes, list(map(str, networks))), lengths


def _prefixes(addresses: pl.Series, length: int) -> pl.Series:
    prefixes = {}
    for address in addresses.unique():
        with suppress(ValueError):  # the length is one of the other family
            prefixes[address] = str(ipaddress.ip_network((address, length), strict=False))
    return addresses.replace(prefixes)
