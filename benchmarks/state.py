"""Looking after an installation, with SQLite and a local data root. The home holds a million items and the events of
the labelling workload's 10 million records; the small one, 4,000 items and 150 events. Times include start-up.
"""

from collections.abc import Iterator
from pathlib import Path

from aislemap import Client
from benchmarks.figures import Figure, aislemap, duration, timed
from benchmarks.label_inputs import workload
from benchmarks.servers import served, without_own_settings
from tests.infra import workload as small


def upkeep(size: str, folder: Path, inputs: Path, logs: Path) -> Iterator[Figure]:
    home = folder / "home"
    aislemap(home, "catalog", "import", inputs / "catalog.tsv")
    aislemap(home, "label", logs, "--layout", inputs / "layout.toml", "--consent", "all")
    elsewhere = {"AISLEMAP_DATA_ROOT": str(folder / "root")}
    for command, work in {
        "status": lambda: aislemap(home, "status"),
        "backup": lambda: aislemap(home, "backup", folder / "backup"),
        "restore": lambda: aislemap(folder / "restored", "restore", folder / "backup"),
        "move": lambda: aislemap(folder / "moved", "move", home, env=elsewhere),
    }.items():
        yield Figure(f"`{command}`, {size}", duration(timed(work)))
    with served(home, folder) as server, Client(server.endpoint) as client:
        yield Figure(f"`GetStatus`, Python client, {size}", duration(timed(client.status.get, 3)))


def run(data: Path, scratch: Path) -> Iterator[Figure]:
    without_own_settings()
    small.write(scratch, small.inputs() | {"log": small.log(0, 0).content})
    yield from upkeep("small", scratch / "small", scratch, scratch / "log")
    yield from upkeep("large", scratch / "large", workload(), workload() / "dpi")
