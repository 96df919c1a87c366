"""The typed client of the taxonomy service. It meets ports.taxonomy.TaxonomyService."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from aislemap.formats.arguments import many
from aislemap.ports.taxonomy import (
    TARGETS_A_PATH,
    Correction,
    Explanation,
    Label,
    Mapping,
    MappingPage,
    MappingQuery,
    Method,
    PathLabel,
    PathMatch,
    Placement,
    Rebuild,
    Revision,
    StorePath,
)
from aislemap.progress import Progress, unwatched
from aislemap.rpc.client import ServiceClient
from aislemap.rpc.messages import batches, from_message, from_messages, to_message
from aislemap.rpc.status import from_failure
from aislemap.settings import Settings
from aislemap.v1 import taxonomy_pb2 as pb
from aislemap.v1.taxonomy_pb2_grpc import TaxonomyServiceStub

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_BATCH = 1_000


class TaxonomyClient(ServiceClient[TaxonomyServiceStub]):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "taxonomy", TaxonomyServiceStub)

    def add_paths(self, paths: Sequence[StorePath], base: str = "", progress: Progress = unwatched) -> list[PathLabel]:
        parts = list(batches(paths, lambda path: len(msgspec.json.encode(path)))) or [[]]
        requests = (to_message({"paths": part, "base": base}, pb.AddPathsRequest) for part in parts)
        return from_messages(self._run_job(self._stub.AddPaths, requests, pb.AddedPaths, progress).labels, PathLabel)

    def look_up(self, paths: Sequence[StorePath]) -> list[PathLabel | None]:
        labels: list[PathLabel | None] = []
        for start in range(0, len(paths), _BATCH):
            named = [pb.StorePath(store=path.store, category=path.category) for path in paths[start : start + _BATCH]]
            for outcome in self._stub.LookUpPaths(pb.LookUpPathsRequest(paths=named)).outcomes:
                if outcome.failure.reason not in ("", "NOT_FOUND"):
                    raise from_failure(outcome.failure)
                labels.append(from_message(outcome.label, PathLabel) if outcome.HasField("label") else None)
        return labels

    def labels(self) -> list[Label]:
        parts = self._stub.ListLabels(pb.ListLabelsRequest())
        return [label for part in parts for label in from_messages(part.labels, Label)]

    def embed_titles(self, titles: Sequence[str]) -> "NDArray[np.float32]":
        import numpy as np

        titles = many(titles, "titles")
        requests = (pb.EmbedTitlesRequest(titles=titles[at : at + _BATCH]) for at in range(0, len(titles), _BATCH))
        vectors = b"".join(self._stub.EmbedTitles(request).vectors for request in requests)
        return np.frombuffer(vectors, "<f2").reshape(len(titles), -1 if titles else 0).astype(np.float32)

    def place(self, texts: Sequence[str]) -> list[Placement]:
        placements, texts = [], many(texts, "texts")
        for start in range(0, len(texts), _BATCH):
            for outcome in self._stub.PlaceTexts(pb.PlaceTextsRequest(texts=texts[start : start + _BATCH])).outcomes:
                if outcome.HasField("failure"):
                    raise from_failure(outcome.failure)
                placements.append(from_message(outcome.placement, Placement))
        return placements

    def map_paths(
        self,
        sources: Sequence[str],
        targets: Sequence[str] = (),
        top: int = TARGETS_A_PATH,
        method: Method = "blend",
        progress: Progress = unwatched,
    ) -> list[PathMatch]:
        requests = [to_message({"top": top, "method": method}, pb.MapPathsRequest)]
        requests += [pb.MapPathsRequest(sources=part) for part in batches(many(sources, "sources"), len)]
        requests += [pb.MapPathsRequest(targets=part) for part in batches(many(targets, "targets"), len)]
        return from_messages(self._run_job(self._stub.MapPaths, requests, pb.MappedPaths, progress).matches, PathMatch)

    def explain(self, category: str, store: str = "") -> Explanation:
        return from_message(self._stub.ExplainPath(pb.ExplainPathRequest(category=category, store=store)), Explanation)

    def mappings(self, doubtful: bool = False, store: str = "", limit: int = 0) -> list[Mapping]:
        parts = self._stub.ListMappings(pb.ListMappingsRequest(doubtful=doubtful, store=store, limit=limit))
        return [mapping for part in parts for mapping in from_messages(part.mappings, Mapping)]

    def search_mappings(self, query: MappingQuery) -> MappingPage:
        responses = self._stub.SearchMappings(to_message(query, pb.SearchMappingsRequest))
        parts = from_messages(responses, MappingPage)
        return msgspec.structs.replace(parts[0], mappings=[mapping for part in parts for mapping in part.mappings])

    def find_labels(self, text: str, limit: int = 0) -> list[Label]:
        parts = self._stub.FindLabels(pb.FindLabelsRequest(text=text, limit=limit))
        return [label for part in parts for label in from_messages(part.labels, Label)]

    def undo(self, version: int) -> Revision:
        request = pb.UndoOverrideRequest(version=version)
        return from_message(self._run_job(self._stub.UndoOverride, request, pb.TreeRevision), Revision)

    def override(self, corrections: Sequence[Correction]) -> Revision:
        request = to_message({"corrections": corrections}, pb.OverrideLabelsRequest)
        return from_message(self._run_job(self._stub.OverrideLabels, request, pb.TreeRevision), Revision)

    def rebuild(self, request: Rebuild, progress: Progress = unwatched) -> Revision:
        message = to_message(request, pb.RebuildTreeRequest)
        return from_message(self._run_job(self._stub.RebuildTree, message, pb.TreeRevision, progress), Revision)

    def revisions(self, after: int = 0) -> list[Revision]:
        parts = self._stub.ListRevisions(pb.ListRevisionsRequest(after=after))
        return [from_message(part.revision, Revision) for part in parts]
