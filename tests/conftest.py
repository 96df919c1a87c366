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

REPOSITORY = Path(__file__).parent.parent
FIRST_RELEASE = "ae42ca7"
AISLEMAP = str(Path(sys.executable).with_name("aislemap"))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a home of its own, and none of the developer's settings."""
    for name in [name for name in os.environ if name.startswith("AISLEMAP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AISLEMAP_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def postgres():
    from tests.infra.servers.postgres import PostgresServer

    with PostgresServer() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.infra)])
def either_database(request, home, monkeypatch):
    """Runs the test on SQLite, and under `make test-infra` on PostgreSQL. Name it before `settings`."""
    if request.param == "postgres":
        monkeypatch.setenv("AISLEMAP_DATABASE_URL", request.getfixturevalue("postgres").new_database())
    return request.param


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    """Runs the first release's own `aislemap` in the test's home, or with `python=True` a script on its code."""
    source = tmp_path_factory.mktemp("first-release")
    archive = subprocess.run(["git", "archive", FIRST_RELEASE], cwd=REPOSITORY, capture_output=True, check=True)
    subprocess.run(["tar", "-x"], cwd=source, input=archive.stdout, check=True)

    def run(*arguments, stdin="", env=None, python=False):
        program = [] if python else ["from aislemap_app.cli.main import main; main()"]
        done = subprocess.run(
            [sys.executable, "-P", "-c", *program, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            env={**os.environ, "AISLEMAP_DATABASE_URL": "", **(env or {}), "PYTHONPATH": f"{source}/services:{source}"},
        )
        assert done.returncode == 0, done.stderr
        return done

    return run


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
