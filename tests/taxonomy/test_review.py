"""Searching, deciding and undoing, embedded and over gRPC; and the tree's place in the database."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.errors import BadInputError, ConflictError, NotFoundError
from aislemap.ports.taxonomy import SITES_STORE, Correction, MappingQuery, Rebuild, StorePath
from aislemap.settings import Settings
from aislemap.sites.directory import starter_categories
from aislemap_app.wiring.taxonomy import open_taxonomy
from taxonomy_svc.archive import Archive
from tests.taxonomy.test_standard import LAPTOP, PHONE, RADIO, of, opened

TENT = "Outdoors > Camping > Tents"


@pytest.fixture(params=["embedded", "grpc"])
def curated(request, settings):
    """One store's tree, where the matcher doubts the radios."""
    open_taxonomy(settings).add_paths([StorePath("jd", path, n) for n, path in enumerate([TENT, LAPTOP, RADIO, PHONE])])
    with (archive := Archive(settings)).editing() as tree:
        tree.assignment("jd", tuple(RADIO.split(" > "))).confidence = 0.41
        archive.save(tree)
    return open_taxonomy(request.getfixturevalue("serve")("taxonomy").settings if request.param == "grpc" else settings)


def test_a_curators_round(curated):
    def found(**query):
        page = curated.search_mappings(MappingQuery(**query))
        return [each.category for each in page.mappings], page.total

    assert found(offset=1, limit=2) == ([RADIO, LAPTOP], 4)
    assert found(text="TEN outd") == ([TENT], 1)
    assert found(text="通訊") == ([PHONE, RADIO], 2)
    assert found(store="nobody") == ([], 0)
    assert curated.search_mappings(MappingQuery(text="nothing")).stores == ["jd"]
    assert [each.label for each in curated.find_labels("amp")] == ["Outdoors > Camping", TENT]
    assert [each.label for each in curated.find_labels("手机", 1)] == [PHONE]
    with pytest.raises(BadInputError, match="negative"):
        found(offset=-1)

    [seen], labels = curated.mappings(doubtful=True), curated.labels()
    revision = curated.override([Correction("jd", RADIO, "new: Outdoors > Radio > Handheld", seen.state)])
    assert (found(status="decided"), found(status="doubtful")) == (([RADIO], 1), ([], 0))
    with pytest.raises(ConflictError, match="now Outdoors > Radio > Handheld, by an override"):
        curated.override([Correction("jd", RADIO, PHONE, seen.state)])
    [decided] = curated.search_mappings(MappingQuery(store="jd", category=RADIO)).mappings
    assert revision.can_undo and not curated.override([Correction("jd", RADIO, decided.label_id)]).can_undo

    assert len(curated.undo(revision.version).retired) == 2
    assert (curated.mappings(doubtful=True), curated.labels()) == ([seen], labels)
    with pytest.raises(ConflictError, match=r"confidence 0\.41"):
        curated.undo(revision.version)
    with pytest.raises(NotFoundError, match="not an override"):
        curated.undo(1)


@given(st.lists(st.tuples(st.sampled_from([PHONE, RADIO]), st.sampled_from([LAPTOP, "", "new: A > B", "new: A > C"]))))
def test_undoing_each_decision_in_turn_passes_back_through_every_state(tmp_path_factory, decisions):
    taxonomy, history = opened(tmp_path_factory.mktemp("home")), []
    taxonomy.add_paths(of("jd", PHONE, RADIO, LAPTOP))
    for category, label in decisions[:6]:
        before = taxonomy.mappings(), taxonomy.labels()
        if (revision := taxonomy.override([Correction("jd", category, label)])).can_undo:
            history.append((revision.version, before))
    for version, before in reversed(history):
        taxonomy.undo(version)
        assert (taxonomy.mappings(), taxonomy.labels()) == before


def test_replicas_with_homes_of_their_own_share_one_tree(either_database, home, tmp_path, monkeypatch):
    if either_database == "sqlite":
        monkeypatch.setenv("AISLEMAP_DATABASE_URL", f"sqlite://{tmp_path}/shared.sqlite")
    first, second = (opened(tmp_path / name) for name in "ab")
    first.add_paths(of("jd", PHONE, RADIO))
    assert second.labels() == first.labels() != []
    revision = second.override([Correction("jd", RADIO, PHONE)])
    assert first.look_up(of("jd", RADIO))[0].label == PHONE
    first.undo(revision.version)
    assert [each.action for each in second.revisions()] == ["import", "override", "undo"]


def test_a_first_store_after_the_sites_keeps_its_own_tree_and_needs_no_model(tmp_path):
    taxonomy = opened(tmp_path)
    sites = taxonomy.add_paths(of(SITES_STORE, "Outdoors", "News")) + taxonomy.add_paths(of(SITES_STORE, "Games"))
    assert [each.label for each in taxonomy.add_paths(of("shop", TENT, PHONE))] == [TENT, PHONE]
    assert taxonomy.add_paths(of(SITES_STORE, "Outdoors", "News", "Games")) == sites
    assert Archive(Settings(tmp_path)).read().state.base == "shop"


@pytest.mark.parametrize("order", [("shop", SITES_STORE), (SITES_STORE, "shop")])
def test_no_starter_category_lands_on_a_shops_narrower_label_and_none_needs_a_model(tmp_path, order):
    taxonomy = opened(tmp_path)
    goods = ["Outdoors > Camping > Sleeping bags", "Outdoors > Cycling > Bikes", "Electronics > Phones > Cases"]
    paths = {"shop": [*goods, "Garden > Furniture", "Travel & Sports Bags"], SITES_STORE: starter_categories()}
    labelled = [each for store in order for each in taxonomy.add_paths(of(store, *paths[store]))]
    labelled += taxonomy.add_paths(of("shop", "Outdoors > Boats"))
    assert [each.label for each in labelled] == [each.category for each in labelled]
    assert taxonomy.rebuild(Rebuild()).moved == []


def test_sites_join_a_label_that_widens_their_name_and_add_the_rest_to_a_fixed_tree_too(tmp_path):
    taxonomy = opened(tmp_path)
    taxonomy.rebuild(Rebuild(standard=("Apparel & Accessories > Shoes", "Electronics > Accessories"), fixed=True))
    labelled = taxonomy.add_paths(of(SITES_STORE, "Apparel > Shoes", "Apparel > Accessories", "Finance > Banking"))
    expected = ["Apparel & Accessories > Shoes", "Apparel & Accessories > Accessories", "Finance > Banking"]
    assert [each.label for each in labelled] == expected
    assert len(Archive(Settings(tmp_path)).read().labels_of_goods()) == 4


def test_the_first_releases_tree_opens_whole(first_release, cli, home, tmp_path):
    (tmp_path / "jd.txt").write_text(f"{PHONE}\n{RADIO}\n", encoding="utf-8")
    first_release("taxonomy", "import", tmp_path / "jd.txt")
    first_release("taxonomy", "override", "jd", RADIO, "new: 户外 > 对讲机")
    before = {command: first_release("taxonomy", command).stdout for command in ("mappings", "versions")}
    assert {command: cli("taxonomy", command).stdout for command in before} == before
    assert not (home / "taxonomy" / "tree.json").exists()
