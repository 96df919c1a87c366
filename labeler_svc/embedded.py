"""The embedded label store: for each store, a small table of labels and a few sorted segments of items."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np
import polars as pl

from aislemap.errors import StateError
from aislemap.ports.labeler import LABEL_SCHEMA, Upserted
from aislemap.ports.taxonomy import PathLabel
from aislemap.storage import filesystem
from labeler_svc.checks import check_store, checked_items
from labeler_svc.segments import Rows, Segment, SegmentName, fixed_width, merged, write_segment

T = TypeVar("T")
_FORMAT = 1
_ABSENT = -1
_MERGE_RATIO = 3
_IDENTITY = ["category", "label_id", "label"]


class _Shelf(msgspec.Struct, frozen=True):
    labels: str = ""  # the file of (category, label_id, label, taxonomy_version) rows; an item's code is its row
    segments: tuple[SegmentName, ...] = ()  # oldest first


class _Manifest(msgspec.Struct, frozen=True):
    revision: str = "empty"
    stores: dict[str, _Shelf] = {}


class _Opened(NamedTuple):
    shelf: _Shelf
    labels: pl.DataFrame
    segments: list[Segment]

    def find(self, ids: np.ndarray, digests: np.ndarray | None = None) -> np.ndarray:
        """The codes of these sorted IDs. It also fills in their digests, if given room for them."""
        codes = np.full(len(ids), _ABSENT, np.int64)
        unfound = np.arange(len(ids))
        for segment in reversed(self.segments):
            found, at = segment.find(ids[unfound])
            codes[unfound[found]] = segment.codes[at]
            if digests is not None:
                digests[unfound[found]] = segment.digests[at]
            unfound = unfound[~found]
        return codes


class EmbeddedLabeler:
    """A write adds files and then swaps the manifest, so readers in any process see all of it or none."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._opened: dict[str, _Opened] = {}

    def look_up(self, store: str, item_ids: pl.Series) -> pl.DataFrame:
        check_store(store)
        opened = self._read(store, lambda opened: opened)
        lengths = item_ids.str.len_bytes()
        storable = ((lengths <= 64) & (lengths == item_ids.str.len_chars())).fill_null(False)
        item_ids = item_ids if storable.all() else item_ids.zip_with(storable, pl.Series([""]))
        order = item_ids.arg_sort().to_numpy()
        ids = fixed_width(item_ids)[order]
        is_first = np.append(True, ids[1:] != ids[:-1])[: len(ids)]
        codes = np.empty(len(ids), np.int64)
        codes[order] = opened.find(ids[is_first])[is_first.cumsum() - 1]
        # Code -1 picks the row of nulls at the end.
        return pl.concat([opened.labels, opened.labels.clear(1)], rechunk=True)[codes]

    def upsert(self, store: str, items: pl.DataFrame) -> Upserted:
        items = checked_items(store, items)
        with filesystem.locked(self._folder / "lock"):
            opened = self._read(store, lambda opened: opened)
            given = items.select(LABEL_SCHEMA.names()).unique(_IDENTITY, maintain_order=True)
            labels = pl.concat([opened.labels, given.join(opened.labels, on=_IDENTITY, how="anti")])
            numbered = labels.with_row_index("code").with_columns(pl.col("code").min().over(_IDENTITY))
            first_of = numbered.unique(_IDENTITY).select("code", *_IDENTITY)
            codes = items.join(first_of, on=_IDENTITY, how="left", maintain_order="left")["code"].to_numpy()

            ids, old_digests = fixed_width(items["item_id"]), np.zeros(items.height, np.uint64)
            old_codes = opened.find(ids, old_digests)
            digests = _digests(items["attributes"], old_digests)
            added = old_codes == _ABSENT
            differs = added | (np.append(numbered["code"], _ABSENT)[old_codes] != codes) | (digests != old_digests)
            if differs.any():
                rows = Rows(ids[differs], codes[differs], digests[differs], items["attributes"].filter(differs))
                segments = self._compacted([*opened.shelf.segments, write_segment(self._folder, ids.itemsize, [rows])])
                name = opened.shelf.labels if labels.height == opened.labels.height else self._write_labels(labels)
                self._publish({store: _Shelf(name, segments)})
        return Upserted(int(added.sum()), int((differs & ~added).sum()), int((~differs).sum()))

    def relabel(self, labels: Iterable[PathLabel]) -> int:
        wanted = {(label.store, label.category): msgspec.structs.astuple(label)[1:] for label in labels}
        shelves, count = {}, 0
        with filesystem.locked(self._folder / "lock"):
            for store in {store for store, _ in wanted} & set(self.stores()):
                opened = self._read(store, lambda opened: opened)
                old = opened.labels.rows()
                new = [wanted.get((store, row[0]), row) for row in old]
                differs = np.array([before[:3] != after[:3] for before, after in zip(old, new, strict=True)])
                if differs.any():
                    count += sum(int(differs[rows.codes].sum()) for rows in merged(opened.segments))
                    rows = [after if moved else before for before, after, moved in zip(old, new, differs, strict=True)]
                    name = self._write_labels(pl.DataFrame(rows, LABEL_SCHEMA, orient="row"))
                    shelves[store] = _Shelf(name, opened.shelf.segments)
            if shelves:
                self._publish(shelves)
        return count

    def items(self, store: str) -> Iterator[pl.DataFrame]:
        check_store(store)
        labels, batches = self._read(store, lambda opened: (opened.labels, merged(opened.segments)))
        for rows in batches:
            item_ids = pl.Series("item_id", rows.ids.tolist(), pl.Binary).cast(pl.String)
            yield pl.DataFrame([item_ids, *labels[rows.codes], rows.attributes.alias("attributes")])

    def stores(self) -> list[str]:
        return sorted(self._manifest().stores)

    def revision(self) -> str:
        return self._manifest().revision

    def _manifest(self) -> _Manifest:
        path = self._folder / "manifest.json"
        return filesystem.read_json(path, _Manifest, _FORMAT) if path.exists() else _Manifest()

    def _read(self, store: str, use: Callable[[_Opened], T]) -> T:
        shelf = self._manifest().stores.get(store, _Shelf())
        try:
            opened = self._opened.get(store)
            if opened is None or opened.shelf != shelf:
                rows = filesystem.read_json(self._folder / shelf.labels, _LabelRows, _FORMAT) if shelf.labels else []
                segments = [Segment(self._folder, named) for named in shelf.segments]
                opened = _Opened(shelf, pl.DataFrame(rows, LABEL_SCHEMA, orient="row"), segments)
                if shelf.segments:
                    self._opened[store] = opened
            return use(opened)
        except (FileNotFoundError, ValueError) as error:
            # A writer deletes the files that it has merged.
            if self._manifest().stores.get(store) != shelf:
                return self._read(store, use)
            raise StateError(f"the catalogue in {self._folder} is damaged: {error}") from error

    def _compacted(self, names: list[SegmentName]) -> tuple[SegmentName, ...]:
        """Keeps each segment several times the size of the next, so that there are few to search."""
        kept = len(names) - 1
        while kept and names[kept - 1].rows < _MERGE_RATIO * sum(named.rows for named in names[kept:]):
            kept -= 1
        if kept == len(names) - 1:
            return tuple(names)
        batches = merged([Segment(self._folder, named) for named in names[kept:]])
        return (*names[:kept], write_segment(self._folder, max(named.width for named in names[kept:]), batches))

    def _write_labels(self, labels: pl.DataFrame) -> str:
        name = f"{os.urandom(8).hex()}.labels"
        filesystem.write_json(self._folder / name, labels.rows(), _FORMAT)
        return name

    def _publish(self, shelves: dict[str, _Shelf]) -> None:
        manifest = _Manifest(os.urandom(8).hex(), {**self._manifest().stores, **shelves})
        filesystem.write_json(self._folder / "manifest.json", manifest, _FORMAT)
        used = {"manifest.json", "lock"}
        for shelf in manifest.stores.values():
            used.update([shelf.labels], *(named.files() for named in shelf.segments))
        for path in self._folder.iterdir():
            if path.name not in used and not path.name.startswith(".nfs"):
                path.unlink()


_LabelRows = list[tuple[str, str, str, int]]


def _digests(attributes: pl.Series, old: np.ndarray) -> np.ndarray:
    digests = old.copy()
    texts = attributes.drop_nulls().cast(pl.Binary).to_list()
    hashed = b"".join([hashlib.blake2b(text, digest_size=8).digest() for text in texts])
    digests[attributes.is_not_null().to_numpy()] = np.frombuffer(hashed, "<u8")
    return digests
