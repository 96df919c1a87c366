"""The same calls, embedded and through a real server."""

import json
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from aislemap.errors import BadInputError, StateError
from aislemap.ports.sites import SITE_SCHEMA, HostTally, Imported, Judging, Page, UnknownHost
from aislemap.ports.taxonomy import Correction, StorePath
from aislemap_app.wiring.sites import open_sites
from aislemap_app.wiring.taxonomy import open_taxonomy
from tests.sites import samples


@pytest.fixture(params=["embedded", "grpc"])
def sites(request, settings):
    return open_sites(
        settings if request.param == "embedded" else request.getfixturevalue("serve")("taxonomy").settings
    )


def listed(**categories):
    return pl.DataFrame({"domain": [f"{name}.example" for name in categories], "category": categories.values()})


def labels(sites, *htmls, **judging):
    return [verdict.label for verdict in sites.classify([Page("", html) for html in htmls], Judging(**judging))]


def test_training_classifying_and_scoring(sites):
    with pytest.raises(StateError, match="sites train"):
        labels(sites, "<p>anything")
    with pytest.raises(BadInputError, match="two labels"):
        sites.train(samples.pages()[:3])
    trained = sites.train([*samples.pages(), Page("blank", "<p> </p>", label="shopping")])
    assert (trained.pages, trained.unread, trained.categories["shopping"]) == (48, 1, 16)

    unseen = [(label, samples.body(label, language, 99)) for label in samples.WORDS for language in samples.FILLER]
    assert labels(sites, *(html for _, html in unseen)) == [label for label, _ in unseen]
    unrelated = "<p>Simmer the onions gently in butter, then add flour, stock and a pinch of nutmeg today.</p>"
    assert labels(sites, "", unrelated, "<p>qzx vvk") == ["none"] * 3
    assert labels(sites, unrelated, min_confidence=0) != ["none"]

    hidden = f"<script>document.write({json.dumps(samples.body('gambling'))})</script>"
    framed = Page("f", '<iframe src="/in"></iframe>', "http://a.example", frames={"http://a.example/in": hidden})
    assert [verdict.label for verdict in sites.classify([framed], Judging())] == ["gambling"]

    assert sites.evaluate(samples.pages(8), 3, "published").accuracy > 0.9
    wrong = [Page("w", samples.body("shopping"), label="gambling"), *samples.pages(1)[:3]]
    assert sites.evaluate(wrong, folds=0).accuracy == 0.75


def test_lists_give_labels_of_the_tree(sites):
    assert sites.site_labels().schema == SITE_SCHEMA
    assert sites.import_domains(listed(a="Sports>Golf", b="gambling", c="News")) == Imported(added=3)
    assert sites.import_domains(listed(a="News", b="News", c="News")) == Imported(changed=1, unchanged=2)
    with pytest.raises(BadInputError, match="row 2 holds no domain"):
        sites.import_domains(listed(**{"d": "News", "e e": "News"}))

    a, b, stranger, pharmacy = sites.look_up(["https://m.A.example/x", "b.example", "nota.example", "www.cvs.com"])
    assert (a.domain, a.label, a.source, a.sensitive) == ("a.example", "News", "list", False)
    assert (b.category, b.sensitive, stranger.domain, pharmacy.sensitive) == ("gambling", True, "", True)
    assert sites.site_labels().row(0)[:4] == ("a.example", "News", a.label_id, "News")

    assert sites.remove(["B.example"]) == 1
    assert sites.remove(category="News") == 2
    assert sites.site_labels().is_empty()


def test_callers_who_ask_at_once_each_get_their_own_sites(sites):
    asked = [[f"host{caller}-{number}.example" for number in range(caller % 3)] for caller in range(12)]
    with ThreadPoolExecutor(6) as callers:
        assert [[site.host for site in found] for found in callers.map(sites.look_up, asked)] == asked


def test_labels_follow_a_correction_of_the_tree(settings):
    sites = open_sites(settings)
    sites.import_domains(listed(a="Golf", b="Sports"))
    open_taxonomy(settings).override([Correction("sites", "Golf", "Sports")])
    assert sites.site_labels().select("category", "label").rows() == [("Golf", "Sports"), ("Sports", "Sports")]


