import random

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.hashes import hash_positions, hashes_of_lines, lasting_hashes

SECRET = bytes(range(32))


def test_the_hashes_that_stored_lists_hold_never_change():
    hashes = lasting_hashes(pl.Series(["a", "460001234567890", "用户" * 9]), SECRET)
    assert hashes.tolist() == [14398960426867014665, 7858562377207135830, 17513688877948312499]


def test_a_hash_follows_from_its_text_and_the_secret_alone():
    draw = random.Random(0)
    texts = pl.Series(sorted({"".join(draw.choices("01\0é", k=draw.randrange(30))) for _ in range(30_000)}))
    hashes = lasting_hashes(texts, SECRET).tolist()
    assert lasting_hashes(texts.reverse(), SECRET).tolist() == hashes[::-1]
    assert len({*hashes, *lasting_hashes(texts, draw.randbytes(32)).tolist()}) == 2 * len(texts)


@given(st.lists(st.text("01é", max_size=2) | st.text("01", min_size=7, max_size=17), min_size=1, max_size=5))
def test_lines_have_the_hashes_of_their_texts(texts):
    alone = [lasting_hashes(pl.Series([text]), SECRET)[0] for text in texts]
    assert hashes_of_lines("".join(f"{text}\n" for text in texts).encode(), SECRET).tolist() == alone


@pytest.mark.parametrize("count", [0, 1, 5, 20_000])
@pytest.mark.parametrize("highest", [40, 2**64 - 1])
def test_hashes_are_found_where_they_first_stand_even_if_crowded_or_repeated(count, highest):
    drawn = np.random.default_rng(count).integers(0, highest, 2 * count, np.uint64)
    ordered = np.sort(np.concatenate([drawn[:count], drawn[: count // 10].repeat(3)]))
    wanted = np.concatenate([drawn, np.array([0, 2**64 - 1], np.uint64)])
    first = {value: at for at, value in reversed(list(enumerate(ordered.tolist())))}
    assert hash_positions(ordered, wanted).tolist() == [first.get(value, -1) for value in wanted.tolist()]
