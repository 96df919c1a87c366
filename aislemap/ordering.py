"""Orders rows by whole numbers. NumPy sorts numbers five times as fast as it finds their order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[Any]


def stable_order(keys: Integers) -> Integers:
    """As a stable `argsort` of whole numbers: each key's high bits are sorted with its position in the low ones."""
    if is_sorted(keys):
        return np.arange(len(keys))
    packed = np.subtract(keys, keys.min(), dtype=np.uint64, casting="unsafe")
    spare_bits, position_bits = 64 - int(packed.max()).bit_length(), len(keys).bit_length()
    position_mask = np.uint64((1 << position_bits) - 1)
    packed <<= np.uint64(spare_bits)
    packed &= ~position_mask
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    packed &= position_mask
    order: Integers = packed.view(np.int64)
    if spare_bits >= position_bits or is_sorted(ordered := keys.take(order)):
        return order
    return order.take(ordered.argsort(kind="stable"))  # which is quick on what is nearly sorted


def order_by(keys: Integers, times: Integers) -> Integers:
    """By key, then by time, then as they stand."""
    if is_sorted(times):
        return stable_order(keys)
    by_time = stable_order(times)
    return by_time.take(stable_order(keys.take(by_time)))


def run_starts(ordered: Integers) -> NDArray[np.bool_]:
    """Marks each that differs from the one before it."""
    starts = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=starts[1:])
    return starts


def is_sorted(keys: Integers) -> bool:
    return bool((keys[1:] >= keys[:-1]).all())
