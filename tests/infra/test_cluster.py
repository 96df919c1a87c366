"""The manifests on real Kubernetes. Each test adds a day's logs, and checks all events against the embedded run's."""

import json
import os
import subprocess
from itertools import count
from pathlib import Path

import pytest

from tests.conftest import AISLEMAP
from tests.infra import workload
from tests.infra.kube import K8S, Namespace, kustomization, patch, until

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1500)]
HBASE_SCRIPT = Path(__file__).parent / "servers" / "hbase.sh"
HBASE_HOST, _, HBASE_PORT = os.environ.get("TEST_HBASE", "").partition(":")
EXTRACTORS = "app.kubernetes.io/name=extractor"
SHARD_MEGABYTES = 100


class Installation:
    """The cluster's installation, and an embedded one that is given the same input and key."""

    def __init__(self, namespace, folder):
        self.namespace, self.folder, self._days, self._events = namespace, folder, count(), 0

    def deploy(self):
        self._embedded("certs", self.folder / "certs", "--namespace", self.namespace.name)
        self.namespace.kubectl("apply", "--filename", self.folder / "certs" / "secrets.yaml")
        self.namespace.kubectl("apply", "--kustomize", self._overlay())
        self.namespace.await_deployments()
        workload.write(self.folder, workload.inputs())
        self.namespace.upload(workload.inputs())
        self._embedded("catalog", "import", self.folder / "catalog.tsv")
        self.namespace.execute("aislemap", "catalog", "import", "/data/inbox/catalog.tsv")

    def add_logs(self, shards):
        day = next(self._days)
        logs = {f"logs/{day}/part-{number}": workload.log(day, number) for number in range(shards)}
        self._events += sum(log.events for log in logs.values())
        workload.write(self.folder, {name: log.content for name, log in logs.items()})
        self.namespace.upload({name: workload.padded(log, SHARD_MEGABYTES).content for name, log in logs.items()})

    def start_run(self, name, shards, **variables):
        """Returns once some shards are done."""
        self.add_logs(shards)
        self.namespace.start_job(name, **variables)
        until("the first shards", lambda: self.shards_done() >= 3)

    def shards_done(self):
        """Those of a run that has not committed."""
        return self.namespace.execute("find", "/data/home", "-path", "*/staging/*.json").count("\n")

    def assert_mid_run(self, shards):
        assert 0 < self.shards_done() < shards, "the run ended before the fault: raise SHARD_MEGABYTES"

    def finish_run(self, name, phase="Succeeded"):
        """The run's summary, once its events are seen to be exactly the embedded ones."""
        output = self.namespace.job_output(name, phase)
        options = ["--layout", self.folder / "layout.toml", "--consent", self.folder / "consent.txt"]
        self._embedded("label", self.folder / "logs", *options)
        expected = workload.rows_of(self._embedded("events", "export"))
        assert len(expected) == self._events
        assert workload.rows_of(self.namespace.execute("aislemap", "events", "export")) == expected
        return json.JSONDecoder().raw_decode(output[output.index("{") :])[0]

    def _embedded(self, *arguments):
        environment = {"AISLEMAP_HOME": str(self.folder / "home"), "PATH": os.environ["PATH"]}
        return subprocess.check_output([AISLEMAP, *arguments], env=environment, encoding="utf-8")

    def _overlay(self):
        name, _, tag = os.environ["TEST_IMAGE"].rpartition(":")
        settings = ["AISLEMAP_DRIVER_SHARD_BYTES=100000", "AISLEMAP_SERVER_CONNECTION_SECONDS=3"]
        # Half a core a replica makes a run outlast its fault on a machine of any size.
        throttle = ("/spec/template/spec/containers/0/resources/limits/cpu", "500m")
        patches = [patch({"kind": "Deployment", "name": "aislemap-extractor"}, throttle)]
        patches += [patch({"kind": "CronJob"}, ("/spec/suspend", True))]
        if HBASE_HOST:
            settings += [f"AISLEMAP_HBASE_HOST={HBASE_HOST}", f"AISLEMAP_HBASE_PORT={HBASE_PORT}"]
            settings += [f"AISLEMAP_HBASE_TABLE_PREFIX={self.namespace.name.replace('-', '')}"]
            patches += [patch({"name": "aislemap-hbase"}, ("/spec/egress/0/ports/0/port", int(HBASE_PORT)))]
        return kustomization(
            self.folder / "overlay",
            K8S / "overlays" / ("production" if HBASE_HOST else "trial"),
            ["one-node"],
            namespace=self.namespace.name,
            images=[{"name": "aislemap", "newName": name, "newTag": tag}],
            configMapGenerator=[{"name": "aislemap-settings", "behavior": "merge", "literals": settings}],
            patches=patches,
        )


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    with Namespace() as namespace:
        installation = Installation(namespace, tmp_path_factory.mktemp("cluster"))
        installation.deploy()
        yield installation


@pytest.fixture
def cluster(installation):
    return installation.namespace


def test_the_job_of_apply_gives_the_embedded_events_with_three_replicas_at_work(installation, cluster):
    installation.add_logs(30)
    on = installation.folder / "overlay"
    cluster.kubectl("apply", "-k", kustomization(on.with_name("run"), on, ["driver-job"], namespace=cluster.name))
    summary = installation.finish_run("aislemap-run")
    assert len(summary["shards_by_worker"]) == 3
    assert sum(summary["shards_by_worker"].values()) == 30
    assert cluster.get("deployment", "aislemap-extractor")["spec"]["replicas"] == 1


def test_an_extractor_is_killed(installation, cluster):
    installation.start_run("extractor-killed", 60)
    kill(cluster, cluster.pod_names(EXTRACTORS)[0])
    installation.assert_mid_run(60)
    installation.finish_run("extractor-killed")


def test_the_driver_is_killed(installation, cluster):
    installation.start_run("driver-killed", 60)
    [driver] = cluster.pod_names("job-name=driver-killed")
    kill(cluster, driver)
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


@pytest.mark.skipif("TEST_HBASE_BIND" not in os.environ, reason="restarts only an HBase that the tests started")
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
    cluster.upload({"logs/corrupt.zst": workload.padded(workload.log(99, 0), 50).content[:-20]})
    cluster.start_job("corrupt")
    try:
        [failure] = installation.finish_run("corrupt", "Failed")["failures"]
        assert "/data/inbox/logs/corrupt.zst" in failure
    finally:
        cluster.kubectl("delete", "job", "corrupt")
        cluster.execute("rm", "/data/inbox/logs/corrupt.zst")


def test_the_digest_and_the_purge_run(installation, cluster):
    installation.add_logs(3)
    cluster.start_job("before-purge")
    installation.finish_run("before-purge")
    subscriber = workload.CONSENTING[0]
    cluster.upload({"digest-subscribers.txt": subscriber.encode()})
    cluster.start_job("digest", "aislemap-digest")
    assert subscriber not in cluster.job_output("digest")
    assert f"\n{subscriber}\t1\t" in cluster.execute("sh", "-c", "cat /data/outbox/digest-*.tsv")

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
    assert len(statuses) >= 8
    assert [status["restartCount"] for status in statuses] == [0] * len(statuses)


def kill(cluster, pod):
    """SIGKILL first, as deleting alone would let it drain. Its process is the pod's second, after the sandbox's."""
    pids = sorted(int(name) for name in cluster.kubectl("exec", pod, "--", "ls", "/proc").split() if name.isdigit())
    cluster.kubectl("exec", pod, "--", "sh", "-c", f"kill -KILL {pids[1]}", check=False)
    cluster.kubectl("delete", "pod", pod, "--now", "--wait=false")
