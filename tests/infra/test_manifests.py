"""What can be checked of k8s/ and the driver's Kubernetes settings without a cluster."""

import tomllib

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from aislemap.errors import BadInputError
from aislemap.settings import Settings
from aislemap_app.engines.replicas import scaled_extractors
from tests.conftest import REPOSITORY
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


def test_a_pod_gets_only_the_secrets_that_it_needs_and_no_volume_claim():
    holders = {}
    for workload in documents("base/*.yaml"):
        if workload["kind"] in ("Deployment", "CronJob"):
            pod = pod_template(workload)["spec"]
            named = [source["secretRef"]["name"] for source in pod["containers"][0]["envFrom"][1:]]
            for secret in named + [volume["secret"]["secretName"] for volume in pod["volumes"]]:
                holders.setdefault(secret, set()).add(workload["metadata"]["name"].removeprefix("aislemap-"))
    assert holders["aislemap-key"] == {"driver", "extractor", "profile", "recommender"}
    assert holders["aislemap-database"] == holders["aislemap-key"] | {"labeler", "taxonomy"}
    assert holders["aislemap-storage"] == holders["aislemap-database"] | {"digest"}
    assert holders["aislemap-crawler-database"] == {"crawler"}
    production = [*K8S.glob("base/**/*.yaml"), *K8S.glob("overlays/production/*")]
    assert not [path for path in production if "persistentvolumeclaim" in path.read_text().lower()]


def test_the_images_pin_versions_that_the_project_accepts():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    pins = {path.stem: set(path.read_text().split()) for path in (REPOSITORY / "images").glob("*.txt")}
    versions = dict(pin.split("==") for pin in pins["all"])
    for wanted in map(Requirement, project["dependencies"]):
        assert versions[canonicalize_name(wanted.name)] in wanted.specifier, "run `make requirements`"
    assert set().union(*(pins[group] for group in pins if group != "all")) == pins["all"]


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
