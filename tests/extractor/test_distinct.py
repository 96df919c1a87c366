"""Deciding each distinct text once, and a batch's columns, against plain Python."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from extractor_svc import distinct
from extractor_svc.outcomes import Outcome
from extractor_svc.stages.batch import Batch

texts = st.lists(st.text("ab", max_size=3), max_size=60)


@given(st.lists(texts, max_size=5))
def test_texts_are_numbered_as_they_first_come(batches):
    numbering, known = distinct.Numbering(), {}
    for batch in batches:
        new = [row for row, text in enumerate(batch) if text not in known and text not in batch[:row]]
        numbers, firsts = numbering.of(pl.Series(batch, dtype=pl.String))
        assert (numbers.tolist(), firsts.tolist()) == ([known.setdefault(text, len(known)) for text in batch], new)


@given(st.lists(texts, max_size=5), st.integers(1, 20))
def test_decisions_stay_right_as_they_are_forgotten(batches, most):
    decisions = distinct.Decisions(lambda some: some.str.to_uppercase().to_frame("upper"), most)
    for batch in batches:
        decided, rows = decisions.of(pl.Series(batch, dtype=pl.String))
        assert decided["upper"].gather(rows).to_list() == [text.upper() for text in batch]


@given(texts)
def test_once_each_finds_what_each_text_alone_gives(given_texts):
    def letters(some):
        found = [(row, letter) for row, text in reversed(list(enumerate(some))) for letter in text]
        return pl.DataFrame(found, {"row": pl.UInt32, "letter": pl.String}, orient="row")

    column = pl.Series(given_texts, dtype=pl.String)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(distinct, "_LEAST_TO_NUMBER", 1)
        found = distinct.once_each(column, letters)
    assert found.sort("row", maintain_order=True).equals(letters(column).sort("row", maintain_order=True))


@given(st.lists(st.tuples(st.sampled_from(["end", "fill", "read"]), st.lists(st.integers(0, 9), max_size=6))))
def test_a_batch_holds_what_its_stages_left(steps):
    batch, rows = Batch(pl.DataFrame({"line": range(10)})), [[line, None] for line in range(10)]
    batch.fill(pl.DataFrame(schema={"row": pl.UInt32, "kind": pl.String}))
    for number, (step, positions) in enumerate(steps):
        positions = [position for position in positions if position < len(rows)]
        if step == "end":
            batch.end(Outcome.FAILED, np.isin(np.arange(len(rows)), positions))
            rows = [row for position, row in enumerate(rows) if position not in positions]
        elif step == "fill":
            batch.fill(
                pl.DataFrame({"row": pl.Series(positions, dtype=pl.UInt32)}).with_columns(kind=pl.lit(str(number)))
            )
            further = [at for index, at in enumerate(positions) if at in positions[index + 1 :]]
            rows = [[line, str(number) if at in positions else kind] for at, (line, kind) in enumerate(rows)]
            rows += [rows[at] for at in further]
        else:
            assert batch.is_null("kind").to_list() == [kind is None for _, kind in rows]
    assert list(map(list, batch.select("line", "kind").rows())) == rows
    assert batch.counts.outcomes["failed"] == 10 - len({line for line, _ in rows})
