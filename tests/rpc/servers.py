"""Real `aislemap serve` processes for tests."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from aislemap.settings import Settings


class RunningServer:
    def __init__(self, command, services, log_path, env):
        self._log_path = log_path
        with log_path.open("wb") as log:
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env={**os.environ, **env})
        ready = self.process.stdout.readline()
        assert ready, self.log
        addresses = json.loads(ready)
        self.endpoint, self.health, self.metrics = addresses["grpc"], addresses["health"], addresses["metrics"]
        names = ["taxonomy" if name == "sites" else name for name in services or ["all"]]
        self.env = {f"AISLEMAP_ENDPOINTS_{name.upper()}": self.endpoint for name in names}
        self.settings = Settings(environment={**os.environ, **self.env})

    @property
    def log(self):
        return self._log_path.read_text(encoding="utf-8")

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(40)
        finally:
            self.process.kill()
            self.process.stdout.close()


@pytest.fixture
def serve(home, tmp_path):
    """`serve("labeler")` starts a server on the test's home, with tmp_path as its root.

    Give its `.settings` to `open_labeler`, or its `.env` to `cli`. A fault's type and place are in its `.log`.
    """
    started = []

    def start(*services, env=None, flags=(), program=None):
        program = program or [str(Path(sys.executable).with_name("aislemap")), "serve"]
        command = [*program, *services, "--port", "0", "--root", str(tmp_path), *map(str, flags)]
        started.append(RunningServer(command, services, tmp_path / f"server-{len(started)}.log", env or {}))
        return started[-1]

    yield start
    for server in started:
        server.stop()
        print(server.log, file=sys.stderr)  # pytest shows it if the test failed
