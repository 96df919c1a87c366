"""Trains the matcher's networks: `python -m benchmarks.taxonomy_training DATA`."""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import save_file

from aislemap.settings import Settings
from benchmarks.taxonomy_lessons import Lesson, lessons
from taxonomy_svc.embeddings import Embeddings
from taxonomy_svc.encoder import Floats
from taxonomy_svc.facets import essence
from taxonomy_svc.matching.matcher import Matching
from taxonomy_svc.matching.network import WEIGHTS_FILE, Network, chances, inputs, logistic
from taxonomy_svc.matching.trees import Embed
from taxonomy_svc.options import DEFAULT_MODEL

ROUNDS, MEMBERS, HIDDEN, EPOCHS, BATCH = 3, 3, 24, 14, 64
RATE, DECAY, SAME_WEIGHT = 0.006, 0.002, 1.0


class Example(NamedTuple):
    """One source path's candidates."""

    inputs: Floats
    right: Floats
    same: float  # NaN if unknown
    weight: float


def train(course: list[Lesson], embed: Embed) -> list[Network]:
    matchings = [Matching(dict.fromkeys(each.source, ()), dict.fromkeys(each.target, ()), embed) for each in course]
    rounds = []
    for _ in range(ROUNDS):
        examples = []
        for lesson, matching in zip(course, matchings, strict=True):
            matching.prepare_round()
            examples += _examples(lesson, matching)
        rounds.append(_averaged([_fit(examples, seed) for seed in range(MEMBERS)]))
        for matching in matchings:
            matching.weigh(rounds[-1])
    examples = [each for pair in zip(course, matchings, strict=True) for each in _sameness_examples(*pair)]
    return [*rounds, _averaged([_fit(examples, seed) for seed in range(MEMBERS)])]


def _sameness_examples(lesson: Lesson, matching: Matching) -> list[Example]:
    """Only the same category is right. Two editions of one tree match nearly everywhere, and stores' trees do not."""
    weight = {"stores": lesson.weight, "halves": 0.7}.get(lesson.kind, 0.25 * lesson.weight)
    examples = _examples(lesson, matching)
    return [
        Example(each.inputs, each.right * (each.same == 1), np.nan, weight)
        for each in examples
        if not (np.isnan(each.same) and each.right.any())
    ]


def _examples(lesson: Lesson, matching: Matching) -> list[Example]:
    pairs, trees = matching.pairs, matching.trees
    ends = np.append(pairs.starts[1:], len(pairs.source))
    examples = []
    for path, answer in lesson.answers.items():
        row = trees.source.index[essence(path)]
        rows = slice(pairs.starts[row], ends[row])
        right = np.array([trees.target.nodes[at] in answer.targets for at in pairs.target[rows]], np.float32)
        same = np.nan if answer.same is None else float(answer.same)
        examples.append(Example(np.ascontiguousarray(inputs(matching.evidence, rows)), right, same, lesson.weight))
    return examples


def _fit(examples: list[Example], seed: int) -> Network:
    """Adam on the likelihood of each path's right answers. Inputs are standardised, and that is folded in last."""
    random = np.random.default_rng(seed)
    sample = np.concatenate([example.inputs for example in examples[::5]])
    mean, spread = sample.mean(axis=0), sample.std(axis=0) + 0.15
    examples = [example._replace(inputs=(example.inputs - mean) / spread) for example in examples]
    start = (
        random.normal(0, 0.08, (len(mean), HIDDEN)),
        np.full(HIDDEN, 0.1),
        random.normal(0, 0.1, (HIDDEN, 2)),
        [0, 0],
    )
    network = Network(*(np.array(values, np.float32) for values in start))
    speeds, sizes = ([np.zeros_like(values) for values in network] for _ in range(2))
    batches = [
        batch
        for _ in range(EPOCHS)
        for batch in np.array_split(random.permutation(len(examples)), len(examples) // BATCH)
    ]
    for step, batch in enumerate(batches, 1):
        gradients = _gradients(network, [examples[at] for at in batch])
        rate = RATE * (1 - step / len(batches)) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for values, gradient, speed, size in zip(network, gradients, speeds, sizes, strict=True):
            gradient = gradient + DECAY * values * (values.ndim == 2)
            speed += 0.1 * (gradient - speed)
            size += 0.01 * (gradient**2 - size)
            values -= rate * speed / (np.sqrt(size) + 1e-8)
    hidden = network.hidden / spread[:, None]
    return network._replace(hidden=hidden, hidden_bias=network.hidden_bias - mean @ hidden)


def _gradients(network: Network, batch: list[Example]) -> Network:
    given, right = np.concatenate([each.inputs for each in batch]), np.concatenate([each.right for each in batch])
    counts = np.array([len(each.right) for each in batch])
    starts = np.cumsum(counts) - counts
    same, weight = (np.repeat(np.array(column, np.float32), counts) for column in list(zip(*batch, strict=True))[2:])
    hidden = np.maximum(given @ network.hidden + network.hidden_bias, 0)
    scores, same_odds = (hidden @ network.output + network.output_bias).T
    chance = chances(scores, starts)
    wanted = (chance + 1e-9) * right
    wanted /= np.repeat(np.add.reduceat(wanted, starts), counts) + 1e-20
    errors = np.stack([chance - wanted, SAME_WEIGHT * np.nan_to_num(logistic(same_odds) - same) * wanted], axis=1)
    errors *= weight[:, None] / len(batch)
    back = errors @ network.output.T * (hidden > 0)
    return Network(given.T @ back, back.sum(axis=0), hidden.T @ errors, errors.sum(axis=0))


def _averaged(members: list[Network]) -> Network:
    """Side by side, several small networks are one wider one that gives their mean."""
    hidden, hidden_bias, output, output_bias = zip(*members, strict=True)
    return Network(
        np.hstack(hidden), np.hstack(hidden_bias), np.vstack(output) / len(members), np.mean(output_bias, axis=0)
    )


def save(rounds: list[Network]) -> None:
    weights = {f"{at}.{name}": values for at, each in enumerate(rounds) for name, values in each._asdict().items()}
    save_file({name: np.ascontiguousarray(values, np.float32) for name, values in weights.items()}, WEIGHTS_FILE)


if __name__ == "__main__":
    embeddings = Embeddings(DEFAULT_MODEL, Settings().folder("taxonomy") / "vectors.sqlite")
    save(train(list(lessons(Path(sys.argv[1]))), embeddings.embed))
