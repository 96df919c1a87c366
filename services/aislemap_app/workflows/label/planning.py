"""Cuts readings into pieces, and deals the pieces into shards of about equal work."""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, NamedTuple

from msgspec import Meta

from aislemap.settings import Section
from aislemap.storage.events.spans import Limit
from aislemap_app.workflows.label.readings import Reading
from extractor_svc.reading.pieces import Piece

_SMALLEST_CUT = 8 << 20
_PIECES_A_SHARD = 5000
_PACKED_COST = 20  # a compressed byte takes about as long as this many plain ones
_FILE_COST = 200_000


class DriverSettings(Section, frozen=True):
    """`[driver]`: a shard is the unit of retry and of resuming."""

    shard_bytes: Annotated[int, Meta(ge=1024)] = 2 << 30


class Cut(NamedTuple):
    piece: Piece
    reading: Reading


def plan_shards(readings: Sequence[Reading], workers: int, shard_bytes: int) -> list[list[Cut]]:
    """A shard's readings share their limits."""
    by_limits = defaultdict[tuple[Limit, ...], list[Reading]](list)
    for reading in readings:
        by_limits[reading.limits].append(reading)
    shards = []
    for alike in by_limits.values():
        total = sum(_cost(reading.size, reading) for reading in alike)
        needed = max(total / shard_bytes, len(alike) / _PIECES_A_SHARD)
        count = min(workers * math.ceil(needed / workers), math.ceil(total / min(_SMALLEST_CUT, shard_bytes)))
        shards += _deal(alike, count, total / count, threads=max(workers // len(readings), 1))
    return shards


def _cost(size: int, reading: Reading) -> int:
    return size * (1 if reading.fit.splittable else _PACKED_COST) + _FILE_COST


def _deal(readings: list[Reading], count: int, share: float, threads: int) -> list[list[Cut]]:
    """Whole readings go first, largest first, to the lightest shard; large plain ones are then cut to fill each up."""
    shards: list[list[Cut]] = [[] for _ in range(count)]
    loads = [(0, number) for number in range(count)]
    smallest = min(_SMALLEST_CUT, int(share / 2)) + 1
    for reading in sorted(readings, key=lambda each: (each.fit.splittable, each.size > smallest, -each.size)):
        start, left = reading.start, reading.size
        while left > 0:
            load, number = heapq.heappop(loads)
            size = max(int(share - load), smallest)
            size = size if reading.fit.splittable and left - size >= smallest else left
            left -= size
            end = start + size if left else None if reading.fit.parquet else reading.end
            piece = Piece(reading.source.path, reading.fit, start, end, size, reading.header, threads, left > 0)
            shards[number].append(Cut(piece, reading))
            heapq.heappush(loads, (load + _cost(size, reading), number))
            start += size
    return [shard for shard in shards if shard]
