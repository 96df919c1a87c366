"""The spider of hidden databases. Every answer is kept, so a resumed walk replays up to where it stopped."""

import asyncio
from itertools import islice

from msgspec.structs import replace

from aislemap.ports.crawler import State
from crawler_svc.fetching.trouble import DisallowedError, GoneError, HaltError, PageError
from crawler_svc.forms.controls import Form, read_form
from crawler_svc.forms.queries import Answer, Query, describe
from crawler_svc.forms.results import Layout, find_layout, read_answer
from crawler_svc.forms.walk import METHODS, Walk
from crawler_svc.messages import Report
from crawler_svc.pages.page import Page
from crawler_svc.spiders.recorded import RecordedSpider

MAX_QUERIES = 100_000
MAX_RESULT_PAGES = 1000
MAX_ROWS = 2_000_000


class FormSpider(RecordedSpider):
    _form: Form
    _encoding: str
    _layout: Layout | None = None
    _walk: Walk | None = None
    _queries = 0
    _sent = 0
    _saved = 0
    _finished = False

    async def explore(self) -> None:
        options = self.order.options
        try:
            response = await self.fetch(self.order.url)
            self._encoding, html = self.decode(response)
            page = Page(html, response.url)
            if not page.root.css_first("select, input[type=number], input[type=date]"):
                self.check_for_wall(page)
            self._form = read_form(page, options.form, options.fields)
            self._layout = Layout(selector=options.rows) if options.rows else self.ledger.noted("layout", Layout)
            self._walk = walk = METHODS[options.method](self._form.fields, self._ask)
            await walk.run()
        except PageError as error:
            state = State.BLOCKED if isinstance(error, DisallowedError) else State.FAILED
            raise HaltError(state, f"{'a query' if self._walk else self.order.url} failed: {error}") from error
        if not walk.findings.rows:
            raise HaltError(State.FAILED, "no answer held any rows; if they are not in a table, name their selector")
        for gap in walk.unreachable():
            self.ledger.add_gap(gap)
        self._finished = True

    def checkpoint(self) -> Report:
        coverage = None
        if walk := self._walk:
            rows = walk.findings.rows
            fresh = list(islice(reversed(rows.values()), len(rows) - self._saved))
            self.ledger.add_rows(self._saved, [row.cells for row in reversed(fresh)])
            self._saved = len(rows)
            coverage = walk.coverage() if self._finished or walk.total else None
        return Report(replace(super().checkpoint().tally, queries=self._queries, coverage=coverage))

    async def _ask(self, query: Query) -> Answer:
        key = f"answer to {describe(query)}"
        if (answer := self.ledger.noted(key, Answer)) is None:
            if self._sent >= (limit := self.order.options.max_queries or MAX_QUERIES):
                raise HaltError(State.STOPPED, f"it reached its limit of {limit} queries")
            if self._saved >= MAX_ROWS:
                raise HaltError(State.STOPPED, f"it reached the limit of {MAX_ROWS:,} rows")
            self._sent += 1
            self.ledger.note(key, answer := await self._submit(query))
        else:
            await asyncio.sleep(0)  # lets a long replay be watched and cancelled
        self._queries += 1
        return answer

    async def _submit(self, query: Query) -> Answer:
        url, body = self._form.fill(query, self._encoding)
        answers: list[Answer] = []
        seen: set[tuple[tuple[str, str], ...]] = set()
        while url and len(answers) < MAX_RESULT_PAGES:
            try:
                page = self.page(await self.fetch(url, body))
            except GoneError:
                if not query and not answers:
                    raise
                break  # some sites say "no results" with a 404
            url, body = page.next_link(), None
            answer = self._read(page)
            looks = {tuple(cells.items()) for cells in answer.rows}
            if answers and looks <= seen:
                break
            answers.append(answer)
            seen |= looks
        if len(answers) < 2:
            return answers[0] if answers else Answer([])
        rows = [cells for answer in answers for cells in answer.rows]
        total = answers[0].total
        more = False if total == len(rows) else answers[-1].more
        return Answer(rows, more, any(answer.hint for answer in answers), total)

    def _read(self, page: Page) -> Answer:
        if self._layout is None and (layout := find_layout(page)):
            self.ledger.note("layout", layout)
            self._layout = layout
        answer = read_answer(page, self._layout, self.order.options.more) if self._layout else Answer([])
        if not answer.rows:
            self.check_for_wall(page)
        return answer
