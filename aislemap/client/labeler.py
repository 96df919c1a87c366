"""The labeler's client. It meets the Labeler port."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import polars as pl

from aislemap.formats.arguments import Table, as_table, as_tables, text_column
from aislemap.formats.table_options import AS_IS
from aislemap.parallel import overlapped
from aislemap.ports.labeler import ITEM_SCHEMA, CodedLabels, Texts, Upserted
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

    def look_up(self, store: str, item_ids: Texts) -> pl.DataFrame:
        parts = table_requests(text_column(item_ids, "item_ids").to_frame("item_id"))
        requests = (pb.LookUpLabelsRequest(store=store, item_ids=part, distinct=True) for part in parts)
        return pl.concat(map(_expanded, overlapped(self._stub.LookUpLabels, requests)))

    def look_up_links(self, store: str, keys: Texts) -> pl.DataFrame:
        parts = table_requests(text_column(keys, "keys").to_frame("key"))
        requests = (pb.LookUpLinksRequest(store=store, keys=part) for part in parts)
        return pl.concat(from_arrow(response.items) for response in overlapped(self._stub.LookUpLinks, requests))

    def import_file(
        self,
        path: str,
        base: str = "",
        encoding: str = AS_IS.encoding,
        progress: Progress = unwatched,
        columns: Mapping[str, str] = AS_IS.columns,
        **options: Any,
    ) -> pb.ImportSummary:
        """Imports a feed or table that lies inside the server's roots. `options` are those of ImportOptions."""
        how = pb.ImportOptions(**options)
        request = pb.ImportCatalogRequest(path=path, base=base, encoding=encoding, columns=columns, options=how)
        return self._run_job(self._stub.ImportCatalog, request, pb.ImportSummary, progress)

    def import_items(
        self, tables: Table | Iterable[pl.DataFrame], base: str = "", progress: Progress = unwatched, **options: Any
    ) -> pb.ImportSummary:
        """Imports text columns: store, item_id, category and any attributes. `options` are those of ImportOptions."""
        parts = (part for table in as_tables(tables, "tables") for part in chunks(table))
        how = pb.ImportOptions(**options)
        requests = (pb.ImportItemsRequest(base=base, table=part, options=how) for part in parts)
        return self._run_job(self._stub.ImportItems, requests, pb.ImportSummary, progress)

    def remove(self, store: str, item_ids: Texts) -> int:
        parts = batches(text_column(item_ids, "item_ids").drop_nulls(), lambda item_id: len(item_id) + 4)
        return sum(self._stub.RemoveItems(pb.RemoveItemsRequest(store=store, item_ids=part)).removed for part in parts)

    def rejudge(self) -> int:
        return self._stub.RejudgeItems(pb.RejudgeItemsRequest()).changed

    def upsert(self, store: str, items: Table) -> Upserted:
        parts = chunks(as_table(items, "items").select(ITEM_SCHEMA.names()).cast(ITEM_SCHEMA))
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


def _expanded(response: pb.LookUpLabelsResponse) -> pl.DataFrame:
    labels = from_arrow(response.labels)
    # While a cluster is being upgraded, an older replica gives a row for each item.
    return CodedLabels(labels, from_arrow(response.positions).to_series()).expanded() if response.positions else labels
