"""The small networks that weigh the evidence. `python -m benchmarks.taxonomy_training` makes their weights."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file

from taxonomy_svc.encoder import Floats
from taxonomy_svc.matching.evidence import Columns
from taxonomy_svc.matching.trees import Ints

WEIGHTS_FILE = Path(__file__).with_name("weights.safetensors")
_ROWS = 50_000


class Network(NamedTuple):
    """One hidden layer. Its outputs are a pair's score, and the log odds that a right pair is the same category."""

    hidden: Floats
    hidden_bias: Floats
    output: Floats
    output_bias: Floats

    def __call__(self, inputs: Floats) -> Floats:
        return np.maximum(inputs @ self.hidden + self.hidden_bias, 0) @ self.output + self.output_bias

    def weigh(self, evidence: Columns) -> Floats:
        size = len(evidence["likeness"])
        return np.concatenate([self(inputs(evidence, slice(at, at + _ROWS))) for at in range(0, size, _ROWS)])


def inputs(evidence: Columns, rows: slice | Ints) -> Floats:
    return np.stack([values[rows] for name, values in evidence.items() if name != "titles"], dtype=np.float32).T


def chances(scores: Floats, starts: Ints) -> Floats:
    """A softmax over each source's candidates and "none of them", whose score is 0."""
    sizes = np.diff(starts, append=len(scores))
    best = np.maximum(np.maximum.reduceat(scores, starts), 0)
    odds = np.exp(scores - np.repeat(best, sizes))
    shares: Floats = odds / np.repeat(np.add.reduceat(odds, starts) + np.exp(-best), sizes)
    return shares


def logistic(log_odds: Floats) -> Floats:
    return (0.5 + 0.5 * np.tanh(log_odds / 2)).astype(np.float32)


@cache
def shipped_networks() -> list[Network]:
    weights = load_file(WEIGHTS_FILE)
    count = len(weights) // len(Network._fields)
    return [Network(*(weights[f"{number}.{name}"] for name in Network._fields)) for number in range(count)]
