"""The word pieces that the judge knows, each with a vector."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import wordfreq
from numpy.typing import NDArray
from safetensors import safe_open
from scipy import sparse
from sklearn.linear_model import Ridge

from aislemap.privacy.folding import LETTER, UNSPACED, fold, kind_of
from aislemap.privacy.sensitive_pieces import Hashes, Keys, Lexicon, longest_from
from benchmarks.sensitive_training.teacher import PIECE_VECTORS, Teacher, teacher_file, teacher_pieces
from taxonomy_svc.encoder import Floats, unit
from taxonomy_svc.matching.glossary import chinese_senses

_AXES, _WHITENING = 384, 0.25
_GUESS_PENALTY, _GUESS_SHARE = 1, 0.7
_EDICT_ENTRY = re.compile(r"^(\S+) (?:\[(\S+)\] )?/(.*)/$", re.MULTILINE)
_FRAGMENT = (
    r"^##[\p{Latin}\p{Cyrillic}\p{Greek}]{1,2}$|^(?:##)?[\p{Thai}\p{Hiragana}\p{Katakana}ー]{1,2}$"  # means nothing
)
_SENSES, _COMMON_WORDS = 3, 100_000
_FUNCTION_WORDS = r"\b(?:to|a|an|the|of|be|one's|sb|sth|or|and|in|for|with)\b"


class Table(NamedTuple):
    keys: Keys  # in order
    vectors: Floats


class Space(NamedTuple):
    """What the teacher makes of pieces and of whole lessons, along the axes on which they differ most."""

    pieces: Table
    is_general: NDArray[np.bool_]  # by piece: it is not there only because a lesson holds it
    is_guessed: NDArray[np.bool_]  # by piece: the teacher has not read it
    lessons: Floats


def teacher_space(teacher: Teacher, common: pl.Series, lessons: pl.Series, edict: Path) -> Space:
    """The pieces are the teacher's own, the common words, and the words of the lessons.

    To read every piece would take hours. So the teacher's own get a guess at the reading, from its input table.
    """
    inputs, lessons = _input_table(edict), lessons.str.to_lowercase()
    words = pl.concat([common, words_of(lessons)]).unique(maintain_order=True)
    vectors = teacher.vectors(words)
    centre = vectors.mean(axis=0)
    vectors -= centre
    spreads, axes = np.linalg.eigh(vectors.T @ vectors)
    # The widest axes tell little but a word's script and form, so they are narrowed.
    axes = axes[:, -_AXES:] * spreads[-_AXES:] ** np.float32(-_WHITENING)
    read = _merged(piece_keys(words), unit(vectors @ axes))
    _, in_inputs, in_read = np.intersect1d(inputs.keys, read.keys, return_indices=True)
    guess = Ridge(_GUESS_PENALTY, fit_intercept=False).fit(inputs.vectors[in_inputs], read.vectors[in_read])
    guessed = unit(guess.predict(inputs.vectors)) * np.float32(_GUESS_SHARE)
    pieces = _merged(np.append(inputs.keys, read.keys), np.vstack([guessed, read.vectors]))
    is_general = np.isin(pieces.keys, np.append(inputs.keys, piece_keys(common)))
    return Space(pieces, is_general, ~np.isin(pieces.keys, read.keys), unit((teacher.vectors(lessons) - centre) @ axes))


def words_of(texts: pl.Series) -> pl.Series:
    return texts.str.to_lowercase().str.extract_all(r"[\p{L}\p{M}]+").explode().drop_nulls()


def _input_table(edict: Path) -> Table:
    """LaBSE has no words of Han characters, so Chinese and Japanese words get the vectors of their English senses."""
    tokens = pl.Series(teacher_pieces())
    with safe_open(teacher_file("model.safetensors"), framework="np") as file:
        vectors = file.get_tensor(PIECE_VECTORS)
    vectors -= vectors.mean(axis=0)
    keys = piece_keys(tokens.str.strip_prefix("##"), ~tokens.str.starts_with("##"))
    keys[tokens.str.starts_with("[").to_numpy()] = 0
    vectors[tokens.str.contains(_FRAGMENT).to_numpy()] = 0
    table = _merged(keys, unit(vectors))

    senses = pl.DataFrame([*_chinese(), *_japanese(edict)], ["word", "sense"], orient="row")
    lexicon = Lexicon(table.keys)
    pieces = lexicon.cut((folded := fold(senses["sense"].str.replace_all(_FUNCTION_WORDS, ""))).points)
    keys = piece_keys(senses["word"])
    distinct, of_sense = np.unique(keys, return_inverse=True)
    rows = folded.rows_at(pieces.starts)
    shares = (1 / np.sqrt(np.bincount(rows)[rows])).astype(np.float32)
    glosses = sparse.csr_array((shares, (of_sense[rows], pieces.numbers)), (len(distinct), len(table.keys)))
    return _merged(np.append(table.keys, distinct), np.vstack([table.vectors, unit(glosses @ table.vectors)]))


def piece_keys(texts: pl.Series, start_words: pl.Series | None = None) -> Keys:
    """The hash of each text as one piece, or 0 if it cannot be one."""
    folded = fold(texts)
    spelled = folded.texts()
    kinds = np.array([kind_of(text[0]) if text and " " not in text else 0 for text in spelled])
    starts = np.minimum(folded.starts + 2, len(folded.points) - 1)
    ends = starts + np.array(list(map(len, spelled)))
    starts -= (kinds == LETTER) & (True if start_words is None else start_words.to_numpy())
    fits = (kinds == LETTER) | ((kinds == UNSPACED) & (ends - starts <= longest_from(folded.points[starts])))
    return np.where(fits, Hashes(folded.points).of(starts, ends), np.uint64(0))


def _merged(keys: Keys, vectors: Floats) -> Table:
    """Pieces that fold to one spelling share the mean of their vectors."""
    rows = np.flatnonzero(keys)
    distinct, places = np.unique(keys[rows], return_inverse=True)
    sums = sparse.csr_array((np.ones(len(rows), np.float32), (places, rows)), (len(distinct), len(keys)))
    return Table(distinct, unit(sums @ vectors))


def _chinese() -> Iterator[tuple[str, str]]:
    for word in wordfreq.top_n_list("zh", 3 * _COMMON_WORDS):
        if len(word) > 1 and not word.isascii():
            yield from ((word, sense) for sense in chinese_senses(word))


def _japanese(edict: Path) -> Iterator[tuple[str, str]]:
    common = set(wordfreq.top_n_list("ja", _COMMON_WORDS))
    for word, reading, senses in _EDICT_ENTRY.findall(edict.read_text(encoding="euc_jp")):
        is_usually_kana = "(uk)" in senses and len(reading) > 2
        for spelling in (word, reading) if is_usually_kana else (word,):
            if len(spelling) > 1 and (spelling in common or "(med)" in senses) and not re.search("[Ａ-ｚ]", spelling):
                plain = re.sub(r"\([^)]*\)", "", senses).split("/")
                yield from ((spelling, sense) for sense in plain[:_SENSES] if sense.strip())
