import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.errors import BadInputError
from aislemap.privacy.sensitive import Sensitivity, example_paths, listed
from aislemap.settings import Settings

SHIPPED = Sensitivity(Settings(environment={"AISLEMAP_HOME": "/nonexistent"}))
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
    terms = listed(topic.words) + listed(topic.names)
    assert [term for term in terms if not SHIPPED.is_sensitive(f"Shop > {term}")] == []


@given(st.sampled_from(EXAMPLES), st.sampled_from([str.upper, str.lower, lambda path: path.replace(" > ", ">")]))
def test_spelling_does_not_hide_a_path(path, respell):
    assert SHIPPED.is_sensitive(respell(path))


@given(st.text())
def test_whatever_lies_below_a_sensitive_level_is_sensitive(below):
    assert SHIPPED.topic_of(f"中西药品 > {below}") == "health"


def test_hosts_cover_subdomains_and_not_look_alikes():
    assert SHIPPED.covers_host("Item.YiyaoJD.com.")
    assert not SHIPPED.covers_host("item.jd.com")
    assert not SHIPPED.covers_host("notcvs.com")


def test_the_home_adds_topics_and_hosts(settings):
    own = with_additions(settings, '[topics.alcohol]\nwords = ["白酒", "Wines"]\nhosts = ["*.Wine.example"]')
    assert own.topic_of("食品 > 白酒") == own.topic_of("Drinks > Red wine") == "alcohol"
    assert own.hosts == SHIPPED.hosts | {"wine.example"}
    assert own.fingerprint != SHIPPED.fingerprint


def test_an_addition_cannot_weaken_a_shipped_rule(settings):
    own = with_additions(settings, '[topics.health]\nharmless = ["药品"]\nunless = ["中西"]')
    assert own.is_sensitive("中西药品")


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
