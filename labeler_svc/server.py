"""The labeler over gRPC."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import polars as pl

from aislemap.errors import BadInputError, LimitError, NotFoundError
from aislemap.formats import tables
from aislemap.formats.feeds import read_feed
from aislemap.formats.table_options import AS_IS, TableOptions
from aislemap.ports.labeler import FOUND_SCHEMA, ITEM_SCHEMA, FoundRow, ImportOptions, ImportSummary, LocalLabeler
from aislemap.ports.taxonomy import PathLabel
from aislemap.progress import Progress
from aislemap.rpc.calls import Context, check_batch
from aislemap.rpc.coalescing import Coalescer
from aislemap.rpc.config import MAX_TABLE_ROWS
from aislemap.rpc.frames import chunks, from_arrow, joined, spooled, to_arrow
from aislemap.rpc.jobs import Jobs
from aislemap.rpc.messages import batches, from_message, from_messages, to_message
from aislemap.rpc.roots import Roots
from aislemap.rpc.status import from_failure, to_failure
from aislemap.storage import filesystem
from aislemap.v1 import labeler_pb2 as pb
from aislemap.v1.jobs_pb2 import Job
from aislemap.v1.labeler_pb2_grpc import LabelerServiceServicer
from labeler_svc.checks import is_store

MAX_MOVES = 2_000_000
_COLUMNS = ("store", "item_id", "category")
_IDS, _KEYS = pl.Schema({"item_id": pl.String()}), pl.Schema({"key": pl.String()})
_UNKNOWN = pb.LabelOutcome(failure=to_failure(NotFoundError("the catalogue lacks the item")))
_NO_KEY = pb.LabelOutcome(failure=to_failure(BadInputError("an item needs an item_id and a lower-case store")))


class Workflows(NamedTuple):
    """The changes that reach beyond the labeler, to the standard tree and the stored events."""

    import_items: Callable[[Iterable[pl.DataFrame], ImportOptions, Progress], ImportSummary]
    relabel: Callable[[Sequence[PathLabel]], int]


class LabelerServer(LabelerServiceServicer):
    def __init__(
        self,
        labeler: LocalLabeler,
        workflows: Workflows,
        jobs: Jobs,
        roots: Roots,
        scratch: Path,
        coalesces: bool = True,
    ) -> None:
        """Single calls are worth coalescing only if each would ask another server."""
        self._labeler, self._workflows = labeler, workflows
        self._jobs, self._roots, self._scratch = jobs, roots, scratch
        self._outcome_of = Coalescer(self._outcomes).ask if coalesces else self._lone_outcome

    def GetLabel(self, request: pb.GetLabelRequest, context: Context) -> pb.GetLabelResponse:
        outcome = self._outcome_of(request)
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
        coded = self._labeler.coded(request.store, item_ids)
        if not request.distinct:
            return pb.LookUpLabelsResponse(labels=to_arrow(coded.expanded()))
        labels, positions = coded.trimmed()
        return pb.LookUpLabelsResponse(labels=to_arrow(labels), positions=to_arrow(positions.to_frame("position")))

    def LookUpLinks(self, request: pb.LookUpLinksRequest, context: Context) -> pb.LookUpLinksResponse:
        keys = from_arrow(request.keys, _KEYS).to_series()
        check_batch(len(keys), MAX_TABLE_ROWS)
        return pb.LookUpLinksResponse(items=to_arrow(self._labeler.look_up_links(request.store, keys)))

    def ListItems(self, request: pb.ListItemsRequest, context: Context) -> Iterator[pb.ListItemsResponse]:
        for items in self._labeler.items(request.store):
            if request.as_rows:
                yield from (pb.ListItemsResponse(rows=rows) for rows in batches(_messages(items), pb.Item.ByteSize))
            else:
                yield from (pb.ListItemsResponse(items=part) for part in chunks(items))

    def ListStores(self, request: pb.ListStoresRequest, context: Context) -> pb.ListStoresResponse:
        return pb.ListStoresResponse(stores=self._labeler.stores())

    def GetLabelRevision(self, request: pb.GetLabelRevisionRequest, context: Context) -> pb.GetLabelRevisionResponse:
        return pb.GetLabelRevisionResponse(revision=self._labeler.revision())

    def ImportCatalog(self, request: pb.ImportCatalogRequest, context: Context) -> pb.ImportCatalogResponse:
        path = filesystem.location(self._roots.confine(request.path))
        table = TableOptions(request.encoding or AS_IS.encoding, dict(request.columns))
        return pb.ImportCatalogResponse(job=self._start_import(request, read_feed(path, table)))

    def ImportItems(self, requests: Iterator[pb.ImportItemsRequest], context: Context) -> pb.ImportItemsResponse:
        first = next(requests, pb.ImportItemsRequest())
        sent = spooled((table for request in chain([first], requests) for table in _tables(request)), self._scratch)
        return pb.ImportItemsResponse(job=self._start_import(first, sent))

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
        return pb.RelabelItemsResponse(changed=self._workflows.relabel(labels))

    def RemoveItems(self, request: pb.RemoveItemsRequest, context: Context) -> pb.RemoveItemsResponse:
        check_batch(len(request.item_ids), MAX_TABLE_ROWS)
        return pb.RemoveItemsResponse(removed=self._labeler.remove(request.store, request.item_ids))

    def RejudgeItems(self, request: pb.RejudgeItemsRequest, context: Context) -> pb.RejudgeItemsResponse:
        return pb.RejudgeItemsResponse(changed=self._labeler.rejudge())

    def _start_import(
        self, request: pb.ImportCatalogRequest | pb.ImportItemsRequest, rows: Iterable[pl.DataFrame]
    ) -> Job:
        options = msgspec.structs.replace(from_message(request.options, ImportOptions), base=request.base)
        return self._jobs.start(
            request.request_id,
            lambda progress: to_message(self._workflows.import_items(rows, options, progress), pb.ImportSummary),
        )

    def _lone_outcome(self, key: pb.GetLabelRequest) -> pb.LabelOutcome:
        return _outcome(self._labeler.rows_of(key.store, [key.item_id])[0]) if _is_key(key) else _NO_KEY

    def _outcomes(self, keys: Sequence[pb.ItemKey | pb.GetLabelRequest]) -> list[pb.LabelOutcome]:
        check_batch(len(keys))
        by_store: dict[str, dict[int, str]] = defaultdict(dict)
        for place, key in enumerate(keys):
            if _is_key(key):
                by_store[key.store][place] = key.item_id
        outcomes = [_NO_KEY] * len(keys)
        for store, item_ids in by_store.items():
            for place, row in zip(item_ids, self._labeler.rows_of(store, list(item_ids.values())), strict=True):
                outcomes[place] = _outcome(row)
        return outcomes


def _is_key(key: pb.ItemKey | pb.GetLabelRequest) -> bool:
    return bool(key.item_id and is_store(key.store))


@lru_cache(maxsize=10_000)
def _outcome(row: FoundRow | None) -> pb.LabelOutcome:
    return pb.LabelOutcome(label=_label(row)) if row else _UNKNOWN


def _label(row: Sequence[Any]) -> pb.ItemLabel:
    return pb.ItemLabel(**dict(zip(FOUND_SCHEMA, row, strict=True)))


def _messages(items: pl.DataFrame) -> Iterator[pb.Item]:
    for item_id, attributes, *found in items.select("item_id", "attributes", *FOUND_SCHEMA).iter_rows():
        texts = {name: str(value) for name, value in msgspec.json.decode(attributes or "{}").items()}
        yield pb.Item(item_id=item_id, label=_label(found), attributes=texts)


def _tables(request: pb.ImportItemsRequest) -> Iterator[pl.DataFrame]:
    check_batch(len(request.rows))
    if request.rows:
        rows = [{**row.attributes, **{name: getattr(row, name) for name in _COLUMNS}} for row in request.rows]
        names = dict.fromkeys(chain.from_iterable(rows), pl.String)
        if len(names) > tables.MAX_FIELDS:
            raise LimitError(f"the rows of one request may name {tables.MAX_FIELDS:,} attributes")
        yield _cleaned(pl.DataFrame(rows, names))
    if request.table:
        yield _cleaned(from_arrow(request.table))


def _cleaned(table: pl.DataFrame) -> pl.DataFrame:
    for name, kind in table.schema.items():
        if not (kind.is_integer() if name == tables.ROW else kind in (pl.String, pl.Null)):
            raise BadInputError(f"the column {name} must be text, not {kind}")
    return table.with_columns(pl.exclude(tables.ROW).cast(pl.String).str.strip_chars().replace("", None))
