"""Which paths, titles, search terms and hosts are never tied to a person."""

import hashlib
import os
import threading
import tomllib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property, lru_cache
from itertools import pairwise

import numpy as np
import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats.categories import split_path
from aislemap.formats.domain_search import Lineages
from aislemap.formats.hosts import host_of, hosts_of
from aislemap.ports.sensitive import Finding, Subject
from aislemap.privacy.folding import fold
from aislemap.privacy.sensitive_hosts import HOSTS_FILE, SensitiveHosts
from aislemap.privacy.sensitive_meaning import MODEL_FILE, Bar, shipped_meaning
from aislemap.privacy.sensitive_paths import PathJudge
from aislemap.privacy.sensitive_rules import (
    LANGUAGES_FILE,
    RULES_FILE,
    Additions,
    Topic,
    domain_of,
    example_paths,
    listed,
    shipped_languages,
    shipped_rules,
)
from aislemap.privacy.sensitive_state import Stored, StoredSensitivity
from aislemap.privacy.sensitive_texts import UNREADABLE, Reader
from aislemap.privacy.sensitive_words import Topics, Vocabulary
from aislemap.settings import Settings, checked, read_toml

FILE_NAME = "sensitive.toml"
UNREADABLE_TOPIC = "unreadable"
_METHOD = b"4"  # in the fingerprint: raise it when the same files would judge a text differently
_BATCH_BYTES = 1 << 18  # so that a batch's arrays stay in the processor's cache
_REMEMBERED = 1 << 16


