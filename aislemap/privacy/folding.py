"""Gives many texts one spelling, as one array of code points, so that the sensitive judges never loop over texts."""

import unicodedata
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from aislemap.formats.text import normalise

Points = NDArray[np.uint32]
Positions = NDArray[np.intp]

SPACE, BREAK = ord(" "), ord("|")
"""Words are parted by a space. A break, between spaces, stands at each end of a text and for `,`, `/` and the like."""

_BREAKS = "/,;|&+·、・>→"
_PLAIN = str.maketrans("ıłøðæœßςةىیک", "ilodaosσهييك")
_VIETNAMESE = "ơưđ"  # with U+1EA0 and on, whose marks tell words apart
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "IDEOGRAPHIC")
_SPACED_SCRIPTS = ("LATIN", "CYRILLIC", "GREEK", "ARABIC", "HEBREW", "DEVANAGARI")
_UNSEEN, _DROPPED, _GAP, _BREAK, _DIGIT, FOREIGN, LETTER, UNSPACED = range(8)

# Filled as characters turn up. Threads can only write the same values.
_folded, _kinds = np.zeros(0x110000, np.uint32), np.zeros(0x110000, np.uint8)


class Folded(NamedTuple):
    """Lower case, without accents, in simplified Chinese: `Café, 500ml` is `| cafe | 500 ml |`."""

    points: Points
    starts: Positions  # of each text

    def text(self) -> str:
        return self.points.tobytes().decode("utf-32-le")

    def texts(self) -> list[str]:
        """Each without the breaks at its ends."""
        whole, ends = self.text(), [*self.starts[1:].tolist(), len(self.points)]
        return [whole[start:end].strip("| ") for start, end in zip(self.starts.tolist(), ends, strict=False)]

    def rows_at(self, positions: Positions) -> Positions:
        return self.starts.searchsorted(positions, "right") - 1


def fold(texts: pl.Series) -> Folded:
    texts = texts.str.normalize("NFKC")
    written = np.frombuffer(f"|{texts.str.join('|').item()}|".encode("utf-32-le"), np.uint32)
    lengths = texts.str.len_chars().to_numpy().astype(np.intp) + 1
    starts = lengths.cumsum() - lengths
    kinds = _kinds.take(written)
    if not kinds.all():
        for point in np.unique(written[kinds == _UNSEEN]).tolist():
            _folded[point], _kinds[point] = _read(chr(point))
        kinds = _kinds.take(written)

    # Each character is followed by a space, which is kept only where a word ends.
    pairs = np.full((len(written), 2), SPACE, np.uint32)
    pairs[:, 0] = _folded.take(written)
    kept = np.zeros(pairs.shape, bool)
    kept[:, 0] = kinds > _GAP
    kinds[kinds == _DROPPED] = LETTER
    kept[:-1, 1] = (kinds[:-1] > _GAP) & ((kinds[:-1] != kinds[1:]) | (kinds[1:] == _BREAK))
    sizes = np.add.reduceat(kept.ravel(), 2 * starts, dtype=np.intp) if len(starts) else starts
    return Folded(pairs.ravel().compress(kept.ravel()), sizes.cumsum() - sizes)


def spans(starts: Positions, sizes: Positions) -> Positions:
    """Each position of these spans, one span after another."""
    positions: Positions = np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())
    return positions


def kinds_of(points: Points) -> NDArray[np.uint8]:
    """Of folded points: UNSPACED, LETTER, FOREIGN in a script that no judge knows, or less if it is no letter."""
    return _kinds.take(points)


def kind_of(character: str) -> int:
    return int(_kinds[ord(character)])


def _read(character: str) -> tuple[int, int]:
    if character in _BREAKS:
        return BREAK, _BREAK
    category = unicodedata.category(character)
    if category == "Cf" or (
        category == "Mn" and character < "\u0700"
    ):  # soft hyphens, and vowel marks that are optional
        return SPACE, _DROPPED
    if character == "\ufffd":
        return ord(character), FOREIGN
    if category[0] not in "LMN" or (category == "Lm" and character < "\u0700") or "\ufe00" <= character <= "\ufe0f":
        return SPACE, _GAP
    plain = normalise(character)[0]
    if category[0] == "N":
        kind = _DIGIT
    elif (name := unicodedata.name(plain, "")).startswith(_UNSPACED_SCRIPTS):
        kind = UNSPACED
    else:
        kind = LETTER if name.startswith(_SPACED_SCRIPTS) else FOREIGN
        if plain < "\u0700" and plain not in _VIETNAMESE:
            plain = unicodedata.normalize("NFD", plain)[0].translate(_PLAIN)
    _folded[ord(plain)], _kinds[ord(plain)] = _folded[ord(plain)] or ord(plain), _kinds[ord(plain)] or kind
    return ord(plain), kind
