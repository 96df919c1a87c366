"""Translates RecommenderService's calls for the recommender."""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC
from itertools import chain
from typing import Any, TypeVar

import msgspec
import polars as pl

from aislemap.errors import BadInputError, LimitError
from aislemap.ports.recommender import (
    ANSWERS_A_CALL,
    CATALOG,
    FILE,
    Answer,
    Level,
    MatchOptions,
    NextOptions,
    PathOptions,
    Recommender,
    RuleOptions,
    Score,
    SearchOptions,
)
from aislemap.rpc.calls import Context
from aislemap.rpc.frames import MAX_JOINED_BYTES, from_arrow, joined
from aislemap.rpc.jobs import Jobs
from aislemap.rpc.messages import batches, from_message, to_message
from aislemap.v1 import recommender_pb2 as pb
from aislemap.v1.recommender_pb2_grpc import RecommenderServiceServicer

T = TypeVar("T")


class _Training(msgspec.Struct):
    level: Level = "items"


class RecommenderServer(RecommenderServiceServicer):
    def __init__(self, recommender: Recommender, jobs: Jobs) -> None:
        self._recommender, self._jobs = recommender, jobs

    def IndexDocuments(
        self, requests: Iterator[pb.IndexDocumentsRequest], context: Context
    ) -> pb.IndexDocumentsResponse:
        first, parts = _upload(requests, lambda request: request.documents)
        documents, name = [_text(from_arrow(part)) for part in parts], first.name or FILE
        job = self._jobs.start(
            first.request_id,
            lambda _: to_message(self._recommender.index(documents, name, first.replace), pb.StoredCounts),
        )
        return pb.IndexDocumentsResponse(job=job)

    def RemoveDocuments(self, request: pb.RemoveDocumentsRequest, context: Context) -> pb.RemoveDocumentsResponse:
        stored = self._recommender.unindex(list(request.ids), request.name or FILE)
        return to_message({"stored": stored}, pb.RemoveDocumentsResponse)

    def Search(self, request: pb.SearchRequest, context: Context) -> pb.SearchResponse:
        options = from_message(request.options, SearchOptions)
        _check_size(len(request.queries), options.top)
        return pb.SearchResponse(results=_lists(self._recommender.search(list(request.queries), options)))

    def EvaluateSearch(self, request: pb.EvaluateSearchRequest, context: Context) -> pb.EvaluateSearchResponse:
        queries, judgements = _text(from_arrow(request.queries)), _text(from_arrow(request.judgements))
        scores = self._recommender.evaluate_search(queries, judgements, from_message(request.options, SearchOptions))
        return to_message({"scores": scores}, pb.EvaluateSearchResponse)

    def MineItemsets(
        self, requests: Iterator[pb.MineItemsetsRequest], context: Context
    ) -> Iterator[pb.MineItemsetsResponse]:
        for batch in batches(self._recommender.itemsets(*_baskets(requests)), lambda found: _size(found.items)):
            yield to_message({"itemsets": batch}, pb.MineItemsetsResponse)

    def MineRules(self, requests: Iterator[pb.MineRulesRequest], context: Context) -> Iterator[pb.MineRulesResponse]:
        rules = self._recommender.rules(*_baskets(requests))
        for batch in batches(rules, lambda rule: _size(rule.antecedent + rule.consequent)):
            yield to_message({"rules": batch}, pb.MineRulesResponse)

    def EvaluateRules(self, requests: Iterator[pb.EvaluateRulesRequest], context: Context) -> pb.EvaluateRulesResponse:
        return to_message({"scores": self._recommender.evaluate_rules(*_baskets(requests))}, pb.EvaluateRulesResponse)

    def TrainNextStep(self, requests: Iterator[pb.TrainNextStepRequest], context: Context) -> pb.TrainNextStepResponse:
        first, views = _views(requests)
        level = from_message(first, _Training).level
        job = self._jobs.start(
            first.request_id,
            lambda progress: to_message(self._recommender.train_next(views, level, progress), pb.NextStepTraining),
        )
        return pb.TrainNextStepResponse(job=job)

    def PredictNextStep(self, request: pb.PredictNextStepRequest, context: Context) -> pb.PredictNextStepResponse:
        options = from_message(request.options, NextOptions)
        _check_size(len(request.sessions), options.top)
        sessions = [list(session.items) for session in request.sessions]
        return pb.PredictNextStepResponse(results=_lists(self._recommender.predict_next(sessions, options)))

    def ListCommonPaths(self, request: pb.ListCommonPathsRequest, context: Context) -> pb.ListCommonPathsResponse:
        wanted = from_message(request, PathOptions)
        paths = self._recommender.common_paths(wanted.level, wanted.length, wanted.top)
        return to_message({"paths": paths}, pb.ListCommonPathsResponse)

    def EvaluateNextStep(
        self, requests: Iterator[pb.EvaluateNextStepRequest], context: Context
    ) -> pb.EvaluateNextStepResponse:
        first, views = _views(requests)
        options = from_message(first.options, NextOptions)
        job = self._jobs.start(first.request_id, lambda _: _scores(self._recommender.evaluate_next(options, views)))
        return pb.EvaluateNextStepResponse(job=job)

    def ImportRecords(self, requests: Iterator[pb.ImportRecordsRequest], context: Context) -> pb.ImportRecordsResponse:
        first, parts = _upload(requests, lambda request: request.records)
        records = _text(joined(parts))
        job = self._jobs.start(
            first.request_id,
            lambda _: to_message(self._recommender.import_records(first.name, records, first.replace), pb.StoredCounts),
        )
        return pb.ImportRecordsResponse(job=job)

    def MatchRecords(self, request: pb.MatchRecordsRequest, context: Context) -> pb.MatchRecordsResponse:
        options = from_message(request.options, MatchOptions)
        answers = self._recommender.match(request.subscriber, options, list(request.query))
        return to_message({"answers": answers}, pb.MatchRecordsResponse)

    def MakeDigests(self, request: pb.MakeDigestsRequest, context: Context) -> pb.MakeDigestsResponse:
        options = from_message(request.options, MatchOptions)
        _check_size(len(request.subscribers), options.top)
        digests = self._recommender.digest(list(request.subscribers), options, request.peek)
        return to_message({"digests": digests}, pb.MakeDigestsResponse)

    def MatchAudience(self, request: pb.MatchAudienceRequest, context: Context) -> pb.MatchAudienceResponse:
        options = from_message(request.options, MatchOptions)
        least = [request.min_score] if request.HasField("min_score") else []
        saved = self._recommender.match_audience(request.record, request.name, options, *least)
        return to_message(saved, pb.MatchAudienceResponse)

    def GiveRecordFeedback(
        self, request: pb.GiveRecordFeedbackRequest, context: Context
    ) -> pb.GiveRecordFeedbackResponse:
        liked = request.liked if request.HasField("liked") else None
        self._recommender.feedback(request.subscriber, request.record, liked, request.records or CATALOG)
        return pb.GiveRecordFeedbackResponse()

    def EvaluateMatching(
        self, requests: Iterator[pb.EvaluateMatchingRequest], context: Context
    ) -> pb.EvaluateMatchingResponse:
        first, views = _views(requests)
        options = from_message(first.options, MatchOptions)
        job = self._jobs.start(first.request_id, lambda _: _scores(self._recommender.evaluate_match(options, views)))
        return pb.EvaluateMatchingResponse(job=job)

    def ExportRecommenderData(
        self, request: pb.ExportRecommenderDataRequest, context: Context
    ) -> Iterator[pb.ExportRecommenderDataResponse]:
        for batch in batches(self._recommender.held_about(request.subscriber), lambda held: _size([held.id, held.why])):
            yield to_message({"held": batch}, pb.ExportRecommenderDataResponse)

    def PurgeRecommender(self, request: pb.PurgeRecommenderRequest, context: Context) -> pb.PurgeRecommenderResponse:
        before = request.before.ToDatetime(UTC) if request.HasField("before") else None
        job = self._jobs.start(request.request_id, lambda _: pb.RecommenderPurge(rows=self._recommender.purge(before)))
        return pb.PurgeRecommenderResponse(job=job)


