"""The taxonomy over gRPC."""

from collections.abc import Callable, Iterator, Sized
from typing import TypeVar

import msgspec

from aislemap.errors import BadInputError, LimitError, NotFoundError
from aislemap.ports.taxonomy import TARGETS_A_PATH, Correction, MappingQuery, Method, Rebuild, StorePath
from aislemap.progress import Progress
from aislemap.rpc.calls import Context
from aislemap.rpc.config import MAX_BATCH_RECORDS, MAX_MESSAGE_BYTES
from aislemap.rpc.jobs import Jobs
from aislemap.rpc.messages import batches, from_message, from_messages, to_message
from aislemap.rpc.status import to_failure
from aislemap.v1 import taxonomy_pb2 as pb
from aislemap.v1.taxonomy_pb2_grpc import TaxonomyServiceServicer
from taxonomy_svc.names import levels_of, text_levels
from taxonomy_svc.service import EmbeddedTaxonomy

MAX_TEXTS = 1_000
MAX_UPLOAD_BYTES = 8 * MAX_MESSAGE_BYTES

Upload = TypeVar("Upload", pb.AddPathsRequest, pb.MapPathsRequest)


class _MapOptions(msgspec.Struct):
    top: int = TARGETS_A_PATH
    method: Method = "blend"


class TaxonomyServer(TaxonomyServiceServicer):
    def __init__(self, taxonomy: EmbeddedTaxonomy, jobs: Jobs) -> None:
        self._taxonomy, self._jobs = taxonomy, jobs

    def LookUpPaths(self, request: pb.LookUpPathsRequest, context: Context) -> pb.LookUpPathsResponse:
        _check_count(request.paths, MAX_BATCH_RECORDS)
        paths = from_messages(request.paths, StorePath)
        response = pb.LookUpPathsResponse()
        faults = [_fault(levels_of, path.category) for path in paths]
        labels = iter(self._taxonomy.look_up([path for path, fault in zip(paths, faults, strict=True) if not fault]))
        for fault in faults:
            if label := None if fault else next(labels):
                response.outcomes.add(label=to_message(label, pb.StorePathLabel))
            else:
                response.outcomes.add(failure=to_failure(fault or NotFoundError("the store has no such path")))
        return response

    def AddPaths(self, request_iterator: Iterator[pb.AddPathsRequest], context: Context) -> pb.AddPathsResponse:
        parts = _whole(request_iterator)
        paths = [path for part in parts for path in from_messages(part.paths, StorePath)]

        def work(progress: Progress) -> pb.AddedPaths:
            return to_message({"labels": self._taxonomy.add_paths(paths, parts[0].base, progress)}, pb.AddedPaths)

        return pb.AddPathsResponse(job=self._jobs.start(parts[0].request_id, work))

    def ListLabels(self, request: pb.ListLabelsRequest, context: Context) -> Iterator[pb.ListLabelsResponse]:
        for labels in batches(self._taxonomy.labels(), _size):
            yield to_message({"labels": labels}, pb.ListLabelsResponse)

    def PlaceTexts(self, request: pb.PlaceTextsRequest, context: Context) -> pb.PlaceTextsResponse:
        _check_count(request.texts, MAX_TEXTS)
        faults = [_fault(text_levels, text) for text in request.texts]
        placed = iter(
            self._taxonomy.place([text for text, fault in zip(request.texts, faults, strict=True) if not fault])
        )
        return pb.PlaceTextsResponse(
            outcomes=[
                pb.PlacementOutcome(failure=to_failure(fault))
                if fault
                else pb.PlacementOutcome(placement=to_message(next(placed), pb.TextPlacement))
                for fault in faults
            ]
        )

    def EmbedTitles(self, request: pb.EmbedTitlesRequest, context: Context) -> pb.EmbedTitlesResponse:
        _check_count(request.titles, MAX_TEXTS)
        return pb.EmbedTitlesResponse(vectors=self._taxonomy.embed_titles(request.titles).astype("<f2").tobytes())

    def MapPaths(self, request_iterator: Iterator[pb.MapPathsRequest], context: Context) -> pb.MapPathsResponse:
        parts = _whole(request_iterator)
        sources = [path for part in parts for path in part.sources]
        targets = [path for part in parts for path in part.targets]
        options = from_message(parts[0], _MapOptions)

        def work(progress: Progress) -> pb.MappedPaths:
            matches = self._taxonomy.map_paths(sources, targets, options.top, options.method, progress)
            return to_message({"matches": matches}, pb.MappedPaths)

        return pb.MapPathsResponse(job=self._jobs.start(parts[0].request_id, work))

    def ExplainPath(self, request: pb.ExplainPathRequest, context: Context) -> pb.ExplainPathResponse:
        return to_message(self._taxonomy.explain(request.category, request.store), pb.ExplainPathResponse)

    def ListMappings(self, request: pb.ListMappingsRequest, context: Context) -> Iterator[pb.ListMappingsResponse]:
        for mappings in batches(self._taxonomy.mappings(request.doubtful, request.store, request.limit), _size):
            yield to_message({"mappings": mappings}, pb.ListMappingsResponse)

    def SearchMappings(
        self, request: pb.SearchMappingsRequest, context: Context
    ) -> Iterator[pb.SearchMappingsResponse]:
        page = self._taxonomy.search_mappings(from_message(request, MappingQuery))
        for mappings in list(batches(page.mappings, _size)) or [[]]:
            yield to_message(msgspec.structs.replace(page, mappings=mappings), pb.SearchMappingsResponse)

    def FindLabels(self, request: pb.FindLabelsRequest, context: Context) -> Iterator[pb.FindLabelsResponse]:
        for labels in batches(self._taxonomy.find_labels(request.text, request.limit), _size):
            yield to_message({"labels": labels}, pb.FindLabelsResponse)

    def UndoOverride(self, request: pb.UndoOverrideRequest, context: Context) -> pb.UndoOverrideResponse:
        def work(progress: Progress) -> pb.TreeRevision:
            return to_message(self._taxonomy.undo(request.version), pb.TreeRevision)

        return pb.UndoOverrideResponse(job=self._jobs.start(request.request_id, work))

    def OverrideLabels(self, request: pb.OverrideLabelsRequest, context: Context) -> pb.OverrideLabelsResponse:
        corrections = from_messages(request.corrections, Correction)

        def work(progress: Progress) -> pb.TreeRevision:
            return to_message(self._taxonomy.override(corrections), pb.TreeRevision)

        return pb.OverrideLabelsResponse(job=self._jobs.start(request.request_id, work))

    def RebuildTree(self, request: pb.RebuildTreeRequest, context: Context) -> pb.RebuildTreeResponse:
        rebuild = from_message(request, Rebuild)

        def work(progress: Progress) -> pb.TreeRevision:
            return to_message(self._taxonomy.rebuild(rebuild, progress), pb.TreeRevision)

        return pb.RebuildTreeResponse(job=self._jobs.start(request.request_id, work))

    def ListRevisions(self, request: pb.ListRevisionsRequest, context: Context) -> Iterator[pb.ListRevisionsResponse]:
        for revision in self._taxonomy.revisions(request.after):
            yield to_message({"revision": revision}, pb.ListRevisionsResponse)


def _whole(upload: Iterator[Upload]) -> list[Upload]:
    parts, size = [], 0
    for part in upload:
        if (size := size + part.ByteSize() + 64) > MAX_UPLOAD_BYTES:
            raise LimitError(f"the paths come to more than {MAX_UPLOAD_BYTES >> 20} MiB")
        parts.append(part)
    if not parts:
        raise BadInputError("the stream of paths has no message")
    return parts


def _check_count(records: Sized, limit: int) -> None:
    if len(records) > limit:
        raise LimitError(f"the call has {len(records):,} records, and the limit is {limit:,}")


def _fault(parse: Callable[[str], object], text: str) -> BadInputError | None:
    try:
        parse(text)
    except BadInputError as error:
        return error
    return None


def _size(record: msgspec.Struct) -> int:
    return len(msgspec.json.encode(record))
