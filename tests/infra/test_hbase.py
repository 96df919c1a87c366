"""The pool, and what the labeler does on HBase beyond the contract."""

import multiprocessing
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import polars as pl
import pytest
from hypothesis import HealthCheck, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from aislemap.errors import LimitError, StateError, UnavailableError
from aislemap.ports.labeler import ITEM_SCHEMA
from aislemap.ports.taxonomy import PathLabel
from aislemap.settings import Settings
from aislemap.storage.hbase import CHUNK_ROWS, HBase, open_hbase
from aislemap_app.wiring.catalog import copy_catalog
from aislemap_app.wiring.labeler import embedded_labeler
from labeler_svc.embedded import EmbeddedLabeler
from labeler_svc.hbase import HBaseStorage, table_of
from tests.infra.fixtures import hbase_environment  # noqa: F401
from tests.infra.servers.storage import free_ports

pytestmark = pytest.mark.hbase
SCRIPT = Path(__file__).parent / "servers" / "hbase.sh"


@pytest.fixture
def hbase(hbase_environment):  # noqa: F811
    return open_hbase(Settings())


@pytest.fixture
def labeler_with(hbase):
    """Each labeler has its own pool and open files, as a replica does."""

    def labeler(**changes):
        settings = Settings()
        return EmbeddedLabeler(
            settings, HBaseStorage(settings, HBase(msgspec.structs.replace(hbase.settings, **changes)))
        )

    return labeler


class Thrift:
    """A further Thrift server on the same HBase, for a test to stop."""

    def __init__(self):
        (self.port,) = free_ports(1)

    def start(self, *arguments):
        subprocess.run([SCRIPT, "start-thrift", str(self.port), *arguments], check=True)

    def stop(self):
        subprocess.run([SCRIPT, "stop-thrift", str(self.port)], check=True)


@pytest.fixture
def thrift():
    server = Thrift()
    yield server
    server.stop()


def items(ids, label="电脑 > 笔记本", attributes=None):
    return pl.DataFrame([(str(id_), "本本", "001001", label, 1, attributes) for id_ in ids], ITEM_SCHEMA, orient="row")


def labels(labeler, *ids, store="jd"):
    return labeler.look_up(store, pl.Series([str(id_) for id_ in ids], dtype=pl.String))["label"].to_list()


def test_a_store_is_a_table_whose_rows_hold_the_standard_label(hbase, labeler_with):
    labeler_with().upsert("jd", items([4005363]))
    row = hbase.call(lambda connection: connection.table("store_jd").row(b"4005363"))
    assert row[b"label:standard"].decode() == "电脑 > 笔记本"


def test_look_ups_and_scans_span_chunks(labeler_with):
    count = 3 * CHUNK_ROWS
    labeler = labeler_with(cache_items=CHUNK_ROWS)
    labeler.upsert("jd", items(range(0, 2 * count, 2)))
    assert labels(labeler, *range(2 * count)) == ["电脑 > 笔记本", None] * count
    assert pl.concat(labeler.items("jd"))["item_id"].to_list() == sorted(map(str, range(0, 2 * count, 2)))


def test_the_snapshot_answers_only_for_its_revision(hbase, labeler_with):
    labeler = labeler_with()
    labeler.upsert("jd", items(range(20)))
    hbase.delete(table_of("jd"), [b"0"])  # behind the labeler's back, so that only the snapshot knows the item
    assert (labels(labeler, 0), labels(labeler_with(cache_items=10), 0)) == (["电脑 > 笔记本"], [None])
    hbase.put("stores", [(b"jd", {b"state:token": b"another"})])
    assert labels(labeler, 0, 1) == [None, "电脑 > 笔记本"]
    labeler.rejudge()  # as at the start of a run, which makes the snapshot anew
    hbase.delete(table_of("jd"), [b"1"])
    assert labels(labeler, 0, 1) == [None, "电脑 > 笔记本"]


def test_a_first_release_catalogue_is_judged(first_release, labeler_with, tmp_path):
    rows = ["store,item_id,category,title", "jd,100001,Deals,Early pregnancy test", "jd,100002,Deals,Kettle"]
    (tmp_path / "items.csv").write_text("\n".join(rows))
    first_release("catalog", "import", tmp_path / "items.csv")
    for labeler in (labeler_with(), labeler_with(cache_items=0)):
        assert [bool(topic) for topic in labeler.look_up("jd", ["100001", "100002"])["sensitive"]] == [True, False]


def test_a_catalogue_is_copied_into_hbase_with_its_links(labeler_with, tmp_path):
    source = Settings(tmp_path / "source", {})
    with embedded_labeler(source).editing() as edits:
        edits.of("shop").upsert(items([1]))
        edits.of("shop").link([pl.DataFrame({"key": ["/mug"], "item_id": "1"})])
    labeler_with().upsert("jd", items([2]))
    copy_catalog(source, Settings())
    assert labeler_with().stores() == ["shop"]
    assert labeler_with(cache_items=0).look_up_links("shop", ["/mug"])["item_id", "label"].rows() == [
        ("1", "电脑 > 笔记本")
    ]


