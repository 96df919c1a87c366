"""Keeps the named indexes, and answers queries on them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import msgspec

from aislemap.errors import BadInputError, NotFoundError
from aislemap.ports.recommender import CATALOG, FILE, PAGES, Answer, Score, SearchMethod, SearchOptions, Stored
from recommender_svc.measures import set_scores
from recommender_svc.model_files import Opened, checked_name, read_model, write_model
from recommender_svc.search.index import Index, IndexBuilder
from recommender_svc.search.ranking import Searcher
from recommender_svc.sources import Sources, check_top

if TYPE_CHECKING:
    import polars as pl

_PART = "search"


class Search:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._searchers = Opened(lambda path: Searcher(Index(read_model(path))))

    def index(self, documents: Iterable[pl.DataFrame], name: str = FILE, replace: bool = False) -> Stored:
        from recommender_svc.search.documents import from_table

        path = self._users_path(name)
        with self._sources.changing(_PART):
            old = Index(read_model(path)) if path.exists() and not replace else None
            builder, given, withheld, rows = IndexBuilder(old), set[str](), set[str](), 0
            for batch in documents:
                harmless = from_table(self._sources.harmless(batch))
                builder.add(harmless)
                if len(harmless.ids) < batch.height:
                    withheld.update(batch["id"])
                given.update(harmless.ids)
                rows += batch.height
            if not rows:
                raise BadInputError("there are no documents to index")
            model = builder.finish({}, without=(withheld := withheld - given))
            write_model(path, model)
        total, removed = Index(model).size, len(withheld.intersection(old.ids.all())) if old and withheld else 0
        added = total + removed - (old.size if old else 0)
        return Stored(total, added, len(given) - added, removed, len(withheld))

    def unindex(self, ids: Sequence[str], name: str = FILE) -> Stored:
        path = self._users_path(name)
        with self._sources.changing(_PART):
            old = self._searcher(name).index
            write_model(path, model := IndexBuilder(old).finish({}, without=ids))
        return Stored(total := Index(model).size, removed=old.size - total)

    def search(self, queries: Sequence[str], options: SearchOptions) -> list[list[Answer]]:
        check_top(options.top)
        searcher = self._searcher(options.index or (FILE if self._path(FILE).exists() else CATALOG))
        profile = self._sources.profile(options.subscriber) if options.subscriber else None
        interests = {interest.label: interest.weight for interest in profile.interests} if profile else {}
        words = {feature.value: feature.weight for feature in profile.features} if profile else {}
        return searcher.search(queries, options.top, options.method, interests, words)

    def evaluate_search(self, queries: pl.DataFrame, judgements: pl.DataFrame, options: SearchOptions) -> list[Score]:
        if not ({"id", "text"} <= set(queries.columns) and {"query", "doc"} <= set(judgements.columns)):
            raise BadInputError("queries need the columns id and text, and judgements query, doc and optionally rel")
        right: defaultdict[str, dict[str, float]] = defaultdict(dict)
        for row in judgements.iter_rows(named=True):
            try:
                if (gain := float(row.get("rel", 1) or 0)) > 0:
                    right[row["query"]][row["doc"]] = gain
            except ValueError as error:
                raise BadInputError(f"the relevance {row['rel']!r} is not a number") from error
        judged = {query: text or "" for query, text in queries.select("id", "text").iter_rows() if query in right}
        if not judged:
            raise BadInputError("no query has a relevant document among the judgements: do their IDs agree?")
        scores = []
        for method in get_args(SearchMethod):
            answers = self.search(list(judged.values()), msgspec.structs.replace(options, method=method))
            cases = [
                ([answer.id for answer in found], right[query]) for query, found in zip(judged, answers, strict=True)
            ]
            scores += set_scores(method, cases, options.top)
        return scores

    def _purge_pages(self) -> None:
        with self._sources.changing(_PART):
            for path in (self._path(PAGES), *self._sources.folder(_PART).glob(".*.tmp")):
                path.unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        return self._sources.folder(_PART) / f"{checked_name(name)}.model"

    def _users_path(self, name: str) -> Path:
        if name in (CATALOG, PAGES):
            raise BadInputError(f"the index {name} follows aislemap's own data: choose another name")
        return self._path(name)

    def _searcher(self, name: str) -> Searcher:
        if name in (CATALOG, PAGES):
            self._refresh(name)
        searcher = self._searchers.get(self._path(name))
        if searcher is None:
            raise NotFoundError(f"there is no index named {name!r}: make it with `aislemap search index FILE`")
        if name == CATALOG and not searcher.index.size:
            raise NotFoundError("there is nothing to search: run `aislemap search index FILE` or `catalog import FILE`")
        return searcher

    def _refresh(self, name: str) -> None:
        sources, path = self._sources, self._path(name)

        def stale_for() -> str:
            """The sources' stamp, if the index lacks it."""
            stamp = sources.catalog_stamp()
            if name == PAGES:
                stamp += f" {sources.last_commit()} {sources.profiles.revision()} {sources.consent_version()}"
            searcher = self._searchers.get(path)
            return "" if searcher and searcher.index.facts["stamp"] == stamp else stamp

        if not stale_for():
            return
        from recommender_svc.search.documents import of_catalog, of_pages

        with sources.changing(_PART):
            if stamp := stale_for():
                builder = IndexBuilder()
                for documents in (of_catalog if name == CATALOG else of_pages)(sources):
                    builder.add(documents)
                write_model(path, builder.finish({"stamp": stamp}))
