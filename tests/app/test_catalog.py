import json

import polars as pl
import pytest

from aislemap import spill
from aislemap.ports.labeler import ImportOptions
from aislemap_app.wiring import catalog
from aislemap_app.wiring.labeler import open_labeler
from tests.app.logs import PHONE, import_items, write


def test_import_look_up_and_export(cli, tmp_path, settings):
    rows = ["Store;Item ID;Category;Title", f'JD;J_100001;{PHONE.replace(" ", "")};"=1+1 ""旗舰"""', "jd;100002;;"]
    path = write(tmp_path, rows, "feed.csv")
    done = cli("catalog", "import", path, "--json")
    assert [json.loads(done.stdout)[name] for name in ("rows", "added", "skipped")] == [2, 1, 1]
    assert "row 3" in done.stderr
    assert json.loads(cli("catalog", "import", path, "--json").stdout)["unchanged"] == 1
    assert cli("catalog", "get", "jd", "100001", "5").stdout.splitlines()[1:] == [
        f"100001\t{PHONE}\t001001001\t{PHONE}\t1",
        "5\t\t\t\t",
    ]
    assert json.loads(next(open_labeler(settings).items("jd"))["attributes"][0]) == {"title": '=1+1 "旗舰"'}
    exported = write(tmp_path, cli("catalog", "export").stdout.encode(), "export.csv")
    assert json.loads(cli("catalog", "import", exported, "--json").stdout)["unchanged"] == 1


def test_ids_and_store_names_are_spelled_as_the_extractor_spells_them(settings):
    rows = [
        ("Tmall", "555000100001.0", PHONE),
        ("suning", "000000000155500002", PHONE),
        ("amazon", "b05550000a", PHONE),
    ]
    assert "No rules know the store corner" in import_items(settings, [*rows, ("corner", "007", PHONE)]).notes[0]
    labeler = open_labeler(settings)
    assert {store: pl.concat(labeler.items(store))["item_id"].item() for store in labeler.stores()} == {
        "taobao": "555000100001",
        "suning": "155500002",
        "amazon": "B05550000A",
        "corner": "007",
    }


@pytest.mark.parametrize(
    ("row", "message"), [("vip,6.9127E+18,a", "rounded"), ("a/b,1,a", "store's name"), ("jd,1,a,b", "line 3")]
)
def test_a_bad_row_is_named_and_nothing_is_imported(cli, settings, tmp_path, row, message):
    path = write(tmp_path, ["store,item_id,category", "jd,100001,a", row])
    assert message in cli("catalog", "import", path, status=2).stderr
    assert open_labeler(settings).stores() == []


def test_many_shops_in_one_file_each_get_their_own_links(settings, monkeypatch):
    monkeypatch.setattr(spill, "PART_BYTES", 0)
    shops = [f"shop{number}.example" for number in range(5)]
    batches = [
        pl.DataFrame({"store": some, "item_id": item, "url": f"/products/{item}", "category": "Clothes > Shirts"})
        for item, some in (("a", shops), ("b", shops[3:]), ("c", shops[:1]))
    ]
    catalog.import_items(settings, batches, ImportOptions())
    keys = [f"/products/{item}" for item in "abc"]
    found = ["".join(open_labeler(settings).look_up_links(shop, keys)["item_id"].drop_nulls()) for shop in shops]
    assert found == ["ac", "a", "a", "ab", "ab"]


@pytest.mark.parametrize("link", ["/products/shirt-{}", "/item.php?id={}", "/products/shirt-{}?variant=1", "/same"])
def test_no_step_holds_all_of_a_large_store(settings, monkeypatch, link):
    monkeypatch.setattr(spill, "PART_BYTES", 20_000)
    heights, joined = [], spill._joined

    def watched(tables):
        heights.append((rows := joined(tables)).height)
        return rows

    monkeypatch.setattr(spill, "_joined", watched)
    items = pl.select(item_id=pl.int_range(2000).cast(pl.String)).with_columns(
        store=pl.lit("shop.example"), category=pl.lit("Shirts"), url=pl.col("item_id").map_elements(link.format)
    )
    assert catalog.import_items(settings, items.iter_slices(200), ImportOptions()).added == 2000
    assert 0 < max(heights) <= 400
    keys = ["/products/shirt-1999", "/item.php/?&id=1999", "/same"]
    found = open_labeler(settings).look_up_links("shop.example", keys)["item_id"].drop_nulls().to_list()
    assert found == ["0" if link == "/same" else "1999"]
