import json
import socket
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
import yaml

import aislemap
from tests.infra import workload
from tests.infra.kube import K8S
from tests.rpc.test_server import metrics

RULES = K8S / "components" / "alerts" / "aislemap.rules.yml"


def test_status_and_gauges_tell_the_ages_and_the_certificates_end(cli, serve, tmp_path):
    new = json.loads(cli("status", "--json").stdout)
    assert [new[name] for name in ("newest_event", "last_run", "last_purge")] == [None] * 3
    assert {check["dependency"]: check["failure"] for check in new["checks"]} == dict.fromkeys(
        ["database", "files", "key", "events", "ledger"], ""
    )

    workload.write(tmp_path, workload.inputs() | {"log": workload.log(0, 0).content})
    cli("catalog", "import", tmp_path / "catalog.tsv")
    cli("label", tmp_path / "log", "--layout", tmp_path / "layout.toml", "--consent", "all")
    cli("privacy", "purge")
    cli("certs", tmp_path / "certs", "--days", 40)
    server = serve("extractor", "profile", flags=["--tls", tmp_path / "certs" / "all"])

    with aislemap.Client(server.endpoint, tls=tmp_path / "certs" / "reader") as client:
        status = client.status.get()
    newest = max(datetime.fromisoformat(row[1]) for row in workload.rows_of(cli("events", "export").stdout))
    assert status.newest_event == newest
    assert datetime.now(UTC) - timedelta(minutes=10) < status.last_run < status.last_purge < datetime.now(UTC)
    shown = cli("status", env=server.env | {"AISLEMAP_TLS_FOLDER": str(tmp_path / "certs" / "reader")}).stdout
    assert "39 days left" in shown and "database\tok\textractor, profile" in shown

    page = metrics(server)
    gauges = dict(line.split(" ") for line in page.splitlines() if line.startswith("aislemap_"))
    assert float(gauges['aislemap_dependency_up{dependency="database"}']) == 1
    assert float(gauges["aislemap_newest_event_timestamp_seconds"]) == newest.timestamp()
    for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]:
        assert "aislemap_" + rule["expr"].split("aislemap_")[1].translate(dict.fromkeys(b")[{", " ")).split()[0] in page


def test_status_names_each_dependency_that_is_down(cli):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        down = {
            "AISLEMAP_DATABASE_URL": f"postgresql://ann:secret@127.0.0.1:{port}/state",
            "AISLEMAP_HBASE_HOST": "127.0.0.1",
            "AISLEMAP_HBASE_PORT": str(port),
            "AISLEMAP_ENDPOINTS_CRAWLER": f"127.0.0.1:{port}",
        }
        done = cli("status", env=down, status=1)
    states = {line.split("\t")[0]: line.split("\t")[1] for line in done.stdout.splitlines()}
    assert states["files"] == "ok"
    assert "PostgreSQL" in states["database"] and "HBase" in states["hbase"] and "crawler" in states["server"]
    assert "secret" not in done.stdout + done.stderr


@pytest.mark.infra
def test_prometheus_raises_the_alerts_that_are_due(tmp_path):
    series = {
        'aislemap_dependency_up{dependency="hbase"}': "0x200",
        'aislemap_dependency_up{dependency="database"}': "1x200",
        "aislemap_last_run_timestamp_seconds": "0+1800x200",
        "aislemap_last_purge_timestamp_seconds": "0x200",
        'aislemap_certificate_expiry_timestamp_seconds{pod="a"}': "0x200",
        'aislemap_certificate_expiry_timestamp_seconds{pod="b"}': "900000x200",
    }
    due = ["AislemapCertificateExpires", "AislemapDependencyDown", "AislemapNoRecentPurge"]
    check = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "96h",
        "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in due],
    }
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    test = {"interval": "30m", "input_series": inputs, "promql_expr_test": [check]}
    suite = {"rule_files": [str(RULES)], "evaluation_interval": "30m", "tests": [test]}
    (tmp_path / "suite.yml").write_text(json.dumps(suite))
    subprocess.run(["promtool", "test", "rules", tmp_path / "suite.yml"], check=True)
