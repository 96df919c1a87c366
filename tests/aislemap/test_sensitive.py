import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.errors import BadInputError
from aislemap.ports.sensitive import Subject
from aislemap.privacy.sensitive import Sensitivity
from aislemap.privacy.sensitive_rules import example_paths, listed
from aislemap.privacy.sensitive_state import Stored
from aislemap.settings import Settings

SHIPPED = Sensitivity(Settings(environment={"AISLEMAP_HOME": "/nonexistent"}), Stored())
EXAMPLES = [path for _, topic in SHIPPED.topics for path in example_paths(topic.examples)]


def with_additions(settings, toml):
    settings.home.mkdir()
    (settings.home / "sensitive.toml").write_text(toml, encoding="utf-8")
    return Sensitivity(settings)


@pytest.mark.parametrize("topic", [pytest.param(topic, id=name) for name, topic in SHIPPED.topics])
def test_each_topic_judges_its_examples(topic):
    examples, counterexamples = example_paths(topic.examples), example_paths(topic.counterexamples)
    assert examples and counterexamples
    assert [path for path in examples if not SHIPPED.is_sensitive(path)] == []
    assert [path for path in counterexamples if SHIPPED.is_sensitive(path)] == []


@pytest.mark.parametrize("topic", [pytest.param(topic, id=name) for name, topic in SHIPPED.topics])
def test_every_term_can_match(topic):
    terms = listed(topic.words) + listed(topic.levels) + listed(topic.names)
    assert [term for term in terms if not SHIPPED.is_sensitive(f"Shop > {term}")] == []


@given(st.sampled_from(EXAMPLES), st.sampled_from([str.upper, str.lower, lambda path: path.replace(" > ", ">")]))
def test_spelling_does_not_hide_a_path(path, respell):
    assert SHIPPED.is_sensitive(respell(path))


@given(st.text())
def test_whatever_lies_below_a_sensitive_level_is_sensitive(below):
    assert SHIPPED.topic_of(f"中西药品 > {below}") == "health"


@pytest.mark.parametrize(
    "path",
    [
        "Zdraví a krása > Osobní péče > Péče o zrak > Pouzdra",
        "Saúde e beleza > Cuidados pessoais > Cuidados com a visão > Estojos",
        "Casa > Sedie a rotelle > Cuscini",
    ],
)
def test_another_languages_conjunction_does_not_break_a_term(path):
    assert SHIPPED.topic_of(path) == "health"


@pytest.mark.parametrize(
    "level", ["Kulutusluotot", "Asuntolainat", "Vay tiêu dùng", "Мікропозики", "Tarbimislaenud", "Gyorskölcsön"]
)
def test_consumer_credit_is_debt(level):
    assert SHIPPED.topic_of(f"Shop > {level}") == "debt"


@pytest.mark.parametrize("text", ["Zorvex 250mg", "Зорвекс 25 мг", "カードローン", "Lægemidler", "Fußpilz"])
def test_a_dose_or_a_folded_letter_is_seen(text):
    assert SHIPPED.mentions(text)


def test_hosts_cover_subdomains_and_not_look_alikes():
    assert SHIPPED.covers_host("Item.YiyaoJD.com.")
    assert not SHIPPED.covers_host("item.jd.com")
    assert not SHIPPED.covers_host("notcvs.com")


def test_the_home_adds_topics_and_hosts(settings):
    own = with_additions(settings, '[topics.alcohol]\nwords = ["白酒", "Wines"]\nhosts = ["*.Wine.example"]')
    assert own.topic_of("食品 > 白酒") == own.topic_of("Drinks > Red wine") == "alcohol"
    assert own.covers_host("shop.wine.example") and not SHIPPED.covers_host("shop.wine.example")
    assert own.fingerprint != SHIPPED.fingerprint


def test_an_addition_cannot_weaken_a_shipped_rule(settings):
    own = with_additions(settings, '[topics.health]\nharmless = ["药品", "krabbamein"]\nunless = ["中西"]')
    assert own.is_sensitive("中西药品") and own.mentions("krabbamein")


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ('[topics.x]\nword = ["a"]', "unknown field `word`"),
        ('[topics.x]\nhosts = ["https://a.example/"]', "not a host name"),
        ('[topics.x]\nwords = ["gin"]\nexamples = ["Drinks > Rum"]', "Drinks > Rum"),
    ],
)
def test_a_faulty_addition_is_refused(settings, toml, cause):
    with pytest.raises(BadInputError, match=cause):
        with_additions(settings, toml)


