"""Merges small parts as runs go by, so that a day stays a handful of files."""

from collections import defaultdict
from collections.abc import Collection

from aislemap.storage.events.part_list import PartList
from aislemap.storage.events.parts import MOST_ROWS, Part, stage

_OPEN_DAY_PARTS = 4
"""A day that runs still add to may have this many small parts; any other has one."""
_LEFT_FOR_LATER_ROWS = 50_000
"""A run does not write its own larger parts twice."""


def merge_small_parts(listed: PartList, fresh: Collection[Part]) -> None:
    """`fresh` are the parts that a run has just added. The work is bounded by their size."""
    spared = {part for part in fresh if part.rows >= _LEFT_FOR_LATER_ROWS}
    open_days = {(part.folder, part.day) for part in fresh}
    small = defaultdict(list)
    for part in listed.of():
        if part.rows < MOST_ROWS // 2 and part not in spared:
            small[part.folder, part.day].append(part)

    allowance = 2 * MOST_ROWS + 2 * sum(part.rows for part in fresh)
    added: list[Part] = []
    removed: list[Part] = []
    for (folder, day), parts in small.items():
        if len(parts) <= (_OPEN_DAY_PARTS if (folder, day) in open_days else 1):
            continue
        for group, rows in listed.read(parts):
            allowance -= sum(part.rows for part in group)
            if allowance < 0:
                break
            if len(group) > 1:
                added += stage(listed.root, folder, rows.collect())
                removed += group
        if allowance < 0:
            break
    if removed:
        listed.publish(added, removed, is_quiet=True)
