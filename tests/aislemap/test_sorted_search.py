import numpy as np
import pytest

from aislemap.sorted_search import hash_positions


@pytest.mark.parametrize("count", [0, 1, 5, 20_000])
@pytest.mark.parametrize("highest", [40, 2**64 - 1])
def test_hashes_are_found_where_they_first_stand_even_if_crowded_or_repeated(count, highest):
    drawn = np.random.default_rng(count).integers(0, highest, 2 * count, np.uint64)
    ordered = np.sort(np.concatenate([drawn[:count], drawn[: count // 10].repeat(3)]))
    wanted = np.concatenate([drawn, np.array([0, 2**64 - 1], np.uint64)])
    first = {value: at for at, value in reversed(list(enumerate(ordered.tolist())))}
    assert hash_positions(ordered, wanted).tolist() == [first.get(value, -1) for value in wanted.tolist()]
