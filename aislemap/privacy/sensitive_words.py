"""Finds the terms of the sensitive rules in folded texts. A set of topics is a number, with a bit for each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl
from ahocorasick_rs import AhoCorasick
from numpy.typing import NDArray

from aislemap.privacy.folding import UNSPACED, Folded, Positions, fold, kind_of
from aislemap.privacy.sensitive_rules import Shipped, Topic, listed

Topics = NDArray[np.int64]


class Role(IntEnum):
    """What a term says of each topic. The first seven are the keys of a Topic."""

    WORDS, LEVELS, NAMES, ROOTS, HARMLESS, UNLESS, BESIDE, DEPARTMENTS, EVERYDAY = range(9)


_Entry = tuple[str, Role, int]


class Found(NamedTuple):
    """Each place where a term stands."""

    rows: Positions
    starts: Positions
    ends: Positions
    roles: Topics  # a column for each Role

    def by_row(self, count: int) -> Topics:
        topics = np.zeros((count, len(Role)), np.int64)
        firsts = np.flatnonzero(np.diff(self.rows, prepend=-1))
        topics[self.rows[firsts]] = np.bitwise_or.reduceat(self.roles, firsts)
        return topics


class Vocabulary:
    def __init__(
        self,
        shipped: Shipped,
        languages: Mapping[str, Mapping[str, str]],
        topics: Sequence[tuple[str, Topic]],
    ) -> None:
        """`topics` start with the shipped ones."""
        entries = [*_of_rules(shipped, topics), *_of_languages(languages.values(), list(shipped.topics))]
        roles: dict[str, list[int]] = {}
        for (term, role, bits), key in zip(entries, _folded(term for term, _, _ in entries), strict=True):
            for pattern, as_role in _patterns(term, key, role) if key else ():
                roles.setdefault(pattern, [0] * len(Role))[as_role] |= bits
        self._roles = np.array(list(roles.values()), np.int64)
        self._roles[:, Role.WORDS] &= ~self._roles[:, Role.HARMLESS]
        self.shipped_topics = (1 << len(shipped.topics)) - 1
        self._matcher = AhoCorasick(list(roles))
        self.fillers, self.conjunctions = (
            _folded(chain(listed(terms), *(each.get(key, "").split() for each in languages.values())))
            for key, terms in (("fillers", shipped.fillers), ("conjunctions", shipped.conjunctions))
        )
        joining = {word for word in self.conjunctions if kind_of(word[0]) != UNSPACED}
        self.joined_phrases = sorted(
            {key for pattern in roles if joining & set((key := pattern.strip("| ")).split()[1:-1])}
        )
        """Terms that hold another language's conjunction, as `sedia a rotelle` holds the Czech `a`."""

    def find(self, folded: Folded) -> Found:
        """A term inside a longer one of its topic says nothing: `medicine ball` is harmless, `cat allergy` is not."""
        matches = self._matcher.find_matches_as_indexes(folded.text(), overlapping=True)
        patterns, starts, ends = np.fromiter(chain.from_iterable(matches), np.intp).reshape(-1, 3).T
        order = np.lexsort((-ends, starts))
        order = order[folded.rows_at(starts[order]) == folded.rows_at(ends[order] - 2)]  # none may span two texts
        starts, ends, roles = starts[order], ends[order], self._roles[patterns[order]]
        covering = roles[:, Role.WORDS] | roles[:, Role.HARMLESS]
        for bit in bits_of(int(np.bitwise_or.reduce(covering))):
            reach = np.maximum.accumulate(np.where(covering >> bit & 1, ends, 0))
            roles[1:][reach[:-1] >= ends[1:], : Role.DEPARTMENTS] &= ~(1 << bit)
        return Found(folded.rows_at(starts), starts, ends, roles)


def bits_of(topics: int) -> list[int]:
    return [bit for bit in range(topics.bit_length()) if topics >> bit & 1]


def _folded(terms: Iterable[str]) -> list[str]:
    return fold(pl.Series(list(terms), dtype=pl.String)).texts()


def _of_rules(shipped: Shipped, topics: Sequence[tuple[str, Topic]]) -> Iterator[_Entry]:
    lists = [(shipped.departments, Role.DEPARTMENTS, 1), (shipped.everyday, Role.EVERYDAY, 1)]
    for bit, (name, topic) in enumerate(topics):
        lists += [(getattr(topic, role.name.lower()), role, 1 << bit) for role in Role if role < Role.DEPARTMENTS]
        lists.append(((name,), Role.NAMES, 1 << bit))
    return ((form, role, bits) for terms, role, bits in lists for term in listed(terms) for form in _numbers(term))


def _of_languages(languages: Iterable[Mapping[str, str]], names: list[str]) -> Iterator[_Entry]:
    bits = {name: 1 << bit for bit, name in enumerate(names)}
    meanings = {name: [(Role.WORDS, bit)] for name, bit in bits.items()} | {
        "health_names": [(Role.NAMES, bits["health"])],
        "adult_roots": [(Role.ROOTS, bits["sex"])],
        "harmless": [(Role.HARMLESS, sum(bits.values()))],
        "animals": [(Role.UNLESS, bits["health"])],
        "departments": [(Role.DEPARTMENTS, 1)],
        "everyday": [(Role.EVERYDAY, 1)],
        "fillers": [],
        "conjunctions": [],
    }
    for language in languages:
        for key, terms in language.items():
            yield from ((term, role, bit) for role, bit in meanings[key] for term in terms.split())


def _patterns(term: str, key: str, role: Role) -> Iterator[tuple[str, Role]]:
    """A term of letters matches whole words, but for its `*`; Chinese and the like match anywhere."""
    left = "" if term.startswith("*") or kind_of(key[0]) == UNSPACED else " "
    right = "" if term.endswith("*") or kind_of(key[-1]) == UNSPACED else " "
    if role in (Role.NAMES, Role.ROOTS, Role.LEVELS):
        yield f"| {key} |", Role.NAMES if role == Role.LEVELS else role
    if role not in (Role.NAMES, Role.ROOTS):
        yield left + key + right, role


def _numbers(term: str) -> set[str]:
    """An English term in the singular and in the plural."""
    if not (term.isascii() and term[-1].isalpha()):
        return {term}
    word = term.lower()
    if len(word.split()[-1]) > 4 and word.endswith("s") and not word.endswith(("ss", "us", "is")):
        if word.endswith("ies"):
            return {word, word[:-3] + "y"}
        return {word, word[:-2] if word.endswith(("sses", "ches", "shes", "xes")) else word[:-1]}
    if word.endswith("y") and word[-2:-1] not in "aeiou":
        return {word, word[:-1] + "ies"}
    return {word, word + ("es" if word.endswith(("s", "ch", "sh", "x")) else "s")}
