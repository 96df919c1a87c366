"""Category paths, and the hierarchical IDs of the standard tree's labels."""

from collections.abc import Iterable

LEVEL_SEPARATOR = " > "
ID_DIGITS = 3


def split_path(path: str) -> list[str]:
    return [name for level in path.replace("→", ">").split(">") if (name := " ".join(level.split()))]


def join_path(levels: Iterable[str]) -> str:
    return LEVEL_SEPARATOR.join(levels)


def lineage(label_id: str) -> list[str]:
    """The IDs from the root down to this one: 001, 001002, 001002003."""
    return [label_id[:end] for end in range(ID_DIGITS, len(label_id) + 1, ID_DIGITS)]
