"""The event log of a home that the first release wrote."""

import gzip
import shutil

from aislemap.settings import Settings
from aislemap.storage.events import EventLog
from aislemap_app.wiring.runs import open_runs
from tests.app.logs import import_items, write
from tests.events.kills import killed_at
from tests.events.visits import ANN, BOB, CATALOG, FORMATS, UNKNOWN, numbers

SQUID = FORMATS["squid"]
WRITES_THE_HOME = """
import sys
from aislemap_app.cli.main import aislemap

def run(*arguments):
    aislemap(list(arguments), standalone_mode=False)

def label(name):
    run("label", f"{sys.argv[1]}/{name}", "--layout", "squid", "--consent", "all")

run("catalog", "import", f"{sys.argv[1]}/items.csv")
label("purged")
import os
os.environ["AISLEMAP_PRIVACY_RETENTION_DAYS"] = "0"
run("privacy", "purge")
for name in ("a", "overlap.gz", "wrong"):
    label(name)
"""


def test_it_opens_whole_after_any_kill_and_its_logs_do_not_double(first_release, home, tmp_path):
    logs = tmp_path / "logs"
    write(logs, ["store,item_id,category", *map(",".join, CATALOG)], "items.csv")
    write(logs, SQUID.log(90, 95), "purged")
    write(logs, SQUID.log(0, 30) + SQUID.log(40, 42, item=UNKNOWN) + b"garbage\n", "a")
    write(logs, gzip.compress(SQUID.log(20, 35)), "overlap.gz")
    write(logs, SQUID.log(0, 5, who=BOB), "wrong")
    first_release(WRITES_THE_HOME, logs, python=True)
    (logs / "items.csv").unlink()

    def hours(settings):  # that release took the time that a request lasted from its start
        return [round(number) for number in numbers(settings)]

    for step in range(0, 200, 7):
        settings = Settings(shutil.copytree(home, tmp_path / f"home{step}"), {})
        with killed_at(step) as struck:
            EventLog(settings)
        assert hours(settings) == list(range(35))
        assert EventLog(settings).scan("waiting").collect().height == 2
        if not struck:
            break
    assert not (settings.home / "commits").exists()

    runs = open_runs(settings)
    _, first, _, wrong = (summary.run for summary in runs.summaries())
    assert [reject.line for reject in runs.rejects(first)] == [33]
    assert runs.revert(wrong) == 5

    (logs / "purged").rename(logs / "purged.1")
    write(logs, gzip.compress((logs / "a").read_bytes() + SQUID.log(35, 40)), "a.1.gz")
    assert SQUID.label(settings, logs).records == 10
    import_items(settings, [("jd", UNKNOWN, "Toys > Kites")])
    assert (hours(settings), len(numbers(settings, BOB))) == (list(range(42)), 5)
    assert runs.revert(first) == 22
    assert SQUID.label(settings, logs).events_added == 22


def test_a_wider_list_does_not_reach_into_what_it_read(first_release, settings, tmp_path):
    items = write(tmp_path, ["store,item_id,category", *map(",".join, CATALOG)], "items.csv")
    log = write(tmp_path, SQUID.log(0, 5) + SQUID.log(0, 5, who=BOB))
    first_release("catalog", "import", items)
    first_release("label", log, "--layout", "squid", "--consent", write(tmp_path, [ANN], "list"))
    wider = write(tmp_path, [ANN, BOB], "list")
    SQUID.label(settings, write(tmp_path, SQUID.log(2, 4) + SQUID.log(2, 7, who=BOB), "export"), consent=wider)
    for part in EventLog(settings).parts():
        (settings.home / part.path).write_bytes(b"PAR1")
    SQUID.label(settings, log, tmp_path / "export", consent=wider)
    assert (numbers(settings), numbers(settings, BOB)) == ([0, 1, 2, 3, 4], [5, 6])
