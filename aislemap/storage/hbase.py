"""HBase through its Thrift server: a connection pool that outlasts idle closes and restarts, and chunked calls.

Every call here is safe to repeat. An outage raises UnavailableError; it never looks like a missing row.
"""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from aislemap.errors import StateError, UnavailableError
from aislemap.settings import Section, Settings

T = TypeVar("T")
Cells = dict[bytes, bytes]
"""A row's values by `family:qualifier`."""

CHUNK_ROWS = 2_000
CHUNKS_IN_FLIGHT = 3
CHUNK_BYTES = 1 << 20  # a framed transport refuses frames over 2 MB
MAX_KEY_BYTES = 32_767
# happybase's own defaults are three versions, no block cache and no Bloom filter.
_FAMILY_DEFAULTS = {"max_versions": 1, "block_cache_enabled": True, "bloom_filter_type": "ROW"}
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0


class HBaseSettings(Section, frozen=True):
    """`[hbase]`: the Thrift server. With no host, data stays in the home folder."""

    host: str = ""
    port: Annotated[int, msgspec.Meta(gt=0, lt=65536)] = 9090
    table_prefix: Annotated[str, msgspec.Meta(pattern=r"^(?!default:)([A-Za-z0-9_]+:)?[A-Za-z0-9]+\Z")] = "aislemap"
    transport: Literal["buffered", "framed"] = "buffered"
    protocol: Literal["binary", "compact"] = "binary"
    connections: Annotated[int, msgspec.Meta(gt=0)] = 8
    timeout_seconds: Annotated[float, msgspec.Meta(gt=0)] = 30
    retry_seconds: Annotated[float, msgspec.Meta(ge=0)] = 30
    cache_items: Annotated[int, msgspec.Meta(ge=0)] = 100_000_000  # larger stores are read from HBase, not a snapshot


def open_hbase(settings: Settings) -> "HBase | None":
    """The configured HBase, if any. Nothing connects before the first call."""
    section = settings.section("hbase", HBaseSettings)
    return HBase(section) if section.host else None


