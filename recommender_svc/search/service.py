"""Keeps the named indexes, and answers queries on them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, get_args

import msgspec
import numpy as np

from aislemap.errors import BadInputError, NotFoundError
from aislemap.formats.arguments import Table, as_table, as_tables, many
from aislemap.ports.recommender import (
    CATALOG,
    FILE,
    PAGES,
    Answer,
    ItemFilter,
    Score,
    SearchMethod,
    SearchOptions,
    Stored,
)
from recommender_svc.measures import set_scores
from recommender_svc.model_files import Model
from recommender_svc.models import Models
from recommender_svc.offers import Offers, lies_under, needs_offers
from recommender_svc.ragged import Array
from recommender_svc.search.index import Index, IndexBuilder
from recommender_svc.search.ranking import Searcher
from recommender_svc.sources import Sources, check_top

if TYPE_CHECKING:
    import polars as pl


class Search:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._searchers = Models(sources.settings, "search", lambda model: Searcher(Index(model)))

    def index(self, documents: Table | Iterable[pl.DataFrame], name: str = FILE, replace: bool = False) -> Stored:
        from recommender_svc.search.documents import from_table

        _check_users_own(name)
        with self._searchers.changing():
            old = self._searcher(name).index if self._searchers.exists(name) and not replace else None
            builder, given, withheld, rows = IndexBuilder(old), set[str](), set[str](), 0
            for batch in as_tables(documents, "documents"):
                harmless = from_table(self._sources.harmless(batch))
                builder.add(harmless)
                if len(harmless.ids) < batch.height:
                    withheld.update(batch["id"])
                given.update(harmless.ids)
                rows += batch.height
            if not rows:
                raise BadInputError("there are no documents to index")
            model = builder.finish({}, without=(withheld := withheld - given))
            self._searchers.put(name, model)
        total, removed = Index(model).size, len(withheld.intersection(old.ids.all())) if old and withheld else 0
        added = total + removed - (old.size if old else 0)
        return Stored(total, added, len(given) - added, removed, len(withheld))

    def unindex(self, ids: Sequence[str], name: str = FILE) -> Stored:
        _check_users_own(name)
        with self._searchers.changing():
            old = self._searcher(name).index
            self._searchers.put(name, model := IndexBuilder(old).finish({}, without=many(ids, "ids")))
        return Stored(total := Index(model).size, removed=old.size - total)

    def search(self, queries: Sequence[str], options: SearchOptions) -> list[list[Answer]]:
        check_top(options.top)
        name = options.index or (FILE if self._searchers.exists(FILE) else CATALOG)
        searcher = self._searcher(name)
        allowed = self._allowed(name, searcher.index, options.only)
        profile = self._sources.profile(options.subscriber) if options.subscriber else None
        interests = {interest.label: interest.weight for interest in profile.interests} if profile else {}
        words = {feature.value: feature.weight for feature in profile.features} if profile else {}
        return searcher.search(many(queries, "queries"), options.top, options.method, interests, words, allowed)

    def evaluate_search(self, queries: Table, judgements: Table, options: SearchOptions) -> list[Score]:
        queries, judgements = as_table(queries, "queries"), as_table(judgements, "judgements")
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
        with self._searchers.changing():
            self._searchers.remove(PAGES)

    def _searcher(self, name: str) -> Searcher:
        if name == PAGES:
            return self._searchers.following(name, self._pages_stamp, self._index_pages)
        if name == CATALOG:
            searcher = self._searchers.following(name, self._sources.catalog.stamp, self._index_catalog)
            if not searcher.index.size:
                raise NotFoundError(
                    "there is nothing to search: run `aislemap search index FILE` or `catalog import FILE`"
                )
            return searcher
        if (found := self._searchers.get(name)) is None:
            raise NotFoundError(f"there is no index named {name!r}: make it with `aislemap search index FILE`")
        return found

    def _allowed(self, name: str, index: Index, only: ItemFilter) -> Array | None:
        """For each document, or None if all are."""
        if name == CATALOG:
            self._sources.catalog.check_keys([key for key in only.exclude if index.ids.number_of(key) < 0])
            return None if only == ItemFilter() and index.offers.is_all_in_stock else index.offers.allowed(only)
        if needs_offers(msgspec.structs.replace(only, categories=())):
            raise BadInputError("only the catalogue's items have a store and a price")
        if only == ItemFilter():
            return None
        allowed = np.ones(index.size, bool)
        if only.categories:
            allowed = lies_under(index.labels.all(), only.categories)[index.label_of]
        allowed[[index.numbers[document] for document in only.exclude if document in index.numbers]] = False
        return allowed

    def _pages_stamp(self) -> str:
        sources = self._sources
        stamps = sources.events.revision(), sources.profiles.revision(), sources.ledger.version()
        return f"{stamps} {sources.sensitivity.fingerprint}"

    def _index_pages(self, _: Searcher | None) -> Model:
        from recommender_svc.search.documents import of_pages

        builder = IndexBuilder()
        builder.add(of_pages(self._sources))
        return builder.finish({})

    def _index_catalog(self, _: Searcher | None) -> Model:
        from recommender_svc.search.documents import of_catalog

        builder, items = IndexBuilder(), self._sources.catalog.items()
        for documents in of_catalog(items):
            builder.add(documents)
        return Model({}, {**builder.finish({}).arrays, **Offers.packed(items)})


def _check_users_own(name: str) -> None:
    if name in (CATALOG, PAGES):
        raise BadInputError(f"the index {name} follows aislemap's own data: choose another name")