def test_a_sensitive_page_is_saved_under_its_topic_whatever_the_model_says(settings):
    sites = open_sites(settings)
    sites.train(samples.pages())
    shop = samples.body("shopping")
    pages = [Page("shoes.example", shop), Page("2", "<title>Online Pharmacy</title>" + shop, "www.pills.example/")]
    verdicts = list(sites.classify([*pages, Page("3", shop)], Judging(save=True)))
    assert [(each.label, each.saved, bool(each.error)) for each in verdicts] == [
        ("shopping", "shopping", False),
        ("shopping", "health", False),
        ("shopping", "", True),
    ]
    assert [site.sensitive for site in sites.look_up(["shoes.example", "pills.example"])] == [False, True]


def test_a_damaged_model_is_named(settings):
    (settings.folder("sites") / "model.safetensors").write_bytes(b"not a model")
    with pytest.raises(StateError, match="damaged"):
        labels(open_sites(settings), "<p>anything")


def test_with_no_model_pages_are_placed_on_the_tree(settings):
    tree = ["运动 > 网球", "运动 > 游泳", "运动 > 跑步鞋", "食品 > 茶叶", "食品 > 饼干", "宠物 > 狗粮", "手机 > 手机壳"]
    open_taxonomy(settings).add_paths([StorePath("shop", path) for path in tree])
    placed = labels(
        open_sites(settings),
        "<title>Tennis World</title>Rackets, strings and tournament results",
        "<title>茶语</title>西湖龙井、铁观音、普洱，茶叶批发零售",
        "<title>404 Not Found</title>The requested URL was not found on this server.",
        "",
    )
    assert placed == ["运动 > 网球", "食品 > 茶叶", "none", "none"]


def test_starter_sites_need_no_import_and_looking_changes_no_tree(sites, settings):
    shop, named = sites.look_up(["www.ikea.com", "best-furniture.example"])
    assert (shop.domain, shop.category, shop.source, shop.label_id) == (
        "ikea.com",
        "Home & Garden > Furniture",
        "starter",
        "",
    )
    assert (named.category, named.source) == (shop.category, "name")
    starter = sites.starter_labels()
    assert starter["category"].equals(starter["label"]) and set(starter["sensitive"]) == {""}
    assert sites.look_up(["ikea.com"])[0].label == shop.category
    with pytest.raises(BadInputError, match="not one string"):
        sites.look_up("ikea.com")


def test_unknown_hosts_are_kept_for_crowds_until_they_get_a_category(sites):
    tallies = [HostTally("busy.example", 50, 12), HostTally("also.example", 20, 10), HostTally("rare.example", 900, 9)]
    sites.note_unknown(tallies)
    sites.note_unknown(tallies)
    assert sites.unknown() == [UnknownHost("busy.example", 100, 12), UnknownHost("also.example", 40, 10)]
    sites.import_domains({"busy.example": "News"})
    assert [each.host for each in sites.unknown(5)] == ["also.example"]


def test_a_replica_sees_what_another_stored(either_database, settings):
    one, other = open_sites(settings), open_sites(settings)
    assert other.look_up(["a.example"])[0].category == ""
    one.import_domains({"a.example": "News"})
    one.train(samples.pages(4))
    assert other.look_up(["a.example"])[0].category == "News"
    assert labels(other, samples.body("gambling")) == ["gambling"]


def test_the_first_releases_domains_and_model_are_kept(first_release, settings, tmp_path):
    rows = [{"id": page.id, "html": page.html, "label": page.label} for page in samples.pages(4)]
    (tmp_path / "pages.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (tmp_path / "news.txt").write_text("a.example\n")
    first_release("sites", "train", tmp_path / "pages.jsonl")
    first_release("sites", "import", tmp_path / "news.txt", "--category", "News")
    sites = open_sites(settings)
    assert sites.look_up(["m.a.example"])[0].label == "News"
    assert labels(sites, samples.body("gambling")) == ["gambling"]
    assert not (settings.home / "sites").exists()
