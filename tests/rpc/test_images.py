"""The cluster's separation without Kubernetes: each service has only its image's libraries, and its own secrets."""

import json
import os
import socket
import subprocess
from contextlib import ExitStack

import pytest

from aislemap_app.frontends.demo.sample import BASE_STORE, CRAWLED_STORE, Sample
from aislemap_app.frontends.demo.shop import local_shop
from extractor_svc.rules import shipped_stores
from tests.rpc.images import aislemap_in

OWN_IMAGES = ("crawler", "driver", "extractor", "taxonomy")
SERVICES = ("crawler", "extractor", "labeler", "profile", "recommender", "taxonomy")


@pytest.fixture
def sample(tmp_path):
    return Sample(tmp_path / "inbox", shipped_stores())


@pytest.fixture
def in_pod(serve, sample, tmp_path):
    """Starts the services; `in_pod(NAME, *arguments)` runs a command as that pod would."""
    images = {image: aislemap_in(image, tmp_path / "images" / image) for image in (*OWN_IMAGES, "core")}
    with ExitStack() as held:
        ports = {name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in SERVICES}
    (tmp_path / "key").write_bytes(b"k" * 32)

    def program(pod):
        return images[pod if pod in OWN_IMAGES else "core"]

    def environment(pod):
        values = {f"endpoints_{name}": f"127.0.0.1:{port}" for name, port in ports.items()}
        values |= {"crawler_origins": f"{CRAWLED_STORE}={shop}", "crawler_delay": 0}
        values |= {"server_health_port": 0, "server_metrics_port": 0, "home": tmp_path / pod}
        values |= {"key_file": tmp_path / "absent", "data_root": f"{os.devnull}/absent"}
        if pod in ("driver", "extractor", "profile", "recommender"):
            values["key_file"] = tmp_path / "key"
        if pod not in ("crawler", "console"):
            values |= {"database_url": f"sqlite:///{tmp_path}/database/state.sqlite", "data_root": tmp_path / "data"}
        return {f"AISLEMAP_{name.upper()}": str(value) for name, value in values.items()}

    def start(name):
        return serve(name, env=environment(name), flags=["--port", ports[name]], program=[*program(name), "serve"])

    def run(pod, *arguments):
        done = subprocess.run(
            [*program(pod), *arguments], capture_output=True, text=True, env=os.environ | environment(pod)
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    with local_shop(sample.new_items.values()) as shop:
        servers = [start(name) for name in SERVICES]
        yield run
        assert not [server.log for server in servers if '"fault"' in server.log]


@pytest.mark.infra
def test_the_daily_work_needs_nothing_that_its_pods_lack(in_pod, sample):
    subscriber, people = sample.consenting[0], ["--consent", sample.consent, "--leases", "fixed"]
    in_pod("console", "catalog", "import", sample.catalog, "--base", BASE_STORE)
    summary = json.loads(in_pod("driver", "label", *sample.logs, "--layout", "squid", *people, "--sites", "--json"))
    assert summary["events_added"] > 10_000
    assert CRAWLED_STORE in in_pod("console", "events", "missing")

    in_pod("console", "crawl", "missing", CRAWLED_STORE)
    assert CRAWLED_STORE not in in_pod("console", "events", "missing")

    in_pod("driver", "profile", "fold")
    in_pod("driver", "next", "train")
    assert "Electronics" in in_pod("console", "profile", "show", subscriber)
    assert "tent" in in_pod("console", "search", "query", "tent")
    assert "<table" in in_pod("console", "report", "-")

    receipt = json.loads(in_pod("console", "privacy", "erase", subscriber))["receipt"]
    in_pod("console", "privacy", "purge")
    assert json.loads(in_pod("console", "privacy", "receipt", receipt))["purged_at"]
