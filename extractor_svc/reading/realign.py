"""Mends a line with too many fields: a URL, agent or referer held the separator, or a GBK character held its byte.

The line's pieces are dealt to the columns in the way that best fits what each column holds on the regular lines.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from extractor_svc.kernel import memory as m
from extractor_svc.reading.files import splittings
from extractor_svc.reading.plans import VALUE_SEPARATOR, Format

MAX_EXTRA_FIELDS = 1000
_HOST = r"(?:[\w-]+\.)+[a-z][a-z0-9-]+\.?(?::\d+)?"
_SHAPE = re.compile(
    rf"""(?P<empty>-?$) | (?P<number>\d[\d.:/+TZ -]*$) | (?P<host>{_HOST}$(?<!\.htm)(?<!\.html))
    | (?P<url>https?(?::|%3A) | / | {_HOST}/ | [\w.]+\?) | (?P<text>)""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
).match
# An agent has a space, or a name and a version; a referer starts with a scheme or a host.
_IS_NEXT_FIELD = re.compile(rf"(?i)https?(?::|%3A)|(?://)?{_HOST}/|[^=&]* |[\w.-]+/[\w.+-]+$", re.ASCII).match
_EXPECTED = {m.URL: {"url", "host"}, m.HOST: {"host"}, m.START: {"number"}, m.END: {"number"}}
_FREE_TEXT = (m.URL, m.QUERY, m.AGENT)
_DISPENSABLE = (m.END, m.BYTES)
_LONG_NUMBER = 10  # from here on its length tells an IMSI from a time
_NEVER = 10**6

Shape = tuple[str, int]


class _Alignment(NamedTuple):
    cost: int
    shifts: list[list[int]]  # for each column, and for the line's end: how far right it may lie at that cost


class Realigner:
    def __init__(self, form: Format, encoding: str, sample: list[bytes]) -> None:
        self._form, self._encoding = form, encoding
        self._columns = [[part for part in parts if isinstance(part, int)] for parts in form.columns]
        self._seen: list[set[Shape]] = [set() for _ in range(form.fields)]
        ways = [[row for row in self._splittings(line) if len(row) == form.fields] for line in sample]
        plain = [rows for line, rows in zip(sample, ways, strict=True) if line.count(form.separator) + 1 == form.fields]
        for row in (rows[-1] for rows in plain or ways if rows):
            for seen, value in zip(self._seen, row, strict=True):
                seen.add(_shape(value))
        self._kinds = [{kind for kind, _ in seen} for seen in self._seen]
        self._widening = [3 if kinds & {"url", "text"} else 12 if kinds - {"empty"} else 5 for kinds in self._kinds]
        for name, parts in enumerate(self._columns):
            for column in parts:
                self._kinds[column] |= _EXPECTED.get(name, set())
                self._widening[column] = 3 if name in _FREE_TEXT else _NEVER
        self._aligned = lru_cache(maxsize=4096)(self._align)

    def mended(self, line: bytes) -> bytes | None:
        """The line's values as `Format.of_values` reads them, or None where they cannot be told apart."""
        rows = [row for row in self._splittings(line) if 0 <= len(row) - self._form.fields <= MAX_EXTRA_FIELDS]
        if not rows:
            return None
        row, alignment = min(((row, self._aligned(tuple(map(_shape, row)))) for row in rows), key=lambda r: r[1].cost)
        if alignment.cost >= _NEVER:
            return None
        values = []
        for name, parts in enumerate(self._columns):
            found = [self._value(name, row, column, alignment) for column in parts]
            if None in found and name not in _DISPENSABLE:
                return None
            values.append(" ".join(filter(None, found)).replace(VALUE_SEPARATOR, " "))
        return VALUE_SEPARATOR.join(values).encode(self._encoding, "surrogateescape")

    def _value(self, name: int, row: list[str], column: int, alignment: _Alignment) -> str | None:
        shifts = alignment.shifts[column]
        pieces = row[column + shifts[0] : column + 1 + alignment.shifts[column + 1][-1]]
        if name == m.AGENT:
            return chr(self._form.separator).join(pieces)
        if len({row[column + shift] for shift in shifts}) > 1:
            return None
        return self._whole_url(pieces) if name in _FREE_TEXT else pieces[0]

    def _splittings(self, line: bytes) -> list[list[str]]:
        separator = None if self._form.syntax == m.SPACED else chr(self._form.separator)
        return splittings(line, separator, self._encoding)

    def _whole_url(self, pieces: list[str]) -> str:
        count = 1
        while count < len(pieces) and not _IS_NEXT_FIELD(pieces[count]):
            count += 1
        return chr(self._form.separator).join(pieces[:count]).rstrip(chr(self._form.separator))

    def _start_cost(self, column: int, shape: Shape) -> int:
        kinds = self._kinds[column]
        if shape in self._seen[column] or not kinds:
            return 0
        if shape[0] in kinds:
            return 2 if shape[1] and self._seen[column] else 0
        return 3 if shape[0] == "empty" or kinds == {"empty"} else 10

    def _align(self, shapes: Sequence[Shape]) -> _Alignment:
        """Least costs from both ends. Column c with shift s starts at piece c + s, and each further piece adds one."""
        fields, extra = self._form.fields, len(shapes) - self._form.fields
        shifts = range(extra + 1)
        starts = [[self._start_cost(column, shapes[column + shift]) for shift in shifts] for column in range(fields)]

        def widening(column: int, shift: int) -> int:
            return self._widening[column] + (8 if shapes[column + shift][0] == "url" else 0)

        before, after = [[0] + [_NEVER] * extra], [[_NEVER] * extra + [0]]
        for column in range(fields):
            costs = [cost + start for cost, start in zip(before[-1], starts[column], strict=True)]
            for shift in shifts[1:]:
                costs[shift] = min(costs[shift], costs[shift - 1] + widening(column, shift))
            before.append(costs)
        for column in reversed(range(fields)):
            costs = list(after[-1])
            for shift in reversed(shifts[1:]):
                costs[shift - 1] = min(costs[shift - 1], costs[shift] + widening(column, shift))
            after.append([cost + start for cost, start in zip(costs, starts[column], strict=True)])
        best = before[-1][extra]
        pairs = zip(before, reversed(after), strict=True)
        return _Alignment(best, [[shift for shift in shifts if to[shift] + on[shift] == best] for to, on in pairs])


@lru_cache(maxsize=4096)
def _shape(value: str) -> Shape:
    value = value.strip(' "\x01')
    kind = str(_SHAPE(value).lastgroup)  # type: ignore[union-attr]
    return kind, len(value) if kind == "number" and len(value) >= _LONG_NUMBER and value.count(".") < 3 else 0
