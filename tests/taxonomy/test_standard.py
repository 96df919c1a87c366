"""The standard tree where paths are identical, so that no model may be loaded."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.errors import BadInputError, LimitError, NotFoundError, StateError, UnavailableError
from aislemap.formats.categories import lineage
from aislemap.ports.taxonomy import Correction, Label, Rebuild, StorePath
from aislemap.settings import Settings
from taxonomy_svc.archive import Archive
from taxonomy_svc.options import TaxonomySettings
from taxonomy_svc.service import EmbeddedTaxonomy, Neighbours

PHONE, RADIO, LAPTOP = "手机数码 > 手机通讯 > 手机", "手机数码 > 手机通讯 > 对讲机", "电脑 > 电脑整机 > 笔记本"


def opened(folder, relabel=len, traffic=dict):
    neighbours = Neighbours(lambda paths: [False] * len(paths), relabel, traffic)
    return EmbeddedTaxonomy(Archive(Settings(folder)), folder, TaxonomySettings(model="/no/model"), neighbours)


def of(store, *categories):
    return [StorePath(store, category, 1) for category in categories]


def test_the_first_store_becomes_the_tree_with_hierarchical_ids(tmp_path):
    labels = opened(tmp_path).add_paths(of("gome", LAPTOP, PHONE, RADIO, "钟表 > 钟表 > 2017新品"))
    assert [(each.label_id, each.label) for each in labels] == [
        ("002001001", LAPTOP),
        ("001001002", PHONE),
        ("001001001", RADIO),
        ("003001001", "钟表 > 钟表 > 2017新品"),
    ]
    assert opened(tmp_path).labels()[:2] == [Label("001", "手机数码"), Label("001001", "手机数码 > 手机通讯")]


def test_other_spellings_and_stores_share_a_label_and_a_repeat_changes_nothing(tmp_path):
    taxonomy = opened(tmp_path)
    [first, _] = taxonomy.add_paths(of("jd", PHONE, RADIO))
    others = taxonomy.add_paths(of("gome", "手機數碼→手機 通訊＞手機"))
    assert (others[0].label_id, others[0].category) == (first.label_id, "手機數碼→手機 通訊＞手機")
    assert taxonomy.add_paths(of("jd", PHONE)) == [first]
    assert [each.version for each in taxonomy.revisions()] == [1, 2]


def test_stores_that_draw_on_one_tree_need_no_model(tmp_path):
    tree = [f"root {n % 5} > branch {n % 20} > leaf {n}" for n in range(200)]
    labels = opened(tmp_path).add_paths(of("a", *tree[:150]) + of("b", *tree[60:]))
    assert all(each.label == each.category for each in labels)


def test_identical_paths_load_no_heavy_library(tmp_path):
    script = f"""
import sys
from aislemap.ports.taxonomy import StorePath
from aislemap.settings import Settings
from aislemap_app.wiring.taxonomy import open_taxonomy
taxonomy = open_taxonomy(Settings())
taxonomy.add_paths([StorePath(store, path) for store in "ab" for path in {[PHONE, LAPTOP]!a}])
assert taxonomy.map_paths([{PHONE!a}])[0].confident
print(sorted({{"numpy", "polars", "jieba", "grpc"}} & sys.modules.keys()))"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=os.environ, check=True)
    assert done.stdout.strip() == "[]"


@given(st.lists(st.lists(st.lists(st.sampled_from("abcd"), min_size=1, max_size=3).map(" > ".join), min_size=1)))
def test_ids_never_change_and_follow_the_tree(imports):
    with tempfile.TemporaryDirectory() as folder:
        taxonomy, seen = opened(Path(folder)), {}
        for categories in imports:
            assert [each.label for each in taxonomy.add_paths(of("shop", *categories))] == categories
            now = {each.label_id: each.label for each in taxonomy.labels()}
            assert seen.items() <= now.items()
            assert all(label.startswith(now[above]) for key, label in now.items() for above in lineage(key))
            seen = now
        assert not taxonomy.rebuild(Rebuild()).moved


def test_a_thousandth_child_is_refused_and_nothing_is_saved(tmp_path):
    taxonomy = opened(tmp_path)
    assert taxonomy.add_paths(of("s", *(f"Maker > m{n:04}" for n in range(999))))[-1].label_id == "001999"
    with pytest.raises(LimitError, match="Maker would have more than 999 children"):
        taxonomy.add_paths(of("s", "Apples", "Maker > one more"))
    assert len(taxonomy.labels()) == 1000


