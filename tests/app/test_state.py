"""A whole installation: written by the first release, backed up, restored and moved."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from click.testing import CliRunner

from aislemap.settings import Settings
from aislemap.storage.events import EventLog
from aislemap_app.frontends.cli.main import aislemap
from aislemap_app.wiring import state
from aislemap_app.workflows.transfer import STATE_IN_THE_ROOT
from crawler_svc.store_files import SHIPPED, StoreFiles
from tests.conftest import REPOSITORY
from tests.crawler.stores import Dangdang
from tests.crawler.web import Web
from tests.infra import workload
from tests.infra.fixtures import hbase_environment  # noqa: F401 - a fixture
from tests.infra.servers.storage import s3_server

ANN, WITHDRAWN, ERASED = workload.CONSENTING[:3]
LIVE = f"""
from datetime import UTC, datetime
from aislemap.ports.profile import LiveAction
from aislemap.settings import Settings
from aislemap_app.wiring.profile import open_profiles
action = LiveAction("view", datetime.now(UTC), user="{ANN}", store="jd", item_id="20000001", page="a-live-page")
assert open_profiles(Settings()).collect([action]).stored == 1
"""
KILLED_AT = """
import os, signal, sys
from aislemap.settings import Settings
from aislemap_app.wiring.state import migrated
left = int(sys.argv[1])
def count_changes(event, arguments):
    global left
    if event in ("os.rename", "os.remove", "os.rmdir") and (left := left - 1) == 0:
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(count_changes)
migrated(Settings())
"""


def here(*arguments, stdin="", status=0):
    done = CliRunner().invoke(aislemap, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert done.exit_code == status, done.stderr
    return done


def answers(run):
    """What each part of the state tells, in a form that both releases share."""

    def column(*command, stdin="", columns=slice(None)):
        return [line.split("\t")[columns] for line in run(*command, stdin=stdin).stdout.splitlines()[1:]]

    ann = json.loads(run("privacy", "export", ANN).stdout)
    found = {
        "events": workload.rows_of(run("events", "export").stdout),
        "waiting": column("events", "missing"),
        "runs": column("events", "runs", columns=slice(1)),
        "consent": [
            json.loads(run("privacy", "export", one).stdout)["consent"]["state"] for one in (WITHDRAWN, ERASED)
        ],
        "audit": column("privacy", "audit")[:3],
        "tree": run("taxonomy", "export").stdout,
        "catalogue": column("catalog", "get", "jd", "20000001", columns=slice(5)),
        "audiences": column("audience", "list", columns=slice(1)),
        "members": sorted(run("audience", "export", "laptops", "--recipient", "partner").stdout.split()),
        "live": [action["page"] for action in ann["live_actions"]],
        "interests": sorted(interest["label"] for interest in ann["profile"]["interests"]),
        "next": run("next", "predict", "--top", 2, stdin='["a"]\n').stdout,
        "search": column("search", "query", "--top", 1, stdin='{"id": "q", "text": "kettle"}\n', columns=slice(3)),
    }
    assert all(found.values())
    return found


@pytest.fixture(scope="module")
def released(first_release, tmp_path_factory):
    """A home that the first release wrote, its inputs, and what that release answers from it."""
    folder = tmp_path_factory.mktemp("released")
    texts = {
        "rule.json": json.dumps({"category": workload.CATEGORIES[0]}),
        "views.tsv": "session\titem\n" + "".join(f"{n}\ta\n{n}\t{'bbc'[n % 3]}\n" for n in range(30)),
        "documents.jsonl": '{"id": "1", "title": "red kettle"}\n{"id": "2", "title": "blue pan"}\n',
        "home/stores/own.toml": 'domains = ["own.test"]\nid = \'\\d+\'\n[[rules]]\nkind = "view"\npath = "/p/{id}"\n',
        "home/sensitive.toml": '[topics.health]\nhosts = ["private.test"]\n',
    }
    files = {name: text.encode() for name, text in texts.items()} | {"log": workload.log(0, 0, 3000).content}
    workload.write(folder, workload.inputs() | files)

    def run(*arguments, **options):
        return first_release(*arguments, env={"AISLEMAP_HOME": str(folder / "home")}, **options)

    run("catalog", "import", folder / "catalog.tsv")
    run("label", folder / "log", "--layout", folder / "layout.toml", "--consent", folder / "consent.txt")
    run("privacy", "grant", ANN)
    run("privacy", "withdraw", WITHDRAWN)
    run("privacy", "erase", ERASED)
    run(LIVE, python=True)
    run("audience", "save", "laptops", folder / "rule.json")
    run("next", "train", folder / "views.tsv")
    run("search", "index", folder / "documents.jsonl")
    return folder, answers(run)


@pytest.fixture
def old(released, home):
    """The answers, with that home as the test's."""
    shutil.copytree(released[0] / "home", home)
    return released[1]