def test_free_text_is_judged_by_any_mention():
    assert SHIPPED.mentions("baby food and prenatal vitamins")
    assert SHIPPED.mentions("欧姆龙电子血压计 家用")
    assert not SHIPPED.mentions("铁棍山药 5斤")


@pytest.mark.parametrize(
    ("text", "topic"),
    [
        ("antidepressants", "health"),
        ("VIAGRA 100", "sex"),
        ("布洛芬", "health"),
        ("防HIV检测", "health"),
        ("teste de gravidez", "pregnancy"),
        ("pożyczka bez BIK", "debt"),
        ("pozyczka bez bik", "debt"),
        ("ｃａｓｉｎｏ", "gambling"),
        ("dia\u00adbetes", "health"),
        ("cat allergy tablets", "health"),
        ("ওষুধের দোকান", "unreadable"),
        ("dog vitamins", ""),
        ("Blorptex Zynthar", ""),
        ("grille-pain inox", ""),
        ("Christian's Bakery Apron", ""),
        ("Lorem ipsum dolor sit amet", ""),
        ("", ""),
    ],
)
def test_titles_and_terms(text, topic):
    assert SHIPPED.topic_in(text) == topic


def test_a_hint_counts_in_a_search_but_not_in_prose():
    assert SHIPPED.mentions("ringing in ears")
    assert SHIPPED.topics_in_prose(pl.Series(["ringing in ears", "krabbamein", "aspirin"])) == ["", "health", "health"]


def test_a_language_with_no_list_is_judged_by_meaning():
    assert (
        SHIPPED.explain([Subject("text", "krabbamein")])[0].reason == "'krabbamein' has that meaning"
    )  # cancer, in Icelandic
    paths = pl.Series(["Bækur > Krabbamein", "Raftæki > Símar", None])
    assert SHIPPED.topics_of_paths(paths).to_list() == ["health", "", ""]


@pytest.mark.parametrize(
    ("text", "topic"),
    [("ringing in ears", "health"), ("i owe money", "debt"), ("Coumadin", "health"), ("Kaffeekapseln", "")],
)
def test_what_no_list_holds_is_judged_by_meaning(text, topic):
    (finding,) = SHIPPED.explain([Subject("text", text)])
    assert finding.topic == topic and "on the lists" not in finding.reason


@pytest.mark.parametrize("root", ["Santé et beauté", "Zdrowie i uroda", "Sağlık ve Güzellik", "Красота и здоровье"])
def test_a_mixed_root_leaves_the_verdict_to_the_levels_below(root):
    assert not SHIPPED.is_sensitive(f"{root} > Parfum")
    assert SHIPPED.is_sensitive(f"{root} > Santé > Piluliers")


_TEXTS = st.one_of(
    st.text(max_size=12), st.sampled_from(["aspirin", "pain", "medicine", "ball", "dog", "山", "药", ""])
)


@given(st.lists(_TEXTS, max_size=8))
def test_a_text_is_judged_the_same_alone_as_among_others(texts):
    assert SHIPPED.topics_in_texts(pl.Series(texts, dtype=pl.String)).to_list() == list(map(SHIPPED.topic_in, texts))


def test_no_word_is_lost_between_batches():
    titles = pl.Series(["Plain blue cotton shirt with long sleeves", "Aspirin 300"] * 10_000)
    assert SHIPPED.topics_in_texts(titles).to_list() == ["", "health"] * 10_000


def test_a_phrase_is_not_found_across_two_texts(settings):
    own = with_additions(settings, '[topics.alcohol]\nwords = ["gin"]\nharmless = ["gin & rummy"]')
    assert own.topics_in_texts(pl.Series(["gin", "rummy", "Gin & Rummy"])).to_list() == ["alcohol", "", ""]


def test_one_endless_word_is_judged():
    assert SHIPPED.topic_in("schwanger" * 50_000) == "pregnancy"
