"""What each panel shows. A function here gives the values for the template of the same name."""

from functools import cached_property
from typing import Annotated, NamedTuple

import msgspec

from aislemap.errors import BadInputError, NotFoundError, RefusedError
from aislemap.ports.profile import TREND_DAYS, Audience, Overview, Rule, Size
from aislemap.ports.recommender import RuleOptions
from aislemap.ports.taxonomy import MappingQuery, MappingStatus
from aislemap_app.frontends.console import hosts
from aislemap_app.frontends.console.counts import Records
from aislemap_app.frontends.console.services import Services
from aislemap_app.frontends.console.trends import PERIODS, Trends
from aislemap_app.workflows.label.summary import RunSummary

Values = dict[str, object]

MAX_DAYS = 365
_RUNS, _MISSED, _CRAWLS, _MOVERS, _PATTERNS, _REVIEWS = 60, 25, 15, 8, 20, 100


class Choices(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a page's address says."""

    days: Annotated[int, msgspec.Meta(ge=1, le=MAX_DAYS)] = TREND_DAYS
    run: str = ""  # empty for the latest
    store: str = ""
    category: str = ""
    host: str = ""
    search: Annotated[str, msgspec.Meta(max_length=1000)] = ""
    status: MappingStatus | None = None
    offset: Annotated[int, msgspec.Meta(ge=0, lt=1 << 30)] = 0


class Viewer(NamedTuple):
    name: str = ""
    may_edit: bool = False
    may_export: bool = False


class Run(NamedTuple):
    summary: RunSummary
    counts: Records


class Sized(NamedTuple):
    audience: Audience
    size: Size | None
    problem: str = ""


class Panels:
    """For one page, so that what two panels need is read once."""

    def __init__(self, services: Services, choices: Choices) -> None:
        self._services, self._choices = services, choices

    def headline(self) -> Values:
        overview = self._overview
        is_new = not (overview.population or overview.events or overview.waiting or self._runs)
        return {"overview": overview, "counts": Records([overview.events, overview.waiting]), "is_new": is_new}

    def categories(self) -> Values:
        return {"trends": self._trends}

    def movers(self) -> Values:
        return {"trends": self._trends, "movers": self._trends.movers(_MOVERS)}

    def outcomes(self) -> Values:
        if not (name := self._choices.run):
            return {"run": self._runs[-1] if self._runs else None}
        named = [run for run in self._runs if run.summary.run == name]
        named = named or [_run(summary) for summary in self._services.runs.summaries() if summary.run == name]
        if not named:
            raise NotFoundError(f"there is no run {name}")
        return {"run": named[0]}

    coverage = outcomes

    def runs(self) -> Values:
        return {"runs": self._runs[::-1][:_RUNS], "is_cut": len(self._runs) > _RUNS}

    def missed(self) -> Values:
        items = self._services.kept("missed", self._overview, lambda: self._services.runs.missing_items(_MISSED + 1))
        crowded = items.drop_nulls()  # too few subscribers leave the counts null
        return {
            "items": crowded.head(_MISSED).to_dicts(),
            "is_cut": crowded.height > _MISSED,
            "has_rare": items.height > crowded.height,
        }

    def crawls(self) -> Values:
        crawls = [crawl for crawl in self._services.crawler.crawls() if crawl.order.kind != "form"]
        return {"crawls": crawls[::-1][:_CRAWLS]}

    def tags(self) -> Values:
        return {"tags": self._services.profiles.unknown_categories()[:_MISSED]}

    def rules(self) -> Values:
        options = RuleOptions(top=_PATTERNS, min_confidence=0.1, min_lift=1, max_size=2)
        return {
            "rules": self._services.kept("rules", self._overview, lambda: self._services.recommender.rules(options))
        }

    def paths(self) -> Values:
        recommender = self._services.recommender
        return {"paths": self._services.kept("paths", self._overview, lambda: recommender.common_paths(top=_PATTERNS))}

    def review(self) -> Values:
        choices = self._choices
        # A search looks through all mappings, unless the curator narrows it.
        status = choices.status or ("any" if choices.search.strip() or choices.category else "doubtful")
        query = MappingQuery(choices.search, choices.store, choices.category, status, choices.offset, _REVIEWS)
        return {"found": self._services.taxonomy.search_mappings(query), "query": query}

    def hosts(self) -> Values:
        choices, sites = self._choices, self._services.sites
        text = choices.search.strip().lower()
        status = choices.status or ("any" if text else "doubtful")
        if choices.host:
            found = hosts.one_host(sites, choices.host)
        else:
            found = hosts.unknown_hosts(sites, text) if status != "decided" else []
            found += hosts.decided_hosts(sites, text) if status != "doubtful" else []
        found = found or hosts.one_host(sites, text)
        return {"hosts": found[choices.offset :][:_REVIEWS], "total": len(found), "status": status, "limit": _REVIEWS}

    def builder(self) -> Values:
        return {}

    def audiences(self) -> Values:
        return {"audiences": list(map(self._sized, self._services.audiences.audiences()))}

    def _sized(self, audience: Audience) -> Sized:
        try:
            return Sized(audience, self._services.audiences.size(Rule(audience=audience.name)))
        except (BadInputError, RefusedError) as error:  # as when its category has become sensitive
            return Sized(audience, None, str(error))

    @cached_property
    def _overview(self) -> Overview:
        return self._services.profiles.overview()

    @cached_property
    def _trends(self) -> Trends:
        days = self._choices.days
        return Trends(self._services.profiles.trends(days, PERIODS), days, self._overview.trends_end)

    @cached_property
    def _runs(self) -> list[Run]:
        return list(map(_run, self._services.runs.summaries(latest=_RUNS + 1)))


def _run(summary: RunSummary) -> Run:
    stores = [(store.records, store.host_only, store.items, store.missing) for store in summary.stores.values()]
    return Run(summary, Records([*summary.outcomes.values(), *(count for counts in stores for count in counts)]))
