import random

import polars as pl
import pytest

from aislemap import spill
from aislemap.errors import StateError
from aislemap.settings import Settings
from aislemap_app.wiring.labeler import embedded_labeler
from labeler_svc import links, segments
from tests.labeler.contract import PHONE, TEA, LabelerContract, found, items, stored


class TestEmbedded(LabelerContract):
    @pytest.fixture
    def labeler(self, either_database, settings, monkeypatch):
        monkeypatch.setattr(segments, "MERGE_ROWS", 300)
        monkeypatch.setattr(segments, "_SMALL_BYTES", 500)
        return embedded_labeler(settings)


def test_another_process_sees_a_change_at_once(settings):
    reader, writer = embedded_labeler(settings), embedded_labeler(settings)
    for label in (PHONE, TEA):
        writer.upsert("jd", items(("1", label)))
        assert found(reader, "jd", "1") == [label]


def test_single_look_ups_follow_a_change_though_they_hold_a_lease(settings, monkeypatch):
    monkeypatch.setattr("labeler_svc.read_leases.SECONDS", 0.3)
    reader, writer = embedded_labeler(settings), embedded_labeler(settings)
    for label in (PHONE, TEA):
        with writer.editing() as edits:
            edits.of("jd").upsert(items(("1", label)))
            assert (reader.rows_of("jd", ["1"])[0] or ())[:4] != label
        assert [row and row[:4] for row in reader.rows_of("jd", ["1", "10", "0"])] == [label, None, None]


def test_segments_stay_few(settings, home):
    labeler = embedded_labeler(settings)
    for number in range(40):
        labeler.upsert("jd", items((str(number), PHONE)))
    assert 1 <= len(list(home.glob("catalog/*.ids"))) <= 4


def test_a_lost_file_is_an_error_and_not_a_missing_label(settings, home):
    embedded_labeler(settings).upsert("jd", items(("1", PHONE)))
    next(home.glob("catalog/*.ids")).unlink()
    with pytest.raises(StateError, match="damaged"):
        found(embedded_labeler(settings), "jd", "1")


def test_an_edit_that_is_cut_short_leaves_nothing(settings, home):
    labeler = embedded_labeler(settings)
    with pytest.raises(KeyboardInterrupt), labeler.editing() as edits:
        edits.of("jd").upsert(items(("1", PHONE)))
        assert not [*home.glob("catalog/*"), *home.glob("scratch/*")]
        raise KeyboardInterrupt
    assert labeler.stores() == []


def test_a_link_finds_its_latest_item_until_that_is_removed(settings):
    labeler = embedded_labeler(settings)
    for item_id, keys in (("1", ["/old", "/mug"]), ("22", ["/mug"])):
        with labeler.editing() as edits:
            edits.of("shop").upsert(items((item_id, TEA)))
            edits.of("shop").link([pl.DataFrame({"key": keys, "item_id": item_id})])
    asked = ["/mug", "/none", "/old", None]
    assert labeler.look_up_links("shop", asked)["item_id", "label"].rows() == [
        ("22", TEA[2]), (None, None), ("1", TEA[2]), (None, None),
    ]  # fmt: skip
    labeler.remove("shop", ["1"])
    assert labeler.look_up_links("shop", asked)["item_id"].to_list() == ["22", None, None, None]


def test_new_rules_overturn_verdicts_both_ways(settings, home):
    labeler = embedded_labeler(settings)
    labeler.upsert("jd", items(("1", PHONE, '{"title":"Zorblax 3000"}'), ("2", PHONE)))
    (home / "sensitive.toml").write_text('[topics.gadgets]\nwords = "zorblax"\n')
    assert (labeler.rejudge(), labeler.rejudge()) == (1, 0)
    assert labeler.look_up("jd", ["1", "2"])["sensitive"].to_list() == ["gadgets", ""]
    (home / "sensitive.toml").unlink()
    assert labeler.rejudge() == 1


@pytest.mark.parametrize("has_own_root", [False, True])
def test_a_first_release_catalogue_opens_whole_and_judged(first_release, tmp_path, home, monkeypatch, has_own_root):
    rows = ["store,item_id,category,title", "jd,100001,Deals,Early pregnancy test", "jd,100002,Deals,Kettle"]
    (tmp_path / "items.csv").write_text("\n".join(rows))
    if has_own_root:
        monkeypatch.setenv("AISLEMAP_DATA_ROOT", str(tmp_path / "data"))
    first_release("catalog", "import", tmp_path / "items.csv")
    labeler = embedded_labeler(Settings())
    assert [bool(topic) for topic in labeler.look_up("jd", ["100001", "100002"])["sensitive"]] == [True, False]
    assert stored(labeler, "jd")[1] == ("100002", "Deals", "001", "Deals", 1, '{"title":"Kettle"}')
    assert not (home / "catalog/manifest.json").exists()
    assert (home / "catalog").exists() != has_own_root


@pytest.mark.parametrize("seed", range(4))
def test_edits_in_small_windows_give_what_a_dictionary_would(settings, monkeypatch, seed):
    monkeypatch.setattr(spill, "PART_BYTES", 500)
    monkeypatch.setattr(links, "MERGE_ROWS", 7)
    monkeypatch.setattr(segments, "_WINDOW_BYTES", 100)
    labeler, chance, ids = embedded_labeler(settings), random.Random(seed), [str(number**3) for number in range(60)]
    labels, linked, keys = {}, {}, [f"/{number}" for number in range(100)]
    for _ in range(5):
        with labeler.editing() as edits:
            for _ in range(chance.randrange(1, 6)):
                given = {one: chance.choice([TEA, PHONE]) for one in chance.sample(ids, chance.randrange(1, 30))}
                edits.of("shop").upsert(items(*given.items()))
                edits.of("shop").remove(pl.Series(gone := chance.sample(ids, 5)))
                labels = {one: label for one, label in (labels | given).items() if one not in gone}
            new = {key: chance.choice(list(labels)) for key in chance.sample(keys, chance.choice([2, 70]))}
            batches = list(pl.DataFrame({"key": new.keys(), "item_id": new.values()}).iter_slices(9))
            edits.of("shop").link(batches)
            linked = {key: one for key, one in (linked | new).items() if one in labels}
        assert labeler.look_up("shop", ids)["label"].to_list() == [labels.get(one, [None] * 3)[2] for one in ids]
        assert labeler.look_up_links("shop", keys)["item_id"].to_list() == list(map(linked.get, keys))
        revision = labeler.revision()
        with labeler.editing() as edits:
            edits.of("shop").link(batches)
        assert labeler.revision() == revision
