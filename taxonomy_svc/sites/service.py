"""Site categorisation as one object. SciPy loads only in the calls that use it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats.arguments import many
from aislemap.formats.categories import join_path, split_path
from aislemap.parallel import Mapper
from aislemap.ports.sites import (
    FOLDS,
    JUDGED_SCHEMA,
    NONE,
    UNKNOWN_HOSTS_SHOWN,
    Evaluation,
    HostTally,
    Imported,
    Judging,
    Method,
    Page,
    Site,
    Trained,
    UnknownHost,
    Verdict,
    category_table,
    domain_list,
)
from aislemap.ports.taxonomy import SITES_STORE, PathLabel, StorePath
from aislemap.privacy.withholding import VERDICT
from aislemap.progress import Progress, unwatched
from aislemap.settings import Settings
from aislemap.sites.directory import Directory, starter_categories
from aislemap.storage.published import Published
from taxonomy_svc.sites.domains import DomainStore, domains_of, without_subdomains_of
from taxonomy_svc.sites.neighbours import SiteNeighbours
from taxonomy_svc.sites.unknown import UnknownHosts
from taxonomy_svc.sites.verdicts import with_verdicts

if TYPE_CHECKING:
    from taxonomy_svc.sites.classifier import Classifier


class EmbeddedSites:
    def __init__(self, settings: Settings, neighbours: SiteNeighbours, mapper: Mapper) -> None:
        """`mapper` shares the reading of pages among the cores."""
        self._settings, self._neighbours, self._mapper = settings, neighbours, mapper
        self._domains = DomainStore(settings)
        self._unknown = UnknownHosts(settings)

    def train(self, pages: Iterable[Page], method: Method = "phrases", progress: Progress = unwatched) -> Trained:
        return self._classifier.train(pages, method, progress)

    def evaluate(
        self, pages: Iterable[Page], folds: int = FOLDS, method: Method = "phrases", progress: Progress = unwatched
    ) -> Evaluation:
        return self._classifier.evaluate(pages, folds, method, progress)

    def classify(self, pages: Iterable[Page], judging: Judging, progress: Progress = unwatched) -> Iterator[Verdict]:
        saved: list[tuple[str, str]] = []
        for verdict, domain in self._classifier.classify(pages, judging, progress):
            if verdict.saved:
                saved.append((domain, verdict.saved))
            yield verdict
        if saved:
            self._store(pl.DataFrame(saved, ["domain", "category"], orient="row"), "page")

    def import_domains(self, domains: pl.DataFrame | Mapping[str, str]) -> Imported:
        rows = domain_list(domains)
        rows = rows.with_columns(domain=domains_of(rows["domain"]))
        for column in ("domain", "category"):
            if rows[column].has_nulls():
                raise BadInputError(f"row {rows[column].is_null().arg_true()[0] + 1} holds no {column}")
        return self._store(rows, "list")

    def site_labels(self) -> pl.DataFrame:
        return self._labelled(self._domains.read())

    def starter_labels(self) -> pl.DataFrame:
        return self._labels(starter_categories())

    def look_up(self, hosts: Sequence[str]) -> list[Site]:
        names = domains_of(pl.Series(many(hosts, "hosts"), dtype=pl.String)).fill_null("")
        stored = self._domains.covering(names)
        # Looking changes nothing, so a starter category has a label only once `label --sites` has added it.
        categories = starter_categories()
        starter = pl.DataFrame({"category": categories}).join(
            category_table(self._known(categories)), "category", "left"
        )
        starter = with_verdicts(self._settings, starter)
        directory = Directory(self._labelled(stored), starter, self._neighbours.sensitivity())
        sources = dict(stored.select("domain", "source").iter_rows())
        found = directory.resolve(names).select("domain", "category", "label_id", "label", "source", "sensitive")
        return [
            Site(host, domain, category, label_id, label, sources[domain] if source == "own" else source, sensitive)
            if category
            else Site(host, sensitive=sensitive)
            for host, (domain, category, label_id, label, source, sensitive) in zip(
                hosts, found.fill_null("").iter_rows(), strict=True
            )
        ]

    def remove(self, domains: Sequence[str] = (), category: str = "") -> int:
        names = domains_of(pl.Series(many(domains, "domains"), dtype=pl.String)).drop_nulls()
        removed = self._domains.remove(names.to_list(), join_path(split_path(category)))
        self._relabel_visits()
        return removed

    def note_unknown(self, tallies: Sequence[HostTally]) -> None:
        self._unknown.add(tallies)

    def unknown(self, limit: int = UNKNOWN_HOSTS_SHOWN) -> list[UnknownHost]:
        noted = self._unknown.busiest()
        today = self.look_up([each.host for each in noted]) if noted else []
        return [each for each, site in zip(noted, today, strict=True) if not (site.category or site.sensitive)][:limit]

    def _store(self, rows: pl.DataFrame, source: Literal["list", "page"]) -> Imported:
        tidied = {category: join_path(split_path(category)) for category in rows["category"].unique()}
        self._labels(tidied.values())  # first, so that no domain is stored whose category the tree refuses
        imported = self._domains.add(rows.with_columns(pl.col("category").replace(tidied)), source)
        self._relabel_visits()
        return imported

    def _relabel_visits(self) -> None:
        categories = {*starter_categories(), *self._domains.read()["category"].unique()}
        self._neighbours.relabel_visits(self._known(categories))

    def _known(self, categories: Iterable[str]) -> list[PathLabel]:
        return list(
            filter(None, self._neighbours.taxonomy.look_up([StorePath(SITES_STORE, each) for each in categories]))
        )

    def _labelled(self, stored: pl.DataFrame) -> pl.DataFrame:
        table = self._labels(stored["category"].unique())
        sensitive = table["category"].filter(table[VERDICT] != "")
        kept = without_subdomains_of(stored, sensitive.to_list())
        table = table.vstack(pl.DataFrame([{"category": NONE}], JUDGED_SCHEMA))
        positions = kept["category"].cast(pl.Enum(table["category"])).to_physical()  # a third of a join's time
        return kept.select("domain").hstack(table[positions])

    def _labels(self, categories: Iterable[str]) -> pl.DataFrame:
        paths = [StorePath(SITES_STORE, category) for category in sorted({*categories} - {NONE})]
        return with_verdicts(
            self._settings, category_table(self._neighbours.taxonomy.add_paths(paths) if paths else [])
        )

    @cached_property
    def _classifier(self) -> "Classifier":
        from taxonomy_svc.sites.classifier import Classifier

        return Classifier(Published(self._settings, "site-model"), self._neighbours, self._mapper)
