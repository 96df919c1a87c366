"""Turns text into words and terms. Each library loads when the first text needs it."""

import re
import sys
import threading
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from aislemap.settings import read_toml

HAN = "\u3400-\u4dbf\u4e00-\u9fff"
"""The Chinese characters, for use inside a regex class."""

JIEBA_WORD_COUNT = 60_101_967  # the sum of the counts in jieba's dictionary; a test keeps it true
_MAX_HAN_RUN = 200  # jieba's guess at unknown words takes quadratic time in a run with no punctuation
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
        found += _segmenter().cut(chinese, for_search) if chinese else [other]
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


class _Segmenter:
    """jieba, given the words of its dictionary as their first characters turn up.

    Left to itself it takes a second to load them all, through a cache in the shared temporary folder.
    """

    def __init__(self) -> None:
        jieba = _import_jieba()
        self._tokenizer = jieba.Tokenizer()
        self._tokenizer.total, self._tokenizer.initialized = JIEBA_WORD_COUNT, True
        self._lock = threading.Lock()
        self._unread: dict[str, str] = {}
        dictionary = Path(jieba.__file__).with_name(jieba.DEFAULT_DICT_NAME).read_text(encoding="utf-8")
        for run in re.finditer(r"(.).*+\n?(?:\1.*+\n?)*+", dictionary):
            self._unread[run[1]] = self._unread.get(run[1], "") + run[0]

    def cut(self, chinese: str, for_search: bool) -> list[str]:
        with self._lock:
            for character in self._unread.keys() & set(chinese):
                self._learn(self._unread.pop(character))
        return list((self._tokenizer.cut_for_search if for_search else self._tokenizer.cut)(chinese))

    def _learn(self, entries: str) -> None:
        counts, fields = self._tokenizer.FREQ, entries.split()
        for word, count in zip(fields[::3], fields[1::3], strict=True):
            counts[word] = int(count)
            while (word := word[:-1]) and word not in counts:
                counts[word] = 0  # jieba marks each start of a word so


@cache
def _segmenter() -> _Segmenter:
    return _Segmenter()


def _import_jieba() -> Any:
    """jieba does without pkg_resources if it is absent, and importing that is slow and warns."""
    hidden = "pkg_resources" not in sys.modules
    if hidden:
        sys.modules["pkg_resources"] = None  # type: ignore[assignment]
    try:
        import jieba
    finally:
        if hidden:
            sys.modules.pop("pkg_resources", None)
    return jieba
