import tempfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.formats import text


@pytest.fixture(scope="module")
def stock_jieba():
    import jieba

    tokenizer = jieba.Tokenizer()
    with tempfile.TemporaryDirectory() as tokenizer.tmp_dir:
        tokenizer.initialize()
    return tokenizer


@given(st.text("手机通讯配件家用电器大平板视洗衣中华人民共和国的食品饮料保健杭研", min_size=1, max_size=30))
def test_chinese_is_cut_as_stock_jieba_cuts_it(stock_jieba, chinese):
    assert text.words(chinese) == stock_jieba.lcut(chinese)
    assert text.words(chinese, for_search=True) == stock_jieba.lcut_for_search(chinese)


@pytest.mark.parametrize(
    ("given_text", "language", "expected"),
    [
        ("The Running SHOES, for kids", "en", ["run", "shoe", "kid"]),
        ("Die Häuser und der Garten", "de", ["haus", "gart"]),
        ("ＵＳＢ cables的手機殼", "zh", ["usb", "cabl", "手机", "壳"]),
        ("maneno_mengi", "sw", ["maneno", "mengi"]),
    ],
)
def test_terms(given_text, language, expected):
    assert text.terms(given_text, language) == expected


def test_czech_cases_share_a_stem():
    assert text.terms("v tabulkách", "cs") == text.terms("tabulka", "cs")


@given(st.text())
def test_any_text_gives_words_without_spaces(any_text):
    assert all(word.split() == [word] for word in text.words(any_text))