class Sensitivity:
    """The rules as they stood when it was made. The lists and the model load when something is first judged."""

    def __init__(self, settings: Settings, stored: Stored | None = None) -> None:
        """`stored` tries out rules that are not stored yet."""
        stored = stored or StoredSensitivity(settings).read()[0]
        own = {"the rules that were set": _parsed(stored.rules)}
        if (path := settings.home / FILE_NAME).exists():
            own[str(path)] = read_toml(path, Additions)
        # Each stands beside the shipped topic of its name, so that an addition can never weaken a shipped rule.
        self._own = tuple(each for additions in own.values() for each in additions.topics.items())
        self.topics = [*shipped_rules().topics.items(), *self._own]
        # The same rules judge the same wherever they were given, and need no new verdicts.
        digest = hashlib.sha256(_shipped_digest() + repr((sorted(set(map(repr, self._own))), stored.cleared)).encode())
        self.fingerprint = digest.hexdigest()[:16]

        cleared = {
            kind: [each.text for each in stored.cleared if each.kind == kind] for kind in ("path", "text", "host")
        }
        self._cleared_paths = {tuple(split_path(path)) for path in cleared["path"]}
        self._cleared_texts = cleared["text"]
        self._named_hosts = {domain_of(host): name for name, topic in self.topics for host in listed(topic.hosts)}
        self._cleared_hosts = cleared["host"]
        self._path_topics: dict[str, str] = {}
        self.topic_in = lru_cache(_REMEMBERED)(self._topic_in)
        self.covers_host = lru_cache(_REMEMBERED)(self._covers_host)
        for origin, additions in own.items():
            self._check_examples(origin, additions)

    def is_sensitive(self, path: str) -> bool:
        return bool(self.topic_of(path))

    def topic_of(self, path: str) -> str:
        """The name of the topic that makes the path sensitive, or ""."""
        return self._judged_paths([path])[path] if path else ""

    def mentions(self, text: str) -> bool:
        """Whether free text, such as a search or a title, is about a sensitive topic."""
        return bool(self.topic_in(text))

    def topics_of_paths(self, paths: pl.Series) -> pl.Series:
        """Each path's topic, or "" where it is harmless or null."""
        paths = paths.cast(pl.String)
        topics = self._judged_paths(paths.unique().drop_nulls().to_list())
        return paths.replace_strict(topics, default="", return_dtype=pl.String)

    def topics_in_texts(self, texts: pl.Series) -> pl.Series:
        """The same for titles and search terms."""
        texts = texts.cast(pl.String).fill_null("")
        sizes = texts.str.len_bytes().to_numpy().astype(np.int64)
        if not sizes.any():
            return texts
        cuts = [0, *(np.flatnonzero(np.diff((sizes + 1).cumsum() // _BATCH_BYTES)) + 1).tolist(), len(texts)]
        batches = [texts[start:end] for start, end in pairwise(cuts)]
        first = self._in_free_text(batches[0])
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
            topics = pl.Series(texts.name, np.concatenate([first, *pool.map(self._in_free_text, batches[1:])]))
        return topics.replace_strict({each: self._name(each) for each in topics.unique()}, return_dtype=pl.String)

    def topics_in_prose(self, phrases: pl.Series) -> list[str]:
        """The same for a page's phrases, where a weak hint is too common to count."""
        return self._named_topics(phrases, Bar.NO_HINTS)

    def topics_of_pages(self, texts: pl.Series) -> list[str]:
        """The same for the titles, names and URL paths of pages that show no item."""
        return self._named_topics(texts, Bar.PAGE)

    def topics_of_hosts(self, hosts: pl.Series | Lineages) -> pl.Series:
        """The same for lower-case host names."""
        return self._hosts.covering(hosts if isinstance(hosts, Lineages) else Lineages(hosts))["topic"]

    def is_cleared(self, hosts: Lineages) -> pl.Series:
        return hosts.longest_among(pl.Series(sorted(self._cleared_hosts), dtype=pl.String)).is_not_null()

    def hosts_about(self, domains: Iterable[str]) -> frozenset[str]:
        """The sensitive hosts that a run over these stores' domains must know."""
        hosts = pl.Series([*self._named_hosts, *domains])
        return frozenset(hosts.filter(self.topics_of_hosts(hosts) != ""))

    def explain(self, subjects: Sequence[Subject]) -> list[Finding]:
        topics: dict[Subject, str] = {}
        for kind in {each.kind for each in subjects}:
            of_kind = [each for each in subjects if each.kind == kind]
            texts = pl.Series([each.text for each in of_kind])
            judge = {"path": self.topics_of_paths, "text": self.topics_in_texts}.get(kind)
            topics.update(zip(of_kind, judge(texts) if judge else self.topics_of_hosts(hosts_of(texts)), strict=True))
        return [Finding(each, topics[each], self._reason(each) if topics[each] else "") for each in subjects]

    def _reason(self, subject: Subject) -> str:
        if subject.kind == "host":
            return f"{self._hosts.covering(Lineages(pl.Series([host_of(subject.text)])))['domain'][0]} is on the lists"
        if subject.kind == "text":
            return self._reader.evidence(
                subject.text, _first_bit(int(self._in_free_text(pl.Series([subject.text]))[0]))
            )
        topics, level = self._paths.judge([subject.text], self._cleared_paths)[0]
        return f"in the level {level!r}, {self._reader.evidence(level, _first_bit(topics))}"

    def _topic_in(self, text: str) -> str:
        return self._name(int(self._in_free_text(pl.Series([text]))[0])) if text else ""

    def _covers_host(self, host: str) -> bool:
        return bool(self.topics_of_hosts(pl.Series([host_of(host)]))[0])

    def _named_topics(self, texts: pl.Series, bar: Bar) -> list[str]:
        return list(map(self._name, self._in_free_text(texts.fill_null(""), bar).tolist())) if len(texts) else []

    def _in_free_text(self, texts: pl.Series, bar: Bar = Bar.TITLE) -> Topics:
        topics = self._reader.read(texts, bar).in_free_text()
        if self._cleared_texts and len(alarms := np.flatnonzero(topics)):
            topics[alarms[[key in self._cleared_keys for key in fold(texts[alarms]).texts()]]] = 0
        return topics

    def _judged_paths(self, paths: list[str]) -> dict[str, str]:
        known = self._path_topics
        if new := [path for path in paths if path not in known]:
            verdicts = self._paths.judge(new, self._cleared_paths)
            known.update((path, self._name(verdict.topics)) for path, verdict in zip(new, verdicts, strict=True))
        if len(known) > _REMEMBERED:
            self._path_topics = {}
        return {path: known[path] for path in paths}

    def _name(self, topics: int) -> str:
        return UNREADABLE_TOPIC if topics == UNREADABLE else self.topics[_first_bit(topics)][0] if topics else ""

    @cached_property
    def _reader(self) -> Reader:
        return _reader(self._own)

    @cached_property
    def _paths(self) -> PathJudge:
        return PathJudge(self._reader)

    @cached_property
    def _hosts(self) -> SensitiveHosts:
        return SensitiveHosts(self._named_hosts, self._cleared_hosts)

    @cached_property
    def _cleared_keys(self) -> set[str]:
        return set(fold(pl.Series(self._cleared_texts)).texts())

    def _check_examples(self, origin: str, additions: Additions) -> None:
        for name, topic in additions.topics.items():
            for paths, expected, fault in ((topic.examples, True, "is not"), (topic.counterexamples, False, "is")):
                for path in example_paths(paths):
                    # An example stays one though an admin has cleared it.
                    if bool(self._paths.judge([path], ())[0].topics) != expected:
                        raise BadInputError(f"{origin}: the example {path!r} of the topic {name} {fault} sensitive")


_current: dict[object, Sensitivity] = {}
_CURRENT_LOCK = threading.Lock()


def current_sensitivity(settings: Settings) -> Sensitivity:
    """Today's rules, loaded again only after a change. Ask at each request."""
    own, stored = settings.home / FILE_NAME, StoredSensitivity(settings).read()[0]
    state = stored, own.read_bytes() if own.exists() else None
    with _CURRENT_LOCK:
        if state not in _current:
            _current.clear()
            _current[state] = Sensitivity(settings, stored)
        return _current[state]


def _parsed(rules: str) -> Additions:
    try:
        return checked(tomllib.loads(rules), Additions, "the sensitive rules")
    except tomllib.TOMLDecodeError as error:
        raise BadInputError(f"the sensitive rules are not TOML: {error}") from error


@lru_cache(maxsize=2)
def _reader(own: tuple[tuple[str, Topic], ...]) -> Reader:
    topics = [*shipped_rules().topics.items(), *own]
    return Reader(Vocabulary(shipped_rules(), shipped_languages(), topics), shipped_meaning())


@cache
def _shipped_digest() -> bytes:
    files = (RULES_FILE, LANGUAGES_FILE, HOSTS_FILE, MODEL_FILE)
    return _METHOD + b"".join(hashlib.sha256(path.read_bytes()).digest() for path in files)


def _first_bit(topics: int) -> int:
    return (topics & -topics).bit_length() - 1
