"""Logs and the event log on a real S3 server and a real HDFS."""

import json
import os
import subprocess
import sys

import polars as pl
import pytest

from aislemap.errors import BadInputError, UnavailableError
from aislemap.storage import filesystem
from benchmarks.servers import served
from tests.infra import workload
from tests.infra.servers.storage import hdfs_server, s3_server

pytestmark = pytest.mark.infra


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as variables, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in variables.items():
            patch.setenv(name, value)
        import s3fs

        s3fs.S3FileSystem().mkdir("bucket")
        yield "s3://bucket"


@pytest.fixture(scope="module")
def hdfs(tmp_path_factory):
    with hdfs_server(tmp_path_factory.mktemp("hdfs")) as url:
        yield url


@pytest.fixture(params=["s3", "hdfs"])
def remote(request):
    return filesystem.location(f"{request.getfixturevalue(request.param)}/{os.urandom(4).hex()}")


def test_labelling_from_and_to_remote_storage_gives_the_embedded_events(remote, embedded_run, cli, monkeypatch):
    workload.write(remote, embedded_run.files)
    monkeypatch.setenv("AISLEMAP_DATA_ROOT", str(remote / "data"))
    cli("catalog", "import", remote / "catalog.tsv")
    arguments = ["label", remote / "logs", "--layout", embedded_run.folder / "layout.toml"]
    arguments += ["--consent", remote / "consent.txt", "--json"]
    assert json.loads(cli(*arguments).stdout)["events_added"] == len(embedded_run.events)
    assert json.loads(cli(*arguments).stdout)["files_already_labelled"] == 6
    assert workload.rows_of(cli("events", "export").stdout) == embedded_run.events
    assert {path.name for path in (remote / "data" / "events").iterdir()} == {"day=2026-01-01", "day=2026-01-02"}
    assert not list((remote / "data" / "staging").rglob("*"))

    erased = workload.CONSENTING[0]
    cli("privacy", "erase", erased)
    left = workload.rows_of(cli("events", "export").stdout)
    cli("privacy", "purge")
    stored = [pl.read_parquet(path.read_bytes()).height for path in (remote / "data" / "events").rglob("*.parquet")]
    assert sum(stored) == len(left) < len(embedded_run.events)

    lost, *_ = (remote / "data" / "events").rglob("*.parquet")
    lost.unlink()
    assert lost.name in cli(*arguments).stderr
    assert workload.rows_of(cli("events", "export").stdout) == left


def test_a_replica_reads_remote_shards_and_stages_remote_parts(remote, embedded_run, cli, monkeypatch, home):
    workload.write(remote / "in", embedded_run.files)
    monkeypatch.setenv("AISLEMAP_DATA_ROOT", str(remote / "data"))
    cli("catalog", "import", embedded_run.folder / "catalog.tsv")
    arguments = ["label", remote / "in/logs", "--layout", embedded_run.folder / "layout.toml"]
    arguments += ["--consent", remote / "in/consent.txt", "--engine", "grpc"]
    with served(home, remote / "in", "extractor") as replica:
        cli(*arguments, env={"AISLEMAP_ENDPOINTS_EXTRACTOR": replica.endpoint})
    assert workload.rows_of(cli("events", "export").stdout) == embedded_run.events


def test_a_rewritten_file_is_replaced_and_another_process_is_seen_at_once(remote):
    path = remote / "folder [1]" / "a#b?%41.json"
    filesystem.write_json(path, 1, 1)
    filesystem.write_json(path, 2, 1)
    assert filesystem.read_json(path, int, 1) == 2
    assert list(path.parent.glob("*.json")) == [path]

    other = path.with_name("other.json")
    code = "import sys; from aislemap.storage import filesystem;"
    code += "filesystem.write_json(filesystem.location(sys.argv[1]), 3, 1)"
    assert not other.exists()
    subprocess.run([sys.executable, "-c", code, str(other)], check=True)
    assert sorted(path.parent.glob("*.json")) == [path, other]

    filesystem.remove_tree(remote)
    assert not path.exists()


def test_a_large_file_is_read_from_any_offset(remote):
    content = os.urandom(9 << 20)
    workload.write(remote, {"large": content})
    with (remote / "large").open("rb") as file:
        file.seek(5_000_000)
        assert file.read(10) == content[5_000_000:5_000_010]
        file.seek(3)
        assert file.read() == content[3:]


def test_a_missing_input_is_named(remote, cli):
    done = cli("label", remote / "absent", "--layout", "zeek", "--consent", "all", status=2)
    assert f"{remote}/absent does not exist" in done.stderr


def test_a_misspelt_bucket_is_not_made(s3):
    filesystem.location("s3://misspelt/folder").mkdir(parents=True, exist_ok=True)
    assert not filesystem.location("s3://misspelt").exists()
    assert filesystem.location(s3).exists()


def test_wrong_credentials_are_an_error_and_not_an_empty_log(s3, cli):
    wrong = {"AWS_SECRET_ACCESS_KEY": "wrong", "AISLEMAP_DATA_ROOT": f"{s3}/data"}
    assert "access denied" in cli("events", "export", env=wrong, status=1).stderr


def test_an_outage_is_not_a_missing_file(tmp_path):
    with hdfs_server(tmp_path) as url:
        path = filesystem.location(f"{url}/file")
        filesystem.write_json(path, 1, 1)
    for call in (path.exists, path.is_file, path.read_bytes, lambda: list(path.parent.glob("*"))):
        with pytest.raises(UnavailableError, match="cannot reach webhdfs://"):
            call()


def test_a_location_with_a_password_or_an_unknown_scheme_is_refused():
    for url in ("webhdfs://me:secret@127.0.0.1/logs", "nonsense://logs"):
        with pytest.raises(BadInputError) as refusal:
            filesystem.location(url)
        assert "secret" not in str(refusal.value)
