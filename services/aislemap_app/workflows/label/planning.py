"""Cuts files into pieces, and deals the pieces into shards of about equal work."""

import heapq
import math
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from aislemap.settings import Section
from aislemap_app.workflows.label.sources import Source
from extractor_svc.probe import Fit
from extractor_svc.records import Piece

_SMALLEST_CUT = 8 << 20
_PIECES_A_SHARD = 5000
_PACKED_COST = 20  # a compressed byte takes about as long as this many plain ones
_FILE_COST = 200_000


class DriverSettings(Section, frozen=True):
    """`[driver]`: a shard is the unit of retry and of resuming."""

    shard_bytes: Annotated[int, Meta(ge=1024)] = 2 << 30


def plan_shards(files: Sequence[tuple[Source, Fit]], workers: int, shard_bytes: int) -> list[list[Piece]]:
    shards = []
    for time_format in sorted({fit.time_format for _, fit in files}):
        alike = [(source, fit) for source, fit in files if fit.time_format == time_format]
        total = sum(_cost(source.size, fit) for source, fit in alike)
        needed = max(total / shard_bytes, len(alike) / _PIECES_A_SHARD)
        count = min(workers * math.ceil(needed / workers), math.ceil(total / min(_SMALLEST_CUT, shard_bytes)))
        shards += _deal(alike, count, total / count)
    return shards


def _cost(size: int, fit: Fit) -> int:
    return size * (1 if fit.splittable else _PACKED_COST) + _FILE_COST


def _deal(files: list[tuple[Source, Fit]], count: int, share: float) -> list[list[Piece]]:
    """Whole files go first, largest first, to the lightest shard; large plain ones are then cut to fill each up."""
    shards: list[list[Piece]] = [[] for _ in range(count)]
    loads = [(0, number) for number in range(count)]
    smallest = min(_SMALLEST_CUT, int(share / 2)) + 1
    for source, fit in sorted(files, key=lambda file: (file[1].splittable, file[0].size > smallest, -file[0].size)):
        start: int | None = fit.skipped_bytes
        while start is not None:
            load, number = heapq.heappop(loads)
            end: int | None = start + max(int(share - load), smallest)
            if not fit.splittable or source.size - (end or 0) < smallest:
                end = None
            size = (end or source.size) - (start if fit.splittable else 0)
            shards[number].append(Piece(source.path, fit, start, end, size))
            heapq.heappush(loads, (load + _cost(size, fit), number))
            start = end
    return [shard for shard in shards if shard]
