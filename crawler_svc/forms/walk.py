"""Walks the query tree of a form, splitting each query that overflows until every answer is whole."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from math import log

from aislemap.ports.crawler import Gap
from crawler_svc.forms.cuts import Sweep, halves
from crawler_svc.forms.findings import Findings, Reply, Row, Traits
from crawler_svc.forms.queries import Ask, Choice, Field, Query, Range, Span, describe

PROBES = 12
MANY_OPTIONS = 10


class Walk:
    """What both methods report."""

    def __init__(self, fields: Sequence[Field], ask: Ask) -> None:
        self.fields = fields
        self.findings = Findings(fields, ask)
        self.gaps: list[tuple[Query, str]] = []
        self.total: int | None = None

    async def run(self) -> None:
        raise NotImplementedError

    def rows(self) -> list[Row]:
        return list(self.findings.rows.values())

    def unreachable(self) -> list[Gap]:
        if self.total is not None and len(self.rows()) >= self.total:
            return []
        return [Gap(describe(query), reason) for query, reason in self.gaps]

    def coverage(self) -> float | None:
        """Of a finished walk: unknown where rows are out of reach and the site gives no total."""
        if self.total:
            return min(1.0, len(self.rows()) / self.total)
        return None if self.gaps else 1.0

    async def _reply(self, query: Query) -> Reply:
        reply = await self.findings.reply(query)
        if not query and reply.full:
            self.total = reply.total
        return reply

    def _required(self, query: Query) -> Choice | None:
        return next((one for one in self.fields if isinstance(one, Choice) and one.required and one not in query), None)


class PaperWalk(Walk):
    """The published traversal: depth first through the lists of options, in order. It splits no range."""

    async def run(self) -> None:
        await self._visit({}, [one for one in self.fields if isinstance(one, Choice)])

    async def _visit(self, query: Query, below: Sequence[Choice]) -> None:
        if not self._required(query):
            reply = await self._reply(query)
            if not reply.full or reply.denied:
                return
        if not below:
            self.gaps.append((query, "the leaf overflows, and this method splits no further"))
            return
        if self.findings.traits[below[0]].blanks:
            self.gaps.append((query, _no_value(below[0])))
        for option in below[0].options:
            await self._visit({**query, below[0]: option}, below[1:])


@dataclass(frozen=True)
class _Split:
    query: Query
    field: Field
    traits: Traits


class AdaptiveWalk(Walk):
    """Splits by whichever field parts the rows seen at least cost, and mends splits that prove to have leaked."""

    def __init__(self, fields: Sequence[Field], ask: Ask) -> None:
        super().__init__(fields, ask)
        self._splits: list[_Split] = []
        self._slices: dict[tuple[Choice, str], list[Row] | None] = {}

    async def run(self) -> None:
        await self._region({}, [], 0)
        await self._mend()
        before = len(self.findings.rows)
        await self._probe()
        missed = len(self.findings.rows) - before
        if not await self._mend() and missed and not self.gaps:
            self.gaps.append(({}, f"a check by other fields found {missed} rows that the walk had missed"))
        if self.total and len(self.findings.rows) < self.total and not self.gaps:
            self.gaps.append(({}, f"the site counts {self.total} rows"))

    async def _region(self, query: Query, known: list[Row], expected: float, barred: Field | None = None) -> int:
        """Reads all rows that match the query, and counts them. `known` are those seen already."""
        findings, reply = self.findings, None
        if required := self._required(query):
            return await self._by_option(query, required, known, expected, barred)
        # More than k known rows prove an overflow; asking is then only worth it for a denser sample.
        if len(known) <= findings.k:
            reply = await self._reply(query)
            if not reply.full:
                shown = set(reply.rows)
                absent = next((row for row in known if row not in shown), None)
                if absent and not findings.explain(query, absent):
                    self.gaps.append((query, "the answer lacks rows seen before: the table changes, or the form errs"))
                return len(reply.rows)
            known = list(dict.fromkeys(known + reply.rows))
        expected = (reply and reply.total) or max(expected, 1.3 * len(known))
        one = self._best_field(query, known, expected, barred)
        if one is None:
            reply = await self._reply(query)
            if reply.full and not reply.denied and not barred:
                self.gaps.append((query, f"more than {len(reply.rows)} rows agree on every field"))
            return len(known)
        traits = replace(findings.traits[one])
        self._splits.append(_Split(query, one, traits))
        if isinstance(one, Choice):
            split = self._by_option(query, one, known, expected, barred)
        elif traits.column:
            split = self._by_sweep(query, one, known, expected, barred, reply.rows if reply else [])
        else:
            split = self._by_halves(query, one, barred)
        # A task has a stack of its own, and the tree of a sorted table is as deep as it has pages.
        count = await asyncio.create_task(split)
        if traits.blanks and not barred:
            self.gaps.append((query, _no_value(one)))
            await self._region(query, findings.within(query, findings.rows.values()), count, barred=one)
        return count

    def _best_field(self, query: Query, known: list[Row], expected: float, barred: Field | None) -> Field | None:
        def merit(one: Field) -> tuple[bool, float, float]:
            traits = self.findings.traits[one]
            counts = Counter(row.values.get(one) for row in known)
            counts.pop(None, None)
            if isinstance(one, Choice):
                cost = max(2, sum(self._slices.get((one, option)) is None for option in one.options))
                entropy = -sum(n / len(known) * log(n / len(known)) for n in counts.values()) if traits.column else 0.5
                gain = entropy / max(2.0, cost / (expected / self.findings.k / 1.3)) * 0.6
                return not traits.blanks, gain, -cost
            if not counts:
                return not traits.blanks, 0.1, -8
            commonest = max(counts.values()) / len(known)
            return not traits.blanks, log(1 / max(commonest, 0.25)) / 3, len(counts) - 3

        usable = [one for one in self.fields if one is not barred and self._can_split(one, query.get(one))]
        return max(usable, key=merit, default=None)

    def _can_split(self, one: Field, value: str | Span | None) -> bool:
        if self.findings.traits[one].ignored or isinstance(value, str):
            return False
        if value is None or isinstance(one, Choice):
            return True
        low = one.limits.low if value.low is None else value.low
        high = one.limits.high if value.high is None else value.high
        return low is None or high is None or low < high

    async def _by_option(
        self, query: Query, one: Choice, known: list[Row], expected: float, barred: Field | None
    ) -> int:
        count = 0
        alike: Counter[tuple[Row, ...]] = Counter()
        for option in one.options:
            if (whole := await self._slice(query, one, option)) is not None:
                count += len(self.findings.within(query, whole))
                continue
            part = {**query, one: option}
            if not self.findings.traits[one].column and not one.required and await self._echoes(one, part, alike):
                break
            sample = self.findings.within({one: option}, known)
            count += await self._region(part, sample, expected * len(sample) / max(len(known), 1), barred)
        return count

    async def _slice(self, query: Query, one: Choice, option: str) -> list[Row] | None:
        """All the table's rows with a rare option. One query for them prunes that option from every later split."""
        if (one, option) not in self._slices:
            if not query or self._required({one: option}) or len(one.options) < MANY_OPTIONS:
                return None
            seen = self.findings.within({one: option}, self.findings.rows.values())
            reply = None if len(seen) >= self.findings.k / 2 else await self._reply({one: option})
            self._slices[one, option] = reply.rows if reply and not reply.full else None
        return self._slices[one, option]

    async def _by_sweep(
        self, query: Query, one: Range, known: list[Row], expected: float, barred: Field | None, shown: list[Row]
    ) -> int:
        span, traits = _span(query, one), self.findings.traits[one]
        if not (sample := _numbers(self.findings.within({one: span}, known), one)):
            return await self._by_halves(query, one, barred)
        if pieces := _sorted_pieces(span, traits.step, _numbers(shown, one)):
            return sum([await self._piece(query, one, piece, 0, known, barred) for piece in pieces])
        sweep = Sweep(span, traits.step, sample, self.findings.k, expected if query or self.total else 4 * expected)
        count = 0
        while not sweep.done and traits.column:
            found = await self._piece(query, one, *sweep.next_piece(), known=known, barred=barred)
            sweep.found(found)
            count += found
        return count

    async def _piece(
        self, query: Query, one: Range, piece: Span, expected: float, known: list[Row], barred: Field | None
    ) -> int:
        if not piece.meets(one.limits):
            return 0
        return await self._region({**query, one: piece}, self.findings.within({one: piece}, known), expected, barred)

    async def _by_halves(self, query: Query, one: Range, barred: Field | None) -> int:
        parts = [{**query, one: half} for half in halves(_span(query, one), self.findings.traits[one].step, one.limits)]
        alike: Counter[tuple[Row, ...]] = Counter()
        for part in parts:
            if await self._echoes(one, part, alike):
                return 0
        return sum([await self._region(part, [], 0, barred) for part in parts])

    async def _echoes(self, one: Field, part: Query, alike: Counter[tuple[Row, ...]]) -> bool:
        """Whether a second part of a split has given the same full answer, as no real filter can."""
        reply, traits = await self._reply(part), self.findings.traits[one]
        alike[tuple(reply.rows)] += reply.full
        traits.ignored |= alike[tuple(reply.rows)] > 1
        return traits.ignored

    async def _probe(self) -> None:
        """Rows with no value in the first split's field match none of its parts. Other fields bring them to light."""
        if not self._splits:
            return
        first, rows = self._splits[0], self.rows()
        probes: list[list[Query]] = []
        for one in self.fields:
            if one is first.field or one in first.query or self.findings.traits[one].ignored:
                continue
            if isinstance(one, Choice):
                probes.append([{one: option} for option in one.options])
            elif values := sorted(_numbers(rows, one)):
                probes.append([{one: Span(values[len(values) * n // PROBES])} for n in range(PROBES - 1, 0, -1)])
        in_turn = [queries[n] for n in range(PROBES) for queries in probes if n < len(queries)]
        for query in in_turn[: min(PROBES, 2 * len(rows) // self.findings.k)]:
            await self._reply({**first.query, **query})

    async def _mend(self) -> bool:
        """Walks again wherever a split was made on beliefs about its field that proved wrong."""
        mended = False
        while stale := next((one for one in self._splits if one.traits != self.findings.traits[one.field]), None):
            self._splits = [split for split in self._splits if not _inside(split.query, stale.query)]
            self.gaps = [gap for gap in self.gaps if not _inside(gap[0], stale.query)]
            await self._region(stale.query, self.findings.within(stale.query, self.findings.rows.values()), 0)
            mended = True
        return mended


METHODS: dict[str, type[Walk]] = {"adaptive": AdaptiveWalk, "paper": PaperWalk}


def _no_value(one: Field) -> str:
    return f"some rows have no {one.name} that the form offers, and not all of them may have shown"


def _span(query: Query, one: Range) -> Span:
    span = query.get(one)
    return span if isinstance(span, Span) else Span()


def _numbers(rows: Sequence[Row], one: Range) -> list[Decimal]:
    return [value for row in rows if isinstance(value := row.values.get(one), Decimal)]


def _sorted_pieces(span: Span, step: Decimal, shown: list[Decimal]) -> list[Span]:
    """An answer in the field's order is no sample: it is the span's first or last rows, which make one piece."""
    if len(shown) < 5 or shown[0] == shown[-1] or not (span.holds(shown[0]) and span.holds(shown[-1])):
        return []
    if shown == sorted(shown):
        return [Span(span.low, shown[-1] - step), Span(shown[-1], span.high)]
    if shown == sorted(shown, reverse=True):
        return [Span(shown[-1] + step, span.high), Span(span.low, shown[-1])]
    return []


def _inside(inner: Query, outer: Query) -> bool:
    def covers(wide: str | Span, narrow: str | Span | None) -> bool:
        if isinstance(wide, Span) and isinstance(narrow, Span):
            return all(
                limit is None or (end is not None and wide.holds(end)) for limit, end in zip(wide, narrow, strict=True)
            )
        return wide == narrow

    return all(covers(value, inner.get(one)) for one, value in outer.items())
