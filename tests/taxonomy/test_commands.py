"""The commands, embedded and against a real server."""

import csv
import json
import time

import polars as pl
import pytest

from aislemap.errors import BadInputError, NotFoundError
from aislemap.ports.taxonomy import Correction, Mapping, StorePath
from aislemap.storage.events import EventLog
from aislemap_app.wiring.labeler import open_labeler
from aislemap_app.wiring.taxonomy import open_taxonomy
from taxonomy_svc.review_sheets import read_corrections, review_sheet, write_sheet

FRIDGE, PHONE = "家用电器 > 大家电 > 冰箱", "手机数码 > 手机通讯 > 手机"
MAPPINGS = [Mapping("jd", f"=cmd|{n}", "001002", "A > B", "merged", 0.5, 3, "A > C") for n in range(7)]


def rows(done):
    return list(csv.DictReader(done.stdout.splitlines(), delimiter="\t"))


@pytest.mark.parametrize("remote", [False, True])
def test_from_import_to_review_and_export(cli, serve, tmp_path, remote):
    env = serve("taxonomy").env if remote else {}

    def run(*arguments, status=0):
        return cli("taxonomy", *arguments, env=env, status=status)

    (tmp_path / "gome.txt").write_text(f"{FRIDGE}\n{PHONE}\n家用电器 > 大家电 > 空调\n", encoding="utf-8")
    (tmp_path / "jd.txt").write_text("家电 > 大家电 > 电冰箱\n", encoding="utf-8")
    (tmp_path / "google.txt").write_text("686 - Appliances > Refrigerators\n267 - Phones > Mobile Phones\n")
    assert rows(run("import", tmp_path / "gome.txt", tmp_path / "jd.txt"))[-1]["label"] == FRIDGE
    mapped = rows(run("map", tmp_path / "jd.txt", "--onto", tmp_path / "gome.txt", "--top", 2))
    assert [list(row) for row in mapped] == [["source", "rank", "target", "score"]] * 2
    assert (mapped[0]["rank"], mapped[0]["target"]) == ("1", FRIDGE)
    assert "电冰箱 -> 冰箱" in run("explain", "家电 > 大家电 > 电冰箱").stdout
    assert {row["label"]: row["target_id"] for row in rows(run("export", "--onto", tmp_path / "google.txt"))}[
        PHONE
    ] == "267"

    sheet = tmp_path / "review.csv"
    run("review", "export", sheet, "--all", "--store", "jd")
    assert "may hold corrections" in run("review", "export", sheet, status=2).stderr
    pl.read_csv(sheet).with_columns(correction=pl.lit("new: 家用电器 > 冷柜")).write_csv(sheet)
    assert [row["change"] for row in rows(run("review", "import", sheet))] == ["added", "moved"]
    assert rows(run("rebuild")) == []
    assert rows(run("mappings", "--store", "jd"))[0]["label"] == "家用电器 > 冷柜"
    assert [row["action"] for row in rows(run("versions"))] == ["import", "override"]
    assert rows(run("diff"))[-1]["was"] == FRIDGE
    assert "no label has the ID" in run("override", "jd", "家电 > 大家电 > 电冰箱", "777", status=2).stderr


@pytest.mark.parametrize("remote", [False, True])
def test_an_override_and_its_undoing_reach_items_events_and_profiles(cli, serve, settings, tmp_path, remote):
    items, log = tmp_path / "items.tsv", tmp_path / "access.log"
    items.write_text(f"store\titem_id\tcategory\njd\t10001\t{FRIDGE}\njd\t10002\t{PHONE}\n", encoding="utf-8")
    request = "10.0.0.1 TCP_MISS/200 900 GET http://item.jd.com/10001.html - HIER_DIRECT/192.0.2.1 text/html"
    log.write_text(f"{time.time() - 60:.3f} 5 {request}\n")
    cli("catalog", "import", items)
    cli("label", log, "--layout", "squid", "--consent", "all")
    taxonomy = open_taxonomy(serve("taxonomy", "labeler").settings if remote else settings)

    def stored():
        [item] = open_labeler(settings).look_up("jd", ["10001"])["label"]
        [event] = EventLog(settings).scan().collect()["label"]
        profile = cli("profile", "show", "10.0.0.1", "--json").stdout
        return item, event, [path for path in (FRIDGE, PHONE) if path in str(json.loads(profile))]

    revision = taxonomy.override([Correction("jd", FRIDGE, PHONE)])
    assert (revision.relabelled_items, *stored()) == (1, PHONE, PHONE, [PHONE])
    taxonomy.undo(revision.version)
    assert stored() == (FRIDGE, FRIDGE, [FRIDGE])


def test_the_client_agrees_with_the_embedded_service(serve, taxonomy):
    client = open_taxonomy(serve("taxonomy").settings)
    paths = [StorePath("jd", f"root {n % 30} > leaf {n}", n, ("a long title " * 20,)) for n in range(5000)]
    assert client.add_paths(paths) == taxonomy.add_paths(paths)
    assert client.add_paths([]) == []
    asked = [paths[7], StorePath("jd", "other")]
    assert client.look_up(asked) == taxonomy.look_up(asked)
    assert client.labels() == taxonomy.labels()
    assert client.mappings(limit=3) == taxonomy.mappings(limit=3)
    assert client.revisions() == taxonomy.revisions()
    assert client.place(["root 3"]) == taxonomy.place(["root 3"])
    assert (client.embed_titles(["red kettle", "水壶"]) == taxonomy.embed_titles(["red kettle", "水壶"])).all()
    for service in (client, taxonomy):
        with pytest.raises(BadInputError, match="not one string"):
            service.map_paths("root 3")
    with pytest.raises(BadInputError, match="has no name"):
        client.place(["root 3", " > "])
    with pytest.raises(BadInputError, match="1 to 100"):
        client.map_paths(["a"], top=0)
    with pytest.raises(NotFoundError):
        client.explain("root 3", "nobody")


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])
def test_an_untouched_sheet_has_no_corrections_and_text_stays_text(tmp_path, suffix):
    write_sheet(review_sheet(MAPPINGS), path := tmp_path / f"sheet{suffix}")
    assert read_corrections(path) == []
    assert suffix == ".xlsx" or "'=cmd" in path.read_text(encoding="utf-8")
    write_sheet(review_sheet(MAPPINGS).with_columns(correction=pl.lit("002")), path)
    assert read_corrections(path)[0] == Correction("jd", "=cmd|0", "002")
    write_sheet(review_sheet([]), path)
    assert read_corrections(path) == []


def test_every_way_to_correct_a_row(tmp_path):
    sheet = review_sheet(MAPPINGS).with_columns(
        correction=pl.Series(["OK", "suggestion", "auto", "A > D", None, None, None]),
        label=pl.Series(["A > B"] * 4 + ["A > E", "A > B", "A > B"]),
        label_id=pl.Series(["1002"] * 5 + ["1003", "1002"]),
    )
    write_sheet(sheet, tmp_path / "sheet.csv")
    assert [each.label for each in read_corrections(tmp_path / "sheet.csv")] == [
        *("A > B", "A > C", "", "A > D", "A > E", "1003")
    ]
