"""The driver against several real replicas. Each replica's labeler waits at a gate, which holds its shards open."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import AISLEMAP
from tests.infra import workload

EVENTS = sum(workload.log(number % 2, number).events for number in range(6))


@pytest.fixture
def replica(serve, cli, inputs, tmp_path):
    cli("catalog", "import", tmp_path / "catalog.tsv")

    # Connections age out while shards are open, which must not cut them.
    limits = {"AISLEMAP_SERVER_SHARDS": "1", "AISLEMAP_SERVER_CONNECTION_SECONDS": "0.3"}

    def start(port=0):
        program = [sys.executable, str(Path(__file__).with_name("gated_replica.py"))]
        return serve("extractor", env=limits, flags=["--port", port], program=program)

    return start


@pytest.fixture
def driver(inputs, tmp_path):
    started = []
    first, second = ((tmp_path / "logs" / name).read_bytes().splitlines(keepends=True) for name in ("0.txt", "2.txt"))
    (tmp_path / "logs/overlap.txt").write_bytes(b"".join(first[100:] + second[:100]))

    def start(replicas, **more):
        env = {"AISLEMAP_ENDPOINTS_EXTRACTOR": ",".join(each.endpoint for each in replicas), **more}
        env |= {"AISLEMAP_DRIVER_SHARD_BYTES": "220000"}
        command = [AISLEMAP, "label", *map(str, inputs), "--engine", "grpc"]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=os.environ | env))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def at_work(home, replica):
    return (home / f"waiting-{replica.process.pid}").exists()


def assert_exact(run, cli):
    output, errors = run.communicate()
    assert run.returncode == 0, errors
    rows = workload.rows_of(cli("events", "export").stdout)
    assert json.loads(output)["events_added"] == len(rows) == len(set(rows)) == EVENTS


def test_a_killed_replica_and_a_rolling_update_lose_and_double_nothing(replica, driver, cli, home, until):
    replicas = killed, updated, steady = replica(), replica(), replica()
    run = driver(replicas)
    until(lambda: all(at_work(home, each) for each in replicas))
    killed.process.kill()
    updated.process.terminate()
    until(lambda: "draining" in updated.log)
    (home / "open").touch()
    assert_exact(run, cli)
    assert updated.process.wait() == 0
    assert '"code":"OK"' in updated.log and '"code":"OK"' in steady.log


def test_a_replica_that_appears_in_a_run_gets_work(replica, driver, cli, home, until):
    first, late = replica(), replica()
    late.stop()
    run = driver([first, late])
    until(lambda: at_work(home, first))
    late = replica(late.endpoint.rpartition(":")[2])
    until(lambda: at_work(home, late))
    (home / "open").touch()
    assert_exact(run, cli)


def test_a_killed_driver_frees_its_replicas_and_a_rerun_is_exact(replica, driver, cli, home, until):
    only = replica()
    run = driver([only])
    until(lambda: at_work(home, only))
    run.kill()
    run.wait()
    (home / "open").touch()
    assert_exact(driver([only]), cli)


def test_an_outage_of_the_labeler_is_waited_out_but_not_for_ever(replica, driver, cli, home, until):
    only = replica()
    (home / "outage").touch()
    (home / "open").touch()
    run = driver([only], AISLEMAP_REMOTE_RETRY_SECONDS="0")
    assert b"a shard failed 3 times" in run.communicate()[1] and run.returncode == 1
    assert not (home / "events").exists()

    failed_before = only.log.count("UNAVAILABLE")
    run = driver([only])
    until(lambda: only.log.count("UNAVAILABLE") > failed_before)
    (home / "outage").unlink()
    assert_exact(run, cli)