def label(folder, log, status=0):
    return here("label", log, "--layout", folder / "layout.toml", "--consent", "all", "--json", status=status)


def test_a_first_release_home_opens_whole_and_its_logs_are_not_doubled(old, released):
    assert answers(here) == old
    assert json.loads(label(released[0], released[0] / "log").stdout)["events_added"] == 0


def test_no_kill_spoils_the_migration(old):
    for kills in count():
        done = subprocess.run([sys.executable, "-c", KILLED_AT, str(1 + kills * kills // 2)])
        if done.returncode != -signal.SIGKILL:
            break
    assert done.returncode == 0 and kills > 3
    assert answers(here) == old


def test_a_backup_restores_in_a_new_home(old, home, tmp_path, monkeypatch):
    here("backup", tmp_path / "backup")
    assert "not empty" in here("backup", tmp_path / "backup", status=2).stderr
    home_only = {"pseudonym.key", "sensitive.toml", "stores", "locks", "cache", "scratch", "staging", "retired"}
    left_out = {path.relative_to(home).parts[0] for path in home.rglob("*") if path.is_file()} - home_only
    assert {name for name in left_out if not name.startswith("state.sqlite")} <= set(STATE_IN_THE_ROOT)
    monkeypatch.setenv("AISLEMAP_HOME", str(tmp_path / "new"))
    here("restore", tmp_path / "backup")
    assert answers(here) == old
    assert (tmp_path / "new" / "sensitive.toml").exists()


def test_a_restore_replaces_what_came_later_but_brings_back_no_one(old, released, home, tmp_path):
    here("backup", tmp_path / "backup")
    (tmp_path / "later").write_bytes(workload.log(1, 0).content)
    label(released[0], tmp_path / "later")
    gone = json.loads(here("profile", "show", ANN, "--json").stdout)["subscriber"]
    here("privacy", "erase", ANN)
    here("privacy", "purge")
    assert "--replace" in here("restore", tmp_path / "backup", status=1).stderr
    here("restore", tmp_path / "backup", "--replace")
    assert workload.rows_of(here("events", "export").stdout) == [row for row in old["events"] if row[0] != gone]
    assert len(list(home.glob("events/*/*.parquet"))) == len(EventLog(Settings()).parts())
    assert json.loads(label(released[0], tmp_path / "later").stdout)["events_added"] > 100


def test_a_backup_made_during_runs_is_of_one_moment(either_database, cli, tmp_path):
    logs = {f"logs/{number}": workload.log(0, number).content for number in range(8)}
    workload.write(tmp_path, workload.inputs() | logs)
    here("catalog", "import", tmp_path / "catalog.tsv")
    options = ["--layout", tmp_path / "layout.toml", "--consent", "all"]
    backups = []
    with ThreadPoolExecutor(1) as pool:
        runs = [pool.submit(cli, "label", tmp_path / name, *options) for name in logs]
        for run in runs[1::3]:
            state.backup(Settings(), str(folder := tmp_path / f"backup-{len(backups)}"))
            backups.append(folder)
            run.result()
    everything = workload.rows_of(here("events", "export").stdout)
    for folder in backups[1:]:
        restored = {"AISLEMAP_HOME": f"{folder}-home", "AISLEMAP_DATABASE_URL": ""}
        cli("restore", folder, env=restored)
        assert 0 < len(workload.rows_of(cli("events", "export", env=restored).stdout)) < len(everything)
        cli("label", tmp_path / "logs", *options, env=restored)
        assert workload.rows_of(cli("events", "export", env=restored).stdout) == everything


def test_a_backup_is_not_restored_under_another_key(old, tmp_path, monkeypatch):
    here("backup", tmp_path / "backup")
    monkeypatch.setenv("AISLEMAP_HOME", str(tmp_path / "new"))
    here("status")  # makes a key
    assert "is not the one that made the data" in here("restore", tmp_path / "backup", status=1).stderr
    assert "no finished backup" in here("restore", tmp_path, status=2).stderr


@pytest.mark.infra
def test_a_first_release_home_moves_to_postgresql_and_s3(old, home, postgres, cli, tmp_path):
    import s3fs

    (tmp_path / "s3").mkdir()
    with s3_server(tmp_path / "s3") as s3:
        s3fs.S3FileSystem(key="test", secret="test", endpoint_url=s3["AWS_ENDPOINT_URL"]).mkdir("moved")
        stores = s3 | {"AISLEMAP_DATABASE_URL": postgres.new_database(), "AISLEMAP_DATA_ROOT": "s3://moved/aislemap"}
        cli("move", home, env=stores)
        shutil.move(home / "pseudonym.key", tmp_path / "key")
        shutil.rmtree(home)
        pod = stores | {"AISLEMAP_KEY_FILE": str(tmp_path / "key")}
        assert answers(lambda *arguments, stdin="": cli(*arguments, stdin=stdin, env=pod)) == old
        assert "\town\t7" in cli("extract", stdin="https://own.test/p/7\n", env=pod).stdout
        assert "private.test" in cli("sensitive", "rules", env=pod).stdout
        cli("privacy", "purge", env=pod)
        cli("backup", "s3://moved/backup", env=pod)
        laptop = s3 | {"AISLEMAP_HOME": str(tmp_path / "laptop"), "AISLEMAP_KEY_FILE": str(tmp_path / "key")}
        cli("restore", "s3://moved/backup", env=laptop)
        assert cli("taxonomy", "export", env=laptop).stdout == old["tree"]


def test_a_move_does_not_leave_the_files_in_the_home_that_is_to_be_deleted(home, tmp_path, monkeypatch):
    here("privacy", "grant", ANN)
    monkeypatch.setenv("AISLEMAP_DATABASE_URL", f"sqlite://{tmp_path}/new.sqlite")
    assert "AISLEMAP_DATA_ROOT" in here("move", home, status=2).stderr


@pytest.mark.parametrize("has_own_database", [True, False])
def test_a_move_takes_crawls_and_store_files_to_where_the_crawler_looks(home, tmp_path, monkeypatch, has_own_database):
    workload.write(home, {"crawler/stores/jd.toml": (SHIPPED / "jd.toml").read_bytes().replace(b"//www.", b"//own.")})
    own = StoreFiles(Settings()).all()
    shop = Web(Dangdang(2))
    done = here("crawl", "store", "dangdang", "--origin", shop.url, "--delay", 0, "--json")
    shop.stop()
    rows = here("crawl", "rows", crawl_id := json.loads(done.stdout)["crawl_id"]).stdout
    shared, crawlers = (f"sqlite://{tmp_path}/{name}.sqlite" for name in ("shared", "crawler"))
    monkeypatch.setenv("AISLEMAP_HOME", str(tmp_path / "new"))
    monkeypatch.setenv("AISLEMAP_DATABASE_URL", shared)
    here("move", home, *["--crawler-database", crawlers] * has_own_database)
    shutil.rmtree(home)
    monkeypatch.setenv("AISLEMAP_DATABASE_URL", crawlers if has_own_database else shared)
    assert (here("crawl", "rows", crawl_id).stdout, len(rows.splitlines())) == (rows, 3)
    assert StoreFiles(Settings()).all() == own != StoreFiles(Settings(tmp_path / "fresh", {})).all()


@pytest.mark.hbase
@pytest.mark.usefixtures("hbase_environment")
@pytest.mark.parametrize("options", [[], ["--replace"]])
def test_a_move_keeps_the_labels_that_are_in_hbase_already(first_release, home, monkeypatch, options):
    workload.write(home.parent, workload.inputs())
    first_release("catalog", "import", home.parent / "catalog.tsv")
    monkeypatch.setenv("AISLEMAP_HOME", str(home.parent / "new"))
    here("move", home, *options)
    assert workload.CATEGORIES[0] in here("catalog", "get", "jd", "20000001").stdout


def test_every_schema_is_copied():
    found = subprocess.check_output(["git", "grep", "-l", "^SCHEMA = Schema(", "--", "*.py", ":!tests"], cwd=REPOSITORY)
    modules = {path.removeprefix("services/")[:-3].replace(os.sep, ".") for path in found.decode().split()}
    assert modules == set(state.SCHEMA_MODULES)
