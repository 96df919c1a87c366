from types import SimpleNamespace

import pytest

from tests.infra import workload


@pytest.fixture
def embedded_run(cli, tmp_path, monkeypatch):
    """Logs in a folder, and what the embedded engine makes of them in another home, under the test's key."""
    logs = {f"logs/part-{number}.txt": workload.log(number % 2, number) for number in range(5)}
    logs["logs/晚间 [5].zst"] = workload.padded(workload.log(1, 5), 1)
    files = workload.inputs() | {name: log.content for name, log in logs.items()}
    folder = tmp_path / "input"
    workload.write(folder, files | {"key": bytes(range(32))})
    monkeypatch.setenv("AISLEMAP_KEY_FILE", str(folder / "key"))
    monkeypatch.setenv("AISLEMAP_DRIVER_SHARD_BYTES", "100000")

    embedded = {"AISLEMAP_HOME": str(tmp_path / "embedded")}
    options = ["--layout", folder / "layout.toml", "--consent", folder / "consent.txt", "--json"]
    cli("catalog", "import", folder / "catalog.tsv", env=embedded)
    cli("label", folder / "logs", *options, env=embedded)
    events = workload.rows_of(cli("events", "export", env=embedded).stdout)
    assert len(events) == sum(log.events for log in logs.values())
    return SimpleNamespace(folder=folder, files=files, options=options, events=events)
