"""The labeler over gRPC."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

import polars as pl

from aislemap.errors import BadInputError, NotFoundError
from aislemap.ports.labeler import ITEM_SCHEMA, Labeler
from aislemap.ports.taxonomy import PathLabel
from aislemap.rpc.calls import Context, check_batch
from aislemap.rpc.frames import chunks, from_arrow, joined, to_arrow
from aislemap.rpc.messages import from_messages, to_message
from aislemap.rpc.status import from_failure, to_failure
from aislemap.v1 import labeler_pb2 as pb
from aislemap.v1.labeler_pb2_grpc import LabelerServiceServicer

MAX_ARROW_ROWS = 100_000
MAX_MOVES = 2_000_000
_IDS = pl.Schema({"item_id": pl.String()})
_UNKNOWN = pb.LabelOutcome(failure=to_failure(NotFoundError("the catalogue lacks the item")))
_NO_KEY = pb.LabelOutcome(failure=to_failure(BadInputError("an item needs a store and an item_id")))


class LabelerServer(LabelerServiceServicer):
    def __init__(self, labeler: Labeler) -> None:
        self._labeler = labeler

    def GetLabel(self, request: pb.GetLabelRequest, context: Context) -> pb.GetLabelResponse:
        [outcome] = self._outcomes([pb.ItemKey(store=request.store, item_id=request.item_id)])
        if outcome.HasField("failure"):
            raise from_failure(outcome.failure)
        return pb.GetLabelResponse(label=outcome.label)

    def BatchGetLabels(self, request: pb.BatchGetLabelsRequest, context: Context) -> pb.BatchGetLabelsResponse:
        return pb.BatchGetLabelsResponse(outcomes=self._outcomes(request.items))

    def StreamLabels(
        self, requests: Iterator[pb.StreamLabelsRequest], context: Context
    ) -> Iterator[pb.StreamLabelsResponse]:
        return (pb.StreamLabelsResponse(outcomes=self._outcomes(request.items)) for request in requests)

    def LookUpLabels(self, request: pb.LookUpLabelsRequest, context: Context) -> pb.LookUpLabelsResponse:
        item_ids = from_arrow(request.item_ids, _IDS).to_series()
        check_batch(len(item_ids), MAX_ARROW_ROWS)
        return pb.LookUpLabelsResponse(labels=to_arrow(self._labeler.look_up(request.store, item_ids)))

    def ListItems(self, request: pb.ListItemsRequest, context: Context) -> Iterator[pb.ListItemsResponse]:
        return (
            pb.ListItemsResponse(items=part) for batch in self._labeler.items(request.store) for part in chunks(batch)
        )

    def ListStores(self, request: pb.ListStoresRequest, context: Context) -> pb.ListStoresResponse:
        return pb.ListStoresResponse(stores=self._labeler.stores())

    def GetLabelRevision(self, request: pb.GetLabelRevisionRequest, context: Context) -> pb.GetLabelRevisionResponse:
        return pb.GetLabelRevisionResponse(revision=self._labeler.revision())

    def UpsertItems(self, requests: Iterator[pb.UpsertItemsRequest], context: Context) -> pb.UpsertItemsResponse:
        first = next(requests, pb.UpsertItemsRequest())

        def part(request: pb.UpsertItemsRequest) -> bytes:
            if not request.store or request.store != first.store:
                raise BadInputError("every request of the stream must name the same store")
            return request.items

        items = joined(map(part, chain([first], requests)), ITEM_SCHEMA)
        if any(items[name].has_nulls() for name in ("item_id", "category", "label_id", "label", "taxonomy_version")):
            raise BadInputError("of an item's columns, only attributes may be null")
        return to_message(self._labeler.upsert(first.store, items), pb.UpsertItemsResponse)

    def RelabelItems(self, requests: Iterator[pb.RelabelItemsRequest], context: Context) -> pb.RelabelItemsResponse:
        labels: list[PathLabel] = []
        for request in requests:
            labels += from_messages(request.moves, PathLabel)
            check_batch(len(labels), MAX_MOVES)
        return pb.RelabelItemsResponse(changed=self._labeler.relabel(labels))

    def _outcomes(self, keys: Sequence[pb.ItemKey]) -> list[pb.LabelOutcome]:
        check_batch(len(keys))
        by_store: dict[str, dict[int, str]] = defaultdict(dict)
        for place, key in enumerate(keys):
            if key.store and key.item_id:
                by_store[key.store][place] = key.item_id
        outcomes = [_NO_KEY] * len(keys)
        for store, item_ids in by_store.items():
            labels = self._labeler.look_up(store, pl.Series(list(item_ids.values()), dtype=pl.String))
            for place, row in zip(item_ids, labels.iter_rows(named=True), strict=True):
                outcomes[place] = _UNKNOWN if row["label_id"] is None else pb.LabelOutcome(label=pb.ItemLabel(**row))
        return outcomes
