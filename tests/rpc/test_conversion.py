from datetime import UTC, datetime
from typing import Literal

import msgspec
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.errors import BadInputError, LimitError
from aislemap.rpc import access, frames
from aislemap.rpc.messages import batches, from_message, to_message
from aislemap.v1 import jobs_pb2


class Failure(msgspec.Struct):
    reason: str
    message: str = ""


class Job(msgspec.Struct):
    id: str
    failure: Failure | None
    state: Literal["queued", "running"] = "queued"
    end_time: datetime | None = None
    done: int = 0


class Page(msgspec.Struct):
    jobs: tuple[Job, ...]


JOBS = st.builds(
    Job,
    id=st.text(),
    failure=st.none() | st.builds(Failure, st.text(), st.text()),
    state=st.sampled_from(["queued", "running"]),
    end_time=st.none() | st.datetimes(timezones=st.just(UTC)),
    done=st.integers(-(2**63), 2**63 - 1),
)


@given(st.lists(JOBS, max_size=3))
def test_a_struct_survives_the_wire(jobs):
    sent = to_message(Page(tuple(jobs)), jobs_pb2.ListJobsResponse).SerializeToString()
    assert from_message(jobs_pb2.ListJobsResponse.FromString(sent), Page) == Page(tuple(jobs))


def test_unset_fields_take_the_structs_defaults():
    assert from_message(jobs_pb2.Job(id="a"), Job) == Job("a", None, "queued", None)


def test_values_that_do_not_fit_are_bad_input_and_are_not_quoted():
    with pytest.raises(BadInputError) as caught:
        to_message(Job("a", None, done=46000123456789012345678), jobs_pb2.Job)
    assert "46000" not in str(caught.value)
    with pytest.raises(BadInputError, match="state"):
        from_message(jobs_pb2.Job(state=jobs_pb2.JOB_STATE_FAILED), Job)


def test_a_field_that_the_message_lacks_is_never_dropped():
    with pytest.raises(TypeError, match="colour"):
        to_message({"colour": None}, jobs_pb2.Job)


@given(st.lists(st.text(max_size=40)), st.integers(1, 100))
def test_batches_keep_order_and_the_limit(texts, limit):
    split = list(batches(texts, len, limit))
    assert [text for batch in split for text in batch] == texts
    assert all(len(batch) == 1 or 0 < sum(len(text) + 8 for text in batch) <= limit for batch in split)


@pytest.fixture
def in_a_server():
    token = access.current_call.set(access.Call("Test", 1, access.Caller("test", 1)))
    yield
    access.current_call.reset(token)


def test_a_server_survives_any_wrong_length_in_a_table(in_a_server):
    good = frames.to_arrow(pl.DataFrame({"item_id": ["123", "abc", None] * 5, "number": range(15)}))
    refused = 0
    for at in range(0, len(good) - 8, 4):
        try:
            assert frames.from_arrow(good[:at] + (1 << 42).to_bytes(8, "little") + good[at + 8 :]).height <= 15
        except BadInputError:
            refused += 1
    assert refused > 50


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical])
def test_a_server_refuses_a_table_whose_size_it_cannot_tell(in_a_server, kind):
    frame = pl.DataFrame({"item_id": ["1"] * 100}, {"item_id": kind})
    assert frames.from_arrow(frames.to_arrow(frame)).equals(frame)
    with pytest.raises(BadInputError, match="compressed"):
        frames.from_arrow(frame.write_ipc_stream(None, compression="zstd").getvalue())
    with pytest.raises(BadInputError, match="more rows"):
        frames.from_arrow(frames.to_arrow(pl.select(item_id=pl.repeat(None, 100_000))))


@pytest.mark.parametrize("rows", [0, 1, 200_000])
def test_chunks_are_bounded_and_join_again(in_a_server, rows):
    number = pl.col("number")
    frame = pl.DataFrame({"number": pl.int_range(rows, eager=True)}).with_columns(
        text=pl.when(number < 50).then(pl.lit("长" * 40_000)).when(number % 3 > 0).then(number.cast(pl.String)),
        time=number.cast(pl.Datetime("us", "UTC")),
    )
    parts = list(frames.chunks(frame))
    assert parts and max(map(len, parts)) <= frames.CHUNK_BYTES
    assert frames.joined(parts).equals(frame) and frames.joined(parts, frame.schema).equals(frame)


def test_a_wrong_table_is_bad_input(in_a_server):
    schema = pl.Schema({"item_id": pl.String()})
    good = frames.to_arrow(pl.DataFrame({"item_id": ["1"] * 100}))
    for data, cause in [
        (b"", "not an Arrow"),
        (b"item_id\n1\n", "not an Arrow"),
        (good[:-300], "not an Arrow"),
        (frames.to_arrow(pl.DataFrame({"id": ["1"]})), "lacks the column item_id"),
        (frames.to_arrow(pl.DataFrame({"item_id": [1.5]})), "must be String"),
    ]:
        with pytest.raises(BadInputError, match=cause):
            frames.from_arrow(data, schema)


def test_a_table_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(frames, "MAX_JOINED_BYTES", 1000)
    with pytest.raises(LimitError):
        frames.joined([frames.to_arrow(pl.DataFrame({"a": range(100)}))] * 2)
