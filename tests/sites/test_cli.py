import json

import pytest

from aislemap.ports.sites import Judging
from aislemap_app.wiring.sites import open_sites
from taxonomy_svc.sites.features import BATCH_PAGES
from tests.app import logs
from tests.crawler.web import Reply, Web
from tests.sites import samples
from tests.sites.samples import table, write_lines

LOOPBACK = {"AISLEMAP_CRAWLER_ALLOW_HOSTS": "127.0.0.1", "AISLEMAP_CRAWLER_DELAY": "0"}


def test_train_classify_and_evaluate_saved_pages(cli, tmp_path):
    training = samples.training_file(tmp_path)
    assert ["shopping", "16"] in table(cli("sites", "train", training).stdout)
    rows = [{"id": 7, "html": samples.body("gambling", "cs", 50)}, {"id": "blank", "html": "", "url": "a.invalid"}]
    (tmp_path / "old.html").write_bytes(("<meta charset=gbk>" + samples.body("shopping", "zh", 50)).encode("gbk"))
    done = cli("sites", "classify", write_lines(tmp_path / "new.jsonl", rows), tmp_path / "old.html")
    header, casino, blank, shop = table(done.stdout)
    assert (header, blank, done.stderr) == (["id", "label", "confidence"], ["blank", "none", "0.000"], "")
    assert (casino[:2], shop[:2]) == (["7", "gambling"], ["old", "shopping"])
    assert 0.5 < float(casino[2]) < 1
    assert json.loads(cli("sites", "evaluate", training, "--stored", "--json").stdout)["accuracy"] == 1


def test_many_pages_get_the_same_labels_from_the_commands_processes(cli, settings, tmp_path):
    sites, pages = open_sites(settings), samples.pages() * 15
    sites.train(samples.pages())
    path = write_lines(tmp_path / "many.jsonl", [{"id": page.id, "html": page.html} for page in pages])
    expected = [[each.id, each.label, f"{each.confidence:.3f}"] for each in sites.classify(pages, Judging())]
    assert len(pages) > 2 * BATCH_PAGES and table(cli("sites", "classify", path).stdout)[1:] == expected


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([{"id": 1, "html": "<p>a", "label": "x"}, {"id": 2, "html": "<p>b"}], "line 2, has no label"),
        ([{"id": 1, "text": "a", "label": "x"}], "needs a column html or url"),
        ([{"id": 1, "html": "<p>?", "label": "x"}, {"id": 2, "html": "<p>!", "label": "y"}], "no words"),
    ],
)
def test_unusable_training_files_are_refused(cli, tmp_path, rows, cause):
    assert cause in cli("sites", "train", write_lines(tmp_path / "bad.jsonl", rows), status=2).stderr


def test_fetched_pages_are_read_through_their_frames_and_scripts(cli, settings, tmp_path):
    open_sites(settings).train(samples.pages())
    script = f"document.write({json.dumps(samples.body('gambling', 'de', 50))})"
    web = Web(
        {
            "/hidden": "<script>document.write('<iframe src=\"frame\"></iframe>')</script>",
            "/frame": '<script src="/text.js"></script>',
            "/text.js": Reply(script, headers={"Content-Type": "text/javascript; charset=utf-8"}),
            "/shop": samples.body("shopping", "en", 50),
        }
    )
    (tmp_path / "urls.txt").write_text("".join(f"{web.url}/{path}\n" for path in ("hidden", "gone", "shop", "hidden")))
    try:
        done = cli("sites", "classify", "--urls", tmp_path / "urls.txt", env=LOOPBACK)
    finally:
        web.stop()
    assert [row[1] for row in table(done.stdout)[1:]] == ["gambling", "none", "shopping", "gambling"]
    assert f"{web.url}/gone: " in done.stderr


def test_listed_sites_become_events_unless_they_are_sensitive(cli, settings, tmp_path):
    listed = "domain,category\nnews.example,News\nbets.example,gambling\nblog.bets.example,News\nwebmd.com,News\n"
    (tmp_path / "sites.csv").write_text(listed)
    assert table(cli("sites", "import", tmp_path / "sites.csv").stdout)[1] == ["4", "0", "0"]
    shown = table(cli("sites", "show", "m.news.example", "blog.bets.example").stdout)
    assert [(row[1], row[-1]) for row in shown[1:]] == [("news.example", "no"), ("bets.example", "yes")]

    hosts = ["m.news.example", "bets.example", "blog.bets.example", "www.webmd.com", "unknown.example"]
    summary = logs.run(settings, logs.write(tmp_path, [logs.record("", host=host) for host in hosts]), sites=True)
    assert logs.events(settings, "store", "label", "kind") == [("news.example", "News", "site")]
    assert summary.outcomes["sensitive"] == 3

    (tmp_path / "export.tsv").write_text(cli("sites", "export").stdout)
    assert table(cli("sites", "import", tmp_path / "export.tsv").stdout)[1] == ["0", "0", "3"]
