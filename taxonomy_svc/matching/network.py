"""The small networks that weigh the evidence. `python -m benchmarks.taxonomy_training` makes their weights."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from taxonomy_svc.encoder import Floats
from taxonomy_svc.matching.evidence import Columns
from taxonomy_svc.matching.trees import Ints

WEIGHTS_FILE = Path(__file__).with_name("weights.safetensors")
_ROWS = 50_000


class Layers(NamedTuple):
    """One hidden layer. Its outputs are a pair's score, and the log odds that a right pair is the same category."""

    hidden: Floats
    hidden_bias: Floats
    output: Floats
    output_bias: Floats


class Network(NamedTuple):
    features: list[str]  # the evidence that it reads, in order
    layers: Layers

    def weigh(self, evidence: Columns) -> Floats:
        hidden, hidden_bias, output, output_bias = self.layers
        starts = range(0, len(evidence[self.features[0]]), _ROWS)
        parts = (inputs(evidence, self.features, slice(at, at + _ROWS)) for at in starts)
        return np.concatenate([np.maximum(part @ hidden + hidden_bias, 0) @ output + output_bias for part in parts])


class Provenance(msgspec.Struct):
    """What the weights were made from."""

    features: list[list[str]]  # of each network
    models: list[str]  # as NAME@REVISION
    training_data: dict[str, str]  # each file's SHA-256


def inputs(evidence: Columns, features: Sequence[str], rows: slice | Ints) -> Floats:
    return np.stack([evidence[name][rows] for name in features], dtype=np.float32).T


def chances(scores: Floats, starts: Ints) -> Floats:
    """A softmax over each source's candidates and "none of them", whose score is 0."""
    sizes = np.diff(starts, append=len(scores))
    best = np.maximum(np.maximum.reduceat(scores, starts), 0)
    odds = np.exp(scores - np.repeat(best, sizes))
    shares: Floats = odds / np.repeat(np.add.reduceat(odds, starts) + np.exp(-best), sizes)
    return shares


def logistic(log_odds: Floats) -> Floats:
    return (0.5 + 0.5 * np.tanh(log_odds / 2)).astype(np.float32)


def save_networks(networks: Sequence[Network], models: list[str], training_data: dict[str, str]) -> None:
    tensors = {
        f"{number}.{name}": np.ascontiguousarray(values, np.float32)
        for number, network in enumerate(networks)
        for name, values in network.layers._asdict().items()
    }
    provenance = Provenance([network.features for network in networks], models, training_data)
    save_file(tensors, WEIGHTS_FILE, {"provenance": msgspec.json.encode(provenance).decode()})


@cache
def shipped() -> tuple[list[Network], Provenance]:
    file: Any = safe_open(WEIGHTS_FILE, framework="np")
    provenance = msgspec.json.decode(file.metadata()["provenance"], type=Provenance)
    networks = [
        Network(features, Layers(*(file.get_tensor(f"{number}.{name}") for name in Layers._fields)))
        for number, features in enumerate(provenance.features)
    ]
    return networks, provenance