def _upload(requests: Iterator[T], content: Callable[[T], Any]) -> tuple[T, list[Any]]:
    """The first message, which holds the options, and the content of those that have any."""
    if (first := next(requests, None)) is None:
        raise BadInputError("the call has no message")
    parts, size = [], 0
    for part in filter(None, map(content, chain([first], requests))):
        if (size := size + len(part)) > MAX_JOINED_BYTES:
            raise LimitError(f"one call may send {MAX_JOINED_BYTES >> 30} GiB")
        parts.append(part)
    return first, parts


def _baskets(requests: Iterator[Any]) -> tuple[RuleOptions, list[str] | None]:
    first, parts = _upload(requests, lambda request: request.baskets)
    lines = [line for part in parts for line in part.split("\n")]
    return from_message(first.options, RuleOptions), lines if lines or first.HasField("baskets") else None


def _views(requests: Iterator[T]) -> tuple[T, pl.DataFrame | None]:
    first, parts = _upload(requests, lambda request: request.views)  # type: ignore[attr-defined]
    return first, _text(joined(parts)) if parts else None


def _text(table: pl.DataFrame) -> pl.DataFrame:
    try:
        return table.cast(pl.String)
    except pl.exceptions.PolarsError as error:
        raise BadInputError("the columns of a table in the call must be text, numbers or times") from error


def _check_size(questions: int, top: int) -> None:
    if questions * top > ANSWERS_A_CALL:
        raise LimitError(f"one call may ask for {ANSWERS_A_CALL:,} answers in all: split it")


def _lists(found: list[list[Answer]]) -> list[pb.RecommendationList]:
    return [to_message({"answers": answers}, pb.RecommendationList) for answers in found]


def _scores(scores: list[Score]) -> pb.MethodScores:
    return to_message({"scores": scores}, pb.MethodScores)


def _size(texts: Iterable[str]) -> int:
    return 32 + sum(3 * len(text) + 2 for text in texts)
