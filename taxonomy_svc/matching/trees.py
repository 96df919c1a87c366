"""Two trees as arrays: their shapes, and each node's name as vectors, characters and words."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from aislemap.formats.text import HAN, term_maker, words
from taxonomy_svc.encoder import Floats, unit
from taxonomy_svc.names import MAX_PATHS, Levels, cores, name_key, parts, plain, with_ancestors
from taxonomy_svc.verdicts import Titles

Ints = NDArray[np.intp]
Sparse = Any  # a SciPy CSR array, which has no type stubs
Embed = Callable[[Sequence[str]], Floats]

LEVELS = 6  # a node is compared by itself and its nearest ancestors
LEAF_WORDS, PATH_WORDS = 5, 12
_DECAY = 0.6
_PRIOR_NAMES = 300  # keeps the statistics of a tiny tree near those of a large one
_UNITS = re.compile(rf"[{HAN}]|[^\W_{HAN}]+")
_CATCH_ALL = re.compile(r"^其他|其他$|^(other|misc|general)|通用|综合")
_ACCESSORY = re.compile(r"配件|附件|零件|部件|组件|耗材|周边|accessor|\bparts\b")
# Whom or what a branch is for. Names repeat across these (裤子, 吹风机), and the vectors hardly tell them apart.
_AUDIENCES = [
    re.compile(pattern)
    for pattern in (
        r"男|\b(men|boys?)\b",
        r"女|\b(women|girls?|ladies)\b",
        r"童|婴|宝宝|幼儿|少儿|\b(kids?|bab(y|ies)|child(ren)?|toddlers?)\b",
        r"宠|猫|狗|\b(pets?|dogs?|cats?)\b",
        r"汽车|车载|车用|机动车|摩托|\b(cars?|auto\w*|vehicles?|motor\w+)\b",
        r"图书|书籍|书刊|\bbooks?\b",
    )
]
_POLITE_ENDING = re.compile(r"(?<=[男女])[士式款性]")


class Shape:
    """A tree's nodes, parents first. Index -1 is no node, so arrays that are read through it have a spare row."""

    def __init__(self, paths: Iterable[Levels]) -> None:
        self.nodes = with_ancestors(paths)
        self.index = {node: at for at, node in enumerate(self.nodes)}
        self.size = len(self.nodes)
        self.parent: Ints = np.array([*(self.index.get(node[:-1], -1) for node in self.nodes), -1])
        self.depth: Ints = np.array([len(node) for node in self.nodes])
        self.children: Ints = np.bincount(self.parent[self.parent >= 0], minlength=self.size)
        line = [np.arange(self.size)]
        while len(line) < max(LEVELS, self.depth.max()):
            line.append(self.parent[line[-1]])
        self.lineage: Ints = np.stack(line, axis=1)  # the node, its parent, and so on
        self.root: Ints = self.lineage[np.arange(self.size), self.depth - 1]

    def ancestry(self, weights: Sequence[float] | Floats) -> Sparse:
        """Row n has weights[k] at n's k-th ancestor, where k = 0 is n itself."""
        rows, steps = np.nonzero(self.lineage[:, : len(weights)] >= 0)
        values = np.asarray(weights, np.float32)[steps]
        return sparse.csr_array((values, (rows, self.lineage[rows, steps])), shape=(self.size, self.size))


class Side(Shape):
    """A tree with all that is compared with the other tree. `describe` fills it in."""

    distinctness: Floats  # low for a name that the model does not know
    vector: Floats
    path_vector: Floats
    below_vector: Floats
    text: Sparse
    path_text: Sparse
    below_text: Sparse
    title_text: Sparse
    unit_shares: Sparse  # each character's or stem's share of the name, by rarity
    own_shares: Sparse  # the same for those that no ancestor has
    has_units: Sparse
    path_has_units: Sparse
    parts: Sparse
    cores: Sparse  # the parts, less words such as 用品 and 男士
    keys: Ints  # the name, its last character or stem, and its last two
    words: Ints  # the leaf's words, then its ancestors'; 0 is no word

    def __init__(self, titles: Titles) -> None:
        super().__init__(titles)
        self.names = [plain(node[-1]) for node in self.nodes]
        self.titles = [titles.get(node, ()) for node in self.nodes]
        self.listed = np.array([node in titles for node in self.nodes])
        named = np.array([[bool(each.search(name)) for each in _AUDIENCES] for name in self.names], np.float32)
        named[named[:, :2].all(axis=1)] = 0  # 男装/女装/童装 is for anyone
        self.audiences = self.ancestry([1.0] * LEVELS) @ named > 0
        self.catch_all = np.array([bool(_CATCH_ALL.search(name)) for name in self.names])
        self.accessory = np.array([*(bool(_ACCESSORY.search(name)) for name in self.names), False])


