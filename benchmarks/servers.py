"""A real `aislemap serve` on loopback, for the length of a block."""

import json
import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.figures import AISLEMAP


class Served(NamedTuple):
    endpoint: str
    health: str
    pid: int

    @property
    def env(self) -> dict[str, str]:
        return {"AISLEMAP_ENDPOINTS_ALL": self.endpoint}

    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def without_own_settings() -> None:
    """An endpoint or a data root in the developer's shell must not draw the load, or the invented data."""
    for name in [name for name in os.environ if name.startswith("AISLEMAP_")]:
        del os.environ[name]


@contextmanager
def served(home: Path, root: Path, *services: str, env: Mapping[str, str] | None = None) -> Iterator[Served]:
    command = [AISLEMAP, "serve", *services, "--host", "127.0.0.1", "--port", "0", "--root", str(root)]
    variables = {**os.environ, "AISLEMAP_HOME": str(home), **(env or {})}
    log_path = home.with_name("server.log")
    with (
        log_path.open("ab") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=variables) as server,
    ):
        try:
            if not (ready := server.stdout and server.stdout.readline()):
                raise RuntimeError(f"the server did not start: {log_path.read_text()}")
            addresses = json.loads(ready)
            yield Served(addresses["grpc"], addresses["health"], server.pid)
        finally:
            server.terminate()
