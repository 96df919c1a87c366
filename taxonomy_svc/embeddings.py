"""Vectors for names, from a model that is fetched and run only for the names that the cache lacks."""

import sqlite3
import threading
from collections.abc import Sequence
from contextlib import closing
from functools import lru_cache
from pathlib import Path

import numpy as np

from aislemap.errors import BadInputError, StateError, UnavailableError
from aislemap.progress import Progress, unwatched
from aislemap.storage import filesystem
from taxonomy_svc.encoder import Encoder, Floats
from taxonomy_svc.options import pinned

CACHE_FORMAT = 1
_MODEL_FILES = ["config.json", "tokenizer.json", "model.safetensors", "1_Pooling/config.json"]
_CHUNK = 5_000  # names between saves, so that a stopped run keeps its work
_LOADING = threading.Lock()


class Embeddings:
    def __init__(self, model: str, cache: Path) -> None:
        """`model` is a folder, or NAME or NAME@REVISION on the Hugging Face hub."""
        self._model, self._cache = model, cache

    def embed(self, texts: Sequence[str], progress: Progress = unwatched) -> Floats:
        """A unit vector for each text."""
        try:
            with closing(self._connect()) as cache:
                found = self._cached_or_encoded(cache, list(dict.fromkeys(texts)), progress)
        except sqlite3.DatabaseError as error:
            raise StateError(f"cannot use the cache {self._cache}, which is safe to delete: {error}") from error
        rows = np.frombuffer(b"".join(found[text] for text in texts), np.float16)
        return rows.reshape(len(texts), -1 if texts else 0).astype(np.float32)

    def _cached_or_encoded(self, cache: sqlite3.Connection, texts: list[str], progress: Progress) -> dict[str, bytes]:
        model, found = self._identity(), {}
        for text in texts:
            if row := cache.execute(
                "SELECT vector FROM vectors WHERE model = ? AND text = ?", (model, text)
            ).fetchone():
                found[text] = row[0]
        missing = sorted(set(texts) - found.keys(), key=lambda text: (len(text), text))
        for start in range(0, len(missing), _CHUNK):
            chunk = missing[start : start + _CHUNK]
            vectors = self.encoder().encode(chunk, lambda done, _: progress(start + done, len(missing)))  # noqa: B023
            fresh = {text: row.tobytes() for text, row in zip(chunk, vectors.astype(np.float16), strict=True)}
            with cache:
                cache.executemany("REPLACE INTO vectors VALUES (?, ?, ?)", [(model, *pair) for pair in fresh.items()])
            found.update(fresh)
        return found

    def _connect(self) -> sqlite3.Connection:
        cache = sqlite3.connect(self._cache, timeout=60)
        if (found := cache.execute("PRAGMA user_version").fetchone()[0]) == 0:
            cache.execute("CREATE TABLE IF NOT EXISTS vectors (model, text, vector, PRIMARY KEY (model, text))")
            cache.execute(f"PRAGMA user_version = {CACHE_FORMAT}")
        filesystem.check_format(self._cache, found or CACHE_FORMAT, CACHE_FORMAT)
        return cache

    def _identity(self) -> str:
        weights = Path(self._model).expanduser() / "model.safetensors"
        return f"{weights.absolute()}@{weights.stat().st_mtime_ns}" if weights.is_file() else pinned(self._model)

    def encoder(self) -> Encoder:
        with _LOADING:
            return _loaded(self._model, self._identity())


@lru_cache(maxsize=2)
def _loaded(model: str, identity: str) -> Encoder:
    """A process holds each model once, however many parts of it use one."""
    return Encoder(model_folder(model))


def model_folder(model: str) -> Path:
    if (folder := Path(model).expanduser()).is_dir():
        return folder
    if folder.is_absolute() or model.startswith("."):
        raise BadInputError(f"the model folder {folder} does not exist")
    import huggingface_hub as hub
    from huggingface_hub.errors import HTTPError  # type: ignore[attr-defined]

    repository, _, revision = pinned(model).partition("@")
    try:
        cached = [hub.try_to_load_from_cache(repository, name, revision=revision or None) for name in _MODEL_FILES]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[0])).parent
        return Path(str(hub.snapshot_download(repository, revision=revision or None, allow_patterns=_MODEL_FILES)))
    except (OSError, ValueError, HTTPError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise UnavailableError(
            f"matching these paths needs the model {model}, which could not be fetched from the hub; copy it to a "
            f"folder and name that as `model` or `second_model` under [taxonomy]. {cause}"
        ) from error
