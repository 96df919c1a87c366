"""The recommender's client. It meets aislemap.ports.recommender.Recommender, which documents each call."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

from google.protobuf.message import Message

from aislemap.formats.arguments import Table, as_table, as_tables, many
from aislemap.formats.baskets import as_lines
from aislemap.ports.recommender import (
    ANSWERS_A_CALL,
    CATALOG,
    FILE,
    MIN_SCORE,
    TOP,
    USUAL_PATHS,
    Answer,
    BasketList,
    CommonPath,
    Digest,
    Itemset,
    Level,
    MatchedAudience,
    MatchOptions,
    NextOptions,
    Rule,
    RuleOptions,
    Score,
    SearchOptions,
    Stored,
    Trained,
)
from aislemap.progress import Progress, unwatched
from aislemap.rpc.client import ServiceClient
from aislemap.rpc.messages import batches, from_message, from_messages, to_message
from aislemap.settings import Settings
from aislemap.v1 import recommender_pb2 as pb
from aislemap.v1.recommender_pb2_grpc import RecommenderServiceStub

if TYPE_CHECKING:
    import polars as pl

T = TypeVar("T")
MessageT = TypeVar("MessageT", bound=Message)


class RecommenderClient(ServiceClient[RecommenderServiceStub]):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "recommender", RecommenderServiceStub)

    def index(self, documents: Table | Iterable[pl.DataFrame], name: str = FILE, replace: bool = False) -> Stored:
        requests = _with_tables(
            pb.IndexDocumentsRequest, "documents", as_tables(documents, "documents"), name=name, replace=replace
        )
        return from_message(self._run_job(self._stub.IndexDocuments, requests, pb.StoredCounts), Stored)

    def unindex(self, ids: Sequence[str], name: str = FILE) -> Stored:
        return from_message(
            self._stub.RemoveDocuments(pb.RemoveDocumentsRequest(name=name, ids=many(ids, "ids"))).stored, Stored
        )

    def search(self, queries: Sequence[str], options: SearchOptions) -> list[list[Answer]]:
        requests = (
            to_message({"queries": batch, "options": options}, pb.SearchRequest)
            for batch in _calls(many(queries, "queries"), options.top)
        )
        return [
            from_messages(one.answers, Answer) for request in requests for one in self._stub.Search(request).results
        ]

    def evaluate_search(self, queries: Table, judgements: Table, options: SearchOptions) -> list[Score]:
        fields = {"queries": as_table(queries, "queries"), "judgements": as_table(judgements, "judgements")}
        request = to_message(fields, pb.EvaluateSearchRequest, options=options)
        return from_messages(self._stub.EvaluateSearch(request).scores, Score)

    def itemsets(self, options: RuleOptions, baskets: BasketList | None = None) -> list[Itemset]:
        responses = self._stub.MineItemsets(_with_baskets(pb.MineItemsetsRequest, options, baskets))
        return [Itemset(tuple(one.items), one.count) for response in responses for one in response.itemsets]

    def rules(self, options: RuleOptions, baskets: BasketList | None = None) -> list[Rule]:
        responses = self._stub.MineRules(_with_baskets(pb.MineRulesRequest, options, baskets))
        return [rule for response in responses for rule in from_messages(response.rules, Rule)]

    def evaluate_rules(self, options: RuleOptions, baskets: BasketList | None = None) -> list[Score]:
        response = self._stub.EvaluateRules(_with_baskets(pb.EvaluateRulesRequest, options, baskets))
        return from_messages(response.scores, Score)

    def train_next(self, views: Table | None = None, level: Level = "items", progress: Progress = unwatched) -> Trained:
        requests = _with_tables(pb.TrainNextStepRequest, "views", _views(views), level=level)
        return from_message(self._run_job(self._stub.TrainNextStep, requests, pb.NextStepTraining, progress), Trained)

    def predict_next(self, sessions: Sequence[Sequence[str]], options: NextOptions) -> list[list[Answer]]:
        found = []
        for batch in _calls(many(sessions, "sessions"), options.top):
            fields = {
                "sessions": [{"items": list(map(str, many(session, "a session")))} for session in batch],
                "options": options,
            }
            response = self._stub.PredictNextStep(to_message(fields, pb.PredictNextStepRequest))
            found += [from_messages(one.answers, Answer) for one in response.results]
        return found

    def common_paths(
        self, level: Level = USUAL_PATHS.level, length: int = USUAL_PATHS.length, top: int = USUAL_PATHS.top
    ) -> list[CommonPath]:
        request = to_message({"level": level, "length": length, "top": top}, pb.ListCommonPathsRequest)
        return from_messages(self._stub.ListCommonPaths(request).paths, CommonPath)

    def evaluate_next(self, options: NextOptions, views: Table | None = None) -> list[Score]:
        requests = _with_tables(pb.EvaluateNextStepRequest, "views", _views(views), options=options)
        return from_messages(self._run_job(self._stub.EvaluateNextStep, requests, pb.MethodScores).scores, Score)

    def import_records(self, name: str, records: Table, replace: bool = False) -> Stored:
        requests = _with_tables(
            pb.ImportRecordsRequest, "records", [as_table(records, "records")], name=name, replace=replace
        )
        return from_message(self._run_job(self._stub.ImportRecords, requests, pb.StoredCounts), Stored)

    def match(self, subscriber: str, options: MatchOptions, query: Sequence[str] = ()) -> list[Answer]:
        fields = {"subscriber": subscriber, "options": options, "query": many(query, "query")}
        request = to_message(fields, pb.MatchRecordsRequest)
        return from_messages(self._stub.MatchRecords(request).answers, Answer)

    def digest(self, subscribers: Sequence[str], options: MatchOptions, peek: bool = False) -> list[Digest]:
        digests = []
        for batch in _calls(list(dict.fromkeys(many(subscribers, "subscribers"))), options.top):
            request = to_message({"subscribers": batch, "options": options, "peek": peek}, pb.MakeDigestsRequest)
            digests += from_messages(self._stub.MakeDigests(request).digests, Digest)
        return digests

    def match_audience(
        self, record: str, name: str, options: MatchOptions, min_score: float = MIN_SCORE
    ) -> MatchedAudience:
        fields = {"record": record, "name": name, "options": options, "min_score": min_score}
        return from_message(self._stub.MatchAudience(to_message(fields, pb.MatchAudienceRequest)), MatchedAudience)

    def feedback(self, subscriber: str, record: str, liked: bool | None, records: str = CATALOG) -> None:
        request = pb.GiveRecordFeedbackRequest(subscriber=subscriber, record=record, liked=liked, records=records)
        self._stub.GiveRecordFeedback(request)

    def evaluate_match(self, options: MatchOptions, views: Table | None = None) -> list[Score]:
        requests = _with_tables(pb.EvaluateMatchingRequest, "views", _views(views), options=options)
        return from_messages(self._run_job(self._stub.EvaluateMatching, requests, pb.MethodScores).scores, Score)

    def held_about(self, subscriber: str) -> list[Answer]:
        responses = self._stub.ExportRecommenderData(pb.ExportRecommenderDataRequest(subscriber=subscriber))
        return [answer for response in responses for answer in from_messages(response.held, Answer)]

    def purge(self, before: datetime | None = None) -> int:
        request = to_message({"before": before}, pb.PurgeRecommenderRequest)
        return self._run_job(self._stub.PurgeRecommender, request, pb.RecommenderPurge).rows


def _calls(questions: Sequence[T], top: int) -> Iterator[Sequence[T]]:
    """As many as one call may ask; one call even for none, so that bad options are always refused."""
    step = max(1, ANSWERS_A_CALL // max(top, TOP))
    return (questions[start : start + step] for start in range(0, max(len(questions), 1), step))


def _views(views: Table | None) -> list[pl.DataFrame]:
    return [] if views is None else [as_table(views, "views")]


def _with_tables(kind: type[MessageT], field: str, tables: Iterable[pl.DataFrame], **first: Any) -> Iterator[MessageT]:
    from aislemap.rpc.frames import chunks

    yield to_message(first, kind)
    for table in tables:
        yield from (kind(**{field: chunk}) for chunk in chunks(table))


def _with_baskets(kind: type[MessageT], options: RuleOptions, baskets: BasketList | None) -> Iterator[MessageT]:
    yield to_message({"options": options, "baskets": None if baskets is None else ""}, kind)
    yield from (to_message({"baskets": "\n".join(lines)}, kind) for lines in batches(as_lines(baskets or ()), len))
