"""Pairs of trees with known answers to train the matcher on: the gold sets, and harder or smaller cuts of them."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.taxonomy_gold import STORES, digest, gold_set, paths_in
from taxonomy_svc.names import Levels, name_key, with_ancestors

STORE_LABELS = Path(__file__).with_name("taxonomy_store_labels.tsv")


class Answer(NamedTuple):
    targets: frozenset[Levels]  # any of them is right; none means that nothing is
    same: bool | None  # whether they are the same category as the source, or only hold it; None is unknown


class Lesson(NamedTuple):
    kind: str
    source: list[Levels]
    target: list[Levels]
    answers: dict[Levels, Answer]
    weight: float


def lessons(data: Path) -> Iterator[Lesson]:
    chance = random.Random(0)
    google = _from_gold(data, "google", 1.0)
    yield google
    reverse = {next(iter(answer.targets)): Answer(frozenset([path]), True) for path, answer in google.answers.items()}
    yield _focused(Lesson("google", google.target, google.source, reverse, 0.4))
    yield _pruned(_focused(google), chance, 0.2)._replace(weight=0.2)
    yield _sparse(_pruned(google, chance, 0.1), chance, 250)._replace(weight=0.4)
    shopify, iab = _from_gold(data, "shopify", 0.6), _from_gold(data, "iab", 0.7)
    yield shopify
    yield iab
    stores = list(_from_stores(data))
    yield from stores
    for lesson in stores:
        yield _sparse(lesson, chance, 40)._replace(weight=0.4)
    for lesson in [google] * 60 + stores * 8:
        yield _tiny(lesson, chance)._replace(weight=0.3)
    for store in ("smzdm", "tiktok"):
        tree = paths_in(data / "taxonomy" / STORES[store])
        yield from (_halves(tree, chance, families) for families in [1] * 60 + [3] * 25 + [10] * 8 + [50] * 3)


def _halves(tree: list[Levels], chance: random.Random, families: int) -> Lesson:
    """Two small cuts of one tree. Its siblings are distinct, so a leaf that the target lacks is new."""
    inner = {path[:-1] for path in tree}
    leaves = [path for path in tree if path not in inner and len(path) > 2]
    source: list[Levels] = []
    target: list[Levels] = []
    for parent in chance.sample(sorted({path[:-1] for path in leaves}), families):
        siblings = [path for path in leaves if path[:-1] == parent]
        for side in (source, target):
            side += chance.sample(siblings, min(len(siblings), chance.randint(1, 3 if families < 10 else 6)))
    answers = {path: Answer(frozenset([path]), True) for path in source}
    return _onto(Lesson("halves", source, tree, answers, 0.1), with_ancestors(target))


def _from_gold(data: Path, name: str, weight: float) -> Lesson:
    gold = gold_set(data, name)
    answers = {}
    for path, targets in gold.answers.items():
        named_alike = any(name_key(path[-1]) == name_key(target[-1]) for target in targets)
        same = True if name == "google" or named_alike else {"shopify": False, "iab": None}[name]
        if not gold.is_held_out(path):
            answers[path] = Answer(frozenset(targets), same)
    return Lesson(name, paths_in(gold.source_file), paths_in(gold.target_file), answers, weight)


def _from_stores(data: Path) -> Iterator[Lesson]:
    trees = {store: paths_in(data / "taxonomy" / file) for store, file in STORES.items()}
    named = {digest(path): path for paths in trees.values() for path in paths}
    answers: dict[tuple[str, str], dict[Levels, Answer]] = {}
    for line in STORE_LABELS.read_text(encoding="utf-8").splitlines()[2:]:
        source, target, path, relation, targets = line.split("\t")
        right = frozenset(named[each] for each in targets.split(",") if each != "-")
        answers.setdefault((source, target), {})[named[path]] = Answer(right, relation == "same" if right else None)
    for (source, target), known in answers.items():
        yield Lesson("stores", trees[source], trees[target], known, 1.2)


def _focused(lesson: Lesson) -> Lesson:
    """Without the source's branches that have no answers."""
    roots = {path[0] for path in lesson.answers}
    return lesson._replace(source=[path for path in lesson.source if path[0] in roots])


def _pruned(lesson: Lesson, chance: random.Random, share: float) -> Lesson:
    """The target loses some of its branches, so that the answer is an ancestor."""
    cut = {path for path in lesson.target if chance.random() < share * min(1, (len(path) - 1) / 3)}
    return _onto(lesson, [path for path in lesson.target if not any(path[:end] in cut for end in range(len(path) + 1))])


def _sparse(lesson: Lesson, chance: random.Random, size: int) -> Lesson:
    """A few scattered paths, as a small catalogue has."""
    source = chance.sample(sorted(lesson.answers), min(size, len(lesson.answers)))
    return lesson._replace(source=source, answers={path: lesson.answers[path] for path in source})


def _tiny(lesson: Lesson, chance: random.Random) -> Lesson:
    """A handful of paths on each side: some of their answers, and some of the answers' relatives."""
    lesson = _sparse(lesson, chance, chance.randint(1, 6))
    right = [path for answer in lesson.answers.values() for path in sorted(answer.targets)]
    relatives = [path for path in lesson.target if any(path[:-2] == each[:-2] for each in right)]
    kept = [path for path in right if chance.random() < 0.65] + chance.sample(lesson.target, 3)
    kept += chance.sample(relatives, min(len(relatives), chance.randint(0, 10)))
    return _onto(lesson, with_ancestors(kept))


def _onto(lesson: Lesson, target: list[Levels]) -> Lesson:
    left = set(target)
    answers = {}
    for path, answer in lesson.answers.items():
        if kept := answer.targets & left:
            answers[path] = Answer(kept, answer.same)
        else:
            above = ([each[:end] for end in range(len(each)) if each[:end] in left] for each in answer.targets)
            answers[path] = Answer(frozenset(line[-1] for line in above if line), False)
    return lesson._replace(target=target, answers=answers)
