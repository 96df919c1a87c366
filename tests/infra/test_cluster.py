"""The manifests on real Kubernetes. Each test adds a day's logs, and checks the results against the embedded run's."""

import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.guides import run_commands
from tests.infra import workload
from tests.infra.installation import BUCKET, GUIDE, HBASE_PORT, HOST, Installation
from tests.infra.kube import K8S, Namespace, kustomization, until
from tests.infra.servers.postgres import PostgresServer
from tests.infra.servers.storage import s3_server

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1500)]
HBASE_SCRIPT = Path(__file__).parent / "servers" / "hbase.sh"
EXTRACTORS = "app.kubernetes.io/name=extractor"
SERVERS = ["labeler", "taxonomy", "crawler", "profile", "recommender", "console", "collector", "extractor"]


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    with PostgresServer(HOST) as postgres, s3_server(tmp_path_factory.mktemp("s3"), HOST) as s3:
        installation = Installation(Namespace(), tmp_path_factory.mktemp("cluster"), postgres, s3)
        installation.deploy()
        yield installation


@pytest.fixture
def cluster(installation):
    return installation.namespace


def test_the_job_of_apply_gives_the_embedded_events_with_three_replicas_at_work(installation, cluster):
    installation.add_logs(30)
    on = installation.folder / "mine"
    cluster.kubectl("apply", "-k", kustomization(on.with_name("run"), on, ["driver-job"], namespace=cluster.name))
    summary = installation.finish_run("aislemap-run")
    assert len(summary["shards_by_worker"]) == 3
    assert sum(summary["shards_by_worker"].values()) == 30
    assert cluster.get("deployment", "aislemap-extractor")["spec"]["replicas"] == 2


def test_each_service_has_two_replicas_and_no_pod_a_lasting_volume(cluster):
    until("two of each", lambda: all(len(cluster.pods(f"app.kubernetes.io/name={name}")) == 2 for name in SERVERS))
    kinds = {kind for pod in cluster.get("pods")["items"] for volume in pod["spec"]["volumes"] for kind in volume}
    assert kinds <= {"name", "emptyDir", "secret", "projected"}
    status = json.loads(cluster.call("aislemap", "status", "--json"))
    assert {"database", "files", "hbase", "key", "certificate"} <= {check["dependency"] for check in status["checks"]}


def test_overlapping_files_give_each_event_once(installation, cluster):
    first, second = (log.content.splitlines(keepends=True) for log in installation.add_logs(2))
    installation.upload({"logs/overlap": b"".join(first[100:] + second[:100])})
    run_commands(GUIDE, "Run", installation.folder)
    assert installation.finish_run("first-run")["outcomes"]["duplicate"] > 100


def test_an_extractor_is_killed(installation, cluster):
    installation.start_run("extractor-killed", 60)
    cluster.kill(cluster.pod_names(EXTRACTORS)[0])
    installation.assert_mid_run(60)
    installation.finish_run("extractor-killed")


def test_the_driver_is_killed(installation, cluster):
    installation.start_run("driver-killed", 60)
    [driver] = cluster.pod_names("job-name=driver-killed")
    cluster.kill(driver)
    installation.assert_mid_run(60)
    installation.finish_run("driver-killed")
    assert cluster.pod_names("job-name=driver-killed") != [driver]


def test_a_rolling_update(installation, cluster):
    installation.start_run("rolled", 200)
    old = set(cluster.pod_names(EXTRACTORS))
    cluster.kubectl("rollout", "restart", "deployment/aislemap-extractor")
    until("an old replica to go", lambda: old - set(cluster.pod_names(EXTRACTORS)))
    installation.assert_mid_run(200)
    assert set(installation.finish_run("rolled")["shards_by_worker"]) - old


def test_postgresql_restarts(installation):
    installation.start_run("postgres-restarted", 60)
    installation.postgres.stop()
    try:
        installation.assert_mid_run(60)
    finally:
        installation.postgres.start()
    installation.finish_run("postgres-restarted")


def test_each_service_loses_a_pod_in_turn(installation, cluster):
    installation.start_run("pods-lost", 200)
    for name in SERVERS:
        cluster.kill(cluster.pod_names(f"app.kubernetes.io/name={name}")[0])
    installation.assert_mid_run(200)
    installation.finish_run("pods-lost")
    cluster.await_deployments()


