"""A page's features: stems tagged with their language and place (the paper's enTlearn), phrases and URL n-grams.

A feature is a number: its place in the top bits, then a hash of its text. Whole batches are counted by one sort.
"""

from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aislemap.formats.text import has_chinese, term_maker, words
from taxonomy_svc.sites.languages import language_blocks
from taxonomy_svc.sites.reading import PageText

Keys = NDArray[np.uint64]

_PAGE_BITS, _PLACE_SHIFT = np.uint64(8), np.uint64(60)
BATCH_PAGES = 1 << int(_PAGE_BITS)
_LEAD_WORDS = 60
_PHRASED_WORDS = 1_500  # phrases are most of a page's features, and so of training's memory
_LONG_WORD = 4  # bytes
_SHORT_BODY = 200  # characters; it takes more to tell a language
_URL_GRAMS = (3, 4, 5)
_MAX_URL_CHARACTERS = 300
_MAX_REMEMBERED, _MAX_REMEMBERED_CHARACTERS = 400_000, 40
_PLAIN = bytes(byte if byte > 127 or chr(byte).isalnum() else ord(" ") for byte in range(256)).lower()
"""Lower-cases ASCII and blanks its punctuation, which leaves half as many distinct tokens to make words of."""
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Place(IntEnum):
    TITLE = 0
    KEYWORDS = 1
    DESCRIPTION = 2
    HEADINGS = 3
    LINKS = 4
    BODY = 5
    URL = 6
    LEAD = 7  # the body's first words
    # These are neither stemmed nor tagged with a language, so they hold where its detection fails.
    WORDS = 8
    PAIRS = 9
    TRIPLES = 10


class Features(NamedTuple):
    """An entry for each feature of each page, in the order of the keys."""

    pages: int
    keys: Keys
    page: NDArray[np.int32]
    occurrences: NDArray[np.int32]

    def span(self, place: Place) -> slice:
        return slice(*np.searchsorted(self.keys, np.array([place, place + 1], np.uint64) << _PLACE_SHIFT))


def places_of(keys: Keys) -> NDArray[np.int32]:
    return (keys >> _PLACE_SHIFT).astype(np.int32)


def extract(texts: Sequence[PageText], urls: Sequence[str]) -> Features:
    """The features of at most BATCH_PAGES pages."""
    hashes, page, place = _hashed_words(texts)
    word, stem = hashes[:, 0], hashes[:, 1]
    in_body = place == np.uint64(Place.BODY)
    body_word, body_stem, body_page = word[in_body], stem[in_body], page[in_body]
    body_starts = np.searchsorted(body_page, np.arange(len(texts), dtype=np.uint64))
    position = np.arange(len(body_page)) - body_starts[body_page]
    phrased = position < _PHRASED_WORDS
    about = place <= np.uint64(Place.DESCRIPTION)  # what a page says about itself counts as part of its body too
    pair = body_word[:-1] * _MIXER + body_word[1:]
    triple = pair[:-1] * _MIXER + body_word[2:]
    grams = [_url_grams(url) for url in urls]
    gram = np.frombuffer(b"".join(grams), "<u8")
    gram_page = np.repeat(np.arange(len(urls), dtype=np.uint64), [len(each) // 8 for each in grams])
    entries = [
        _entries(stem, page, place, stem != 0),
        _entries(stem, page, Place.BODY, (stem != 0) & about),
        _entries(body_stem, body_page, Place.LEAD, (body_stem != 0) & (position < _LEAD_WORDS)),
        _entries(word, page, Place.WORDS, (word & np.uint64(1)).astype(bool) & (in_body | about)),
        _entries(pair, body_page[1:], Place.PAIRS, (phrased & (position >= 1))[1:]),
        _entries(triple, body_page[2:], Place.TRIPLES, (phrased & (position >= 2))[2:]),
        _entries(gram, gram_page, Place.URL, gram != 0),
    ]
    distinct, counts = np.unique(np.concatenate(entries), return_counts=True)
    pages = distinct & np.uint64(BATCH_PAGES - 1)
    return Features(len(texts), distinct - pages, pages.astype(np.int32), counts.astype(np.int32))


def _entries(hashes: Keys, page: Keys, place: Keys | Place, wanted: NDArray[np.bool_]) -> Keys:
    tag = np.asarray(place, np.uint64) << _PLACE_SHIFT
    entries: Keys = hashes >> (np.uint64(64) - _PLACE_SHIFT + _PAGE_BITS) << _PAGE_BITS | tag | page
    return entries[wanted]


def _hashed_words(texts: Sequence[PageText]) -> tuple[Keys, Keys, Keys]:
    """Every word of every page in order: the hashes of the word and of its stem, its page, and its place."""
    runs: list[bytes] = []
    origins: list[tuple[int, int]] = []
    for page, text in enumerate(texts):
        main, blocks = language_blocks(text.body)
        if len(text.body) < _SHORT_BODY:
            main = language_blocks(f"{text.title} {text.description} {text.keywords} {text.body}")[0]
            blocks = [(main, text.body)]
        placed = [(place, main, part) for place, part in enumerate(text[: Place.BODY]) if part]
        for place, language, part in placed + [(Place.BODY, *block) for block in blocks]:
            tokens = part.encode(errors="replace").translate(_PLAIN).split()
            runs.append(b"".join(map(_lexicon(language).__getitem__, tokens)))
            origins.append((page, place))
    origin = np.repeat(np.array(origins, np.uint64).reshape(-1, 2).T, [len(run) // 16 for run in runs], axis=1)
    return np.frombuffer(b"".join(runs), "<u8").reshape(-1, 2), origin[0], origin[1]


class _Lexicon(dict[bytes, bytes]):
    """From a token to two hashes for each of its words. A stop word's stem is 0; a long word is odd."""

    def __init__(self, language: str) -> None:
        self._language, self._term = language, term_maker(language)
        self._words: dict[str, bytes] = {}

    def __missing__(self, token: bytes) -> bytes:
        if len(self) + len(self._words) > _MAX_REMEMBERED:
            self.clear()
            self._words.clear()
        text = token.decode()
        hashes = b"".join(map(self._hashes, [text] if token.isascii() else words(text)))
        if len(text) <= _MAX_REMEMBERED_CHARACTERS:
            self[token] = hashes
        return hashes

    def _hashes(self, word: str) -> bytes:
        if not (hashes := self._words.get(word)):
            stem = self._term(word)
            is_long = bool(stem) and len(word.encode()) >= _LONG_WORD
            language = "zh" if has_chinese(word) else self._language  # short Chinese texts are often taken for others
            stem_hash = _hash(f"{language} {stem}") if stem else bytes(8)
            hashes = self._words[word] = bytes([is_long]) + _hash(word)[1:] + stem_hash
        return hashes


_lexicon = lru_cache(maxsize=16)(_Lexicon)


def _hash(text: str) -> bytes:
    return blake2b(text.encode(errors="replace"), digest_size=8).digest()


def _url_grams(url: str) -> bytes:
    parts = words(url.rpartition("://")[2].removeprefix("www.")[:_MAX_URL_CHARACTERS]) if url else []
    padded = [f"^{part}$" for part in parts]
    return b"".join(_hash(part[at : at + n]) for part in padded for n in _URL_GRAMS for at in range(len(part) - n + 1))
