"""Splits a text into blocks of one language each, with CLD2."""

import re
from collections import Counter

import pycld2

DEFAULT_LANGUAGE = "en"
# CLD2 refuses a whole text for one control character or noncharacter.
_REFUSED = re.compile("[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\ufdd0-\ufdef\ufffe\uffff\U00010000-\U0010ffff]")


def language_blocks(text: str) -> tuple[str, list[tuple[str, str]]]:
    """The text's main language, and its (language, text) blocks in order.

    A block of no known language takes that of the neighbour whose language fills more of the text.
    """
    data = text.encode(errors="replace")
    try:
        spans = _spans(data)
    except pycld2.error:
        spans = _spans(data := _REFUSED.sub(" ", text).encode(errors="replace"))
    sizes: Counter[str] = Counter()
    for _, size, language in spans:
        sizes[language] += size if language else 0
    main = max(sizes, key=sizes.__getitem__, default="") or DEFAULT_LANGUAGE
    if len(sizes.keys() - {""}) < 2:
        return main, [(main, text)]
    languages = ["", *(language for _, _, language in spans), ""]
    starts = [0, *(start for start, _, _ in spans[1:]), len(data)]
    return main, [
        (
            languages[at + 1] or max(languages[at], languages[at + 2], key=sizes.__getitem__) or main,
            data[starts[at] : starts[at + 1]].decode(errors="ignore"),
        )
        for at in range(len(spans))
    ]


def _spans(data: bytes) -> list[tuple[int, int, str]]:
    vectors = pycld2.detect(data, isPlainText=True, returnVectors=True, bestEffort=True)[3]
    return [(start, size, "" if code == "un" else code.partition("-")[0]) for start, size, _, code in vectors]
