"""Runs a sentence-transformers model of the BERT family in NumPy, so that no deep-learning runtime is installed."""

import os
import threading
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 - gives NumPy the bfloat16 that some models are saved in
import msgspec
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from threadpoolctl import threadpool_limits
from tokenizers import Tokenizer, Truncation

from aislemap.errors import BadInputError
from aislemap.progress import Progress, unwatched

Floats = NDArray[np.float32]

MAX_TOKENS = 64
_BATCH_TOKENS = 768
_THREADS = min(os.cpu_count() or 1, 8)
_ALL_CORES = threading.Lock()  # the limit on BLAS is the whole process's
_WORD_TABLE = "embeddings.word_embeddings.weight"
_POOLING_FLAGS = {"pooling_mode_cls_token": "cls", "pooling_mode_mean_tokens": "mean"}


def unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return scaled


def arbitrary_vector(text: str, size: int) -> Floats:
    """Always the same for one text, and far from every other's."""
    return unit(np.random.default_rng(zlib.crc32(text.encode())).standard_normal(size, np.float32))


class _Config(msgspec.Struct):
    model_type: str
    hidden_size: int = 0
    num_hidden_layers: int = 0
    num_attention_heads: int = 0
    layer_norm_eps: float = 1e-12
    pad_token_id: int = 0
    hidden_act: str = "gelu"


def _pooling_mode(folder: Path) -> str:
    """sentence-transformers now writes `pooling_mode`, and once wrote a flag for each mode. Its default is the mean."""
    file = folder / "1_Pooling" / "config.json"
    config = msgspec.json.decode(file.read_bytes(), type=dict[str, Any]) if file.exists() else {}
    flagged = [
        _POOLING_FLAGS.get(key, key) for key, value in config.items() if key.startswith("pooling_mode_") and value
    ]
    modes = config.get("pooling_mode") or flagged or "mean"
    return modes if isinstance(modes, str) else " and ".join(modes)


