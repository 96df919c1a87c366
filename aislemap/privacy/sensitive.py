"""Which categories and hosts are never tied to a person. The rules are data: sensitive.toml, and the home's own."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats.categories import split_path
from aislemap.formats.text import normalise
from aislemap.privacy.sensitive_hosts import SensitiveHosts
from aislemap.settings import Section, Settings, read_toml

FILE_NAME = "sensitive.toml"
_SHIPPED = Path(__file__).with_name(FILE_NAME)
_METHOD = b"1"  # in the fingerprint: raise it when the same rules would judge a path differently

Terms = str | tuple[str, ...]
"""A list, or one text with commas or line breaks between the terms, which TOML reads much faster."""


class Topic(Section, frozen=True):
    words: Terms = ()  # sensitive wherever they stand in a level
    names: Terms = ()  # sensitive as a whole part of a level
    roots: Terms = ()  # sensitive as the whole first level
    harmless: Terms = ()  # phrases that hold one of `words` and mean something else
    unless: Terms = ()  # the topic does not apply in or below a level about one of these
    hosts: Terms = ()
    examples: Terms = ()
    counterexamples: Terms = ()


class Shipped(Section, frozen=True):
    departments: Terms
    everyday: Terms
    fillers: Terms
    topics: dict[str, Topic]


class Additions(Section, frozen=True):
    topics: dict[str, Topic] = {}  # noqa: RUF012 - msgspec copies it


class Sensitivity:
    def __init__(self, settings: Settings) -> None:
        self._shipped = read_toml(_SHIPPED, Shipped)
        self.topics = list(self._shipped.topics.items())
        digest = hashlib.sha256(_METHOD + _SHIPPED.read_bytes())
        self._own = settings.home / FILE_NAME
        added: dict[str, Topic] = {}
        if self._own.exists():
            # Each stands beside the shipped topic of its name, so that an addition can never weaken a shipped rule.
            added = read_toml(self._own, Additions).topics
            self.topics += added.items()
            digest.update(self._own.read_bytes())
        self.fingerprint = digest.hexdigest()[:16]
        self.hosts = frozenset(self._host(host) for _, topic in self.topics for host in listed(topic.hosts))
        self._topic_of = lru_cache(maxsize=1 << 16)(self._judge)
        self._level = lru_cache(maxsize=1 << 16)(self._read_level)
        for name, topic in added.items():
            self._check_examples(name, topic)

    def is_sensitive(self, path: str) -> bool:
        return bool(self._topic_of(path))

    def topic_of(self, path: str) -> str:
        """The name of the topic that makes the path sensitive, or ""."""
        return self._topic_of(path)

    def mentions(self, text: str) -> bool:
        """Whether free text, such as a search or a title, names a sensitive topic anywhere."""
        return bool(self.topic_in(text))

    def topic_in(self, text: str) -> str:
        """The first topic that free text names, or ""."""
        return next((self.topics[min(part.topics)][0] for part in self._vocabulary.parts(text) if part.topics), "")

    def topics_of_paths(self, paths: pl.Series) -> pl.Series:
        """Each path's topic, or "" where it is harmless or null."""
        topics = {path: self.topic_of(path) for path in paths.unique().drop_nulls()}
        return paths.cast(pl.String).replace_strict(topics, default="", return_dtype=pl.String)

    def topics_in_texts(self, texts: pl.Series) -> pl.Series:
        """The same for titles and search terms."""
        topics = {text: self.topic_in(text) for text in texts.unique().drop_nulls()}
        return texts.cast(pl.String).replace_strict(topics, default="", return_dtype=pl.String)

    def topics_of_hosts(self, hosts: pl.Series) -> pl.Series:
        return SensitiveHosts(dict.fromkeys(self.hosts, "host"), ()).covering(hosts)["topic"]

    def hosts_about(self, domains: Iterable[str]) -> frozenset[str]:
        """The sensitive hosts that a run over these stores' domains must know."""
        return self.hosts.union(filter(self.covers_host, domains))

    def covers_host(self, host: str) -> bool:
        labels = host.lower().rstrip(".").split(".")
        return any(".".join(labels[start:]) in self.hosts for start in range(len(labels)))

    def _judge(self, path: str) -> str:
        levels = [level for name in split_path(path) if (level := self._level(name))]
        exempt: set[int] = set()
        for depth, level in enumerate(levels):
            exempt |= level[0].exempt
            topics = [(part.topics | part.root_topics if depth == 0 else part.topics) - exempt for part in level]
            if (named := set().union(*topics)) and _decides(level, topics, levels[depth + 1 :], depth):
                return self.topics[min(named)][0]
        return ""

    def _read_level(self, name: str) -> tuple["_Part", ...]:
        return tuple(self._vocabulary.parts(name))

    @cached_property
    def _vocabulary(self) -> "_Vocabulary":
        return _Vocabulary(self._shipped, self.topics)

    def _host(self, written: str) -> str:
        host = written.lower().removeprefix("*").strip(".")
        if not host.isascii():
            host = host.encode("idna", "strict").decode()
        if not host.replace(".", "").replace("-", "").replace("_", "").isalnum():
            raise BadInputError(f"{self._own}: {written!r} is not a host name; write it like pharmacy.example")
        return host

    def _check_examples(self, name: str, topic: Topic) -> None:
        for paths, expected, fault in ((topic.examples, True, "is not"), (topic.counterexamples, False, "is")):
            for path in example_paths(paths):
                if self.is_sensitive(path) != expected:
                    raise BadInputError(f"{self._own}: the example {path!r} of the topic {name} {fault} sensitive")


