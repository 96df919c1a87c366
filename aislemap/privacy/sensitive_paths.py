"""Judges category paths level by level, since a level may list a sensitive subject beside harmless ones."""

import re
from collections.abc import Container, Sequence
from functools import reduce
from operator import and_, or_
from typing import NamedTuple

import polars as pl

from aislemap.formats.categories import split_path
from aislemap.privacy.folding import UNSPACED, fold, kind_of
from aislemap.privacy.sensitive_meaning import Bar
from aislemap.privacy.sensitive_texts import UNREADABLE, Reader
from aislemap.privacy.sensitive_words import Role


class PathVerdict(NamedTuple):
    topics: int = 0
    level: str = ""  # the one that decided


class _Part(NamedTuple):
    """One of the things that a level lists: 政治 and 军事 are the parts of 政治/军事."""

    key: str
    topics: int  # by the lists
    meant: int
    outright: bool  # it holds one of a topic's `words`, which say more than its `names`
    root_topics: int
    exempt: int
    department: bool
    everyday: bool


_Level = list[_Part]


class PathJudge:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        phrases, conjunctions = reader.vocabulary.joined_phrases, reader.vocabulary.conjunctions
        self._conjunction = re.compile(rf"\b({'|'.join(phrases)})|{_any_of(conjunctions, ' ', ' ')}")
        fillers = reader.vocabulary.fillers
        self._filler = re.compile(rf"^(?:{_any_of(fillers, '', 's? ')})|(?:{_any_of(fillers, ' ', 's?')})$")

    def judge(self, paths: Sequence[str], cleared: Container[tuple[str, ...]]) -> list[PathVerdict]:
        """Of a path under one that is `cleared`, only the further levels count."""
        split = [tuple(split_path(path)) for path in paths]
        levels = self._read(list({name for names in split for name in names}))
        verdicts = []
        for names in split:
            first = max((depth for depth in range(1, len(names) + 1) if names[:depth] in cleared), default=0)
            verdicts.append(_verdict([(name, levels[name]) for name in names], first))
        return verdicts

    def _read(self, names: list[str]) -> dict[str, _Level]:
        keys = {
            name: [key for part in self._parts(text) if (key := part.strip()) and self._bare(key)]
            for name, text in zip(names, fold(pl.Series(names, dtype=pl.String)).texts(), strict=True)
        }
        distinct = list({key for each in keys.values() for key in each})
        whole = self._reader.read(pl.Series(distinct, dtype=pl.String), Bar.NO_HINTS)
        bare = self._reader.vocabulary.find(fold(pl.Series(list(map(self._bare, distinct)), dtype=pl.String)))
        rows = zip(
            distinct, whole.roles.tolist(), whole.meant.tolist(), bare.by_row(len(distinct)).tolist(), strict=True
        )
        parts = {row[0]: _part(*row) for row in rows}
        return {name: [parts[key] for key in each] for name, each in keys.items()}

    def _parts(self, level: str) -> list[str]:
        return self._conjunction.sub(lambda found: found[1] or "|", level).split("|")

    def _bare(self, key: str) -> str:
        """其他保健用品 and `Health Products` are named 保健 and `health`."""
        while (shorter := self._filler.sub("", key).strip()) != key:
            key = shorter
        return key


def _any_of(keys: list[str], before: str, after: str) -> str:
    return "|".join(key if kind_of(key[0]) == UNSPACED else before + key + after for key in keys)


def _part(key: str, roles: list[int], meant: int, bare_roles: list[int]) -> _Part:
    ignored = roles[Role.UNLESS] | roles[Role.BESIDE]
    words = (roles[Role.WORDS] | roles[Role.LEVELS]) & ~ignored
    names = (roles[Role.NAMES] | bare_roles[Role.NAMES]) & ~ignored
    roots = roles[Role.ROOTS] | bare_roles[Role.ROOTS]
    department, everyday = bool(roles[Role.DEPARTMENTS]), bool(roles[Role.EVERYDAY])
    return _Part(key, words | names, meant & ~ignored, bool(words), roots, roles[Role.UNLESS], department, everyday)


def _verdict(named_levels: list[tuple[str, _Level]], first: int) -> PathVerdict:
    exempt = 0
    for depth, (name, level) in enumerate(named_levels):
        if not level:
            continue
        exempt |= reduce(and_, (part.exempt for part in level))
        if depth < first or not any(part.topics | part.meant | part.root_topics for part in level):
            continue
        below = [each for _, each in named_levels[depth + 1 :] if each]
        listed = [(part.topics | (0 if depth else part.root_topics)) & ~exempt for part in level]
        meant = [topics or part.meant & ~exempt for part, topics in zip(level, listed, strict=True)]
        if any(listed) and _lists_decide(level, listed, below, depth):
            return PathVerdict(reduce(or_, listed), name)
        # With no list of a language's departments, only a level that is all sensitive speaks for those below it.
        guessed = reduce(or_, (part.meant & ~exempt for part in level if not part.topics | part.root_topics), 0)
        # A root of several words may join two subjects with a conjunction that no list knows.
        is_whole = all(meant) and (depth > 0 or len(name.split()) < 3)
        if guessed and (is_whole or guessed & UNREADABLE or (depth and not below)):
            return PathVerdict(guessed, name)
    return PathVerdict()


def _lists_decide(level: _Level, topics: list[int], below: list[_Level], depth: int) -> bool:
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
