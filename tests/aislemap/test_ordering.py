import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from aislemap.ordering import order_by, run_starts, stable_order

HASHES = st.sampled_from([0, 1, 2, 1 << 63, (1 << 63) + 1, (1 << 64) - 1])
TIMES = st.integers(-3, 3) | st.sampled_from([-(1 << 63), (1 << 63) - 1])


@given(st.lists(st.tuples(HASHES, TIMES)))
def test_rows_are_ordered_by_key_then_time_then_position(rows):
    keys, times = np.array([key for key, _ in rows], np.uint64), np.array([time for _, time in rows], np.int64)
    order = order_by(keys, times)
    assert order.tolist() == sorted(range(len(rows)), key=rows.__getitem__)
    assert keys[order][run_starts(keys[order])].tolist() == sorted({key for key, _ in rows})


@given(st.sampled_from([np.uint64, np.int64, np.uint32, np.int32, np.uint8]), st.lists(st.integers(-20, 20)))
def test_the_order_is_a_stable_argsort_at_both_ends_of_each_type(kind, steps):
    limits = np.iinfo(kind)
    keys = np.array([limits.max + 1 + step if step < 0 else limits.min + step for step in steps], kind)
    assert stable_order(keys).tolist() == keys.argsort(kind="stable").tolist()
