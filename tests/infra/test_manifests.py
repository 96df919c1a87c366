"""What can be checked of k8s/ and the driver's Kubernetes settings without a cluster."""

import pytest
import yaml

from aislemap.errors import BadInputError
from aislemap.settings import Settings
from aislemap_app.engines.replicas import scaled_extractors
from tests.infra.kube import K8S


def documents(pattern):
    return [document for path in K8S.glob(pattern) for document in yaml.safe_load_all(path.read_text())]


def pod_template(workload):
    return workload["spec"].get("jobTemplate", workload)["spec"]["template"]


def test_scheduled_pods_are_as_hardened_as_the_servers():
    [servers], [scheduled] = documents("base/patches/pod.yaml"), documents("base/patches/scheduled-pod.yaml")
    assert pod_template(scheduled)["spec"] == pod_template(servers)["spec"] | {"restartPolicy": "Never"}


def test_every_pod_has_limits_and_an_account_that_only_the_driver_can_use():
    base = documents("base/*.yaml")
    accounts = {found["metadata"]["name"]: found for found in base if found["kind"] == "ServiceAccount"}
    workloads = [found for found in base if found["kind"] in ("Deployment", "CronJob")]
    assert len(workloads) == len(accounts) == 11
    for workload in workloads:
        name, pod = workload["metadata"]["name"], pod_template(workload)["spec"]
        assert pod["serviceAccountName"] == name
        assert accounts[name].get("automountServiceAccountToken", True) == (name == "aislemap-driver")
        assert set(pod["containers"][0]["resources"]["limits"]) == {"cpu", "memory"}


def test_scaling_needs_a_named_deployment_and_a_cluster(settings, cli, tmp_path):
    with scaled_extractors(settings) as ready:
        assert ready == 0
    nowhere = {
        "KUBECONFIG": str(tmp_path / "absent"),
        "KUBERNETES_SERVICE_HOST": "",
        "AISLEMAP_KUBERNETES_DEPLOYMENT": "aislemap-extractor",
    }
    done = cli("label", tmp_path, "--layout", "zeek", "--consent", "all", "--engine", "grpc", env=nowhere, status=2)
    assert "cannot scale the Deployment aislemap/aislemap-extractor" in done.stderr


def test_a_run_on_no_replicas_is_refused(home):
    with (
        pytest.raises(BadInputError, match="replicas"),
        scaled_extractors(Settings(home, {"AISLEMAP_KUBERNETES_REPLICAS": "0"})),
    ):
        pass
