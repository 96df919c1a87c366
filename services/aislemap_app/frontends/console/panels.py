"""What each panel shows. A function here gives the values for the template of the same name."""

from functools import cached_property
from typing import NamedTuple, get_args

from aislemap.errors import NotFoundError
from aislemap.ports.profile import Rule
from aislemap.ports.recommender import RuleOptions
from aislemap.privacy.sensitive import Sensitivity
from aislemap.storage.events import Area, EventLog
from aislemap_app.frontends.console.counts import Records
from aislemap_app.frontends.console.services import Services
from aislemap_app.frontends.console.trends import PERIODS, Trends
from aislemap_app.wiring.runs import EmbeddedRuns, RemoteRuns
from aislemap_app.workflows.label.summary import RunSummary

Values = dict[str, object]

_RUNS, _MISSED, _CRAWLS, _MOVERS, _PATTERNS, _REVIEWS = 60, 25, 15, 8, 20, 100


class Choices(NamedTuple):
    days: int = 7
    run: str = ""  # empty for the latest
    store: str = ""
    editable: bool = False


class Run(NamedTuple):
    summary: RunSummary
    counts: Records


class Panels:
    """For one page, so that what two panels need is read once."""

    def __init__(self, services: Services, choices: Choices) -> None:
        self._services, self._choices = services, choices
        self._log = EventLog(services.settings)

    def headline(self) -> Values:
        stored = {area: sum(part.rows for part in self._log.parts(area)) for area in get_args(Area)}
        labels = self._trends.labels
        # Every size comes with the population's, so any rule will do.
        population = self._services.audiences.size(Rule(category=labels[0].label_id)).population if labels else None
        return {
            "population": population,
            "runs": len(self._runs),
            "records": sum(run.summary.records for run in self._runs),
            "stored": None if self._log_is_elsewhere else stored,
            "counts": Records(stored.values(), is_exact=all(run.counts.is_exact for run in self._runs)),
        }

    def categories(self) -> Values:
        return {"trends": self._trends}

    def movers(self) -> Values:
        return {"trends": self._trends, "movers": self._trends.movers(_MOVERS)}

    def outcomes(self) -> Values:
        named = [run for run in self._runs if self._choices.run in ("", run.summary.run)]
        if self._choices.run and not named:
            raise NotFoundError(f"there is no run {self._choices.run}")
        return {"run": named[-1] if named else None}

    coverage = outcomes

    def runs(self) -> Values:
        return {"runs": self._runs[::-1][:_RUNS], "total": len(self._runs)}

    def missed(self) -> Values:
        items = self._history.missing_items(_MISSED + 1)
        wanted = items.drop_nulls().head(_MISSED)  # too few subscribers leave the counts null
        return {"items": wanted.to_dicts(), "has_more": items.height > wanted.height}

    def crawls(self) -> Values:
        crawls = [crawl for crawl in self._services.crawler.crawls() if crawl.order.kind != "form"]
        return {"crawls": crawls[::-1][:_CRAWLS]}

    def rules(self) -> Values:
        options = RuleOptions(top=_PATTERNS, min_confidence=0.1, min_lift=1, max_size=2)
        return {"rules": self._services.rules(options)}

    def paths(self) -> Values:
        return {"paths": self._services.recommender.common_paths(top=_PATTERNS)}

    def review(self) -> Values:
        taxonomy = self._services.taxonomy
        doubtful = taxonomy.mappings(doubtful=True)
        chosen = [mapping for mapping in doubtful if self._choices.store in ("", mapping.store)]
        return {
            "mappings": chosen[:_REVIEWS],
            "total": len(chosen),
            "stores": sorted({mapping.store for mapping in doubtful}),
            "labels": taxonomy.labels() if chosen and self._choices.editable else [],
        }

    def builder(self) -> Values:
        rules = Sensitivity(self._services.settings)
        return {
            "labels": [label for label in self._services.taxonomy.labels() if not rules.is_sensitive(label.label)],
            "names": [audience.name for audience in self._services.audiences.audiences()],
        }

    def audiences(self) -> Values:
        audiences = self._services.audiences
        return {"audiences": [(each, audiences.size(Rule(audience=each.name))) for each in audiences.audiences()]}

    @cached_property
    def _trends(self) -> Trends:
        return Trends(self._services.profiles.trends(self._choices.days, PERIODS), self._choices.days)

    @cached_property
    def _runs(self) -> list[Run]:
        return [Run(summary, _counts_of(summary)) for summary in self._history.summaries()]

    @cached_property
    def _history(self) -> EmbeddedRuns | RemoteRuns:
        return (RemoteRuns if self._log_is_elsewhere else EmbeddedRuns)(self._services.settings)

    @property
    def _log_is_elsewhere(self) -> bool:
        # A shared log is read in place, since the extractor may have no replica between runs.
        return bool(self._services.settings.endpoint("extractor")) and not self._log.changed_since(0)


def _counts_of(run: RunSummary) -> Records:
    stores = [(store.records, store.host_only, store.items, store.missing) for store in run.stores.values()]
    return Records([*run.outcomes.values(), *(count for counts in stores for count in counts)])
