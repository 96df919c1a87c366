import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

from aislemap.settings import Settings
from tests.rpc.servers import serve  # noqa: F401 - a fixture

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
hypothesis_settings.load_profile("seeded")

AISLEMAP = str(Path(sys.executable).with_name("aislemap"))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a home of its own, and none of the developer's settings."""
    for name in [name for name in os.environ if name.startswith("AISLEMAP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AISLEMAP_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def settings(home):
    return Settings()


@pytest.fixture
def cli():
    """Runs the installed command, and checks its exit status."""

    def run(*arguments, stdin="", status=0, env=None):
        done = subprocess.run(
            [AISLEMAP, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            env={**os.environ, **(env or {})},
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run
