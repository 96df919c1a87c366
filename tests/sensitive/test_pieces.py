import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from aislemap.privacy.folding import fold
from aislemap.privacy.sensitive_meaning import STEP, Bar, Meaning, Pairs, pair_keys
from aislemap.privacy.sensitive_pieces import Hashes, Lexicon

NOWHERE = np.empty(0, np.intp)
NO_PAIRS = Pairs(np.empty(0, np.int64), np.empty(0, np.int8))


def key_of(piece):
    points = np.array([*map(ord, piece)], np.uint32)
    return Hashes(points).of(np.array([0]), np.array([len(piece)]))[0]


def lexicon_of(pieces):
    ordered = sorted(pieces, key=key_of)
    return Lexicon(np.array([*map(key_of, ordered)], np.uint64)), ordered


def longest_first(run, known):
    while run:
        size = max((len(piece) for piece in known if run.startswith(piece)), default=0)
        if size:
            yield run[:size]
        run = run[size or 1 :]


@given(
    st.sets(st.from_regex(r" ?[abc]{1,4}|[山药房]{1,4}", fullmatch=True), max_size=30),
    st.lists(st.text("abc山药房 7/", max_size=20), min_size=1, max_size=4),
)
def test_words_are_cut_into_the_longest_known_pieces(known, texts):
    lexicon, ordered = lexicon_of(known)
    folded = fold(pl.Series(texts))
    runs = [" " * word.isascii() + word for word in folded.text().split() if word.isalpha()]
    pieces = lexicon.cut(folded.points)
    expected = [piece for run in runs for piece in longest_first(run, known)]
    assert [ordered[number] for number in pieces.numbers] == expected
    assert [folded.text()[start:end] for start, end in zip(pieces.starts, pieces.ends, strict=True)] == expected


def test_context_tips_the_most_telling_word_either_way():
    weights = {" tablet": (-1, 1.5, 2), "s": (0, 0, 0), " sleep": (-5, 4, 0), " brake": (-5, -4, 0), " rum": (1, 0, 1)}
    lexicon, ordered = lexicon_of(weights)
    evidence, context, topics = np.array([weights[piece] for piece in ordered]).T
    stored = (each.astype(np.int8) for each in (evidence / STEP, context / STEP, topics))
    meaning = Meaning(lexicon, NO_PAIRS, *stored, np.array(ordered) == " tablet")
    weighing = meaning.weigh(fold(pl.Series(["tablets", "sleep tablets", "", "rum", "brake rum"])), NOWHERE, NOWHERE)
    assert (weighing.scores() > 0).tolist() == [False, True, False, True, False]
    assert weighing.topics.tolist() == [4, 4, 0, 2, 2]
    assert weighing.meant(Bar.NO_HINTS).tolist() == [4, 4, 0, 0, 0]
    assert weighing.meant(Bar.TITLE).tolist() == [4, 4, 0, 2, 0]


def test_a_pair_counts_only_in_its_order_in_one_text_and_outside_harmless_spans():
    lexicon, ordered = lexicon_of([" morning", " after"])
    pairs = Pairs(pair_keys(np.array([*map(ordered.index, (" morning", " after"))])), np.int8([3 / STEP]))
    zeros = np.zeros(2, np.int8)
    meaning = Meaning(lexicon, pairs, zeros - 8, zeros, zeros, zeros > 0)
    folded = fold(pl.Series(["morning after", "after morning", "after", "morning after"]))
    last = np.array([folded.text().rindex(" after")])
    assert meaning.weigh(folded, last, last + len(" after ")).scores().tolist() == [2, -1, -1, -1]
