"""Finds who held an address at a time."""

import ipaddress
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import polars as pl

from aislemap.kernels.machine_code import Kernel
from aislemap.privacy.identifiers import canonical_ids
from extractor_svc.leases.spans import undisputed

_ADDRESS = r"^(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}|(?:[0-9a-f]{1,4}:){7}[0-9a-f]{1,4}|[0-9a-f:]*::[0-9a-f:.]*)(?:%\S+)?$"
_KEY_BITS = 63
_KERNEL = Kernel("extractor_svc.leases.kernel", {"find_spans": "search"})


class BadPrefixError(ValueError):
    pass


def are_addresses(canonical: pl.Series) -> pl.Series:
    return canonical.str.contains(_ADDRESS)


class Holders:
    def __init__(self, parts: Iterable[pl.DataFrame]) -> None:
        """They have LEASE_SCHEMA. Each is reduced to what is kept before the next is asked for."""
        keyed, lengths = [], set[int]()
        for leases in parts:
            addresses, of_prefixes = _canonical_addresses(leases["address"])
            lengths |= of_prefixes
            keyed.append(leases.drop("address").with_columns(canonical_ids(leases["subscriber"]), key=_keys(addresses)))
        self._prefix_lengths = sorted(lengths, reverse=True)
        spans = undisputed(pl.concat(keyed, rechunk=True)).rechunk()
        self._subscribers, self._spans = spans["subscriber"], spans.select("key", "start", "end").to_numpy(order="c")
        bucket_bits = (spans.height // 2).bit_length()
        self._shift = _KEY_BITS - bucket_bits
        sizes = np.bincount((spans["key"].to_numpy() >> self._shift) + 1, minlength=(1 << bucket_bits) + 1)
        self._first_of_bucket = sizes.cumsum(dtype=np.int32)

    def at(self, addresses: pl.Series, times: pl.Series) -> pl.Series:
        """The subscriber of each canonical address, or null. A lease of the address outranks one of a prefix."""
        microseconds = times.cast(pl.Int64).fill_null(0).to_numpy()
        spans = self._spans_at(addresses, microseconds)
        for length in self._prefix_lengths:
            unheld = np.flatnonzero(spans < 0)
            spans[unheld] = self._spans_at(_prefixes(addresses.gather(unheld), length), microseconds[unheld])
        return self._subscribers.gather(pl.Series(spans).cast(pl.UInt32, strict=False))

    def _spans_at(self, addresses: pl.Series, times: np.ndarray) -> np.ndarray:
        """-1 stands for none."""
        sizes, found = np.array([len(times), self._shift]), np.empty(len(times), np.int32)
        _KERNEL.bound("find_spans", sizes, _keys(addresses), times, self._first_of_bucket, self._spans, found)()
        return found


def _keys(addresses: pl.Series) -> np.ndarray:
    return np.asarray(addresses.hash().to_numpy() >> np.uint64(64 - _KEY_BITS)).view(np.int64)


def _canonical_addresses(written: pl.Series) -> tuple[pl.Series, set[int]]:
    """Also the lengths of the prefixes among them."""
    if not written.str.join().str.contains("[:/]").item():  # IPv4 addresses are canonical as they are
        return written, set()
    addresses = canonical_ids(written)
    prefixes = addresses.filter(addresses.str.contains("/", literal=True)).unique()
    try:
        networks = [ipaddress.ip_network(prefix, strict=False) for prefix in prefixes]
    except ValueError:
        raise BadPrefixError from None
    return addresses.replace(prefixes, list(map(str, networks))), {network.prefixlen for network in networks}


def _prefixes(addresses: pl.Series, length: int) -> pl.Series:
    prefixes = {}
    for address in addresses.unique():
        with suppress(ValueError):  # the length is one of the other family
            prefixes[address] = str(ipaddress.ip_network((address, length), strict=False))
    return addresses.replace(prefixes)