class Encoder:
    def __init__(self, folder: Path) -> None:
        try:
            self._config = msgspec.json.decode((folder / "config.json").read_bytes(), type=_Config)
            self._pooling = _pooling_mode(folder)
            file: Any = safe_open(folder / "model.safetensors", framework="np")
            self._tokenizer = Tokenizer.from_str((folder / "tokenizer.json").read_text(encoding="utf-8")).compile()
        except (OSError, ValueError, msgspec.DecodeError, SafetensorError) as error:
            raise BadInputError(
                f"{folder} is not a model with config.json, tokenizer.json and model.safetensors: {error}"
            ) from error
        if self._config.model_type not in ("bert", "roberta", "xlm-roberta") or self._config.hidden_act != "gelu":
            raise BadInputError(f"{folder} is of the type {self._config.model_type}: use BERT or (XLM-)RoBERTa")
        if self._pooling not in ("cls", "mean"):
            raise BadInputError(f"{folder} pools by {self._pooling}: use a model that pools by cls or mean")
        self._file = file  # the word table reads from it
        stored = {name.removeprefix("bert.").removeprefix("roberta."): name for name in file.keys()}  # noqa: SIM118
        # The word table is four fifths of a multilingual model, so its rows are read only as tokens turn up.
        self._word_table = file.get_slice(stored.pop(_WORD_TABLE))
        self._weights: dict[str, Floats] = {
            name: file.get_tensor(key).astype(np.float32, copy=False) for name, key in stored.items()
        }

    def encode(self, texts: Sequence[str], progress: Progress = unwatched) -> Floats:
        """A unit vector for each text, from its first MAX_TOKENS tokens."""
        encodings = self._tokenizer.encode_batch(list(texts), padding=None, truncation=Truncation(MAX_TOKENS))
        tokens = [encoding.ids for encoding in encodings]
        vectors = np.empty((len(texts), self._config.hidden_size), np.float32)
        # Texts of one length need no padding and no attention mask.
        batches: list[list[int]] = []
        by_length = sorted(range(len(texts)), key=lambda row: len(tokens[row]))
        for length, group in groupby(by_length, key=lambda row: len(tokens[row])):
            rows, step = list(group), _BATCH_TOKENS // length
            batches += [rows[start : start + step] for start in range(0, len(rows), step)]
        # A batch a core: BLAS's own threads would stand idle through all that is not a product.
        with _ALL_CORES, threadpool_limits(1, "blas"), ThreadPoolExecutor(_THREADS) as pool:
            done = 0
            for batch, states in zip(
                batches, pool.map(self._forward, ([tokens[row] for row in batch] for batch in batches)), strict=True
            ):
                vectors[batch] = states.mean(axis=1)
                progress(done := done + len(batch), len(texts))
        vectors = unit(vectors)
        # The model sees all unknown characters as one token, which would make such words equal.
        unknown = {self._tokenizer.token_to_id(token) for token in ("<unk>", "[UNK]")}
        for row, (text, ids) in enumerate(zip(texts, tokens, strict=True)):
            if count := sum(token in unknown for token in ids):
                vectors[row] += arbitrary_vector(text, vectors.shape[1]) * min(1, 2 * count / max(len(ids) - 2, 1))
        return unit(vectors)

    def _forward(self, batch: list[list[int]]) -> Floats:
        """The last states of the tokens that are pooled."""
        count, length = (tokens := np.array(batch)).shape
        first = 0 if self._config.model_type == "bert" else self._config.pad_token_id + 1
        distinct, inverse = np.unique(tokens.ravel(), return_inverse=True)
        rows = np.concatenate([self._word_table[token : token + 1] for token in distinct.tolist()]).astype(np.float32)
        states = rows[inverse].reshape(count, length, -1)
        states += self._weights["embeddings.position_embeddings.weight"][first : first + length]
        states += self._weights["embeddings.token_type_embeddings.weight"][0]
        flat = self._normed(states.reshape(count * length, -1), "embeddings")
        for number in range(self._config.num_hidden_layers):
            layer = f"encoder.layer.{number}"
            context = flat
            if self._pooling == "cls" and number == self._config.num_hidden_layers - 1:
                flat = flat[::length].copy()
            flat += self._linear(self._attend(flat, context, layer, count), f"{layer}.attention.output.dense")
            flat = self._normed(flat, f"{layer}.attention.output")
            flat += self._linear(_gelu(self._linear(flat, f"{layer}.intermediate.dense")), f"{layer}.output.dense")
            flat = self._normed(flat, f"{layer}.output")
        return flat.reshape(count, -1, flat.shape[1])

    def _attend(self, flat: Floats, context: Floats, layer: str, count: int) -> Floats:
        heads = self._config.num_attention_heads
        width = flat.shape[1] // heads
        query, key, value = (
            self._linear(states, f"{layer}.attention.self.{name}").reshape(count, -1, heads, width).swapaxes(1, 2)
            for name, states in (("query", flat), ("key", context), ("value", context))
        )
        weights = query @ key.swapaxes(2, 3) * np.float32(width**-0.5)
        weights = np.exp(weights - weights.max(axis=-1, keepdims=True))
        weights /= weights.sum(axis=-1, keepdims=True)
        attended: Floats = (weights @ value).swapaxes(1, 2).reshape(flat.shape)
        return attended

    def _linear(self, flat: Floats, name: str) -> Floats:
        product = flat @ self._weights[f"{name}.weight"].T
        product += self._weights[f"{name}.bias"]
        return product

    def _normed(self, flat: Floats, name: str) -> Floats:
        flat -= flat.mean(axis=1, keepdims=True)
        variance = np.einsum("ij,ij->i", flat, flat) / flat.shape[1]
        flat *= (1 / np.sqrt(variance + self._config.layer_norm_eps))[:, None]
        flat *= self._weights[f"{name}.LayerNorm.weight"]
        flat += self._weights[f"{name}.LayerNorm.bias"]
        return flat


def _gelu(values: Floats) -> Floats:
    """The tanh form: within 0.0005 of the exact one, and NumPy has SIMD code for it."""
    gate = values * values
    gate *= 0.0356774
    gate += 0.7978846
    gate *= values
    np.tanh(gate, out=gate)
    gate += 1
    gate *= values
    gate *= 0.5
    return gate