class HBase:
    """Threads may share one, and a forked child may go on using its parent's."""

    def __init__(self, settings: HBaseSettings) -> None:
        self.settings = settings
        # By process ID. A child keeps its parent's pool, as closing it would shut the parent's sockets.
        self._pools: dict[int, Any] = {}

    def call(self, work: Callable[[Any], T]) -> T:
        """Runs `work` on a happybase connection, again on a new one if that breaks: it must be safe to repeat."""
        import happybase
        from thriftpy2.thrift import TException
        from thriftpy2.transport import TTransportException

        give_up, pause = time.monotonic() + self.settings.retry_seconds, 0.0
        while True:
            try:
                with self._pool().connection(timeout=self.settings.timeout_seconds) as connection:
                    return work(connection)
            except (TTransportException, OSError, happybase.NoConnectionsAvailable) as error:
                if pause and time.monotonic() + pause > give_up:
                    raise UnavailableError(
                        f"{self} does not answer ({_cause(error)}): check that its Thrift server runs, "
                        "with the transport and protocol of the [hbase] settings"
                    ) from error
            except TException as error:
                # The Thrift server has already retried whatever could succeed.
                if _cause(error) == "TableNotFoundException":
                    raise StateError(f"{self} has lost a table that aislemap made: restore it") from error
                raise UnavailableError(f"{self} refused a call: {_cause(error)}") from error
            time.sleep(pause)  # none the first time: the server has most likely just closed an idle connection
            pause = min(2 * pause or _FIRST_PAUSE, _LONGEST_PAUSE)

    def has_table(self, table: str) -> bool:
        return self.call(lambda connection: table.encode() in connection.tables())

    def ensure_table(self, table: str, families: Mapping[str, Mapping[str, object]]) -> None:
        """Makes the table, with happybase's options for each column family, unless it is there."""

        def create(connection: Any) -> None:
            from Hbase_thrift import AlreadyExists
            from Hbase_thrift import IOError as ServerError

            try:
                connection.create_table(table, {name: _FAMILY_DEFAULTS | dict(own) for name, own in families.items()})
            except (AlreadyExists, ServerError):
                if table.encode() not in connection.tables():  # else another process made it first
                    raise

        if not self.has_table(table):
            self.call(create)
        self.await_table(table)

    def await_table(self, table: str) -> None:
        """A table is listed while it is still being made."""
        give_up = time.monotonic() + self.settings.timeout_seconds
        while not self.call(lambda connection: connection.is_table_enabled(table)):
            if time.monotonic() > give_up:
                raise UnavailableError(f"the table {self.settings.table_prefix}_{table} is disabled in {self}")
            time.sleep(_FIRST_PAUSE)

    def rows(self, table: str, keys: Iterable[bytes], columns: Sequence[bytes] | None = None) -> dict[bytes, Cells]:
        """The rows that exist among `keys`, by multi-gets."""
        wanted = None if columns is None else list(columns)

        def fetch(chunk: list[bytes]) -> list[tuple[bytes, Cells]]:
            return self.call(lambda connection: list(connection.table(table).rows(chunk, wanted)))

        chunks = list(_chunks((key for key in keys if 0 < len(key) <= MAX_KEY_BYTES), len))
        if len(chunks) == 1:
            return dict(fetch(chunks[0]))
        # The servers work on some chunks while this process decodes another.
        with ThreadPoolExecutor(min(CHUNKS_IN_FLIGHT, self.settings.connections)) as threads:
            return dict(chain.from_iterable(threads.map(fetch, chunks)))

    def put(self, table: str, rows: Iterable[tuple[bytes, Cells]]) -> None:
        """Writes the cells, and leaves a row's other cells alone. Each row is atomic; the whole is not."""

        def size(row: tuple[bytes, Cells]) -> int:
            return len(row[0]) + sum(len(value) + 64 for value in row[1].values())

        for chunk in _chunks(rows, size):
            self._mutate(table, chunk, lambda batch, row: batch.put(*row))

    def delete(self, table: str, keys: Iterable[bytes], columns: Sequence[bytes] | None = None) -> None:
        """Hides the rows, or some of their cells. The bytes leave HBase's files at the next major compaction."""
        for chunk in _chunks(keys, lambda key: len(key) + 64):
            self._mutate(table, chunk, lambda batch, key: batch.delete(key, columns))

    def scan(
        self, table: str, columns: Sequence[bytes] | None = None, prefix: bytes = b"", page_rows: int = CHUNK_ROWS
    ) -> Iterator[list[tuple[bytes, Cells]]]:
        """The rows in key order, a page at a time. No scanner stays open between pages, so none can expire."""
        from happybase.util import bytes_increment

        options = {"row_stop": bytes_increment(prefix), "columns": columns, "batch_size": page_rows, "limit": page_rows}
        start = prefix
        while page := self.call(lambda connection: list(connection.table(table).scan(start, **options))):  # noqa: B023
            yield page
            if len(page) < page_rows:
                return
            start = page[-1][0] + b"\0"

    def __str__(self) -> str:
        return f"HBase at {self.settings.host}:{self.settings.port}"

    def _mutate(self, table: str, chunk: list[T], add: Callable[[Any, T], None]) -> None:
        def send(connection: Any) -> None:
            batch = connection.table(table).batch()
            for change in chunk:
                add(batch, change)
            batch.send()

        self.call(send)

    def _pool(self) -> Any:
        import happybase

        if os.getpid() not in self._pools:
            self._pools[os.getpid()] = happybase.ConnectionPool(
                self.settings.connections,
                host=self.settings.host,
                port=self.settings.port,
                timeout=int(self.settings.timeout_seconds * 1000),
                table_prefix=self.settings.table_prefix,
                transport=self.settings.transport,
                protocol=self.settings.protocol,
            )
        return self._pools[os.getpid()]


def _chunks(values: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    remaining = iter(values)
    while chunk := list(islice(remaining, CHUNK_ROWS)):
        yield from _halved(chunk, size)


def _halved(chunk: list[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    if len(chunk) == 1 or sum(map(size, chunk)) <= CHUNK_BYTES:
        yield chunk
    else:
        yield from _halved(chunk[: len(chunk) // 2], size)
        yield from _halved(chunk[len(chunk) // 2 :], size)


def _cause(error: Exception) -> str:
    """The server sends a Java stack trace, which may quote a row's key: only the exception's name is kept."""
    message = getattr(error, "message", None) or str(error)
    if isinstance(message, bytes):
        return message.decode(errors="replace").partition(":")[0].rpartition(".")[2]
    return str(message)
