"""The rows seen so far, and what they tell of the form: its k, and how each field really behaves."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from crawler_svc.forms.queries import Answer, Ask, Cells, Field, Query, Range, Span, column_of, describe


@dataclass(eq=False, slots=True)
class Row:
    cells: Cells
    values: dict[Field, Decimal | str | None] = field(default_factory=dict)


@dataclass(slots=True)
class Traits:
    """How a field behaves. A split that was made under other traits may have missed rows."""

    column: str | None = None  # None where the results do not show it
    step: Decimal = Decimal(1)
    blanks: bool = False  # some rows have no value, and so match no query on it
    open_low: bool = False  # a range leaves out that end
    open_high: bool = False
    ignored: bool = False  # the server does not filter by it


@dataclass(frozen=True, slots=True)
class Reply:
    rows: list[Row]
    full: bool  # rows may have been held back
    denied: bool  # yet the page lacks the words by which this site says so
    total: int | None


class Findings:
    def __init__(self, fields: Sequence[Field], ask: Ask) -> None:
        self.traits = {one: Traits(step=one.step) if isinstance(one, Range) else Traits() for one in fields}
        self.rows: dict[object, Row] = {}
        self.k = 0
        self._ask = ask
        self._answers: dict[str, tuple[Answer, list[Row]]] = {}
        self._hints = False

    async def reply(self, query: Query) -> Reply:
        """Asks a query, unless it has been asked."""
        sent = {one: self._widened(one, value) for one, value in query.items()}
        if (name := describe(sent)) not in self._answers:
            answer = await self._ask(sent)
            self._answers[name] = answer, self._learn(query, answer)
        answer, rows = self._answers[name]
        # With no sure sign, only an answer shorter than the longest is known to be whole.
        full = bool(rows) and (len(rows) >= self.k if answer.more is None else answer.more)
        # A figure that stands on every page counts the whole table.
        everything = self._answers.get(describe({}))
        total = None if query and everything and answer.total == everything[0].total else answer.total
        return Reply(rows, full, answer.more is None and self._hints and not answer.hint, total)

    def within(self, query: Query, rows: Iterable[Row]) -> list[Row]:
        """The rows that are known to match."""
        for one, wanted in query.items():
            if isinstance(wanted, Span):
                rows = [row for row in rows if isinstance(at := row.values.get(one), Decimal) and wanted.holds(at)]
            else:
                rows = [row for row in rows if row.values.get(one) == wanted]
        return list(rows)

    def explain(self, query: Query, absent: Row) -> bool:
        """Learns from a row that a whole answer should have held: servers leave ends out, and pages round."""
        for one, span in query.items():
            if isinstance(span, Span) and (value := absent.values.get(one)) is not None:
                traits = self.traits[one]
                if value == span.high and not traits.open_high:
                    traits.open_high = True
                    return True
                if value == span.low and not traits.open_low:
                    traits.open_low = True
                    return True
        return False

    def _widened(self, one: Field, value: str | Span) -> str | Span:
        if isinstance(value, str):
            return value
        traits = self.traits[one]
        low = None if value.low is None else value.low - traits.step * traits.open_low
        return Span(low, None if value.high is None else value.high + traits.step * traits.open_high)

    def _learn(self, query: Query, answer: Answer) -> list[Row]:
        if answer.rows and not self.rows:
            for one, traits in self.traits.items():
                traits.column = column_of(one, answer.rows)
        self.k = max(self.k, len(answer.rows))
        self._hints |= answer.hint
        # Rows that look the same match the same queries, so the nth of them in any answer is the same row.
        repeats: Counter[object] = Counter()
        rows = []
        for cells in answer.rows:
            looks = tuple(cells.items())
            repeats[looks] += 1
            if (key := (looks, repeats[looks])) not in self.rows:
                self.rows[key] = self._read(cells)
            rows.append(self.rows[key])
        for one, value in query.items():
            matching = self.within({one: self._widened(one, value)}, rows)
            if self.traits[one].column and len(matching) < len(rows) / 2:
                self._distrust_column(one)
        return rows

    def _read(self, cells: Cells) -> Row:
        row = Row(cells)
        for one, traits in self.traits.items():
            if traits.column is not None:
                value = row.values[one] = one.read(cells.get(traits.column, ""))
                if value is None:
                    traits.blanks = True
                elif isinstance(value, Decimal):
                    traits.step = min(traits.step, _last_place(value))
        return row

    def _distrust_column(self, one: Field) -> None:
        """The column shows something else than the field filters by: other units, say."""
        self.traits[one].column = None
        for row in self.rows.values():
            row.values.pop(one, None)


def _last_place(value: Decimal) -> Decimal:
    """Measurements go to the finest step at once, as each finer one found later would cost another walk."""
    places = max(0, -int(value.normalize().as_tuple().exponent))
    return Decimal(1).scaleb(-places if places <= 3 else -12)
