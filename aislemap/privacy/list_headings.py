"""Tells a title, a header and a description from the IDs below them. What could be an ID stays one."""

import re
from collections.abc import Collection, Sequence
from itertools import takewhile
from typing import NamedTuple

from aislemap.formats.headers import column_name
from aislemap.formats.tables import HEADER_SEARCH_LINES

_PROSE = re.compile(r"[^\W\d_]\S*\s|\s\S*[^\W\d_]|^[\u4e00-\u9fff]{2}")
_CODED = re.compile(r"[\d@]")
_BRACKETED = re.compile(r"\(.*\)|<.*>|\[[^:]*\]")
_OF_IDS = re.compile(
    r"(^|_)(id|identifier|number|digit|imsi|msisdn|phone|e_?mail|address|subscriber|customer|string|text|integer)s?(_|$)"
    r"|用户|号码|手机号|标识|编号"
)
_OPT_OUTS = re.compile(
    r"(\w+_)?(opt(ed)?_?outs?|unsubscribed?r?s?|withdrawn|withdrawals|revoked|refused|declined|suppress(ed|ions?)"
    r"|(block|black)(ed|_?list)|do_not|no_consent|abgemeldet|widerspruch)(_\w+)?|\w*(退订|拒绝|黑名单|不同意)\w*"
)


class Heading(NamedTuple):
    """Positions among a list's first lines."""

    lines: list[int]
    doubtful: list[int]  # these may belong to it, but could be IDs


def heading_of(lines: Sequence[str], names: Collection[str]) -> Heading:
    """`names` are the headers that a column of IDs may have."""
    top = lines[:HEADER_SEARCH_LINES]
    header = next((at for at, line in enumerate(top) if column_name(line) in names), -1)
    words = list(takewhile(lambda line: not is_code(line), top))
    if lines[len(words) :] and all(map(is_code, lines[len(words) :])):
        return _above_codes(words, header)
    if header < 0:
        return Heading([], [])
    titles, below = lines[:header], lines[header + 1 :]
    if titles and (not all(map(is_prose, titles)) or any(map(is_prose, below[1:]))):
        return Heading([], list(range(header + 1)))
    is_described = bool(below and _BRACKETED.fullmatch(below[0]))
    return Heading(list(range(header + 1 + is_described)), [])


def _above_codes(words: Sequence[str], header: int) -> Heading:
    """Where every other ID has a digit or an @, words stand out."""
    sure = [at for at, line in enumerate(words) if at == header or describes(line) or (at < header and is_prose(line))]
    return Heading(sure, [at for at, line in enumerate(words) if at not in sure and (at < header or is_prose(line))])


def is_prose(line: str) -> bool:
    return bool(_PROSE.search(line))


def is_code(line: str) -> bool:
    return bool(_CODED.search(line)) and not is_prose(line) and not _BRACKETED.fullmatch(line)


def describes(line: str) -> bool:
    """Whether it says what a column of IDs holds."""
    return not is_code(line) and bool(_BRACKETED.fullmatch(line) or _OF_IDS.search(_name(line)) or says_opted_out(line))


def says_opted_out(line: str) -> bool:
    return bool(_OPT_OUTS.fullmatch(_name(line)))


def _name(line: str) -> str:
    """The marks in a title part words. Those in an ID, such as an e-mail address, do not."""
    name = column_name(line)
    return re.sub(r"[\W_]+", "_", name).strip("_") if is_prose(line) else name.rstrip(":")
