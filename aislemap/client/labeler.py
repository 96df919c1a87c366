"""The labeler's client. It meets the Labeler port."""

from collections.abc import Iterable, Iterator

import polars as pl

from aislemap.ports.labeler import ITEM_SCHEMA, Upserted
from aislemap.ports.taxonomy import PathLabel
from aislemap.progress import Progress, unwatched
from aislemap.rpc.client import ServiceClient
from aislemap.rpc.frames import chunks, from_arrow, table_requests
from aislemap.rpc.messages import batches, from_message, to_message
from aislemap.settings import Settings
from aislemap.v1 import labeler_pb2 as pb
from aislemap.v1.labeler_pb2_grpc import LabelerServiceStub


class LabelerClient(ServiceClient[LabelerServiceStub]):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "labeler", LabelerServiceStub)

    def look_up(self, store: str, item_ids: pl.Series) -> pl.DataFrame:
        parts = table_requests(item_ids.cast(pl.String).to_frame("item_id"))
        requests = (pb.LookUpLabelsRequest(store=store, item_ids=part) for part in parts)
        return pl.concat(from_arrow(self._stub.LookUpLabels(request).labels) for request in requests)

    def import_file(
        self, path: str, base: str = "", encoding: str = "utf-8", progress: Progress = unwatched
    ) -> pb.ImportSummary:
        """Imports a table that lies inside the server's roots."""
        request = pb.ImportCatalogRequest(path=path, base=base, encoding=encoding)
        return self._run_job(self._stub.ImportCatalog, request, pb.ImportSummary, progress)

    def import_items(
        self, tables: Iterable[pl.DataFrame], base: str = "", progress: Progress = unwatched
    ) -> pb.ImportSummary:
        """Imports text columns: store, item_id, category and any attributes."""
        requests = (pb.ImportItemsRequest(base=base, table=part) for table in tables for part in chunks(table))
        return self._run_job(self._stub.ImportItems, requests, pb.ImportSummary, progress)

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