def test_no_replica_serves_a_label_after_it_changed(labeler_with):
    replicas, expected = [labeler_with(cache_items=3), labeler_with()], {}
    step = st.tuples(st.sampled_from(replicas), st.booleans(), st.sets(st.integers(0, 30)), st.sampled_from("ABC"))

    @hypothesis_settings(max_examples=25, suppress_health_check=list(HealthCheck))
    @given(st.lists(step, max_size=4))
    def check(steps):
        for writer, relabels, ids, label in steps:
            if relabels:
                writer.relabel([PathLabel("jd", "本本", "001001", label, 1)])
            else:
                writer.upsert("jd", items(ids, label))
            expected.update(dict.fromkeys(expected if relabels else ids, label))
            for reader in replicas:
                assert labels(reader, 0) == [expected.get(0)]
                assert labels(reader, *range(31)) == [expected.get(id_) for id_ in range(31)]

    check()


def test_a_writer_that_dies_after_its_write_leaves_no_stale_cache(labeler_with, monkeypatch):
    reader, writer = labeler_with(), labeler_with()
    writer.upsert("jd", items([1], "old"))
    put = HBase.put

    def read_then_put_then_die(hbase, table, rows):
        assert labels(reader, 1) == ["old"]
        put(hbase, table, rows)
        if table == table_of("jd"):
            raise KeyboardInterrupt

    monkeypatch.setattr(HBase, "put", read_then_put_then_die)
    with pytest.raises(KeyboardInterrupt):
        writer.upsert("jd", items([1], "new"))
    assert labels(reader, 1) == ["new"]


def test_an_outage_is_an_error_even_for_cached_items_and_a_restart_is_survived(labeler_with, thrift):
    thrift.start("--readTimeout", "1000")
    hasty, patient = labeler_with(port=thrift.port, retry_seconds=0), labeler_with(port=thrift.port, retry_seconds=200)
    patient.upsert("jd", items([1]))
    assert labels(hasty, 1) == ["电脑 > 笔记本"]
    time.sleep(2)  # the server closes the idle connections
    assert labels(hasty, 1) == ["电脑 > 笔记本"]

    thrift.stop()
    for unlucky in (hasty, labeler_with(port=thrift.port, retry_seconds=0)):
        with pytest.raises(UnavailableError, match=f"HBase at 127.0.0.1:{thrift.port}"):
            labels(unlucky, 1)
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(labels, patient, 1, 2)
        thrift.start()
        assert waiting.result() == ["电脑 > 笔记本", None]


def test_framed_compact_servers_take_large_batches_and_a_mismatch_is_named(labeler_with, thrift):
    thrift.start("--framed", "--compact")
    labeler = labeler_with(port=thrift.port, transport="framed", protocol="compact")
    assert labeler.upsert("jd", items(range(3000), attributes=f'{{"title":"{"x" * 2000}"}}')).added == 3000
    assert sum(map(len, labeler.items("jd"))) == 3000
    with pytest.raises(UnavailableError, match="transport and protocol"):
        labels(labeler_with(port=thrift.port, retry_seconds=0, timeout_seconds=5), 1)


def test_a_lost_table_is_an_error(hbase, labeler_with):
    labeler_with().upsert("jd", items([1]))
    hbase.call(lambda connection: connection.delete_table(table_of("jd"), disable=True))
    with pytest.raises((StateError, UnavailableError)):
        labels(labeler_with(cache_items=0), 1)


def test_a_newer_format_is_refused(hbase, labeler_with):
    labeler_with().upsert("jd", items([1]))
    hbase.put("stores", [(b"jd", {b"state:format": b"99"})])
    with pytest.raises(StateError, match="format version 99"):
        labels(labeler_with(), 1)


def test_what_no_row_can_hold_is_refused_and_unknown(labeler_with):
    labeler = labeler_with()
    labeler.upsert("jd", items([1]))
    with pytest.raises(LimitError):
        labeler.upsert("jd", pl.concat([items([2]), items([3], attributes="x" * 2**20)]))
    assert labels(labeler, 2, "9" * 40_000, "") == [None] * 3


def test_processes_that_make_one_table_at_once_all_succeed(hbase):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: HBase(hbase.settings).ensure_table("raced", {"f": {}}), range(4)))
    hbase.put("raced", [(b"key", {b"f:q": b"1"})])
    assert hbase.rows("raced", [b"key"]) == {b"key": {b"f:q": b"1"}}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_and_its_parent_share_no_socket(hbase):
    hbase.ensure_table("forked", {"f": {}})

    def write(prefix):
        for number in range(200):
            hbase.put("forked", [(b"%s%d" % (prefix, number), {b"f:q": prefix})])
            assert hbase.rows("forked", [prefix + b"0"]) == {prefix + b"0": {b"f:q": prefix}}

    child = multiprocessing.get_context("fork").Process(target=write, args=(b"child",))
    child.start()
    write(b"parent")
    child.join()
    assert child.exitcode == 0
    assert [len(page) for page in hbase.scan("forked", prefix=b"child", page_rows=150)] == [150, 50]
