"""Category names as stores write them, reduced to forms that can be compared."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from aislemap.errors import BadInputError, LimitError
from aislemap.formats.categories import join_path, split_path
from aislemap.formats.text import HAN, normalise

MAX_LEVELS = 16
MAX_NAME_CHARACTERS = 300
MAX_PATHS = 200_000

Levels = tuple[str, ...]

_SPACE_BESIDE_HAN = re.compile(rf"(?<=[{HAN}]) | (?=[{HAN}])")
# 和, 与 and 及 join names only with a word on each side, so not in 和田玉 or 调和油.
_JOINER = re.compile(rf"\s*(?:[/&、,;|·・]|\band\b|(?<=[{HAN}]{{2}})[与和及](?=[{HAN}]{{2}}))\s*")
_PADDING = re.compile(
    r"^([男女][士式款性]?|儿童|婴幼?儿|宝宝|宠物|汽车|车用|车载|户外|运动|家用|普通|时尚)"
    r"|(用品|产品|用具|设备|装备|制品|书籍|图书|专区|相关|[类具子])$"
)


def levels_of(path: str) -> Levels:
    levels = tuple(_split(path))
    if not levels:
        raise BadInputError(f"the category {path[:80]!r} has no name")
    if len(levels) > MAX_LEVELS:
        raise LimitError(f"{join_path(levels)[:80]}... has {len(levels)} levels, and the limit is {MAX_LEVELS}")
    if len(longest := max(levels, key=len)) > MAX_NAME_CHARACTERS:
        raise LimitError(f"the name {longest[:80]}... is longer than {MAX_NAME_CHARACTERS} characters")
    return levels


def text_levels(text: str) -> Levels:
    """Free text as a path, cut to the limits."""
    return levels_of(join_path(name[:MAX_NAME_CHARACTERS] for name in _split(text)[:MAX_LEVELS]))


def _split(path: str) -> list[str]:
    return split_path(path.replace("＞", ">"))


def with_ancestors(paths: Iterable[Levels]) -> list[Levels]:
    """Every node of the tree, in a fixed order that has parents before their children."""
    nodes = {path[:depth] for path in paths for depth in range(1, len(path) + 1)}
    if len(nodes) > MAX_PATHS:
        raise LimitError(f"the tree has {len(nodes):,} categories, and the limit is {MAX_PATHS:,}")
    return sorted(nodes)


@lru_cache(maxsize=MAX_PATHS)
def plain(name: str) -> str:
    """In half-width, lower-case, simplified characters, with no spaces beside Chinese ones."""
    if name.isascii():
        return name.lower()
    visible = "".join(char for char in name if unicodedata.category(char) != "Cf")
    return _SPACE_BESIDE_HAN.sub("", normalise(visible)).replace("其它", "其他") or name


@lru_cache(maxsize=MAX_PATHS)
def parts(name: str) -> Levels:
    """The names that one name joins: 手机&数码 joins 手机 and 数码."""
    return tuple(dict.fromkeys(filter(None, _JOINER.split(plain(name))))) or (plain(name),)


@lru_cache(maxsize=MAX_PATHS)
def name_key(name: str) -> str:
    """Equal for all spellings of a name, whatever its joiners and the order of what they join."""
    return "/".join(sorted(part.replace(" ", "") for part in parts(name)))


def cores(name: str) -> set[str]:
    """The parts, less the words that a branch may imply: 男士凉鞋 and 沐浴产品 are 凉鞋 and 沐浴."""
    return {_PADDING.sub("", part) or part for part in parts(name)}


def path_key(levels: Levels) -> Levels:
    return tuple(map(name_key, levels))
