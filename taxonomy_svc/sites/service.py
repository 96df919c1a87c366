"""Site categorisation as one object. NumPy, SciPy and scikit-learn load only in the calls that use them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats.categories import join_path, split_path
from aislemap.ports.crawler import FrontPages
from aislemap.ports.labeler import LABEL_SCHEMA
from aislemap.ports.sites import Evaluation, Imported, Judging, Method, Page, Site, Trained, Verdict
from aislemap.ports.taxonomy import PathLabel, StorePath, Taxonomy
from aislemap.privacy.sensitive import Sensitivity
from aislemap.progress import Progress, unwatched
from taxonomy_svc.sites.domains import DomainStore, domains_of, without_subdomains_of

if TYPE_CHECKING:
    from taxonomy_svc.sites.classifier import Classifier
    from taxonomy_svc.sites.placing import Vectors

STORE = "sites"
"""The store under which the taxonomy keeps the sites' own categories."""


class SiteNeighbours(NamedTuple):
    taxonomy: Taxonomy
    vectors: "Vectors"
    crawler: Callable[[], FrontPages]
    sensitivity: Sensitivity


class EmbeddedSites:
    def __init__(self, folder: Path, neighbours: SiteNeighbours) -> None:
        self._folder, self._neighbours = folder, neighbours
        self._domains = DomainStore(folder, neighbours.sensitivity.is_sensitive)

    def train(self, pages: Iterable[Page], method: Method = "phrases", progress: Progress = unwatched) -> Trained:
        return self._classifier.train(pages, method, progress)

    def evaluate(
        self, pages: Iterable[Page], folds: int = 5, method: Method = "phrases", progress: Progress = unwatched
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

    def import_domains(self, domains: pl.DataFrame) -> Imported:
        rows = domains.with_columns(domain=domains_of(domains["domain"]))
        for column in ("domain", "category"):
            if rows[column].has_nulls():
                raise BadInputError(f"row {rows[column].is_null().arg_true()[0] + 1} holds no {column}")
        return self._store(rows, "list")

    def site_labels(self) -> pl.DataFrame:
        stored = self._domains.read()
        labels = self._labels(stored["category"])
        columns = {name: [getattr(label, name) for label in labels] for name in LABEL_SCHEMA}
        table = pl.DataFrame(columns, LABEL_SCHEMA)
        sensitive = [label.category for label in labels if self._is_withheld(label)]
        kept = without_subdomains_of(stored, sensitive)
        positions = kept["category"].cast(pl.Enum(table["category"])).to_physical()  # a third of a join's time
        return kept.select("domain").hstack(table[positions])

    def look_up(self, hosts: Sequence[str]) -> list[Site]:
        names = [name or "" for name in domains_of(pl.Series(hosts, dtype=pl.String))]
        parents = [[name.split(".", cut)[-1] for cut in range(name.count("."))] for name in names]
        found = self._domains.find([domain for each in parents for domain in each])
        labels = {label.category: label for label in self._labels(found["category"])}
        rows = {domain: (labels[category], source) for domain, category, source in found.iter_rows()}

        def site(host: str, name: str, covering: list[str]) -> Site:
            stored = [domain for domain in covering if domain in rows]
            withheld = [domain for domain in stored if self._is_withheld(rows[domain][0])]
            sensitive = bool(withheld) or self._neighbours.sensitivity.covers_host(name)
            if not stored:
                return Site(host, sensitive=sensitive)
            label, source = rows[domain := (withheld or stored)[0]]
            return Site(host, domain, label.category, label.label_id, label.label, source, sensitive)

        return list(map(site, hosts, names, parents))

    def remove(self, domains: Sequence[str] = (), category: str = "") -> int:
        names = domains_of(pl.Series(domains, dtype=pl.String)).drop_nulls()
        return self._domains.remove(names.to_list(), join_path(split_path(category)))

    def _store(self, rows: pl.DataFrame, source: Literal["list", "page"]) -> Imported:
        tidied = {category: join_path(split_path(category)) for category in rows["category"].unique()}
        rows = rows.with_columns(pl.col("category").replace(tidied))
        self._labels(rows["category"])  # first, so that no domain is stored whose category the tree refuses
        return self._domains.add(rows, source)

    def _is_withheld(self, label: PathLabel) -> bool:
        return any(map(self._neighbours.sensitivity.is_sensitive, (label.category, label.label)))

    def _labels(self, categories: pl.Series) -> list[PathLabel]:
        paths = [StorePath(STORE, category) for category in categories.unique().sort()]
        return self._neighbours.taxonomy.add_paths(paths) if paths else []

    @cached_property
    def _classifier(self) -> "Classifier":
        from taxonomy_svc.sites.classifier import Classifier

        return Classifier(self._folder / "model.safetensors", self._neighbours)
