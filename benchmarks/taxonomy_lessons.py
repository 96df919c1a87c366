"""Pairs of trees with known answers to train the matcher on: the gold sets, and harder or smaller cuts of them."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.taxonomy_gold import LANGUAGES, STORES, GoldSet, digest, paths_in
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
    weight: float = 1.0
    whole_source: tuple[Levels, ...] = ()  # with the branches that have no answers


def lessons(data: Path, golds: dict[str, GoldSet]) -> Iterator[Lesson]:
    """No answer of a held-out branch is in any of them."""
    chance = random.Random(0)
    google, shopify, iab, markets = (_from_gold(golds[name]) for name in ("google", "shopify", "iab", "marketplaces"))
    zh, de, es, ja = (_from_gold(golds[name]) for name in LANGUAGES)
    tiktok, smzdm = (_from_gold(golds[name]) for name in ("tiktok-en", "smzdm-en"))
    stores = list(_from_stores(data))
    es_to_zh, shopify_to_en = _chained(es, _reversed(zh)), _chained(_chained(shopify, _reversed(google)), zh)
    weighted = [
        *((google, 1.0), (_reversed(google), 0.3), (_pruned(google, chance, 0.2), 0.2), (shopify, 0.5), (iab, 0.6)),
        *((zh, 1.0), (_reversed(zh), 0.4), (_pruned(zh, chance, 0.2), 0.3), (es_to_zh, 0.3), (shopify_to_en, 0.4)),
        *(
            (de, 0.3),
            (ja, 0.3),
            (_pruned(es, chance, 0.15), 0.3),
            (markets, 2.0),
            (_pruned(markets, chance, 0.15), 0.4),
        ),
        *((lesson, 1.8) for lesson in stores),
        *((tiktok, 2.0), (smzdm, 2.0), (_sparse(tiktok, chance, 100), 0.8), (_sparse(smzdm, chance, 60), 0.8)),
        *((_sparse(lesson, chance, 40), 0.4) for lesson in stores),
        *((_sparse(_pruned(lesson, chance, 0.1), chance, 200), 0.3) for lesson in (google, zh, de, ja, es_to_zh)),
        *((_sparse(markets, chance, size), 0.8) for size in (5, 10, 20, 80, 80, 200)),
        *((_tiny(lesson, chance), 0.3) for lesson in [google, zh] * 40 + [de, es, ja, markets] * 10 + stores * 8),
        *(
            (_families(lesson, chance, count), 0.3)
            for lesson in (zh, zh, es_to_zh, de, ja)
            for count in (2, 4, 8, 16, 32)
        ),
    ]
    yield from (lesson._replace(weight=weight) for lesson, weight in weighted)
    for store in ("smzdm", "tiktok"):
        tree = paths_in(data / "taxonomy" / STORES[store])
        yield from (_halves(tree, chance, families) for families in [1] * 60 + [3] * 25 + [10] * 8 + [50] * 3)


def _reversed(lesson: Lesson) -> Lesson:
    answers = {
        target: Answer(frozenset([path]), True) for path, each in lesson.answers.items() for target in each.targets
    }
    return _focused(Lesson(lesson.kind, lesson.target, list(lesson.whole_source), answers))


def _chained(first: Lesson, second: Lesson) -> Lesson:
    """From the first's source to the second's target."""
    answers = {
        path: Answer(second.answers[middle].targets, answer.same)
        for path, answer in first.answers.items()
        for middle in sorted(answer.targets & second.answers.keys())
    }
    return _focused(Lesson(first.kind, first.source, second.target, answers))


def _families(lesson: Lesson, chance: random.Random, count: int) -> Lesson:
    """Two small shops with much the same range, each with a few things of its own."""
    siblings: dict[Levels, list[Levels]] = {}
    for path in sorted(lesson.answers):
        siblings.setdefault(path[:-1], []).append(path)
    families = chance.sample(sorted(siblings.values()), count)
    chosen = [path for family in families for path in chance.sample(family, min(len(family), chance.randint(2, 6)))]
    source, theirs = ([path for path in chosen if chance.random() < 0.8] for _ in range(2))
    target = with_ancestors(each for path in theirs for each in lesson.answers[path].targets)
    return _onto(lesson._replace(source=source, answers={path: lesson.answers[path] for path in source}), target)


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


def _from_gold(gold: GoldSet) -> Lesson:
    answers = {}
    for path, targets in gold.answers.items():
        named_alike = any(name_key(path[-1]) == name_key(target[-1]) for target in targets)
        same = True if gold.name in ("google", *LANGUAGES) or named_alike else {"shopify": False}.get(gold.name)
        if not gold.is_held_out(path):
            answers[path] = Answer(frozenset(targets), same)
    return _focused(Lesson(gold.name, gold.source, gold.target, answers))


def _from_stores(data: Path) -> Iterator[Lesson]:
    trees = {store: paths_in(data / "taxonomy" / file) for store, file in STORES.items()}
    named = {digest(path): path for paths in trees.values() for path in paths}
    answers: dict[tuple[str, str], dict[Levels, Answer]] = {}
    for line in STORE_LABELS.read_text(encoding="utf-8").splitlines()[2:]:
        source, target, path, relation, targets = line.split("\t")
        right = frozenset(named[each] for each in targets.split(",") if each != "-")
        right -= {each[:-1] for each in right}  # or the networks would learn that a parent is always enough
        answers.setdefault((source, target), {})[named[path]] = Answer(right, relation == "same" if right else None)
    for (source, target), known in answers.items():
        yield Lesson("stores", trees[source], trees[target], known)


def _focused(lesson: Lesson) -> Lesson:
    """Without the source's branches that have no answers."""
    branches = {path[:depth] for path in lesson.answers for depth in (1, 2)}
    source = [path for path in lesson.source if path[:2] in branches]
    return lesson._replace(source=source, whole_source=tuple(lesson.source))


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
