"""`aislemap label` as a new user runs it."""

import csv
import json

from aislemap.storage.events import EventLog
from tests.app.logs import AGENT, events, import_items, write

ZEEK_SSL = [
    "#separator \\x09",
    "#path\tssl",
    "#fields\tts\tuid\tid.orig_h\tid.orig_p\tid.resp_h\tid.resp_p\tserver_name",
]


def combined(address, user, path, status=200):
    return f'{address} - {user} [01/Jan/2027:00:00:05 +0000] "GET {path} HTTP/1.1" {status} 9 "-" "{AGENT}"'


def test_https_flows_give_interests_in_a_new_home(cli, tmp_path):
    hosts = ["www.nike.com", "www.google-analytics.com", "www.ikea.com", "www.pornhub.com", "unheard-of.example"]
    flows = [
        f"{1798761600 + 600 * at}.5\tC{at}\t10.0.0.1\t50000\t192.0.2.1\t443\t{host}" for at, host in enumerate(hosts)
    ]
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "no-models")}
    log = write(tmp_path, ZEEK_SSL + flows, "ssl.log")
    summary = json.loads(
        cli("label", log, "--layout", "zeek", "--consent", "all", "--sites", "--json", env=offline).stdout
    )
    outcomes = {name: count for name, count in summary["outcomes"].items() if count}
    assert outcomes == {"labelled": 2, "background": 1, "sensitive": 1, "other_site": 1}
    assert json.loads(cli("profile", "show", "10.0.0.1", "--json", env=offline).stdout)["interests"]


def test_a_dry_run_shows_the_records_and_stores_nothing(settings, cli, tmp_path):
    lines = [
        combined("10.0.0.1", "-", "/100001.html"),
        combined("10.0.0.2", "-", "/100001.html"),
        combined("10.0.0.1", "-", "/", 404),
    ]
    leases = write(tmp_path, ["address,start,end,subscriber", "10.0.0.1,2027-01-01,,ann"], "leases.csv")
    options = "--layout", "combined", "--host", "item.jd.com", "--leases", leases, "--dry-run"
    shown = csv.DictReader(cli("label", write(tmp_path, lines), *options).stdout.splitlines(), dialect="excel-tab")
    assert [(row["line"], row["subscriber"], row["start"], row["item_ids"], row["note"]) for row in shown] == [
        ("1", "ann", "2027-01-01T00:00:05Z", "100001", ""),
        ("2", "", "2027-01-01T00:00:05Z", "100001", "no_holder"),
        ("3", "ann", "2027-01-01T00:00:05Z", "", "failed"),
    ]
    assert not (settings.home / "pseudonym.key").exists()
    assert not EventLog(settings).parts("waiting")


def test_the_logs_own_user_under_a_list_with_a_start(settings, cli, tmp_path):
    import_items(settings)
    log = write(tmp_path, [combined("10.0.0.1", "ann", "/100001.html"), combined("10.0.0.1", "bob", "/100002.html")])
    log.write_text(log.read_text() + (combined("10.0.0.1", "-", "/100002.html") + "\n") * 30)
    command = (
        "label",
        log,
        "--layout",
        "combined",
        "--host",
        "item.jd.com",
        "--consent",
        write(tmp_path, ["ann"], "yes"),
    )
    cli(*command, "--user", "--since", "2027-01-01T00:00:05Z")
    assert events(settings) == [(5, "100001")]
