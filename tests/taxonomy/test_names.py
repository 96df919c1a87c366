import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.errors import BadInputError, LimitError
from taxonomy_svc.facets import essence, facet_rules
from taxonomy_svc.names import levels_of, name_key, parts, text_levels


@pytest.mark.parametrize(
    "spellings",
    [
        ("大家电", "大 家 电", "大　家　電"),
        ("手机&数码", "手机/数码", "数码、手机", "手机与数码", "手機＆數碼"),
        ("MP3/MP4", "ＭＰ３／ＭＰ４", "mp4 & mp3"),
        ("Home & Garden", "home and garden"),
        ("其它茶", "其他茶", "其他\u200b茶"),
    ],
)
def test_spellings_of_one_name_share_a_key(spellings):
    assert len(set(map(name_key, spellings))) == 1


def test_different_names_keep_different_keys():
    names = ["C", "C++", "C#", "男装", "女装", "1段", "2段", "/", "&", "手机", "手机/数码"]
    assert len(set(map(name_key, names))) == len(names)


def test_a_joiner_inside_a_word_joins_nothing():
    assert parts("政治/军事") == ("政治", "军事")
    assert [parts(name) for name in ("和田玉", "调和油", "Sandals")] == [("和田玉",), ("调和油",), ("sandals",)]


def test_paths_past_the_limits_are_refused_and_texts_are_cut():
    with pytest.raises(BadInputError, match="has no name"):
        levels_of(" > ")
    for path in (" > ".join("a" * 17), "a" * 301):
        with pytest.raises(LimitError):
            levels_of(path)
        assert text_levels(path)


@given(st.text(min_size=1))
def test_every_name_has_a_key(name):
    assert name_key(name) or name.isspace()


def test_the_shipped_facet_examples():
    examples = facet_rules().examples
    assert [name for name in examples["facets"] if essence(("女装", name)) != ("女装",)] == []
    assert [name for name in examples["categories"] if essence(("女装", name)) != ("女装", name)] == []


def test_essence_drops_promotions_brands_and_repeats():
    assert essence(("热门推荐", "钟表", "钟表", "男表")) == ("钟表", "男表")
    assert essence(("箱包", "精选大牌", "GUCCI")) == ("箱包",)
    assert essence(("热门推荐",)) == ("热门推荐",)
