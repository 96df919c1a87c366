"""LaBSE, in which a word lies near its translations and synonyms in a hundred languages."""

from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import ctranslate2
import numpy as np
import polars as pl
from ctranslate2.specs import Activation, TransformerEncoderModelSpec, TransformerEncoderSpec
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from taxonomy_svc.encoder import Floats, unit

TEACHER, TEACHER_REVISION = "sentence-transformers/LaBSE", "836121a0533e5664b21c7aacc5d22951f2b8b25b"
PIECE_VECTORS = "embeddings.word_embeddings.weight"
_LAYERS, _HEADS, _BATCH, _FILE_ROWS = 12, 12, 128, 10_000


def teacher_file(name: str) -> Path:
    return Path(hf_hub_download(TEACHER, name, revision=TEACHER_REVISION))


def teacher_pieces() -> list[str]:
    return teacher_file("vocab.txt").read_text(encoding="utf-8").split("\n")[:-1]


class Teacher:
    """It reads some 250 words a second, so its answers are kept in a folder."""

    def __init__(self, cache: Path) -> None:
        cache.mkdir(exist_ok=True)
        self._cache = cache

    def vectors(self, texts: pl.Series) -> Floats:
        files = list(self._cache.glob("*.parquet"))
        known = pl.read_parquet(files, columns=["text"])["text"] if files else texts.clear()
        for new in texts.filter(~texts.is_in(known.implode())).unique().to_frame("text").iter_slices(_FILE_ROWS):
            new.with_columns(vector=self._encoded(new["text"].to_list())).write_parquet(
                self._cache / f"{uuid4()}.parquet"
            )
        answers = pl.scan_parquet(self._cache / "*.parquet").filter(pl.col("text").is_in(texts.implode())).collect()
        places = answers.select("text").with_row_index().unique("text", keep="first")
        rows = texts.replace_strict(places["text"], places["index"])
        return answers["vector"].gather(rows).to_numpy(writable=True)

    def _encoded(self, texts: list[str]) -> Floats:
        """The teacher tells case, so a text is read in the case that it knows better, as German nouns need."""
        tokenizer = Tokenizer.from_str(teacher_file("tokenizer.json").read_text(encoding="utf-8")).compile()
        cases = (tokenizer.encode_batch(each, padding=None) for each in (texts, list(map(str.capitalize, texts))))
        numbers = [min(list(lower.ids), list(upper.ids), key=len) for lower, upper in zip(*cases, strict=True)]
        order = np.argsort(list(map(len, numbers)), kind="stable")
        batches = ([numbers[row] for row in order[at : at + _BATCH]] for at in range(0, len(order), _BATCH))
        vectors = np.vstack([np.array(self._encoder.forward_batch(batch).pooler_output) for batch in batches])
        return unit(vectors[order.argsort()])

    @cached_property
    def _encoder(self) -> ctranslate2.Encoder:
        """In 8 bits, for speed."""
        weights = load_file(teacher_file("model.safetensors"))
        model = TransformerEncoderModelSpec(_layers(weights), pooling_layer=True)
        model.pooler_dense.weight, model.pooler_dense.bias = (
            weights["pooler.dense.weight"],
            weights["pooler.dense.bias"],
        )
        model.register_vocabulary(teacher_pieces())
        model.config.unk_token, model.config.layer_norm_epsilon = "[UNK]", 1e-12
        model.validate()
        model.optimize("int8")
        with TemporaryDirectory() as folder:
            model.save(folder)
            return ctranslate2.Encoder(folder, compute_type="int8")


def _layers(weights: dict[str, Floats]) -> TransformerEncoderSpec:
    def both(*names: str) -> list[Floats]:
        return [np.concatenate([weights[f"{name}.{key}"] for name in names]) for key in ("weight", "bias")]

    spec = TransformerEncoderSpec(_LAYERS, _HEADS, pre_norm=False, activation=Activation.GELU, layernorm_embedding=True)
    spec.scale_embeddings, spec.embeddings[0].weight = False, weights[PIECE_VECTORS]
    positions, types = (weights[f"embeddings.{name}_embeddings.weight"] for name in ("position", "token_type"))
    spec.position_encodings.encodings = positions + types[0]
    spec.layernorm_embedding.gamma, spec.layernorm_embedding.beta = both("embeddings.LayerNorm")
    for number, layer in enumerate(spec.layer):
        at, attention, feed = f"encoder.layer.{number}", layer.self_attention, layer.ffn
        inputs, output = attention.linear
        inputs.weight, inputs.bias = both(*(f"{at}.attention.self.{name}" for name in ("query", "key", "value")))
        output.weight, output.bias = both(f"{at}.attention.output.dense")
        attention.layer_norm.gamma, attention.layer_norm.beta = both(f"{at}.attention.output.LayerNorm")
        feed.linear_0.weight, feed.linear_0.bias = both(f"{at}.intermediate.dense")
        feed.linear_1.weight, feed.linear_1.bias = both(f"{at}.output.dense")
        feed.layer_norm.gamma, feed.layer_norm.beta = both(f"{at}.output.LayerNorm")
    return spec
