"""The labeler's client. It meets the Labeler port."""

from collections.abc import Iterable, Iterator

import polars as pl

from aislemap.ports.labeler import ITEM_SCHEMA, LABEL_SCHEMA, Upserted
from aislemap.ports.taxonomy import PathLabel
from aislemap.rpc.client import ServiceClient
from aislemap.rpc.frames import chunks, from_arrow
from aislemap.rpc.messages import batches, from_message, to_message
from aislemap.settings import Settings
from aislemap.v1 import labeler_pb2 as pb
from aislemap.v1.labeler_pb2_grpc import LabelerServiceStub

_LOOK_UP_ROWS = 50_000


class LabelerClient(ServiceClient[LabelerServiceStub]):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "labeler", LabelerServiceStub)

    def look_up(self, store: str, item_ids: pl.Series) -> pl.DataFrame:
        # A call for each part, not one stream, so that a lost replica costs only a retry.
        slices = item_ids.cast(pl.String).to_frame("item_id").iter_slices(_LOOK_UP_ROWS)
        requests = (pb.LookUpLabelsRequest(store=store, item_ids=part) for rows in slices for part in chunks(rows))
        labels = [from_arrow(self._stub.LookUpLabels(request).labels) for request in requests]
        return pl.concat(labels) if labels else LABEL_SCHEMA.to_frame()

    def upsert(self, store: str, items: pl.DataFrame) -> Upserted:
        parts = chunks(items.select(ITEM_SCHEMA.names()).cast(ITEM_SCHEMA))
        return from_message(
            self._stub.UpsertItems(pb.UpsertItemsRequest(store=store, items=part) for part in parts), Upserted
        )

    def relabel(self, labels: Iterable[PathLabel]) -> int:
        parts = batches(labels, lambda moved: 3 * len(moved.category + moved.label) + 100)
        return self._stub.RelabelItems(to_message({"moves": part}, pb.RelabelItemsRequest) for part in parts).changed

    def items(self, store: str) -> Iterator[pl.DataFrame]:
        return (from_arrow(response.items) for response in self._stub.ListItems(pb.ListItemsRequest(store=store)))

    def stores(self) -> list[str]:
        return list(self._stub.ListStores(pb.ListStoresRequest()).stores)

    def revision(self) -> str:
        return self._stub.GetLabelRevision(pb.GetLabelRevisionRequest()).revision
