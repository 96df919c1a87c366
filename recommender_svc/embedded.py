"""The recommender in this process: its four parts behind the one port."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

from aislemap.formats.arguments import Table
from aislemap.ports.recommender import CATALOG, MIN_SCORE, Answer, Digest, MatchedAudience, MatchOptions, Score, Stored
from recommender_svc.nextstep.service import NextSteps
from recommender_svc.rules.service import Rules
from recommender_svc.search.service import Search
from recommender_svc.sources import Sources

if TYPE_CHECKING:
    from recommender_svc.matching.service import Matching


class EmbeddedRecommender(Search, Rules, NextSteps):
    def __init__(self, sources: Sources) -> None:
        Search.__init__(self, sources)
        Rules.__init__(self, sources)
        NextSteps.__init__(self, sources)

    @cached_property
    def _matching(self) -> Matching:
        """Apart from the others, as it alone cannot do without Polars."""
        from recommender_svc.matching.service import Matching

        return Matching(self._sources)

    def import_records(self, name: str, records: Table, replace: bool = False) -> Stored:
        return self._matching.import_records(name, records, replace)

    def match(self, subscriber: str, options: MatchOptions, query: Sequence[str] = ()) -> list[Answer]:
        return self._matching.match(subscriber, options, query)

    def digest(self, subscribers: Sequence[str], options: MatchOptions, peek: bool = False) -> list[Digest]:
        return self._matching.digest(subscribers, options, peek)

    def match_audience(
        self, record: str, name: str, options: MatchOptions, min_score: float = MIN_SCORE
    ) -> MatchedAudience:
        return self._matching.match_audience(record, name, options, min_score)

    def feedback(self, subscriber: str, record: str, liked: bool | None, records: str = CATALOG) -> None:
        self._matching.feedback(subscriber, record, liked, records)

    def evaluate_match(self, options: MatchOptions, views: Table | None = None) -> list[Score]:
        return self._matching.evaluate_match(options, views)

    def held_about(self, subscriber: str) -> list[Answer]:
        pseudonym = self._sources.pseudonyms.of(subscriber)
        self._sources.audit.record("recommender export", pseudonym)
        if self._sources.ledger.suppresses(pseudonym):
            return []
        return self._matching.seen_by(pseudonym) + self._views_of(pseudonym)

    def purge(self, before: datetime | None = None) -> int:
        self._purge_pages()
        return self._purge_models(before) + self._matching.purge(before)
