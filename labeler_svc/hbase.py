"""Items in HBase: a table for each store, and a row for each item.

| Cell              | Value                                                                                        |
|-------------------|----------------------------------------------------------------------------------------------|
| `label:standard`  | The standard label, for other readers of the table.                                          |
| `label:record`    | A JSON array of FOUND_SCHEMA, less a harmless verdict. A look-up's cost is per cell.         |
| `item:attributes` | A JSON object, in a family of its own so that look-ups never load it.                        |

Thrift gives some 100,000 rows a second, so each change also leaves a snapshot in the file store. It is read only while
HBase has the revision that it was made for.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import TypeVar

import msgspec
import polars as pl

from aislemap.batching import grouped
from aislemap.errors import LimitError
from aislemap.ports.labeler import FOUND_SCHEMA, STORED_SCHEMA, CodedLabels, FoundRow
from aislemap.settings import Settings
from aislemap.storage.hbase import Cells, HBase
from labeler_svc.draft import Draft
from labeler_svc.hbase_revisions import StoreRevisions
from labeler_svc.segments import ABSENT, Rows, merged
from labeler_svc.snapshot import Snapshot
from labeler_svc.snapshot_files import SnapshotFiles
from labeler_svc.storage import Items, NewDraft

T = TypeVar("T")
STANDARD, RECORD, ATTRIBUTES = b"label:standard", b"label:record", b"item:attributes"
MAX_ROW_BYTES = 1 << 20
_SCAN_ROWS = 100_000


class _Record(msgspec.Struct, array_like=True, omit_defaults=True):
    category: str
    label_id: str
    label: str
    taxonomy_version: int
    sensitive: str = ""


_decode = msgspec.json.Decoder(_Record).decode


def table_of(store: str) -> str:
    return f"store_{store}"


class HBaseStorage:
    def __init__(self, settings: Settings, hbase: HBase) -> None:
        self.files = SnapshotFiles(settings, "catalog-snapshots")
        self._hbase, self._revisions = hbase, StoreRevisions(hbase)

    def revisions(self) -> dict[str, str]:
        return self._revisions.all()

    def read(self, store: str, use: Callable[[Items], T]) -> T:
        revision = self._revisions.of(store)
        if revision is None:
            return use(Snapshot())

        def chosen(snapshot: Snapshot) -> Items:
            size = sum(segment.named.rows for segment in snapshot.segments)
            if snapshot.revision == revision and size <= self._hbase.settings.cache_items:
                return snapshot
            return _Table(self._hbase, store, is_judged=bool(snapshot.judged_by))

        return self.files.read(store, lambda snapshot: use(chosen(snapshot)))

    def draft(self, store: str, new_draft: NewDraft) -> Draft:
        snapshot, revision = self.files.read(store, lambda snapshot: snapshot), self._revisions.of(store)
        if snapshot.revision != (revision or ""):  # as after a writer died
            copy = new_draft(Snapshot(links=snapshot.links))
            for items in _Table(self._hbase, store).items() if revision else ():
                copy.restore(items)
            snapshot = copy.finished(self._revisions.renew(store) if revision else "")
        return new_draft(snapshot)

    def commit(self, drafts: Mapping[str, Draft]) -> None:
        for store, draft in drafts.items():
            _check_sizes(store, draft)
        self.files.publish({store: self._written(store, draft) for store, draft in drafts.items()})

    def _written(self, store: str, draft: Draft) -> Snapshot:
        """The revision changes before the rows do, so that nobody reads the old snapshot, and again after them."""
        snapshot = draft.finished(self._revisions.of(store) or "")
        if draft.changes_items:
            self._hbase.ensure_table(table_of(store), {"label": {}, "item": {}})
            self._revisions.renew(store)
            labels = [{STANDARD: row[2].encode(), RECORD: _encoded(row)} for row in snapshot.labels]
            for rows in merged(draft.changes):
                self._hbase.delete(table_of(store), rows.ids[rows.codes == ABSENT].tolist())
                self._hbase.put(table_of(store), _cells(rows.where(rows.codes != ABSENT), labels))
            snapshot.revision = self._revisions.renew(store)
        if snapshot.revision and not snapshot.segments:
            self._revisions.forget(store)
        return snapshot


class _Table:
    """A store's items, straight from HBase."""

    def __init__(self, hbase: HBase, store: str, is_judged: bool = False) -> None:
        self._hbase, self._name, self.is_judged = hbase, table_of(store), is_judged

    def coded(self, item_ids: pl.Series) -> CodedLabels:
        return _labels(self._cells_of(item_ids.fill_null("").to_list(), RECORD))

    def rows_of(self, item_ids: Sequence[str]) -> list[FoundRow | None]:
        return [_row(record) if record else None for record in self._cells_of(item_ids, RECORD)]

    def attributes_of(self, item_ids: pl.Series) -> pl.Series:
        return pl.Series("attributes", self._cells_of(item_ids.to_list(), ATTRIBUTES), pl.Binary).cast(pl.String)

    def items(self) -> Iterator[pl.DataFrame]:
        for pages in grouped(self._hbase.scan(self._name, [RECORD, ATTRIBUTES]), len, _SCAN_ROWS):
            keys, rows = zip(*chain.from_iterable(pages), strict=True)
            labels = _labels([cells[RECORD] for cells in rows]).expanded()
            items = labels.with_columns(
                item_id=pl.Series(keys, dtype=pl.Binary),
                attributes=pl.Series([cells.get(ATTRIBUTES) or None for cells in rows], dtype=pl.Binary),
            )
            yield items.select(STORED_SCHEMA.names()).cast(STORED_SCHEMA)

    def _cells_of(self, item_ids: Sequence[str], column: bytes) -> list[bytes | None]:
        keys = [item_id.encode() for item_id in item_ids]
        rows = self._hbase.rows(self._name, sorted(set(keys)), [column])  # in key order, HBase reads each block once
        return [rows.get(key, {}).get(column) or None for key in keys]


def _check_sizes(store: str, draft: Draft) -> None:
    for rows in merged(draft.changes):
        if (rows.attributes.str.len_bytes() >= MAX_ROW_BYTES).any():
            raise LimitError(f"an item of {store} has over {MAX_ROW_BYTES:,} bytes, too many for a row of HBase")


def _cells(rows: Rows, labels: Sequence[Cells]) -> Iterator[tuple[bytes, Cells]]:
    for key, code, attributes in zip(rows.ids.tolist(), rows.codes.tolist(), rows.attributes, strict=True):
        yield key, labels[code] if attributes is None else {**labels[code], ATTRIBUTES: attributes.encode()}


def _encoded(row: FoundRow) -> bytes:
    return msgspec.json.encode(_Record(*row))


def _row(record: bytes) -> FoundRow:
    return msgspec.structs.astuple(_decode(record))


def _labels(records: Sequence[bytes | None]) -> CodedLabels:
    positions = {record: position for position, record in enumerate(dict.fromkeys(records))}
    rows = [_row(record) if record else (None,) * len(FOUND_SCHEMA) for record in positions]
    distinct = pl.DataFrame(rows, schema=FOUND_SCHEMA, orient="row")
    return CodedLabels(distinct, pl.Series([positions[record] for record in records], dtype=pl.UInt32))
