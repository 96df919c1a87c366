"""Two trees as arrays: their shapes, and each node's name as vectors, characters and words."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from aislemap.formats.text import HAN, has_chinese, term_maker, words
from taxonomy_svc.encoder import Floats, unit
from taxonomy_svc.matching.glossary import gloss
from taxonomy_svc.matching.term_matrices import Sparse, divided, incidence, rarity, shares, unit_rows, weighted
from taxonomy_svc.names import MAX_PATHS, Levels, cores, name_key, parts, plain, with_ancestors
from taxonomy_svc.verdicts import Titles

Ints = NDArray[np.intp]
Embed = Callable[[Sequence[str]], Floats]

LEVELS = 6  # a node is compared by itself and its nearest ancestors
LEAF_WORDS, PATH_WORDS = 5, 12
_DECAY = 0.6
_USUAL_WEIGHT = 100
_UNITS = re.compile(rf"[{HAN}]|[^\W_{HAN}]+")
# Their mean stands in for what all names share, in trees too small to show it.
_USUAL_NAMES = (
    *("furniture", "spare parts", "sandals", "fruit juice", "cameras", "garden hoses", "board games", "shampoo"),
    *("办公用品", "轮胎", "连衣裙", "渔具", "冰箱", "乐器", "herramientas", "schmuck", "makanan hewan", "タオル"),
)
_CATCH_ALL = re.compile(r"^其他|其他$|^(other|misc|general)|通用|综合")
_ACCESSORY = re.compile(r"配件|附件|零件|部件|组件|耗材|周边|accessor|\bparts?\b")
# Whom or what a branch is for. Names repeat across these (裤子, 吹风机), and the vectors hardly tell them apart.
_AUDIENCES = [
    re.compile(pattern)
    for pattern in (
        r"男|\b(men|boys?)\b",
        r"女|\b(women|girls?|ladies)\b",
        r"童|婴|宝宝|幼儿|少儿|\b(kids?|bab(y|i|ies)|child(ren)?|toddlers?)\b",
        r"宠|猫|狗|\b(pets?|dogs?|cats?)\b",
        r"汽车|车载|车用|机动车|摩托|\b(cars?|auto\w*|vehicl(es?)?|motor\w+)\b",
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

    distinctness: Floats  # low for a name that the models do not know
    vector: Floats  # both models' vectors, side by side
    path_vector: Floats
    below_vector: Floats
    text: Sparse
    path_text: Sparse
    below_text: Sparse
    title_text: Sparse
    unit_shares: Sparse  # each character's or stem's share of the name, by rarity
    own_shares: Sparse  # the same for those that no ancestor has
    own_roots: Sparse  # their square roots
    legibility: Floats  # the share of the name whose characters or stems the other tree uses
    path_legibility: Floats
    has_units: Sparse
    path_has_units: Sparse
    gloss: Sparse  # what the name may mean, in English stems
    path_gloss: Sparse
    below_gloss: Sparse
    gloss_shares: Sparse  # each stem's share of the name, were it the right sense
    has_gloss: Sparse
    path_has_gloss: Sparse
    broader: Sparse  # the stems of what it is a kind of
    parts: Sparse
    cores: Sparse  # the parts, less words such as 用品 and 男士
    keys: Ints  # the name, its last character or stem, and its last two
    words: Ints  # the leaf's words, then its ancestors'; 0 is no word

    def __init__(self, titles: Titles) -> None:
        super().__init__(titles)
        self.names = [plain(node[-1]) for node in self.nodes]
        self.titles = [titles.get(node, ()) for node in self.nodes]
        self.has_titles = np.array([bool(each) for each in self.titles])
        self.is_chinese = np.array([has_chinese(name) for name in self.names])
        self.listed = np.array([node in titles for node in self.nodes])
        glossed = [name if has_chinese(name) else " ".join([name, *gloss(name).shares]) for name in self.names]
        named = np.array([[bool(each.search(name)) for each in _AUDIENCES] for name in glossed], np.float32)
        named[named[:, :2].all(axis=1)] = 0  # 男装/女装/童装 is for anyone
        self.audiences = self.ancestry([1.0] * LEVELS) @ named > 0
        self.catch_all = np.array([bool(_CATCH_ALL.search(name)) for name in self.names])
        self.accessory = np.array([*(bool(_ACCESSORY.search(name)) for name in glossed), False])


class TreePair:
    def __init__(self, source: Titles, target: Titles, embeds: Sequence[Embed]) -> None:
        self.source, self.target = sides = Side(source), Side(target)
        names = self.source.names + self.target.names
        vocabulary = {word: at for at, word in enumerate(dict.fromkeys(w for n in names for w in _words(n)), 1)}
        by_model = [
            np.split(embed([*names, *vocabulary, *_USUAL_NAMES]), [len(names), -len(_USUAL_NAMES)]) for embed in embeds
        ]
        name_vectors = [_off_centre(of_names, usual) for of_names, _, usual in by_model]
        width = name_vectors[0].shape[1]
        self.model_parts = slice(width), slice(width, None)
        word_vectors = _side_by_side([_off_centre(of_words, usual) for _, of_words, usual in by_model])
        self.word_vectors = np.concatenate([np.zeros_like(word_vectors[:1]), word_vectors])
        self.word_weights = np.concatenate([[0], rarity(incidence(map(_words, names)))]).astype(np.float32)
        units = incidence(map(_units, names))
        titles = [[plain(title[:200]) for title in each] for side in sides for each in side.titles]
        described = incidence(
            [gram for text in (name, *each) for gram in _grams(text)] for name, each in zip(names, titles, strict=True)
        )
        grams = incidence(map(_grams, names))
        keys = [(name_key(name), _units(name)[-1], "".join(_units(name)[-2:])) for name in names]
        columns = {
            "distinctness": np.linalg.norm(name_vectors[0], axis=1),
            "vector": _side_by_side(name_vectors),
            "text": unit_rows(grams * rarity(grams)),
            "title_text": unit_rows(described * rarity(described)),
            "has_units": units,
            "unit_shares": shares(units * rarity(units)),
            "parts": incidence(["".join(_units(part)) for part in parts(name)] for name in names),
            "cores": incidence(["".join(_units(core)) for core in cores(name)] for name in names),
            "keys": np.unique(np.array(keys), return_inverse=True)[1].reshape(-1, 3),
            **_gloss_columns(names),
        }
        for side, rows in zip(sides, (slice(self.source.size), slice(self.source.size, None)), strict=True):
            vars(side).update({name: values[rows] for name, values in columns.items()})
            _add_relatives(side)
            side.words = _path_words(side, vocabulary)
        for side, other in (sides, sides[::-1]):
            side.legibility = side.has_units @ (other.has_units.sum(axis=0) > 0) / side.has_units.sum(axis=1)
            upward = side.ancestry([1.0] * LEVELS)
            side.path_legibility = upward @ side.legibility / upward.sum(axis=1)


def _gloss_columns(names: list[str]) -> dict[str, Sparse]:
    glosses = list(map(gloss, names))
    rows = [each.shares for each in glosses]
    rows += [
        dict.fromkeys(sorted(stems), 1.0)
        for stems in (*(each.hints for each in glosses), *(each.broader for each in glosses))
    ]
    together = weighted(rows)  # so that they have the same columns
    stems, hints, broader = (together[at : at + len(names)] for at in range(0, len(rows), len(names)))
    weights = rarity(hints)
    return {
        "gloss": unit_rows((stems.sqrt() + 0.2 * hints) * weights),
        "gloss_shares": divided(stems.sign() * weights, stems @ weights),
        "has_gloss": hints,
        "broader": broader,
    }


def _add_relatives(side: Side) -> None:
    decay = _DECAY ** np.arange(LEVELS, dtype=np.float32)
    upward, downward = side.ancestry(decay), side.ancestry([0.0, 1.0, 0.5, 0.25]).T.tocsr()
    side.path_vector, side.path_text = unit(upward @ side.vector), unit_rows(upward @ side.text)
    side.below_vector = unit(downward @ side.vector + side.vector)
    side.below_text = unit_rows(downward @ side.text + side.text)
    side.below_gloss = unit_rows(downward @ side.gloss + side.gloss)
    side.path_gloss, side.path_has_gloss = unit_rows(upward @ side.gloss), (upward @ side.has_gloss).sign()
    side.path_has_units = (upward @ side.has_units).sign()
    inherited = (side.ancestry([0.0, 1.0, 1.0, 1.0]) @ side.has_units).sign()
    side.own_shares = shares(side.unit_shares - 0.9 * side.unit_shares * inherited)
    side.own_roots = side.own_shares.sqrt()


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


def _off_centre(vectors: Floats, usual: Floats) -> Floats:
    """All short names point much the same way; taking that direction out spreads them."""
    centred: Floats = vectors - (vectors.sum(axis=0) + _USUAL_WEIGHT * usual.mean(axis=0)) / (
        len(vectors) + _USUAL_WEIGHT
    )
    return centred


def _side_by_side(vectors: Sequence[Floats]) -> Floats:
    return unit(np.hstack([unit(each) for each in vectors]))
