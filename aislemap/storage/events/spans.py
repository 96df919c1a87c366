"""How far each log was read. A log is known by its content, and a span is the stretch of it that one run read."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from aislemap.batching import grouped
from aislemap.storage.database import Database
from aislemap.storage.events.rows import ALL_TIME, Period
from aislemap.storage.events.state import State

_NAMES_A_QUERY = 500


class Limit(NamedTuple):
    """In this period, only those may be labelled whom this consent source covers."""

    listing: str  # empty for everyone
    since: int
    period: Period = ALL_TIME


class Span(msgspec.Struct, frozen=True, omit_defaults=True):
    """Offsets count from the log's first record, in its unpacked content."""

    id: int  # its rows bear it; those of a last line with no line end bear its negative
    head: str  # a keyed hash of the log's first record
    parent: int  # the span before it, or 0
    start: int
    end: int = 0
    check: int | None = None  # the fingerprint of the log up to `end`; the first release took none
    lines: int = 0  # that have a line end
    cut_at: int | None = None  # where a last line with no line end starts
    is_outgrown: bool = False  # that line has turned out longer, and belongs to the next span
    header: str = ""  # the last `#fields` line in it
    run: str = ""  # that first read it; none once that run is reverted
    labelled_at: int = 0
    limits: tuple[Limit, ...] = ()  # for reading it again
    meaning: str = ""  # of the layout; the first release's is unknown
    reach: frozenset[str] = frozenset()  # the rules that it was read with
    is_incomplete: bool = False  # some of its rows may be gone
    period: Period | None = None  # of its rows, and of the records that it left out
    cut_period: Period | None = None


class FinishedFile(NamedTuple):
    """A file that need not be opened while it and the way of reading it stay the same."""

    name: str
    size: int
    stamp: str
    recipe: str


class Spans:
    def __init__(self, database: Database) -> None:
        self._database = database

    def by_head(self, heads: Collection[str]) -> list[Span]:
        return self._among("head", heads)

    def by_id(self, ids: Collection[int]) -> list[Span]:
        return self._among("id", ids)

    def first_read_by(self, run: str) -> list[Span]:
        return self._among("run", [run])

    def put(self, spans: Iterable[Span]) -> None:
        self._database.execute_many(
            "INSERT INTO log_spans VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET run = excluded.run,"
            " earliest = excluded.earliest, latest = excluded.latest, is_incomplete = excluded.is_incomplete,"
            " body = excluded.body",
            (
                (s.id, s.head, s.run, *(s.period or (None, None)), int(s.is_incomplete), msgspec.msgpack.encode(s))
                for s in spans
            ),
        )

    def reopen(self, spans: Iterable[Span]) -> None:
        """The next run that is given their logs reads them again."""
        self.put(msgspec.structs.replace(span, is_incomplete=True) for span in spans)
        State(self._database).advance("epoch")

    def meeting(self, period: Period) -> list[Span]:
        query = "SELECT body FROM log_spans WHERE latest >= ? AND earliest <= ?"
        return _decoded(self._database.rows(query, *period))

    def finished_files(self, names: Collection[str]) -> dict[str, FinishedFile]:
        return {row[0]: FinishedFile(*row) for row in self._rows("SELECT * FROM log_files WHERE name", names)}

    def finish_files(self, files: Iterable[FinishedFile]) -> None:
        self._database.execute_many(
            "INSERT INTO log_files VALUES (?, ?, ?, ?)"
            " ON CONFLICT (name) DO UPDATE SET size = excluded.size, stamp = excluded.stamp, recipe = excluded.recipe",
            files,
        )

    def _among(self, column: str, values: Iterable[object]) -> list[Span]:
        return _decoded(self._rows(f"SELECT body FROM log_spans WHERE {column}", values))

    def _rows(self, query: str, values: Iterable[object]) -> Iterator[Any]:
        for group in grouped(values, lambda _: 1, _NAMES_A_QUERY):
            yield from self._database.rows(f"{query} IN ({', '.join('?' * len(group))})", *group)


def _decoded(rows: Iterable[Any]) -> list[Span]:
    decode = msgspec.msgpack.Decoder(Span).decode
    return [decode(body) for (body,) in rows]
