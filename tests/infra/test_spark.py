import json

import pytest

from tests.infra import workload

pytestmark = pytest.mark.infra


def test_executors_give_the_embedded_events_and_a_corrupt_file_fails_by_name(embedded_run, cli):
    logs = embedded_run.folder / "logs"
    (logs / "corrupt.zst").write_bytes(workload.padded(workload.log(0, 99), 3).content[:-20])
    cli("catalog", "import", embedded_run.folder / "catalog.tsv")
    cluster = {"AISLEMAP_SPARK_MASTER": "local-cluster[2,1,1024]"}
    done = cli("label", logs, *embedded_run.options, "--engine", "spark", env=cluster, status=1)
    [failure] = json.loads(done.stdout)["failures"]
    assert "corrupt.zst" in failure
    assert workload.rows_of(cli("events", "export").stdout) == embedded_run.events


def test_an_unusable_master_is_named(cli, tmp_path):
    arguments = ["label", tmp_path, "--layout", "zeek", "--consent", "all", "--engine", "spark"]
    done = cli(*arguments, env={"AISLEMAP_SPARK_MASTER": "local-nonsense"}, status=1)
    assert "aislemap: Spark (local-nonsense" in done.stderr
