"""The calls of docs/api.md, from programs that know nothing of our Python."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.infra import workload

pytestmark = pytest.mark.infra
REPOSITORY = Path(__file__).parents[2]
GRPCURL = REPOSITORY / ".tools" / "api" / "bin" / "grpcurl"
NODE_MODULES = REPOSITORY / ".tools" / "node" / "node_modules"
ITEM = workload.ITEMS[0]


def grpcurl(server, flags, method, request=None):
    data = [] if request is None else ["-d", json.dumps(request)]
    command = [GRPCURL, "-connect-timeout", "5", *flags, *data, server.endpoint, method]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


def test_grpcurl_runs_the_pipeline_by_reflection(serve, inputs, tmp_path):
    server = serve()

    def call(method, request):
        done = grpcurl(server, ["-plaintext"], f"aislemap.v1.{method}", request)
        assert done.returncode == 0, done.stderr
        return json.loads("[" + done.stdout.replace("}\n{", "},{") + "]")[-1]

    def result_of(method, request):
        return call("JobService/WatchJob", {"id": call(method, request)["job"]["id"]})["job"]["result"]

    listed = grpcurl(server, ["-plaintext"], "list").stdout.split()
    assert {"aislemap.v1.ExtractorService", "aislemap.v1.TaxonomyService", "grpc.health.v1.Health"} <= set(listed)
    found = call("ExtractorService/ExtractUrl", {"url": f"https://item.jd.com/{ITEM}.html"})
    assert list(found["items"].values()) == ["jd", [str(ITEM)]]
    assert result_of("LabelerService/ImportCatalog", {"path": str(tmp_path / "catalog.tsv")})["added"] == "4000"
    request = {"paths": [str(tmp_path / "logs")], "layout": str(tmp_path / "layout.toml"), "consent": "all"}
    assert result_of("RunService/LabelLogs", request)["records"] == "1200"


def test_grpcurl_and_node_over_mutual_tls(serve, cli, inputs, tmp_path):
    cli("catalog", "import", tmp_path / "catalog.tsv")
    cli("certs", tmp_path / "certs")
    server, reader = (
        serve("extractor", "labeler", flags=["--tls", tmp_path / "certs" / "all"]),
        tmp_path / "certs" / "reader",
    )
    trusting = ["-cacert", reader / "ca.crt"]
    as_reader = [*trusting, "-cert", reader / "tls.crt", "-key", reader / "tls.key"]
    assert "jd" in grpcurl(server, as_reader, "aislemap.v1.LabelerService/ListStores").stdout
    assert grpcurl(server, trusting, "aislemap.v1.LabelerService/ListStores").returncode != 0
    assert "PermissionDenied" in grpcurl(server, as_reader, "aislemap.v1.RunService/ExportEvents").stderr

    project = shutil.copytree(Path(__file__).with_name("node"), tmp_path / "node")
    (project / "node_modules").symlink_to(NODE_MODULES)
    env = {**os.environ, "PATH": f"{NODE_MODULES / '.bin'}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run([NODE_MODULES / ".bin" / "buf", "generate", REPOSITORY], cwd=project, env=env, check=True)
    for item, expected in ((ITEM, workload.CATEGORIES[ITEM % 3]), (99999999, "NOT_FOUND")):
        command = ["node", "label.js", server.endpoint, reader, f"https://item.jd.com/{item}.html"]
        done = subprocess.run(command, cwd=project, capture_output=True, encoding="utf-8", timeout=120)
        assert done.stdout == expected + "\n", done.stderr
