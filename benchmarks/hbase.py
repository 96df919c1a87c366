"""The labeler on a real single-process HBase 2.6 and its Thrift server, which share the machine's cores with aislemap.
The catalogue has a million items. Look-ups are of distinct items in random order; their peer is the published design,
one get a record. `label` starts with nothing in memory, and reads the snapshot that the import left in the file store,
once HBase has confirmed its revision. Its peer reads the catalogue from a Parquet file.
"""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import polars as pl

from aislemap.settings import Settings
from aislemap.storage.hbase import open_hbase
from aislemap_app.wiring.labeler import open_labeler
from benchmarks.figures import Figure, duration, timed
from benchmarks.label import Bench
from labeler_svc.hbase import STANDARD, table_of

SCRIPT = Path(__file__).parents[1] / "tests/infra/servers/hbase.sh"
PORT = os.environ.get("TEST_HBASE_PORT", "19290")
SINGLE_GETS = 2_000


def run(data: Path, scratch: Path) -> Iterator[Figure]:
    bench = Bench(scratch)
    with real_hbase():
        imported = bench.import_catalog()
        yield Figure("`catalog import`, 1 million items", duration(imported))
        item_ids = pl.read_parquet(bench.catalog).filter(store="jd")["item_id"].shuffle(1)
        yield from look_ups(bench.base, item_ids)
        yield bench.compare("`label`, 10 million records, from a cold cache", bench.work / "dpi", ["ClickHouse"])
        bench.check_truth()


def look_ups(home: Path, item_ids: pl.Series) -> Iterator[Figure]:
    cached = open_labeler(Settings(home))
    uncached = open_labeler(Settings(home, {**os.environ, "AISLEMAP_HBASE_CACHE_ITEMS": "0"}))
    hbase = open_hbase(Settings(home))
    assert hbase and not uncached.look_up("jd", item_ids[:100_000])["label"].has_nulls()

    def one_get_a_record(connection) -> None:
        table = connection.table(table_of("jd"))
        for item_id in item_ids[:SINGLE_GETS]:
            assert table.row(item_id.encode(), [STANDARD])

    peer = SINGLE_GETS / timed(lambda: hbase.call(one_get_a_record), 3)
    for what, labeler, count in (
        (" in HBase", uncached, 10_000),
        (" in HBase", uncached, 100_000),
        (" in the snapshot", cached, 100_000),
    ):
        ours = count / timed(lambda: labeler.look_up("jd", item_ids[:count]), 2)  # noqa: B023
        yield Figure(f"{count:,} look-ups{what}", f"{ours:,.0f}/s", f"one get a record {peer:,.0f}/s", ours / peer)


@contextmanager
def real_hbase() -> Iterator[None]:
    variables = {"TEST_HBASE_PORT": PORT, "AISLEMAP_HBASE_HOST": "127.0.0.1", "AISLEMAP_HBASE_PORT": PORT}
    with mock.patch.dict(os.environ, variables):
        try:
            subprocess.run([SCRIPT, "start"], check=True)
            yield
        finally:
            subprocess.run([SCRIPT, "stop"], check=True)
