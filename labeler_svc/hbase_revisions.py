"""The table that lists the stores in HBase, each with a token that changes whenever its items do."""

from aislemap.storage import filesystem
from aislemap.storage.hbase import Cells, HBase
from labeler_svc.storage import new_revision

FORMAT = 2  # 1 is the same, but no record has a verdict
_TABLE = "stores"
_TOKEN, _FORMAT = b"state:token", b"state:format"


class StoreRevisions:
    def __init__(self, hbase: HBase) -> None:
        self._hbase = hbase
        self._seen = False

    def of(self, store: str) -> str | None:
        """None if the store has no items."""
        rows = self._hbase.rows(_TABLE, [store.encode()]) if self._exists() else {}
        return self._token(rows[store.encode()]) if rows else None

    def all(self) -> dict[str, str]:
        pages = self._hbase.scan(_TABLE) if self._exists() else ()
        return {store.decode(): self._token(cells) for page in pages for store, cells in page}

    def renew(self, store: str) -> str:
        if not self._exists():
            self._hbase.ensure_table(_TABLE, {"state": {}})
        token = new_revision()
        self._hbase.put(_TABLE, [(store.encode(), {_TOKEN: token.encode(), _FORMAT: b"%d" % FORMAT})])
        return token

    def forget(self, store: str) -> None:
        self._hbase.delete(_TABLE, [store.encode()])

    def _exists(self) -> bool:
        if not self._seen and self._hbase.has_table(_TABLE):
            self._hbase.await_table(_TABLE)
            self._seen = True
        return self._seen

    def _token(self, cells: Cells) -> str:
        filesystem.check_format(f"the catalogue in {self._hbase}", max(int(cells[_FORMAT]), FORMAT), FORMAT)
        return cells[_TOKEN].decode()
