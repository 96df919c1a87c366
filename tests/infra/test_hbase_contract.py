import pytest

from aislemap.settings import Settings
from aislemap_app.wiring.labeler import open_labeler
from tests.infra import workload
from tests.infra.fixtures import hbase_environment  # noqa: F401
from tests.labeler.contract import LabelerContract

pytestmark = pytest.mark.hbase


class TestHBaseLabeler(LabelerContract):
    @pytest.fixture(params=["snapshot", "tables"])
    def labeler(self, request, hbase_environment, monkeypatch):  # noqa: F811
        if request.param == "tables":
            monkeypatch.setenv("AISLEMAP_HBASE_CACHE_ITEMS", "0")
        return open_labeler(Settings())


def test_labelling_on_hbase_gives_the_embedded_events(embedded_run, hbase_environment, cli, home):  # noqa: F811
    cli("catalog", "import", embedded_run.folder / "catalog.tsv")
    down = {"AISLEMAP_HBASE_TRANSPORT": "framed", "AISLEMAP_HBASE_RETRY_SECONDS": "0"}
    refused = cli("label", embedded_run.folder / "logs", *embedded_run.options, env=down, status=1)
    assert "HBase at 127.0.0.1" in refused.stderr
    assert not (home / "waiting").exists()

    cli("label", embedded_run.folder / "logs", *embedded_run.options)
    assert workload.rows_of(cli("events", "export").stdout) == embedded_run.events
    assert not (home / "catalog").exists()
