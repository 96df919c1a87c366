"""Real forms, from their HTML to their rows."""

import json
import random
from datetime import date, timedelta
from decimal import Decimal
from urllib.parse import urlencode

import pytest

from aislemap.errors import BadInputError
from aislemap.ports.crawler import FormOptions, Order, State
from crawler_svc.forms.controls import read_form
from crawler_svc.forms.queries import Choice, Span
from crawler_svc.forms.results import find_layout, read_answer
from crawler_svc.pages.page import Page
from tests.crawler.conftest import crawl, crawler_with, manners
from tests.crawler.tables import HiddenTable
from tests.crawler.web import Reply


def jobs(count=400, kind=HiddenTable):
    chance = random.Random(2)
    rows = [
        {
            "id": f"{n:05}",
            "city": chance.choice(["北京", "上海", "R&D <lab>"]),
            "salary": str(chance.randrange(99) * 500),
        }
        for n in range(count)
    ]
    return kind(rows, ["city"], ["salary"], 20)


def found(crawl_id):
    return sorted(
        (row for batch in crawler_with().rows(crawl_id) for row in batch.to_dicts()), key=lambda row: row["id"]
    )


def test_the_command_prints_every_row_with_coverage_and_cost(web, cli):
    table = jobs()
    done = cli("crawl", "form", web(table).url, "--allow-host", "127.0.0.1", "--delay", 0)
    header, *lines = done.stdout.splitlines()
    assert (header, sorted(lines)) == ("id\tcity\tsalary", ["\t".join(row.values()) for row in table.rows])
    assert f"400 rows in {table.queries} queries" in done.stderr
    assert "coverage 100%" in done.stderr


def test_a_resumed_walk_repeats_no_query(web):
    whole, table = jobs(), jobs()
    crawl(Order("form", url=web(whole).url))
    done = crawl(Order("form", url=web(table).url, options=FormOptions(max_queries=whole.queries - 9)))
    assert (done.state, done.tally.coverage) == (State.STOPPED, None)
    done = crawler_with().run(done.crawl_id)
    assert (done.state, done.tally.queries, table.queries) == (State.DONE, whole.queries, whole.queries)
    assert found(done.crawl_id) == table.rows


class PagedCards(HiddenTable):
    """It posts, in GBK, within a session, and shows four pages of five cards."""

    def __call__(self, visit):
        if visit.path == "/":
            form = (
                self.form()
                .replace("<form", '<form method="POST"')
                .replace("<button", '<input type="hidden" name="t" value="7"><button')
            )
            return self._page(form, {"Set-Cookie": "session=1"})
        if visit.headers.get("Cookie") != "session=1" or visit.query.get("t") != "7":
            return Reply("", 400)
        found, page = self.matching(visit.query), int(visit.query.get("page", 0))
        card = (
            '<li class="job"><b class="id">{id}</b><i class="city">{city}</i><span class="salary">¥{salary}</span></li>'
        )
        shown = found[: self.k][page * 5 :]
        cards = "".join(card.format(**self.rows[n]).replace("<lab>", "&lt;lab>").replace("¥", "￥") for n in shown[:5])
        onward = f'<a href="?{urlencode(visit.query | {"page": page + 1}, encoding="gbk")}">下一页</a>' * (
            len(shown) > 5
        )
        return self._page(
            f'<nav><ul><li>首页<li>帮助</ul></nav><p>共 {len(found)} 条</p><ul class="jobs">{cards}</ul>{onward}'
        )

    def _page(self, html, headers=None):
        return Reply(html.encode("gbk"), headers={"Content-Type": "text/html; charset=gbk", **(headers or {})})


def test_a_posted_form_with_paged_cards(web):
    server = web(table := jobs(120, PagedCards))
    server.encoding = "gbk"
    done = crawl(Order("form", url=server.url))
    assert (done.state, done.tally.coverage) == (State.DONE, 1)
    assert found(done.crawl_id) == [row | {"salary": f"￥{row['salary']}"} for row in table.rows]


