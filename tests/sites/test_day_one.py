"""`label --sites` on a day of Zeek logs, in a home where nothing was imported."""

import json

import pytest

from aislemap.ports.sites import UnknownHost
from aislemap_app.wiring.sites import open_sites
from tests.app import logs

DAY = logs.START_MS / 1000


def zeek(folder, kind, visits):
    def fields(host):
        if kind == "dns":
            return {"query": host, "qtype_name": "A", "rcode_name": "NOERROR"}
        return (
            {"host": host, "uri": "/", "method": "GET", "status_code": 200} if kind == "http" else {"server_name": host}
        )

    rows = ({"ts": DAY + second, "id.orig_h": f"10.0.0.{who}", **fields(host)} for second, who, host in visits)
    return logs.write(folder, list(map(json.dumps, rows)), f"{kind}.log")


@pytest.fixture(autouse=True)
def no_model(monkeypatch, tmp_path):
    monkeypatch.setenv("AISLEMAP_TAXONOMY_MODEL", str(tmp_path / "no model"))


def test_a_visit_in_four_logs_is_one_event_and_a_later_run_adds_none(settings, tmp_path):
    for delay, kind in enumerate(("dns", "ssl", "quic")):
        zeek(tmp_path / "day", kind, [(delay / 4, 1, "www.ikea.com"), (600 + delay, 1, "www.boots.com")])
    summary = logs.run(settings, tmp_path / "day", layout="zeek", sites=True)
    assert logs.outcomes(summary) == {"labelled": 1, "duplicate": 2, "sensitive": 3}
    logs.run(settings, zeek(tmp_path / "later", "http", [(2, 1, "ikea.com")]), layout="zeek", sites=True)
    assert logs.events(settings, "store", "label") == [("ikea.com", "Home & Garden > Furniture")]

    open_sites(settings).import_domains({"ikea.com": "Flat Packs"})
    assert logs.events(settings, "label") == [("Flat Packs",)]
    open_sites(settings).import_domains({"ikea.com": "Gambling"})
    assert logs.events(settings, "label") == []


def test_a_crowds_unknown_host_is_listed_and_its_table_is_imported(settings, tmp_path, cli):
    crowd = [(60 * who, who, host) for who in range(1, 11) for host in ("www.busy.example", "other.example")]
    logs.run(settings, zeek(tmp_path, "ssl", [*crowd, (0, 11, "rare.example")]), layout="zeek", sites=True)
    table = cli("sites", "unknown").stdout
    assert table == "domain\tsubscribers\trecords\tcategory\nbusy.example\t10\t10\t\nother.example\t10\t10\t\n"
    (tmp_path / "hosts.tsv").write_text(table.replace("\t\n", "\tNews\n", 1))
    cli("sites", "import", tmp_path / "hosts.tsv")
    assert open_sites(settings).unknown() == [UnknownHost("other.example", 10, 10)]