def test_concurrent_writers_lose_nothing(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        labels = list(pool.map(lambda n: opened(tmp_path).add_paths(of("s", f"Toys > kind {n}"))[0], range(24)))
    assert len({each.label_id for each in labels}) == 24
    assert {Label(each.label_id, each.label) for each in labels} < set(opened(tmp_path).labels())


def test_an_override_relabels_every_spelling_and_outlasts_imports_and_rebuilds(tmp_path):
    relabelled = []
    taxonomy = opened(tmp_path, lambda labels: relabelled.extend(labels) or 7)
    taxonomy.add_paths(of("jd", PHONE, RADIO, RADIO.replace(" > ", "→")))
    revision = taxonomy.override([Correction("jd", RADIO, "1001002")])
    assert (revision.version, revision.relabelled_items, revision.moved[0].before.label) == (2, 7, RADIO)
    assert [(each.label, each.taxonomy_version) for each in relabelled] == [(PHONE, 2)] * 2
    assert not taxonomy.rebuild(Rebuild()).moved
    assert taxonomy.add_paths(of("jd", RADIO))[0].label == PHONE
    assert taxonomy.override([Correction("jd", RADIO, "")]).moved[0].after.label == RADIO


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (Correction("jd", PHONE, "电脑 > 电脑整机 > 笔记"), f"did you mean '{LAPTOP}'"),
        (Correction("jd", PHONE, "009009"), "no label has the ID"),
        (Correction("nobody", PHONE, LAPTOP), "has no category"),
        (Correction("jd", RADIO, PHONE), "two different labels"),
    ],
)
def test_one_bad_correction_refuses_them_all(tmp_path, bad, message):
    taxonomy = opened(tmp_path)
    before = taxonomy.add_paths(of("jd", PHONE, RADIO, LAPTOP))
    with pytest.raises(BadInputError, match=message):
        taxonomy.override([Correction("jd", RADIO, "new: 户外 > 对讲机"), bad])
    assert taxonomy.look_up(of("jd", PHONE, RADIO, LAPTOP, "other")) == [*before, None]


def test_relabelling_that_failed_is_finished_by_the_next_change(tmp_path):
    def down(labels):
        raise UnavailableError("the labeler is down")

    opened(tmp_path).add_paths(of("jd", PHONE, RADIO))
    with pytest.raises(UnavailableError):
        opened(tmp_path, down).override([Correction("jd", RADIO, PHONE)])
    assert [opened(tmp_path).rebuild(Rebuild()).relabelled_items for _ in range(2)] == [1, 0]


def test_a_retired_id_is_never_given_to_another_label(tmp_path):
    taxonomy = opened(tmp_path)
    [toys] = taxonomy.rebuild(Rebuild(standard=("Toys",))).added
    assert taxonomy.rebuild(Rebuild(standard=("Books",), dry_run=True)).retired == taxonomy.labels() == [toys]
    assert taxonomy.rebuild(Rebuild(standard=("Books",))).added == [Label("002", "Books")]
    assert taxonomy.rebuild(Rebuild(standard=("Toys",))).added == [toys]


def test_mappings_come_busiest_first(tmp_path):
    paths = [StorePath("jd", PHONE, 5), StorePath("jd", RADIO, 1), StorePath("jd", LAPTOP, 9)]
    radio = opened(tmp_path).add_paths(paths)[1]
    assert [each.category for each in opened(tmp_path).mappings()] == [LAPTOP, PHONE, RADIO]
    assert opened(tmp_path, traffic=lambda: {("jd", radio.label_id): 3}).mappings(limit=1)[0].category == RADIO


def test_clear_errors(tmp_path):
    taxonomy = opened(tmp_path)
    with pytest.raises(StateError, match="empty"):
        taxonomy.place(["phones"])
    with pytest.raises(NotFoundError, match="base store"):
        taxonomy.add_paths(of("jd", PHONE), base="gome")
    taxonomy.add_paths(of("jd", PHONE))
    with pytest.raises(BadInputError, match="/no/model does not exist"):
        taxonomy.add_paths(of("gome", LAPTOP))
