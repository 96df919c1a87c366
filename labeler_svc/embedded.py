"""The labeler in this process, whichever storage holds the items."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import msgspec
import polars as pl

from aislemap.formats.arguments import text_column
from aislemap.ports.labeler import CodedLabels, FoundRow, Texts, Upserted
from aislemap.ports.taxonomy import PathLabel
from aislemap.privacy.sensitive import current_sensitivity
from aislemap.settings import Settings
from aislemap.storage.locks import Locks
from labeler_svc.checks import check_store
from labeler_svc.draft import Draft
from labeler_svc.read_leases import ReadLeases, wait_out
from labeler_svc.segments import as_texts
from labeler_svc.storage import Items, NewDraft, Storage

T = TypeVar("T")


class Drafts:
    def __init__(self, storage: Storage, new_draft: NewDraft) -> None:
        self._storage, self._new_draft = storage, new_draft
        self.by_store: dict[str, Draft] = {}

    def of(self, store: str) -> Draft:
        check_store(store)
        if store not in self.by_store:
            self.by_store[store] = self._storage.draft(store, self._new_draft)
        return self.by_store[store]


class EmbeddedLabeler:
    def __init__(self, settings: Settings, storage: Storage) -> None:
        self._settings, self._storage = settings, storage
        self._leases = ReadLeases(lambda store: self._read(store, lambda items: items))

    def look_up(self, store: str, item_ids: Texts) -> pl.DataFrame:
        return self.coded(store, item_ids).expanded()

    def coded(self, store: str, item_ids: Texts) -> CodedLabels:
        item_ids = text_column(item_ids, "item_ids")
        return self._read(store, lambda items: items.coded(item_ids))

    def rows_of(self, store: str, item_ids: Sequence[str]) -> list[FoundRow | None]:
        return self._leases.items(store).rows_of(item_ids)

    def attributes_of(self, store: str, item_ids: pl.Series) -> pl.Series:
        return self._read(store, lambda items: items.attributes_of(item_ids))

    def look_up_links(self, store: str, keys: Texts) -> pl.DataFrame:
        keys = text_column(keys, "keys")
        item_ids = as_texts(self._storage.files.read(store, lambda snapshot: snapshot.links.find(keys)))
        found = self.look_up(store, item_ids)
        return item_ids.set(found["label"].is_null(), None).to_frame().hstack(found)

    def items(self, store: str) -> Iterator[pl.DataFrame]:
        return self._read(store, lambda items: items.items())

    def stores(self) -> list[str]:
        return sorted(self._storage.revisions())

    def revision(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self._storage.revisions(), order="sorted")).hexdigest()

    @contextmanager
    def editing(self) -> Iterator[Drafts]:
        with Locks(self._settings).held("catalog", "a change to the catalogue"):
            sensitivity, scratch = current_sensitivity(self._settings), self._settings.folder("scratch")
            drafts = Drafts(self._storage, partial(Draft, sensitivity=sensitivity, scratch=scratch))
            yield drafts
            self._storage.commit(drafts.by_store)
        wait_out()

    def upsert(self, store: str, items: pl.DataFrame) -> Upserted:
        with self.editing() as drafts:
            return drafts.of(store).upsert(items)

    def remove(self, store: str, item_ids: Texts) -> int:
        with self.editing() as drafts:
            return drafts.of(store).remove(text_column(item_ids, "item_ids"))

    def relabel(self, labels: Iterable[PathLabel]) -> int:
        by_store = defaultdict[str, list[PathLabel]](list)
        for label in labels:
            by_store[label.store].append(label)
        with self.editing() as drafts:
            return sum(drafts.of(store).relabel(by_store[store]) for store in by_store.keys() & self.stores())

    def rejudge(self) -> int:
        if not self._unjudged():
            return 0
        with self.editing() as drafts:
            return sum(drafts.of(store).rejudge() for store in self._unjudged())

    def take_over(self, source: "EmbeddedLabeler") -> None:
        """Makes this catalogue the same as one in another storage, links and all."""
        with self.editing() as drafts:
            for store in self.stores():
                for item_ids in drafts.of(store).item_ids():
                    drafts.of(store).remove(item_ids.filter(source.look_up(store, item_ids)["label"].is_null()))
            for store in source.stores():
                for items in source.items(store):
                    drafts.of(store).upsert(items)
                drafts.of(store).links = source._storage.files.read(store, lambda snapshot: snapshot.links)

    def _unjudged(self) -> list[str]:
        """The stores that have no snapshot of their present items under today's rules."""
        fingerprint = current_sensitivity(self._settings).fingerprint
        judged = {store: (held.revision, held.judged_by) for store, held in self._storage.files.manifests().items()}
        return [store for store, now in self._storage.revisions().items() if judged.get(store) != (now, fingerprint)]

    def _read(self, store: str, use: Callable[[Items], T]) -> T:
        check_store(store)
        if answers := self._storage.read(store, lambda items: [use(items)] if items.is_judged else []):
            return answers[0]
        self.rejudge()
        return self._storage.read(store, use)
