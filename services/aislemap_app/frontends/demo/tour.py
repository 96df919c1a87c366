"""The tour: each step does the work of one command on the sample, and tells what came of it."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from aislemap.errors import AislemapError, NotFoundError
from aislemap.formats.categories import split_path
from aislemap.formats.tables import read_batches
from aislemap.ports.extractor import FIXED, LabelOptions
from aislemap.ports.labeler import ImportOptions
from aislemap.ports.privacy import ConsentSource
from aislemap.ports.profile import Rule
from aislemap.ports.recommender import Answer, MatchOptions, NextOptions, RuleOptions, SearchOptions
from aislemap.ports.taxonomy import CONFIDENT
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.storage.events import EventLog
from aislemap_app.frontends.console.pages import report
from aislemap_app.frontends.console.services import Services
from aislemap_app.frontends.demo.sample import BASE_STORE, CRAWLED_STORE, SUBSCRIBERS, WEEKS, Sample
from aislemap_app.frontends.demo.shop import local_shop
from aislemap_app.wiring import recrawl
from aislemap_app.wiring.catalog import import_items
from aislemap_app.wiring.runs import label_logs
from aislemap_app.workflows.label.run import LabelRequest
from aislemap_app.workflows.label.summary import RECRAWL_MISS_RATE, RunSummary
from aislemap_app.workflows.label.waiting import missing_items
from extractor_svc.layouts import load_layout
from extractor_svc.rules import shipped_stores

# Vectors from so little text put all words far apart, so a path may lie farther from its label than usual.
_OWN_VECTORS = '[taxonomy]\nmethod = "wmd"\nvectors = "{}"\nepsilon = 0.75\n'
Lines = Iterator[str]


class Tour:
    def __init__(self, home: Path, with_model: bool) -> None:
        """`home` is an empty folder. The user's own settings and endpoints are never read."""
        self._home, self._with_model = home, with_model
        self._sample = Sample(home / "sample", shipped_stores())
        self._kinds = self._sample.world.kinds
        self._subscriber = self._keenest(self._sample.consenting, "medicine")
        self._services = Services(self._settings())

    def lines(self) -> Lines:
        steps: list[tuple[str, str, Callable[[], Lines]]] = [
            ("Merge three stores' trees into one", "catalog import", self._import),
            (f"Label {WEEKS - 1} weeks of proxy logs", "label", self._label),
            ("Re-crawl a store whose items are missing", "label, crawl", self._recrawl),
            ("Read a profile", "profile show", self._profile),
            ("Size and export an audience", "audience", self._audience),
            ("Recommend", "search, rules, next, match", self._recommend),
            ("Look at it all", "report, console", self._report),
        ]
        yield f"A tour of aislemap on {SUBSCRIBERS:,} invented subscribers, in the scratch home {self._home}"
        for number, (title, commands, step) in enumerate(steps, 1):
            yield ""
            yield f"{number}. {title}  [aislemap {commands}]"
            yield from (f"   {line}" for line in step())

    def _import(self) -> Lines:
        if not self._with_model:
            from taxonomy_svc.word2vec import train_vectors

            yield "No download: Word Mover's Distance, on vectors trained from the sample's titles."
            yield "`aislemap demo --model` uses the default matcher and its model instead."
            vectors = self._home / "sample" / "vectors.bin"
            train_vectors([self._sample.corpus], vectors, size=32, min_count=1, epochs=30, encoding="utf-8")
            escaped = str(vectors).replace("\\", "\\\\").replace('"', '\\"')
            (self._home / "config.toml").write_text(_OWN_VECTORS.format(escaped), encoding="utf-8")
        self._services = Services(settings := self._settings())
        done = import_items(settings, read_batches(self._sample.catalog), ImportOptions(base=BASE_STORE))
        mappings = self._services.taxonomy.mappings()
        labels = {(each.store, each.category): each.label for each in mappings}
        yield f"{done.added} items in {done.paths} store paths got {len(set(labels.values()))} labels, such as:"
        for each in sorted(mappings, key=lambda each: each.store):
            if each.category == getattr(self._kinds["tent"], each.store):
                yield f"  {each.store:<7}{each.category}  ->  {each.label_id} {each.label}"
        met = [
            labels[store, path] == kind.amazon
            for kind in self._kinds.values()
            for store, path in (("ebay", kind.ebay), ("jd", kind.jd))
            if path and kind.amazon
        ]
        doubtful = sum(each.confidence < CONFIDENT for each in mappings)
        yield f"{sum(met)} of {len(met)} paths met their {BASE_STORE} twin; {doubtful} doubtful ones await review."

    def _label(self) -> Lines:
        yield "(The first run on a machine compiles the log scanner, which takes some seconds.)"
        summary = self._labelled(self._settings(), self._sample.logs[:-1])
        yield f"{summary.records:,} records gave {summary.events_added:,} events. Each record has one outcome:"
        remarks = {
            "sensitive": "medicine: counted, then dropped",
            "store_host_only": "HTTPS shows no URL",
            "no_consent": f"{len(self._sample.refusing)} subscribers are not on the consent list",
        }
        for name, count in summary.outcomes.items():
            if count:
                yield f"  {name.replace('_', ' '):<16}{count:>7,}  {remarks.get(name, '')}".rstrip()

    def _recrawl(self) -> Lines:
        with local_shop(self._sample.new_items.values()) as url:
            settings = self._settings(recrawl=CRAWLED_STORE, origins=f"{CRAWLED_STORE}={url}", delay="0")
            summary = self._labelled(settings, self._sample.logs[-1:])
            waiting = self._waiting()
            rate = f"{summary.stores[CRAWLED_STORE].miss_rate:.1%}, over the limit of {RECRAWL_MISS_RATE:.0%}"
            yield f"Week {WEEKS} brings new items: {CRAWLED_STORE}'s miss rate is {rate}. {waiting} records wait."
            messages: list[str] = []
            found = sum(crawl.tally.items for crawl in recrawl.after_run(settings, summary, messages.append))
        if not found:
            raise AislemapError(f"the crawler got nothing from the demo's shop at {url}. {' '.join(messages)}")
        yield f"The crawler fetched {found} items from a shop that the demo serves on loopback."
        yield f"{waiting - self._waiting()} waiting records were labelled, and {self._waiting()} still wait."

    def _profile(self) -> Lines:
        profile = self._services.profiles.profile(self._subscriber)
        yield f"{self._subscriber} is stored as {profile.subscriber[:12]}..., with these interests on top:"
        for interest in [each for each in profile.interests if len(split_path(each.label)) > 2][:3]:
            yield f"  {interest.weight:.2f}  {interest.label}"
        withheld = self._kinds["medicine"].amazon
        held = sum(withheld.startswith(interest.label) for interest in profile.interests)
        yield f"They also browsed {withheld}, which is sensitive and left {held or 'no'} trace."
        refusing = self._keenest(self._sample.refusing, "phone")
        try:
            self._services.profiles.profile(refusing)
        except NotFoundError as error:
            yield f"{refusing} gave no consent: {error}."

    def _audience(self) -> Lines:
        camping, cycling = (self._kinds[kind].amazon.rpartition(" > ")[0] for kind in ("tent", "bike"))
        rule = Rule(all=(Rule(category=camping, within_days=14), Rule(not_=Rule(category=cycling))))
        audiences = self._services.audiences
        size = audiences.size(Rule(audience=audiences.save("campers", rule).name))
        yield f"{camping} in the last 14 days, and not {cycling}: about {size.members} of {size.population:,}."
        with filesystem.writing(self._home / "sample" / "campers.csv") as file:
            file.writelines(audiences.export("campers", "tent-shop"))
        yield "Exported to sample/campers.csv, under pseudonyms that only its recipient gets."

    def _recommend(self) -> Lines:
        recommender, subscriber = self._services.recommender, self._subscriber
        [[found, *_]] = recommender.search(["dome tent"], SearchOptions(subscriber=subscriber))
        yield from _answer("Search for 'dome tent'", found)
        [rule] = recommender.rules(RuleOptions(top=1, max_size=2))
        yield f"Rule: {rule.antecedent[0]}  =>  {rule.consequent[0]}"
        yield f"  why: {rule.why}"
        seen = self._kinds["laptop"].amazon
        [[step, *_]] = recommender.predict_next([[seen]], NextOptions(source="categories", subscriber=subscriber))
        yield from _answer(f"Next step after {split_path(seen)[-1]}", step)
        yield from _answer(f"Match for {subscriber}", recommender.match(subscriber, MatchOptions())[0])

    def _report(self) -> Lines:
        page, path = report(self._services), self._home / "report.html"
        path.write_text(page.html, encoding="utf-8")
        if page.failures:
            raise AislemapError("; ".join(page.failures))
        yield f"Try the console:  AISLEMAP_HOME={shlex.quote(str(self._home))} aislemap console"
        yield f"Open the report:  {path.as_uri()}"

    def _settings(self, **crawler: str) -> Settings:
        return Settings(self._home, {f"AISLEMAP_CRAWLER_{name.upper()}": value for name, value in crawler.items()})

    def _labelled(self, settings: Settings, logs: list[Path]) -> RunSummary:
        options = LabelOptions(ConsentSource(str(self._sample.consent)), [FIXED])
        return label_logs(settings, LabelRequest(list(map(str, logs)), load_layout("squid"), options), "local")

    def _waiting(self) -> int:
        return int(missing_items(EventLog(self._settings())).filter(store=CRAWLED_STORE)["records"].sum())

    def _keenest(self, subscribers: list[str], kind: str) -> str:
        """The busiest of those who looked at this kind of product."""
        starts = {each: Counter(journey.steps[0] for journey in self._sample.sessions[each]) for each in subscribers}
        return max((each for each in subscribers if starts[each][kind]), key=lambda each: starts[each].total())


def _answer(question: str, answer: Answer) -> Lines:
    yield f"{question}: {f'{answer.title} ({answer.id})' if answer.title else answer.id}"
    yield f"  why: {answer.why}"
