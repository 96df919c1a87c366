"""The labeler over gRPC."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import polars as pl

from aislemap.errors import BadInputError, LimitError, NotFoundError
from aislemap.formats import tables
from aislemap.ports.labeler import ITEM_SCHEMA, STORE_NAME, Labeler
from aislemap.ports.taxonomy import PathLabel
from aislemap.progress import Progress
from aislemap.rpc.calls import Context, check_batch
from aislemap.rpc.coalescing import Coalescer
from aislemap.rpc.config import MAX_TABLE_ROWS
from aislemap.rpc.frames import chunks, from_arrow, joined, spooled, to_arrow
from aislemap.rpc.jobs import Jobs
from aislemap.rpc.messages import from_messages, to_message
from aislemap.rpc.roots import Roots
from aislemap.rpc.status import from_failure, to_failure
from aislemap.storage import filesystem
from aislemap.v1 import labeler_pb2 as pb
from aislemap.v1.jobs_pb2 import Job
from aislemap.v1.labeler_pb2_grpc import LabelerServiceServicer

Ingest = Callable[[Iterable[pl.DataFrame], str, Progress], object]
"""Imports batches of items, given the base store, and gives a Struct with ImportSummary's fields."""

MAX_ATTRIBUTES = 1000
MAX_MOVES = 2_000_000
_COLUMNS = ("store", "item_id", "category")
_is_store = re.compile(STORE_NAME).fullmatch
_IDS = pl.Schema({"item_id": pl.String()})
_UNKNOWN = pb.LabelOutcome(failure=to_failure(NotFoundError("the catalogue lacks the item")))
_NO_KEY = pb.LabelOutcome(failure=to_failure(BadInputError("an item needs an item_id and a lower-case store")))


class LabelerServer(LabelerServiceServicer):
    def __init__(self, labeler: Labeler, ingest: Ingest, jobs: Jobs, roots: Roots, scratch: Path) -> None:
        self._labeler, self._ingest = labeler, ingest
        self._jobs, self._roots, self._scratch = jobs, roots, scratch
        self._singles = Coalescer(self._outcomes)

    def GetLabel(self, request: pb.GetLabelRequest, context: Context) -> pb.GetLabelResponse:
        outcome = self._singles.ask(pb.ItemKey(store=request.store, item_id=request.item_id))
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
        check_batch(len(item_ids), MAX_TABLE_ROWS)
        return pb.LookUpLabelsResponse(labels=to_arrow(self._labeler.look_up(request.store, item_ids)))

    def ListItems(self, request: pb.ListItemsRequest, context: Context) -> Iterator[pb.ListItemsResponse]:
        return (
            pb.ListItemsResponse(items=part) for batch in self._labeler.items(request.store) for part in chunks(batch)
        )

    def ListStores(self, request: pb.ListStoresRequest, context: Context) -> pb.ListStoresResponse:
        return pb.ListStoresResponse(stores=self._labeler.stores())

    def GetLabelRevision(self, request: pb.GetLabelRevisionRequest, context: Context) -> pb.GetLabelRevisionResponse:
        return pb.GetLabelRevisionResponse(revision=self._labeler.revision())

    def ImportCatalog(self, request: pb.ImportCatalogRequest, context: Context) -> pb.ImportCatalogResponse:
        path = filesystem.location(self._roots.confine(request.path))
        batches = tables.read_batches(path, _COLUMNS, request.encoding or "utf-8")
        return pb.ImportCatalogResponse(job=self._start_import(request.request_id, batches, request.base))

    def ImportItems(self, requests: Iterator[pb.ImportItemsRequest], context: Context) -> pb.ImportItemsResponse:
        first = next(requests, pb.ImportItemsRequest())
        batches = spooled((table for request in chain([first], requests) for table in _tables(request)), self._scratch)
        return pb.ImportItemsResponse(job=self._start_import(first.request_id, batches, first.base))

    def UpsertItems(self, requests: Iterator[pb.UpsertItemsRequest], context: Context) -> pb.UpsertItemsResponse:
        first = next(requests, pb.UpsertItemsRequest())

        def part(request: pb.UpsertItemsRequest) -> bytes:
            if not request.store or request.store != first.store:
                raise BadInputError("every request of the stream must name the same store")
            return request.items

        items = joined(map(part, chain([first], requests)), ITEM_SCHEMA)
        return to_message(self._labeler.upsert(first.store, items), pb.UpsertItemsResponse)

    def RelabelItems(self, requests: Iterator[pb.RelabelItemsRequest], context: Context) -> pb.RelabelItemsResponse:
        labels: list[PathLabel] = []
        for request in requests:
            labels += from_messages(request.moves, PathLabel)
            check_batch(len(labels), MAX_MOVES)
        return pb.RelabelItemsResponse(changed=self._labeler.relabel(labels))

    def _start_import(self, request_id: str, batches: Iterable[pl.DataFrame], base: str) -> Job:
        return self._jobs.start(
            request_id, lambda progress: to_message(self._ingest(batches, base, progress), pb.ImportSummary)
        )

    def _outcomes(self, keys: Sequence[pb.ItemKey]) -> list[pb.LabelOutcome]:
        check_batch(len(keys))
        by_store: dict[str, dict[int, str]] = defaultdict(dict)
        for place, key in enumerate(keys):
            if key.item_id and _is_store(key.store):
                by_store[key.store][place] = key.item_id
        outcomes = [_NO_KEY] * len(keys)
        for store, item_ids in by_store.items():
            labels = self._labeler.look_up(store, pl.Series(list(item_ids.values()), dtype=pl.String))
            for place, row in zip(item_ids, labels.iter_rows(named=True), strict=True):
                outcomes[place] = _UNKNOWN if row["label_id"] is None else pb.LabelOutcome(label=pb.ItemLabel(**row))
        return outcomes


def _tables(request: pb.ImportItemsRequest) -> Iterator[pl.DataFrame]:
    check_batch(len(request.rows))
    if request.rows:
        rows = [{**row.attributes, **{name: getattr(row, name) for name in _COLUMNS}} for row in request.rows]
        names = dict.fromkeys(chain.from_iterable(rows), pl.String)
        if len(names) > MAX_ATTRIBUTES:
            raise LimitError(f"the rows of one request may name {MAX_ATTRIBUTES:,} attributes")
        yield _cleaned(pl.DataFrame(rows, names))
    if request.table:
        yield _cleaned(from_arrow(request.table))


def _cleaned(table: pl.DataFrame) -> pl.DataFrame:
    for name, kind in table.schema.items():
        if not (kind.is_integer() if name == tables.ROW else kind in (pl.String, pl.Null)):
            raise BadInputError(f"the column {name} must be text, not {kind}")
    if missing := [name for name in _COLUMNS if name not in table.columns]:
        raise BadInputError(f"a table in the call lacks the column {', '.join(missing)}")
    return table.with_columns(pl.exclude(tables.ROW).cast(pl.String).str.strip_chars().replace("", None))