def test_rows_out_of_reach_are_reported(web, cli):
    table = HiddenTable([{"id": str(n), "city": "AB"[n < 30]} for n in range(40)], ["city"], [], 20)
    tally = json.loads(cli("crawl", "form", web(table).url, "--json", env=manners()).stdout)["tally"]
    assert (tally["items"], tally["coverage"]) == (30, None)
    assert tally["gaps"] == [{"where": "city=B", "reason": "more than 20 rows agree on every field"}]


def test_a_login_in_place_of_results_is_no_empty_answer(web):
    table = jobs()
    done = crawl(Order("form", url=web(lambda visit: table(visit) if table.queries < 5 else "<h1>Sign in</h1>").url))
    assert (done.state, done.tally.coverage) == (State.BLOCKED, None)


FORM = """
<form action="/subscribe"><input type="email" name="to"><select name="list"><option>a<option>b</select></form>
<form action="/find?old=1">
  <input name="q"><input type="hidden" name="token" value="x"><input name="off" disabled>
  <select name="brand"><option value="all">All brands<option value="7">All Saints (12)<option>Zara</select>
  <select name="country"><option>DE<option>FR</select>
  <select name="sort"><option value="new">New<option value="price" selected>Price</select>
  <select name="per_page"><option>20<option>100</select>
  <label><input type="radio" name="used" value="1">Used</label>
  <label><input type="radio" name="used" value="0">New</label>
  <input name="salary_from_min"><input name="salary_to_min"><input name="salary_from_max"><input name="salary_to_max">
  <input type="number" name="minPrice" min="0" step="0.01" value="5"><input type="number" name="maxPrice">
  <input type="date" name="posted[after]"><input type="date" name="posted[before]">
  <input type="submit" name="go" value="Find">
</form>
"""


def test_reading_and_filling_a_form():
    form = read_form(Page(FORM, "http://shop.test/"))
    fields = {one.name: one for one in form.fields}
    assert list(fields) == ["brand", "country", "used", "salary_from", "salary_to", "price", "posted"]
    assert [one.name for one in form.fields if isinstance(one, Choice) and one.required] == ["country"]
    assert fields["brand"].read("All Saints") == "7"
    day = fields["posted"].read("2027-01-31 10:00")
    query = {fields["country"]: "FR", fields["price"]: Span(None, Decimal("1E+2")), fields["posted"]: Span(day + 1)}
    assert form.fill(query, "utf-8") == (
        "http://shop.test/find?q=&token=x&brand=all&sort=price&per_page=100&salary_from_min=&salary_from_max="
        f"&salary_to_min=&salary_to_max=&minPrice=&maxPrice=100&posted%5Bafter%5D={date(2027, 1, 31) + timedelta(1)}"
        "&posted%5Bbefore%5D=&go=Find&country=FR",
        None,
    )


def test_only_search_forms_are_sent():
    with pytest.raises(BadInputError, match="no search form"):
        read_form(Page(FORM.partition("</form>")[0]))
    with pytest.raises(BadInputError, match="no field colour; it has brand"):
        read_form(Page(FORM), only=["colour"])


@pytest.mark.parametrize(
    ("words", "hint", "total"),
    [
        ("Showing 1–2 of 1,234", False, 1234),
        ("57 results. Page 1 of 29", False, 57),
        ("Page 1 of 29", False, None),
        ("More than 1000 results: refine your search", True, None),
        ("2 results. No more results.", False, None),
    ],
)
def test_reading_results(words, hint, total):
    html = f"""<table><tr><td>menu</table><p>{words}</p><table><thead><tr><th>#<th>Job<th></thead>
    <tr><td>1<td><a href="/j/8">Too many cooks</a><td>x<tr><td>2<td>9 of 99<td><tr><td colspan=3>End</table>"""
    page = Page(html, "http://jobs.test/")
    answer = read_answer(page, find_layout(page))
    first = {"Job": "Too many cooks", "column_3": "x", "url": "http://jobs.test/j/8"}
    assert (answer.rows, answer.hint, answer.total) == ([first, {"Job": "9 of 99", "column_3": ""}], hint, total)