class TreePair:
    def __init__(self, source: Titles, target: Titles, embed: Embed) -> None:
        self.source, self.target = sides = Side(source), Side(target)
        names = self.source.names + self.target.names
        vocabulary = {word: at for at, word in enumerate(dict.fromkeys(w for n in names for w in _words(n)), 1)}
        vectors = embed([*names, *vocabulary])
        self.word_vectors = np.concatenate([np.zeros_like(vectors[:1]), unit(_off_centre(vectors[len(names) :]))])
        self.word_weights = np.concatenate([[0], _rarity(_incidence(map(_words, names)))]).astype(np.float32)
        units = _incidence(map(_units, names))
        titles = [[plain(title[:200]) for title in each] for side in sides for each in side.titles]
        described = _incidence(
            [gram for text in (name, *each) for gram in _grams(text)] for name, each in zip(names, titles, strict=True)
        )
        grams = _incidence(map(_grams, names))
        keys = [(name_key(name), _units(name)[-1], "".join(_units(name)[-2:])) for name in names]
        columns = {
            "distinctness": np.linalg.norm(_off_centre(vectors[: len(names)]), axis=1),
            "vector": unit(_off_centre(vectors[: len(names)])),
            "text": _unit_rows(grams * _rarity(grams)),
            "title_text": _unit_rows(described * _rarity(described)),
            "has_units": units,
            "unit_shares": _shares(units * _rarity(units)),
            "parts": _incidence(["".join(_units(part)) for part in parts(name)] for name in names),
            "cores": _incidence(["".join(_units(core)) for core in cores(name)] for name in names),
            "keys": np.unique(np.array(keys), return_inverse=True)[1].reshape(-1, 3),
        }
        for side, rows in zip(sides, (slice(self.source.size), slice(self.source.size, None)), strict=True):
            vars(side).update({name: values[rows] for name, values in columns.items()})
            _add_relatives(side)
            side.words = _path_words(side, vocabulary)


def _add_relatives(side: Side) -> None:
    decay = _DECAY ** np.arange(LEVELS, dtype=np.float32)
    upward, downward = side.ancestry(decay), side.ancestry([0.0, 1.0, 0.5, 0.25]).T.tocsr()
    side.path_vector, side.path_text = unit(upward @ side.vector), _unit_rows(upward @ side.text)
    side.below_vector = unit(downward @ side.vector + side.vector)
    side.below_text = _unit_rows(downward @ side.text + side.text)
    side.path_has_units = (upward @ side.has_units).sign()
    inherited = (side.ancestry([0.0, 1.0, 1.0, 1.0]) @ side.has_units).sign()
    side.own_shares = _shares(side.unit_shares - 0.9 * side.unit_shares * inherited)


def _path_words(side: Side, vocabulary: dict[str, int]) -> Ints:
    table = np.zeros((side.size, PATH_WORDS), np.intp)
    for at, name in enumerate(side.names):
        own = [vocabulary[word] for word in _words(name)]
        above = table[side.parent[at]].tolist() if side.parent[at] >= 0 else []
        rest = [word for word in dict.fromkeys(above) if word and word not in own][: PATH_WORDS - LEAF_WORDS]
        table[at, : len(own)], table[at, LEAF_WORDS : LEAF_WORDS + len(rest)] = own, rest
    return table


@lru_cache(maxsize=MAX_PATHS)
def _words(name: str) -> tuple[str, ...]:
    term = term_maker("en")
    found = [word for part in parts(name) for word in words(part)]
    return tuple(dict.fromkeys([word for word in found if not word.isascii() or term(word)] or [name]))[-LEAF_WORDS:]


@lru_cache(maxsize=MAX_PATHS)
def _units(name: str) -> tuple[str, ...]:
    """Chinese characters, and the stems of other words."""
    term = term_maker("en")
    found = (
        term(unit) if unit.isascii() else unit
        for part in parts(name)
        for unit in _UNITS.findall(_POLITE_ENDING.sub("", part))
    )
    return tuple(filter(None, found)) or (name,)


def _grams(name: str) -> list[str]:
    grams = []
    for part in parts(name):
        units = _units(part)
        grams += [*units, *(f"{first} {second}" for first, second in pairwise(units))]
        grams += [f"~{unit[start : start + 4]}" for unit in units for start in range(len(unit) - 3)]
    return grams


def _incidence(rows: Iterable[Iterable[str]]) -> Sparse:
    numbers: dict[str, int] = {}
    columns: list[int] = []
    ends = [0]
    for row in rows:
        columns += {numbers.setdefault(term, len(numbers)) for term in row}
        ends.append(len(columns))
    return sparse.csr_array((np.ones(len(columns), np.float32), columns, ends)).sorted_indices()


def _rarity(incidence: Sparse) -> Floats:
    rarity: Floats = np.log((incidence.shape[0] + _PRIOR_NAMES) / (incidence.sum(axis=0) + 1)).astype(np.float32)
    return rarity


def _unit_rows(rows: Sparse) -> Sparse:
    return (rows / np.sqrt((rows * rows).sum(axis=1))[:, None]).tocsr().astype(np.float32)


def _shares(rows: Sparse) -> Sparse:
    return (rows / rows.sum(axis=1)[:, None]).tocsr().astype(np.float32)


def _off_centre(vectors: Floats) -> Floats:
    """All short names point much the same way; taking that direction out spreads them."""
    centred: Floats = vectors - vectors.sum(axis=0) / np.float32(len(vectors) + 20)
    return centred
