import csv
import re

from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.settings import Settings
from aislemap.storage.events import EventLog
from aislemap_app.frontends.demo.sample import Sample
from aislemap_app.wiring.labeler import open_labeler
from aislemap_app.wiring.runs import open_runs
from aislemap_app.workflows.label.waiting import missing_items
from extractor_svc.rules import shipped_stores


def test_it_leaves_the_users_home_alone_and_ends_with_the_report(demo):
    assert not demo.users_home.exists()
    assert demo.output.splitlines()[-1].endswith((demo.home / "report.html").as_uri())
    assert "Camping" in (demo.home / "report.html").read_text(encoding="utf-8")


def test_three_different_trees_meet_in_one(demo):
    met, twins = map(int, re.search(r"(\d+) of (\d+) paths met", demo.output).groups())
    assert met >= 0.85 * twins > 25
    tents = EventLog(Settings(demo.home, {})).scan().filter(label="Outdoors > Camping > Tents").collect()
    assert set(tents["store"]) == {"amazon", "ebay", "jd"}


def test_a_high_miss_rate_starts_a_crawl_that_labels_what_waits(demo, tmp_path):
    settings = Settings(demo.home, {})
    first, second = open_runs(settings).summaries()
    assert (first.stores_to_recrawl(), second.stores_to_recrawl()) == ([], ["jd"])
    assert missing_items(EventLog(settings)).filter(store="jd").is_empty()
    assert re.search(r"[1-9]\d+ waiting records were labelled, and 0 still wait", demo.output)
    stored = {
        item: path for items in open_labeler(settings).items("jd") for item, path in items["item_id", "category"].rows()
    }
    for item in Sample(tmp_path / "sample", shipped_stores()).new_items.values():
        assert stored.get(item.item_id, item.category) == item.category


def test_nothing_is_kept_of_sensitive_categories_or_of_those_who_refused(demo, tmp_path):
    settings = Settings(demo.home, {})
    events = EventLog(settings).scan().collect()
    refusing = Sample(tmp_path / "sample", shipped_stores()).refusing
    assert all(run.outcomes["sensitive"] and run.outcomes["no_consent"] for run in open_runs(settings).summaries())
    assert not events["label"].str.contains("Health|医药").any()
    assert set(events["subscriber"]).isdisjoint(map(load_pseudonyms(settings).of, refusing))
    assert "left no trace" in demo.output
    assert "gave no consent: there is no profile" in demo.output


def test_it_exports_an_audience_and_shows_all_four_recommenders(demo):
    with (demo.home / "sample" / "campers.csv").open() as file:
        members = len(list(csv.DictReader(file)))
    assert abs(members - int(re.search(r"about (\d+) of", demo.output)[1])) < 30
    assert re.findall(r"(Search|Rule|Next step|Match).*: \S.*\n +why: \S", demo.output) == [
        "Search",
        "Rule",
        "Next step",
        "Match",
    ]


def test_it_refuses_a_folder_that_holds_anything(cli, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "not empty" in cli("demo", "--folder", tmp_path, status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