def current_sensitivity(settings: Settings) -> Sensitivity:
    """Today's rules, loaded again only after a change. Ask at each request."""
    own = settings.home / FILE_NAME
    state = settings.home, own.read_bytes() if own.exists() else None
    if state not in _current:
        _current.clear()
        _current[state] = Sensitivity(settings)
    return _current[state]


_current: dict[object, Sensitivity] = {}


def listed(terms: Terms) -> list[str]:
    lines = terms if isinstance(terms, str) else ",".join(terms)
    return [term for written in lines.replace("\n", ",").replace("，", ",").split(",") if (term := written.strip())]


def example_paths(paths: Terms) -> list[str]:
    return [path for path in (paths.splitlines() if isinstance(paths, str) else paths) if path.strip()]


class _Part(NamedTuple):
    """One of the things that a level lists: 政治 and 军事 are the parts of 政治/军事. Topics go by their position."""

    key: str
    topics: frozenset[int]
    outright: bool  # it holds one of a topic's `words`, which say more than its `names`
    root_topics: frozenset[int]
    exempt: frozenset[int]
    department: bool
    everyday: bool


def _decides(
    level: tuple[_Part, ...], topics: list[frozenset[int]], below: list[tuple[_Part, ...]], depth: int
) -> bool:
    """Whether a level that names a topic makes the path sensitive, or leaves that to the levels below it."""
    others = [part for part, named in zip(level, topics, strict=True) if not named]
    if not others and any(part.topics for part in level):
        return True
    if any(part.department for part in others):
        return depth > 0 and not below and any(part.outright for part in level)
    if not below:
        return True
    if 2 * len(others) > len(level):
        return False
    other_sides = [other.key for other in others] if 2 * len(others) == len(level) else []
    return not any(part.everyday or any(side in part.key for side in other_sides) for part in below[0])


_DEPARTMENT, _EVERYDAY = -1, -2


class _Vocabulary:
    """Finds terms by dictionary look-ups, since compiling a thousand of them into a regex would slow start-up."""

    def __init__(self, shipped: Shipped, named_topics: list[tuple[str, Topic]]) -> None:
        topics = [topic for _, topic in named_topics]
        self._fillers = tuple(_keys(shipped.fillers))
        self._names = _index(enumerate((name, *listed(topic.names)) for name, topic in named_topics))
        self._roots = _index(enumerate(topic.roots for topic in topics))
        self._words = _Phrases(enumerate(topic.words for topic in topics))
        self._harmless = _Phrases(enumerate(topic.harmless for topic in topics))
        self._unless = _Phrases(enumerate(topic.unless for topic in topics))
        self._ordinary = _Phrases([(_DEPARTMENT, shipped.departments), (_EVERYDAY, shipped.everyday)])

    def parts(self, level: str) -> Iterator[_Part]:
        for written in re.split(r"[/、,;|&+·与及和]| and | or ", normalise(level)):
            key = _key(written)
            if not (name := self._without_fillers(key)):
                continue
            harmless = list(self._harmless.find(key))
            topics = {
                topic
                for topic, start, end in self._words.find(key)
                if not any(topic == same and left <= start and end <= right for same, left, right in harmless)
            }
            named = frozenset(topics).union(self._names.get(key, ()), self._names.get(name, ()))
            exempt = frozenset(topic for topic, _, _ in self._unless.find(key))
            ordinary = {kind for kind, _, _ in self._ordinary.find(key)}
            roots = frozenset(self._roots.get(name, ()))
            department, everyday = _DEPARTMENT in ordinary, _EVERYDAY in ordinary
            yield _Part(name, named - exempt, bool(topics - exempt), roots, exempt, department, everyday)

    def _without_fillers(self, key: str) -> str:
        """其他保健用品 and `Health Products` are named 保健 and `health`."""
        while key.startswith(self._fillers) or key.endswith(self._fillers):
            for filler in self._fillers:
                key = key.removeprefix(filler).removesuffix(filler)
        return key


class _Phrases:
    def __init__(self, lists: Iterable[tuple[int, Terms]]) -> None:
        self._by_start: dict[str, list[tuple[str, int]]] = {}
        for meaning, terms in lists:
            for key in _keys(terms):
                self._by_start.setdefault(key[:4] if key[0] == "<" else key[0], []).append((key, meaning))

    def find(self, key: str) -> Iterator[tuple[int, int, int]]:
        """The meaning, start and end of each phrase in the key."""
        for start, character in enumerate(key):
            for opening in (key[start : start + 3], key[start : start + 4]) if character == "<" else (character,):
                for phrase, meaning in self._by_start.get(opening, ()):
                    if key.startswith(phrase, start):
                        yield meaning, start, start + len(phrase)


def _index(lists: Iterable[tuple[int, Terms]]) -> dict[str, list[int]]:
    index: dict[str, list[int]] = {}
    for meaning, terms in lists:
        for key in _keys(terms):
            index.setdefault(key, []).append(meaning)
    return index


def _keys(terms: Terms) -> list[str]:
    return [key for term in listed(terms) if (key := _key(normalise(term)))]


def _key(text: str) -> str:
    """Chinese as it is, and other words singular and in brackets, so that they match whole: <sex><toy>."""
    if text.isalpha() and min(text) >= "\u3400":
        return text
    units = re.findall(r"[0-9a-z\u00df-\u052f]+|\w", text.replace("'", "").replace("’", "").replace("_", " "))
    return "".join(unit if unit >= "\u0530" else f"<{_singular(unit)}>" for unit in units)


def _singular(word: str) -> str:
    if len(word) < 4 or word[-1] != "s" or word.endswith(("ss", "us", "is")):
        return word
    if word.endswith("ies"):
        return word[:-3] + "y"
    return word[:-2] if word.endswith(("sses", "ches", "shes", "xes")) else word[:-1]
