"""Word vectors in the word2vec formats: reading them, and training them on a user's corpus."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from gensim.models import KeyedVectors, Word2Vec
from gensim.models.word2vec import MAX_WORDS_IN_BATCH

from aislemap.errors import BadInputError
from aislemap.formats.compression import open_text
from aislemap.formats.text import words
from aislemap.storage import filesystem
from taxonomy_svc.encoder import Floats, arbitrary_vector, unit


class WordVectors:
    def __init__(self, path: Path) -> None:
        """A file with .bin in its name is in the binary format, any other in the text format."""
        try:
            self._known = KeyedVectors.load_word2vec_format(
                str(path.absolute()), binary=".bin" in path.suffixes, unicode_errors="replace"
            )
        except (OSError, ValueError, EOFError) as error:
            raise BadInputError(f"cannot read {path} as word2vec vectors: {error}") from error

    def embed(self, texts: Sequence[str]) -> Floats:
        return unit(np.array([self._vector(word) for word in texts], np.float32))

    def _vector(self, word: str) -> Floats:
        """An unknown word lies near its known characters, but never on another word."""
        if word in self._known and 0 < np.linalg.norm(known := self._known[word]) < np.inf:
            return np.asarray(known, np.float32)
        pieces = [self._known[char] for char in word if not char.isascii() and char in self._known]
        guess = unit(np.nan_to_num(np.mean(pieces, axis=0))) if pieces else 0
        return guess + 0.5 * arbitrary_vector(word, self._known.vector_size)


class _Sentences:
    def __init__(self, corpus: Sequence[Path], encoding: str) -> None:
        self._corpus, self._encoding = corpus, encoding

    def __iter__(self) -> Iterator[list[str]]:
        for path in self._corpus:
            with open_text(path, self._encoding) as lines:
                for found in map(words, lines):
                    # gensim ignores what a sentence has past this many words.
                    yield from (found[at : at + MAX_WORDS_IN_BATCH] for at in range(0, len(found), MAX_WORDS_IN_BATCH))


def train_vectors(corpus: Sequence[Path], output: Path, size: int, min_count: int, epochs: int, encoding: str) -> int:
    """Trains skip-gram vectors on text files, and counts the words that got one."""
    sentences = _Sentences(corpus, encoding)
    # One thread always gives the same vectors, and a small corpus needs no more.
    workers = 1 if sum(path.stat().st_size for path in corpus) < 20 << 20 else os.cpu_count()
    model = Word2Vec(vector_size=size, min_count=min_count, sg=1, workers=workers)
    model.build_vocab(sentences)
    if not len(model.wv):
        raise BadInputError(f"no word occurs {min_count} times in the corpus: give more text, or lower --min-count")
    model.train(sentences, total_examples=model.corpus_count, epochs=epochs)
    unfinished = output.with_name(f".unfinished.{output.name}")
    model.wv.save_word2vec_format(str(unfinished.absolute()), binary=".bin" in output.suffixes)
    filesystem.move(unfinished, output)
    return len(model.wv)
