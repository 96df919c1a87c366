"""The table that lists the stores in HBase, and tells every process when a store's items change.

A writer changes the store's token and leaves a mark before it writes, and changes the token and takes the mark away
afterwards. So whatever was read under a token with no mark stays true for as long as that is what a reader sees.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from aislemap.storage import filesystem
from aislemap.storage.hbase import Cells, HBase

FORMAT = 1
_TABLE = "stores"
_TOKEN, _FORMAT = b"state:token", b"state:format"
_MARK_SECONDS = 3600  # the mark of a writer that died expires; until then, readers only lose their cache


class StoreRevisions:
    def __init__(self, hbase: HBase) -> None:
        self._hbase = hbase
        self._seen = False

    def of(self, store: str) -> str | None:
        """The store's token, or None if it has no items. While a writer is at work, no two calls agree."""
        rows = self._hbase.rows(_TABLE, [store.encode()]) if self._exists() else {}
        return self._token(rows[store.encode()]) if rows else None

    def all(self) -> dict[str, str]:
        pages = self._hbase.scan(_TABLE) if self._exists() else ()
        return {store.decode(): self._token(cells) for page in pages for store, cells in page}

    @contextmanager
    def changing(self, store: str) -> Iterator[None]:
        """Brackets one batch of writes. After a failure the mark stays, since a write may still be on its way."""
        if not self._exists():
            self._hbase.ensure_table(_TABLE, {"state": {}, "writer": {"time_to_live": _MARK_SECONDS}})
        key, mark = store.encode(), b"writer:" + _random()
        self._hbase.put(_TABLE, [(key, {_TOKEN: _random(), _FORMAT: b"%d" % FORMAT, mark: b"1"})])
        yield
        self._hbase.put(_TABLE, [(key, {_TOKEN: _random()})])
        self._hbase.delete(_TABLE, [key], [mark])

    def _exists(self) -> bool:
        if not self._seen and self._hbase.has_table(_TABLE):
            self._hbase.await_table(_TABLE)
            self._seen = True
        return self._seen

    def _token(self, cells: Cells) -> str:
        filesystem.check_format(f"the catalogue in {self._hbase}", int(cells[_FORMAT]), FORMAT)
        is_changing = any(column.startswith(b"writer:") for column in cells)
        return (_random() if is_changing else cells[_TOKEN]).decode()


def _random() -> bytes:
    return os.urandom(12).hex().encode()