def test_reads_go_on_through_a_rolling_update_of_every_service(installation, cluster):
    program = Path(__file__).with_name("steady_reader.py").read_bytes()
    with ThreadPoolExecutor() as pool:
        asked = workload.CONSENTING[0], workload.ITEMS[0], workload.CATEGORIES[0]
        reading = pool.submit(cluster.call, "python", "-", *asked, stdin=program)
        try:
            until("the reader", lambda: reading.done() or "reading" in cluster.call("ls", "/tmp"))
            old = set(cluster.pod_names("aislemap/serves"))
            cluster.kubectl("rollout", "restart", "deployments")
            cluster.await_deployments()
            until("the old pods to go", lambda: not old & {p["metadata"]["name"] for p in cluster.get("pods")["items"]})
        finally:
            cluster.call("touch", "/tmp/stop")
    read = json.loads(reading.result())
    assert read["failures"] == [] and read["calls"] > 60
    installation.assert_same_answers()


def test_the_thrift_server_restarts(installation):
    installation.start_run("thrift-restarted", 60)
    subprocess.run([HBASE_SCRIPT, "stop-thrift", HBASE_PORT], check=True)
    try:
        installation.assert_mid_run(60)
    finally:
        subprocess.run([HBASE_SCRIPT, "start-thrift", HBASE_PORT], check=True)
    installation.finish_run("thrift-restarted")


def test_scaling_from_one_to_three(installation, cluster):
    installation.start_run("scaled", 150, AISLEMAP_KUBERNETES_REPLICAS="1")
    assert len(cluster.pods(EXTRACTORS)) == 1
    cluster.kubectl("scale", "deployment/aislemap-extractor", "--replicas=3")
    assert len(installation.finish_run("scaled")["shards_by_worker"]) == 3


def test_a_corrupt_shard_fails_by_name_while_the_others_finish(installation, cluster):
    installation.add_logs(6)
    installation.upload({"logs/corrupt.zst": workload.padded(workload.log(99, 0), 50).content[:-20]})
    cluster.start_job("corrupt")
    try:
        [failure] = installation.finish_run("corrupt", "Failed")["failures"]
        assert "/inbox/logs/corrupt.zst" in failure
    finally:
        cluster.kubectl("delete", "job", "corrupt")
        installation.bucket.rm(f"{BUCKET}/inbox/logs/corrupt.zst")


def test_the_digest_and_the_purge_run(installation, cluster):
    installation.add_logs(3)
    cluster.start_job("before-purge")
    installation.finish_run("before-purge")
    subscriber = workload.CONSENTING[0]
    installation.upload({"digest-subscribers.txt": subscriber.encode()})
    cluster.start_job("digest", "aislemap-digest")
    assert subscriber not in cluster.job_output("digest")
    [digest] = installation.bucket.find(f"{BUCKET}/outbox")
    assert f"\n{subscriber}\t1\t" in installation.bucket.cat(digest).decode()

    cluster.start_job("purge", "aislemap-purge")
    assert json.loads(cluster.job_output("purge"))


def test_the_driver_may_scale_the_extractor_and_nothing_else(cluster):
    def may(account, *action):
        identity = f"--as=system:serviceaccount:{cluster.name}:aislemap-{account}"
        return cluster.kubectl("auth", "can-i", identity, *action, check=False).startswith("yes")

    assert may("driver", "patch", "deployments/aislemap-extractor", "--subresource=scale")
    assert not may("driver", "patch", "deployments/aislemap-extractor")
    assert not may("driver", "patch", "deployments/aislemap-labeler", "--subresource=scale")
    assert not may("driver", "get", "secrets")
    assert not may("extractor", "get", "deployments/aislemap-extractor")


def test_no_server_has_crashed(cluster):
    statuses = [status for pod in cluster.pods("aislemap/serves") for status in pod["status"]["containerStatuses"]]
    assert len(statuses) >= 16
    assert [status["restartCount"] for status in statuses] == [0] * len(statuses)


def test_the_trial_runs_on_one_volume(cluster, tmp_path):
    cluster.kubectl("delete", "namespace", cluster.name)
    log = workload.log(0, 0)
    workload.write(tmp_path / "inbox", workload.inputs() | {"logs/day": log.content})
    trial = shutil.copytree(K8S, tmp_path / "k8s") / "overlays" / "trial" / "kustomization.yaml"
    images = r"name: (aislemap-\w+), newName: .*}", r"name: \1, newName: localhost/\1, newTag: test}"
    trial.write_text(re.sub(*images, trial.read_text()))
    run_commands(GUIDE, "A trial on one node", tmp_path)
    run_commands(GUIDE, "Run", tmp_path)
    events = cluster.kubectl("exec", "deployment/aislemap-profile", "--", "aislemap", "events", "export")
    assert len(workload.rows_of(events)) == log.events
