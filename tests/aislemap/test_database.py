"""The contract that SQLite and PostgreSQL both meet."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from aislemap.errors import BadInputError, ConflictError, StateError, UnavailableError
from aislemap.settings import Settings
from aislemap.storage.database import Schema, open_database
from aislemap.storage.documents import Documents
from aislemap.storage.locks import Locks
from aislemap.storage.published import Published, drop_stale_copies

NOTES = Schema("notes", ["CREATE TABLE notes (id SERIAL PRIMARY KEY, name TEXT, n BIGINT, body BYTEA)"])
HOLDER = """
import sys
from aislemap.settings import Settings
from aislemap.storage.locks import Locks
with Locks(Settings()).held("purge", "a purge"):
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def settings(either_database):
    return Settings()


@pytest.fixture
def database(settings):
    return open_database(settings, NOTES)


def test_values_come_back_as_they_went_in_and_text_sorts_by_bytes(database):
    rows = [("B", 2**62, b"\0\xff"), ("a?%s'", -1, b""), ("東", None, None)]
    database.execute_many("INSERT INTO notes (name, n, body) VALUES (?, ?, ?)", reversed(rows))
    assert database.rows("SELECT name, n, body FROM notes ORDER BY name") == rows
    assert database.value("SELECT id FROM notes WHERE name LIKE 'B%'") == 3
    assert database.execute("DELETE FROM notes WHERE n < ?", 0) == 1


def test_a_failed_transaction_undoes_those_inside_it(database, settings):
    with pytest.raises(ZeroDivisionError), database.transaction():
        database.execute("INSERT INTO notes (n) VALUES (1)")
        Documents(settings, "rules").put("a", b"1")
        raise ZeroDivisionError
    assert database.rows("SELECT * FROM notes") == []
    assert Documents(settings, "rules").all() == {}


def test_transactions_lose_no_update(database):
    database.execute("INSERT INTO notes (n) VALUES (0)")

    def count(_):
        with database.transaction():
            database.execute("UPDATE notes SET n = ?", database.value("SELECT n FROM notes") + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(40)))
    assert database.value("SELECT n FROM notes") == 40


def test_a_migration_is_all_or_nothing_and_keeps_old_files_until_it_is_stored(settings, tmp_path):
    (old := tmp_path / "old.txt").write_text("kept")

    def move_in(database, _):
        database.execute("INSERT INTO notes (name) VALUES (?)", old.read_text())
        return [old]

    with pytest.raises(StateError):
        open_database(settings, Schema("notes", [*NOTES.migrations, move_in, "not SQL"]))
    database = open_database(settings, Schema("notes", [*NOTES.migrations, move_in]))
    assert database.rows("SELECT name FROM notes") == [("kept",)]
    assert not old.exists()


def test_a_newer_schema_is_refused(database, settings):
    database.execute("INSERT INTO schemas VALUES ('later', 2)")
    with pytest.raises(StateError, match="upgrade aislemap"):
        open_database(settings, Schema("later", ["SELECT 1"]))


def test_a_wait_for_a_lock_names_its_holder_and_ends_and_a_killed_holder_frees_it(settings):
    locks = Locks(settings)
    with subprocess.Popen([sys.executable, "-c", HOLDER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert locks.is_held("purge")
        with pytest.raises(UnavailableError, match=rf"a purge \(process {holder.pid}"), locks.held("purge", "", 0.1):
            pass
        holder.kill()
    with locks.held("purge", "another", 10):
        assert locks.is_held("purge")
    assert not locks.is_held("purge")


def test_a_holder_that_lost_its_lock_cannot_write(database, settings):
    with Locks(settings).held("events", "a run"):
        database.execute("UPDATE locks SET token = 'of the next holder'")
        with pytest.raises(UnavailableError, match="a run lost its lock"):
            database.execute("INSERT INTO notes (n) VALUES (1)")
    assert database.rows("SELECT * FROM notes") == []


def test_a_stale_writer_of_a_document_is_refused(settings):
    documents = Documents(settings, "rules")
    first = documents.put("a", b"1", replaces=0)
    second = documents.put("a", b"2", replaces=first)
    for stale in (0, first):
        with pytest.raises(ConflictError):
            documents.put("a", b"3", replaces=stale)
    assert documents.all() == {"a": (b"2", second)}
    documents.put("a", None)
    assert documents.get("a") is None and documents.revision() > second


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_replica_sees_each_publication_and_no_older_one_is_left(settings, tmp_path, is_remote):
    root = f"memory://{tmp_path.name}{time.time_ns()}/data" if is_remote else str(tmp_path / "data")
    shared = {"AISLEMAP_DATABASE_URL": f"sqlite://{tmp_path}/state", **settings.environment, "AISLEMAP_DATA_ROOT": root}
    trainer, replica = (Published(Settings(tmp_path / name, shared), "model") for name in ("a", "b"))
    assert replica.folder() is None
    for text in ("old", "new"):
        with trainer.publishing() as folder:
            (folder / "weights").write_text(text)
        assert (replica.folder() / "weights").read_text() == text
    assert [path.read_text() for path in tmp_path.rglob("weights")] == ["new"]
    trainer.remove()
    drop_stale_copies(Settings(tmp_path / "b", shared))  # as a server does that gets no call
    assert not list(tmp_path.rglob("weights")) and replica.folder() is None


def test_scrubbing_leaves_no_deleted_bytes(database, either_database, home, request):
    database.execute_many("INSERT INTO notes (name) VALUES (?)", [("doomed-marker",), ("lasting-marker",)])
    database.execute("DELETE FROM notes WHERE name = ?", "doomed-marker")
    database.scrub("notes")
    if either_database == "postgres":
        database.execute("CHECKPOINT")
        home = request.getfixturevalue("postgres").folder / "base"
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file() and path.stat().st_size < 99999)
    assert b"lasting-marker" in stored and b"doomed-marker" not in stored


@pytest.mark.infra
def test_calls_and_locks_outlast_a_restart_of_postgresql(postgres, monkeypatch):
    monkeypatch.setenv("AISLEMAP_DATABASE_URL", postgres.new_database())
    database, locks = open_database(Settings(), NOTES), Locks(Settings())
    with locks.held("events", "a run"):
        postgres.stop()
        (starter := threading.Timer(0.5, postgres.start)).start()
        database.execute("INSERT INTO notes (n) VALUES (1)")
        starter.join()
        assert locks.is_held("events")
        database.execute("UPDATE notes SET n = 2")
    assert database.value("SELECT count(*) FROM notes") == 1


@pytest.mark.parametrize("url", ["mysql://u:secret@h/d", "postgresql://u:secret@[h/d"])
def test_a_wrong_url_is_refused_without_its_password(url, monkeypatch):
    monkeypatch.setenv("AISLEMAP_DATABASE_URL", url)
    with pytest.raises(BadInputError) as error:
        open_database(Settings())
    assert "secret" not in str(error.value)
