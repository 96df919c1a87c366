"""The walk of a query tree, against tables in memory."""

import asyncio
import random
from collections import Counter
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler_svc.forms.queries import Answer, Choice, Range
from crawler_svc.forms.walk import METHODS
from tests.crawler.tables import HiddenTable


def walk(table, method="adaptive", shown=dict, hints=True, required=(), step=1):
    choices = [Choice(name, {one: one for one in options}, name in required) for name, options in table.options.items()]

    async def ask(query):
        assert table.queries < 5000
        assert set(required) <= {one.name for one in query}
        sent = {one.name: value for one, value in query.items() if isinstance(one, Choice)}
        for one, span in query.items():
            if isinstance(one, Range):
                sent |= {f"{one.name}_min": one.write(span.low), f"{one.name}_max": one.write(span.high)}
        found = table.matching(sent)
        return Answer([shown(table.rows[n]) for n in found[: table.k]], hint=hints and len(found) > table.k)

    walker = METHODS[method]([*choices, *(Range(name, Decimal(step)) for name in table.ranges)], ask)
    asyncio.run(walker.run())
    return walker


def ids(walker):
    return sorted(int(row.cells["id"]) for row in walker.rows())


def shop(rows=3000, price=lambda chance: str(int(chance.lognormvariate(6, 1))), order=None, kind=HiddenTable):
    chance = random.Random(1)
    made = [
        {"id": str(n), "price": price(chance), "size": str(chance.randrange(40)), "colour": chance.choice("rgbk")}
        for n in range(rows)
    ]
    return kind(sorted(made, key=order) if order else made, ["colour"], ["price", "size"], 50)


@given(
    st.lists(
        st.tuples(st.sampled_from("ab"), st.sampled_from("abcdefghijkl"), st.integers(-3, 3), st.integers(0, 10**6))
    ),
    st.integers(1, 30),
    st.integers(1, 9),
    st.booleans(),
)
def test_every_reachable_row_is_found_and_every_other_is_reported(values, copies, k, hints):
    values = values + values[:2] * copies
    rows = [{"id": str(n), **dict(zip("pqxy", map(str, row), strict=True))} for n, row in enumerate(values)]
    walker = walk(HiddenTable(rows, ["p", "q"], ["x", "y"], k), hints=hints)
    assert len(walker.rows()) == sum(min(count, k) for count in Counter(values).values())
    if len(walker.rows()) < len(rows):
        assert "agree on every field" in walker.unreachable()[0].reason
        assert walker.coverage() is None


@pytest.mark.parametrize(
    "order", [None, lambda row: int(row["price"]), lambda row: -int(row["price"]), lambda row: row["colour"]]
)
def test_cost_stays_near_the_floor_whatever_the_order(order):
    walker = walk(table := shop(order=order))
    assert (ids(walker), walker.coverage()) == (list(range(3000)), 1)
    assert table.queries < 3 * 3000 / 50


def test_a_long_sorted_table_needs_no_deep_stack():
    rows = [{"id": str(n), "price": str(n)} for n in range(6000)]
    assert len(walk(HiddenTable(rows, [], ["price"], 6)).rows()) == 6000


class OpenEnded(HiddenTable):
    def below(self, values, limit):
        return values < limit


class Deaf(HiddenTable):
    def matching(self, query):
        return super().matching({name: value for name, value in query.items() if not name.startswith("price")})


@pytest.mark.parametrize(
    ("table", "shown"),
    [
        pytest.param({"price": lambda c: "" if c.random() < 0.004 else str(c.randrange(9999))}, dict, id="rare blanks"),
        pytest.param({"price": lambda c: str(c.randrange(300) + 0.5 * (c.random() < 0.004))}, dict, id="rare halves"),
        pytest.param({"price": lambda c: repr(c.gauss(0, 1))}, dict, id="measurements"),
        pytest.param({"kind": OpenEnded}, dict, id="the maximum is left out"),
        pytest.param({"kind": Deaf}, dict, id="a field is ignored"),
        pytest.param({}, lambda row: {"id": row["id"]}, id="no field is shown"),
        pytest.param({}, lambda row: row | {"price": f"${int(row['price']) * 100:,}"}, id="other units"),
        pytest.param(
            {"price": lambda c: f"{c.uniform(0, 900):.1f}"},
            lambda row: row | {"price": f"{float(row['price']):.0f}"},
            id="rounded",
        ),
    ],
)
def test_forms_that_mislead(table, shown):
    walker = walk(shop(**table), shown=shown)
    assert ids(walker) == list(range(3000))
    assert walker.unreachable() == []


def test_rows_that_look_the_same_are_all_kept():
    walker = walk(table := shop(price=lambda c: str(c.randrange(5))), shown=lambda row: row | {"id": ""})
    assert Counter(row.cells["price"] for row in walker.rows()) == Counter(row["price"] for row in table.rows)


def test_a_required_field_is_in_every_query():
    assert ids(walk(shop(), required=["colour"])) == list(range(3000))


def test_the_papers_method_splits_options_only_and_says_what_it_lost():
    walker = walk(table := shop(), "paper")
    assert (table.queries, len(walker.rows()), len(walker.unreachable())) == (5, 200, 4)
