"""Turns text into words and terms. Each library loads when the first text needs it."""

import re
import threading
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path

from aislemap.settings import read_toml

HAN = "\u3400-\u4dbf\u4e00-\u9fff"
"""The Chinese characters, for use inside a regex class."""

_MAX_HAN_RUN = 200  # a run with no punctuation is cut in pieces, which bounds the work on each
_MARKS = "\u0300-\u036f\u0900-\u0963\u0966-\u0dff\u0e31-\u0e4e"  # accents and vowel signs, which \w leaves out


def normalise(text: str) -> str:
    """One spelling: no full-width forms, lower case, single spaces, simplified Chinese."""
    if text.isascii():
        return " ".join(text.lower().split())
    text = " ".join(unicodedata.normalize("NFKC", text).lower().split())
    return _simplifier()(text) if _may_be_traditional(text) else text


def has_chinese(text: str) -> bool:
    return not text.isascii() and _pattern(f"[{HAN}]").search(text) is not None


def words(text: str, for_search: bool = False) -> list[str]:
    """The normalised words, in order. `for_search` adds the shorter words inside each long Chinese one."""
    text = normalise(text)
    if text.isascii():
        return _pattern("[a-z0-9]+").findall(text)
    if not has_chinese(text):
        return _pattern(f"[\\w{_MARKS}]+").findall(text.replace("_", " "))
    found: list[str] = []
    for chinese, other in _pattern(f"([{HAN}]{{1,{_MAX_HAN_RUN}}})|([^\\W_{HAN}]+)").findall(text):
        found += _segmented(chinese, for_search) if chinese else [other]
    return found


def terms(text: str, language: str = "en", for_search: bool = False) -> list[str]:
    """The stems of the words, less stop words. Chinese is handled in any language; `language` is ISO 639-1."""
    return list(filter(None, map(term_maker(language), words(text, for_search))))


@cache
def term_maker(language: str) -> Callable[[str], str]:
    """From a normalised word to its stem, or to "" for a stop word. A language with no stemmer keeps its words."""
    import Stemmer

    language = "en" if language == "zh" else language  # the Latin words in Chinese text are mostly English
    dropped = stop_words(language) | stop_words("zh")
    try:
        stem = Stemmer.Stemmer(language, 0).stemWord
    except KeyError:
        stem = str
    lock = threading.Lock()  # a Snowball stemmer holds the word that it works on

    @lru_cache(maxsize=200_000)
    def term(word: str) -> str:
        with lock:
            return "" if word in dropped else str(stem(word))

    return term


def stop_words(language: str) -> frozenset[str]:
    return frozenset(_stop_word_lists().get(language, "").split())


@cache
def _stop_word_lists() -> dict[str, str]:
    return read_toml(Path(__file__).with_name("stop_words.toml"), dict[str, str])


@cache
def _pattern(source: str) -> re.Pattern[str]:
    """Compiled on first use, as a class of 27,000 characters takes milliseconds."""
    return re.compile(source)


def _may_be_traditional(text: str) -> bool:
    """GB 2312 holds the simplified characters only."""
    if max(text, default="") < "\u3400":
        return False
    try:
        text.encode("gb2312")
    except UnicodeEncodeError:
        return has_chinese(text)
    return False


@cache
def _simplifier() -> Callable[[str], str]:
    import opencc

    convert: Callable[[str], str] = opencc.OpenCC("t2s").convert
    return convert


def _segmented(chinese: str, for_search: bool) -> list[str]:
    """By jieba's Rust port, which cuts alike and loads its dictionary in an eighth of the time."""
    import rjieba

    return list((rjieba.cut_for_search if for_search else rjieba.cut)(chinese, True))
