"""The labeler on HBase: a table for each store, and a row for each item.

| Cell              | Value                                                                             |
|-------------------|-----------------------------------------------------------------------------------|
| `label:standard`  | The standard label, for other readers of the table.                               |
| `label:record`    | A JSON array of LABEL_SCHEMA. A look-up's cost is per cell, so it reads only this. |
| `item:attributes` | A JSON object, in a family of its own so that look-ups never load it.             |
"""

import hashlib
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
import polars as pl

from aislemap.errors import LimitError
from aislemap.ports.labeler import ITEM_SCHEMA, LABEL_SCHEMA, Upserted
from aislemap.ports.taxonomy import PathLabel
from aislemap.storage import filesystem
from aislemap.storage.hbase import Cells, HBase
from labeler_svc.checks import check_store, checked_items
from labeler_svc.hbase_revisions import StoreRevisions

STANDARD, RECORD, ATTRIBUTES = b"label:standard", b"label:record", b"item:attributes"
MAX_ROW_BYTES = 1 << 20
BATCH_ROWS = 20_000

_Label = tuple[str | None, str | None, str | None, int | None]
_decode = msgspec.json.Decoder(_Label).decode
_UNKNOWN = msgspec.json.encode([None] * len(LABEL_SCHEMA))


class HBaseLabeler:
    def __init__(self, hbase: HBase, write_lock: Path) -> None:
        self._hbase = hbase
        self._write_lock = write_lock  # writers read before they write
        self._revisions = StoreRevisions(hbase)
        self._cache = _RecordCache(hbase.settings.cache_items)

    def look_up(self, store: str, item_ids: pl.Series) -> pl.DataFrame:
        check_store(store)
        revision = self._revisions.of(store)
        if revision is None:
            return LABEL_SCHEMA.to_frame().clear(len(item_ids))
        keys = item_ids.cast(pl.String).fill_null("").cast(pl.Binary).to_list()
        records = self._cache.get(store, revision, keys)
        # In key order, HBase reads each block once.
        if missing := sorted(set(keys).difference(records)):
            rows = self._hbase.rows(table_of(store), missing, [RECORD])
            shared: dict[bytes, bytes] = {}  # many items have the same record
            fetched = dict.fromkeys(missing, _UNKNOWN)
            fetched.update((key, shared.setdefault(cells[RECORD], cells[RECORD])) for key, cells in rows.items())
            self._cache.add(store, revision, fetched)
            records.update(fetched)
        return _labels([records[key] for key in keys])

    def upsert(self, store: str, items: pl.DataFrame) -> Upserted:
        items = checked_items(store, items)
        if items.select((pl.sum_horizontal(pl.col(pl.String).str.len_bytes()) > MAX_ROW_BYTES).any()).item():
            raise LimitError(f"an item of {store} has over {MAX_ROW_BYTES:,} bytes, too many for a row of HBase")
        counts = Upserted()
        if items.is_empty():
            return counts
        with filesystem.locked(self._write_lock):
            if self._revisions.of(store) is None:
                self._hbase.ensure_table(table_of(store), {"label": {}, "item": {}})
            for batch in items.iter_slices(BATCH_ROWS):
                counts += self._upsert_batch(store, batch)
        return counts

    def relabel(self, labels: Iterable[PathLabel]) -> int:
        by_store: dict[str, dict[str | None, _Label]] = defaultdict(dict)
        for new in labels:
            by_store[new.store][new.category] = (new.category, new.label_id, new.label, new.taxonomy_version)
        changed = 0
        with filesystem.locked(self._write_lock):
            for store in by_store.keys() & self.stores():
                for page in self._hbase.scan(table_of(store), [RECORD]):
                    stored = ((key, _decode(cells[RECORD])) for key, cells in page)
                    wanted = ((key, old, by_store[store].get(old[0], old)) for key, old in stored)
                    rows = [(key, _cells(label)) for key, old, label in wanted if _differ(old, label)]
                    self._write(store, rows)
                    changed += len(rows)
        return changed

    def items(self, store: str) -> Iterator[pl.DataFrame]:
        check_store(store)
        if self._revisions.of(store) is None:
            return
        for page in self._hbase.scan(table_of(store), [RECORD, ATTRIBUTES]):
            yield (
                _labels([cells[RECORD] for _, cells in page])
                .with_columns(
                    item_id=pl.Series([key for key, _ in page], dtype=pl.Binary),
                    attributes=pl.Series([cells.get(ATTRIBUTES) for _, cells in page], dtype=pl.Binary),
                )
                .select(ITEM_SCHEMA.names())
                .cast(ITEM_SCHEMA)
            )

    def stores(self) -> list[str]:
        return sorted(self._revisions.all())

    def revision(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self._revisions.all())).hexdigest()

    def _upsert_batch(self, store: str, batch: pl.DataFrame) -> Upserted:
        keys = batch["item_id"].cast(pl.Binary).to_list()
        stored = self._hbase.rows(table_of(store), keys, [RECORD, ATTRIBUTES])
        rows = []
        labels = batch.select(LABEL_SCHEMA.names()).iter_rows()
        for key, label, attributes in zip(keys, labels, batch["attributes"].cast(pl.Binary), strict=True):
            old = stored.get(key, {})
            cells = _cells(label) if _differ(_decode(old.get(RECORD, _UNKNOWN)), label) else {}
            if attributes not in (None, old.get(ATTRIBUTES)):
                cells[ATTRIBUTES] = attributes
            if cells:
                rows.append((key, cells))
        self._write(store, rows)
        added = len(keys) - len(stored)
        return Upserted(added, len(rows) - added, len(keys) - len(rows))

    def _write(self, store: str, rows: Sequence[tuple[bytes, Cells]]) -> None:
        if rows:
            with self._revisions.changing(store):
                self._hbase.put(table_of(store), rows)


def table_of(store: str) -> str:
    return f"store_{store}"


class _RecordCache:
    """Records by item, each store's valid for one revision. Once full, it starts again."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._stores: dict[str, tuple[str, dict[bytes, bytes]]] = {}
        self._lock = threading.Lock()

    def get(self, store: str, revision: str, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        held_revision, held = self._stores.get(store, ("", {}))
        return {key: held[key] for key in keys if key in held} if held_revision == revision else {}

    def add(self, store: str, revision: str, records: dict[bytes, bytes]) -> None:
        if len(records) > self._capacity:
            return
        with self._lock:
            if len(self) + len(records) > self._capacity:
                self._stores = {}
            if self._stores.get(store, ("", {}))[0] != revision:
                self._stores[store] = (revision, {})
            self._stores[store][1].update(records)

    def __len__(self) -> int:
        return sum(len(held) for _, held in self._stores.values())


def _differ(old: _Label, new: _Label) -> bool:
    """A newer taxonomy version alone is no change."""
    return old[:3] != new[:3]


def _cells(label: _Label) -> Cells:
    return {STANDARD: (label[2] or "").encode(), RECORD: msgspec.json.encode(label)}


def _labels(records: Sequence[bytes]) -> pl.DataFrame:
    positions = {record: position for position, record in enumerate(dict.fromkeys(records))}
    distinct = pl.DataFrame([_decode(record) for record in positions], schema=LABEL_SCHEMA, orient="row")
    return distinct[pl.Series([positions[record] for record in records], dtype=pl.UInt32)]
