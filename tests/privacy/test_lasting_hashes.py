import random

import polars as pl

from aislemap.privacy.lasting_hashes import lasting_hashes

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
