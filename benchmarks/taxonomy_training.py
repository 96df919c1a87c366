"""Trains the matcher's networks: `python -m benchmarks.taxonomy_training DATA`."""

import hashlib
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aislemap.settings import Settings
from benchmarks.taxonomy_gold import FILES, GOOGLE_LABELS, SETS, gold_set
from benchmarks.taxonomy_lessons import STORE_LABELS, Lesson, lessons
from taxonomy_svc.encoder import Floats
from taxonomy_svc.facets import essence, is_left_out
from taxonomy_svc.matching.matcher import Matching
from taxonomy_svc.matching.network import Layers, Network, chances, inputs, logistic, save_networks
from taxonomy_svc.matching.trees import Ints
from taxonomy_svc.models import Models
from taxonomy_svc.options import TaxonomySettings, pinned

ROUNDS, MEMBERS, HIDDEN, EPOCHS, BATCH = 3, 3, 32, 6, 64
RATE, DECAY = 0.006, 0.001


class Examples(NamedTuple):
    """Source paths with their candidates: `counts` is by path, and the rest by pair."""

    counts: Ints
    inputs: Floats
    right: Floats
    same: Floats  # NaN if unknown
    weight: Floats


def train(course: list[Lesson], matchings: list[Matching], members: int = MEMBERS) -> list[Network]:
    networks = []
    for number in range(ROUNDS + 1):
        if number < ROUNDS:
            for matching in matchings:
                matching.prepare_round()
        # No gold set has titles.
        features = [name for name in matchings[0].evidence if name != "titles"]
        parts = [_examples(*pair, features, number == ROUNDS) for pair in zip(course, matchings, strict=True)]
        examples = Examples(*map(np.concatenate, zip(*parts, strict=True)))
        networks.append(Network(features, _trained(examples, members)))
        if number < ROUNDS:
            for matching in matchings:
                matching.weigh(networks[-1])
    return networks


def _examples(lesson: Lesson, matching: Matching, features: list[str], only_the_same: bool) -> Examples:
    pairs, trees = matching.pairs, matching.trees
    ends = np.append(pairs.starts[1:], len(pairs.source))
    counts, rows, right, same = [], [], [], []
    for path, answer in lesson.answers.items():
        if is_left_out(path) or (only_the_same and answer.same is None and answer.targets):
            continue
        row = trees.source.index[essence(path)]
        candidates = [trees.target.nodes[at] for at in pairs.target[pairs.starts[row] : ends[row]]]
        wanted = set(answer.targets if answer.same or not only_the_same else ())
        is_same = answer.same
        # Where the answer is no candidate, the nearest that holds it is the best that can be said.
        while wanted and wanted.isdisjoint(candidates) and not only_the_same:
            wanted, is_same = {each[:-1] for each in wanted if each}, False
        counts.append(len(candidates))
        rows += range(pairs.starts[row], ends[row])
        right += [each in wanted for each in candidates]
        same += [np.nan if is_same is None or only_the_same else is_same] * len(candidates)
    weight = lesson.weight
    if only_the_same:  # two editions of one tree match nearly everywhere, and stores' trees do not
        weight = {"stores": weight, "halves": 0.7}.get(lesson.kind, 0.25 * weight)
    given = inputs(matching.evidence, features, np.array(rows, np.intp))
    columns = (np.array(each, np.float32) for each in (right, same, [weight] * len(rows)))
    return Examples(np.array(counts, np.intp), np.ascontiguousarray(given), *columns)


def _trained(examples: Examples, members: int) -> Layers:
    """Side by side, several small networks are one wider one that gives their mean. Standardising is folded in."""
    mean, spread = examples.inputs[::7].mean(axis=0), examples.inputs[::7].std(axis=0) + 0.15
    np.subtract(examples.inputs, mean, out=examples.inputs)
    np.divide(examples.inputs, spread, out=examples.inputs)
    hidden, hidden_bias, output, output_bias = zip(*(_fit(examples, seed) for seed in range(members)), strict=True)
    wide = np.hstack(hidden) / spread[:, None]
    return Layers(wide, np.hstack(hidden_bias) - mean @ wide, np.vstack(output) / members, np.mean(output_bias, axis=0))


def _fit(examples: Examples, seed: int) -> Layers:
    """Adam on the likelihood of each path's right answers."""
    random = np.random.default_rng(seed)
    width, paths = examples.inputs.shape[1], len(examples.counts)
    start = random.normal(0, 0.08, (width, HIDDEN)), np.full(HIDDEN, 0.1), random.normal(0, 0.1, (HIDDEN, 2)), [0, 0]
    layers = Layers(*(np.array(values, np.float32) for values in start))
    speeds, sizes = ([np.zeros_like(values) for values in layers] for _ in range(2))
    batches = [batch for _ in range(EPOCHS) for batch in np.array_split(random.permutation(paths), paths // BATCH)]
    ends = np.cumsum(examples.counts)
    for step, batch in enumerate(batches, 1):
        counts = examples.counts[batch]
        rows = np.arange(counts.sum()) + np.repeat(ends[batch] - np.cumsum(counts), counts)
        gradients = _gradients(layers, Examples(counts, *(column[rows] for column in examples[1:])))
        rate = RATE * (1 - step / len(batches)) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for values, gradient, speed, size in zip(layers, gradients, speeds, sizes, strict=True):
            gradient = gradient + DECAY * values * (values.ndim == 2)
            speed += 0.1 * (gradient - speed)
            size += 0.01 * (gradient**2 - size)
            values -= rate * speed / (np.sqrt(size) + 1e-8)
            values[np.abs(values) < 1e-15] = 0  # subnormal numbers are slow
    return layers


def _gradients(layers: Layers, batch: Examples) -> Layers:
    starts = np.cumsum(batch.counts) - batch.counts
    hidden = np.maximum(batch.inputs @ layers.hidden + layers.hidden_bias, 0)
    scores, same_odds = (hidden @ layers.output + layers.output_bias).T
    chance = chances(scores, starts)
    wanted = (chance + 1e-9) * batch.right
    wanted /= np.repeat(np.add.reduceat(wanted, starts), batch.counts) + 1e-20
    errors = np.stack([chance - wanted, np.nan_to_num(logistic(same_odds) - batch.same) * wanted], axis=1)
    errors *= batch.weight[:, None] / len(starts)
    back = errors @ layers.output.T * (hidden > 0)
    return Layers(batch.inputs.T @ back, back.sum(axis=0), hidden.T @ errors, errors.sum(axis=0))


def main(data: Path) -> None:
    settings = Settings()
    options = TaxonomySettings(cache=settings.section("taxonomy", TaxonomySettings).cache)
    embeds = Models(options, settings.folder("taxonomy")).embeds()
    course = list(lessons(data, {name: gold_set(data, name) for name in SETS}))
    matchings = [Matching(dict.fromkeys(each.source, ()), dict.fromkeys(each.target, ()), embeds) for each in course]
    files = [*(data / "taxonomy" / name for name in FILES), STORE_LABELS, GOOGLE_LABELS]
    hashes = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
    save_networks(train(course, matchings), list(map(pinned, options.models)), hashes)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
