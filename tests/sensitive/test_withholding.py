"""From an import to events, embedded and through a real server."""

import polars as pl
import pytest

from aislemap.errors import BadInputError, NotFoundError
from aislemap.ports.sensitive import Subject
from aislemap.privacy.audit import AuditLog
from aislemap.privacy.sensitive import current_sensitivity
from aislemap_app.wiring import catalog
from aislemap_app.wiring.labeler import open_labeler
from aislemap_app.wiring.sensitive import open_sensitive_rules
from tests.app import logs

SENSITIVE = [
    ("Drogerie & Körperpflege > Schwangerschaftstests", None),
    ("Salud y cuidado personal > Medicamentos", None),
    ("Libros > Religión > Cristianismo", None),
    ("アダルト > アダルトグッズ", None),
    ("Красота и здоровье > Здоровье > Тонометры", None),
    ("Beauty > Deals", "Clearblue pregnancy test 2 pack"),
    ("家用电器 > 个护健康 > 其它健康电器", "鱼跃 血糖仪 糖尿病 试纸"),
    ("Books > Bestsellers", "Living with HIV"),
    ("美妆个护/宠物 > 个人护理 > 隐形眼镜", None),
    ("Toys, Kids & Baby > Baby Health Care > Fever Medicine", None),
    ("Home & Garden > First Aid > Bandages", None),
    ("Automotive > Mobility > Wheelchair Ramps", None),
]
HARMLESS = [
    ("Electronics > Phones", "Zorblax 3 Pro"),
    ("Drinks > Red Wine", "Rioja 2019"),
    ("Pets > Dog Medicine", None),
]
ALCOHOL = '[topics.alcohol]\nwords = ["wine"]\n'


@pytest.fixture(params=["embedded", "grpc"])
def used(request, settings):
    return settings if request.param == "embedded" else request.getfixturevalue("serve")("all").settings


def stock(settings, items):
    rows = [("jd", str(200_000 + number), *item) for number, item in enumerate(items)]
    catalog.import_items(settings, [pl.DataFrame(rows, ["store", "item_id", "category", "title"], orient="row")])


def verdicts(settings, count):
    return (
        open_labeler(settings).look_up("jd", [str(200_000 + number) for number in range(count)])["sensitive"].to_list()
    )


def test_no_language_title_or_root_lets_a_sensitive_item_through(used, tmp_path):
    stock(used, HARMLESS + SENSITIVE)
    lines = [logs.record(f"http://item.jd.com/{200_000 + n}.html", second=n) for n in range(len(HARMLESS + SENSITIVE))]
    summary = logs.run(used, logs.write(tmp_path, lines))
    assert logs.outcomes(summary) == {"labelled": len(HARMLESS), "sensitive": len(SENSITIVE)}


def test_a_false_alarm_is_explained_cleared_and_audited(used, settings):
    stock(used, [("Music > Albums", "Insulin Dreams (Vinyl)"), ("Music > Albums", "Insulin Pens")])
    rules, alarm = open_sensitive_rules(used), Subject("text", "insulin dreams [vinyl]")
    path, title = rules.explain_item("jd", "200000")
    assert (path.topic, title.topic, title.reason) == ("", "health", "'insulin' is on the lists")
    with pytest.raises(NotFoundError):
        rules.explain_item("jd", "999999")

    assert rules.clear([alarm]) == 1
    assert (verdicts(used, 2), rules.cleared()) == (["", "health"], [alarm])
    assert rules.clear([alarm], undo=True) == 1
    assert (verdicts(used, 2), rules.cleared()) == (["health", "health"], [])
    entries = [(entry.action, entry.details) for entry in AuditLog(settings).entries() if "sensitive" in entry.action]
    assert entries == [(action, {"text": alarm.text}) for action in ("clear_sensitive", "undo_clear_sensitive")]


def test_a_cleared_path_or_host_frees_only_what_has_no_sign_of_its_own(settings):
    rules = open_sensitive_rules(settings)
    rules.clear([Subject("path", "Brands>Pharmacy Skate"), Subject("host", "Photo.cvs.com")])
    paths = ["Brands > Pharmacy Skate > Decks", "Brands > Pharmacy Skate > Bandages", "Pharmacy Skate"]
    subjects = [
        *(Subject("path", path) for path in paths),
        Subject("host", "photo.cvs.com"),
        Subject("host", "cvs.com"),
    ]
    assert [each.topic for each in rules.explain(subjects)] == ["", "health", "health", "", "health"]


def test_a_host_that_is_withheld_for_its_name_is_explained_and_cleared(settings):
    rules, host = open_sensitive_rules(settings), [Subject("host", "pokerface-records.example")]
    assert rules.explain(host)[0].reason == "a word in its name is sensitive"
    rules.clear(host)
    assert rules.explain(host)[0].topic == ""


def test_rules_that_are_set_reach_stored_items_and_every_replica(either_database, used, settings):
    stock(used, HARMLESS)
    rules, before = open_sensitive_rules(used), current_sensitivity(settings)
    assert rules.set_rules(ALCOHOL) == 1
    assert verdicts(used, 3) == ["", "alcohol", ""]
    assert current_sensitivity(settings).mentions("white wines") and not before.mentions("white wines")
    with pytest.raises(BadInputError, match="not TOML"):
        rules.set_rules("[topics")
    assert rules.rules() == ALCOHOL
    assert rules.set_rules("") == 1


def test_the_commands(cli, tmp_path):
    (tmp_path / "rules.toml").write_text(ALCOHOL)
    cli("sensitive", "set", tmp_path / "rules.toml")
    (tmp_path / "rules.toml").write_text("")
    assert "is empty" in cli("sensitive", "set", tmp_path / "rules.toml", status=2).stderr
    cli("sensitive", "clear", "--text", "wine rack")
    assert cli("sensitive", "explain", "--text", "-", stdin="red wine\nwine rack\n").stdout.splitlines()[1:] == [
        "text\tred wine\tyes\talcohol\t'wine' is on the lists",
        "text\twine rack\tno\t\t",
    ]


def test_the_next_purge_of_a_first_release_home_removes_what_the_judge_finds(first_release, settings, tmp_path, cli):
    items = ["Phones,Zorblax 3", "Deals,Clearblue pregnancy test", "Salud > Medicamentos,Caja"]
    logs.write(
        tmp_path,
        ["store,item_id,category,title", *(f"jd,20000{n},{item}" for n, item in enumerate(items))],
        "items.csv",
    )
    log = logs.write(tmp_path, [logs.record(f"http://item.jd.com/20000{n}.html", second=n) for n in range(3)])
    first_release("catalog", "import", tmp_path / "items.csv")
    first_release(
        "label", log, "--layout", logs.write(tmp_path, logs.LAYOUT.encode(), "layout.toml"), "--consent", "all"
    )
    assert len(logs.events(settings)) == 3
    cli("privacy", "purge")
    assert logs.events(settings, "item_id") == [("200000",)]
