"""Immutable runs of items, sorted by ID and read through memory maps, so that a look-up loads nothing."""

import mmap
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, cached_property
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

MERGE_ROWS = 250_000
ABSENT = -1
"""The code of no item. In a segment it marks a removal, which hides the item in the older ones."""

Mapper = Callable[[str], mmap.mmap]
"""Gives a file's content by its name."""

_SMALL_BYTES, _WINDOW_BYTES = 64 << 10, 32 << 20
_SUFFIXES = ("ids", "codes", "digests", "arrow")


class Rows(NamedTuple):
    ids: np.ndarray  # fixed-width bytes, sorted
    codes: np.ndarray  # positions in the store's table of labels
    digests: np.ndarray  # of the attributes, to tell a change without reading them
    attributes: pl.Series  # null keeps what an older segment has, and "" is none

    def where(self, mask: np.ndarray) -> "Rows":
        return Rows(self.ids[mask], self.codes[mask], self.digests[mask], self.attributes.filter(mask))


class SegmentName(msgspec.Struct, frozen=True):
    name: str
    rows: int
    width: int

    def files(self) -> list[str]:
        return [f"{self.name}.{suffix}" for suffix in _SUFFIXES]


class Segment:
    def __init__(self, named: SegmentName, mapper: Mapper) -> None:
        self.named, self.mapped = named, cache(mapper)
        self._in_use: set[str] = set()
        self.ids, self.codes = self._array("ids", f"S{named.width}"), self._array("codes", "<i4")

    @cached_property
    def digests(self) -> np.ndarray:
        return self._array("digests", "<u8")

    @cached_property
    def attributes(self) -> Any:
        import pyarrow as pa

        return pa.ipc.open_file(pa.py_buffer(self._content("arrow"))).read_all().column(0)

    def find(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of these IDs the segment holds, and where. It is fastest if they are sorted."""
        return find_sorted(self.ids, ids)

    def fences(self) -> np.ndarray:
        """The IDs that part it into windows of a bounded size."""
        step = _WINDOW_BYTES // (self.named.width + 12)  # with its code and its digest
        return self.ids[step::step]

    def attributes_at(self, positions: np.ndarray) -> pl.Series:
        """For rising positions. Arrow's own `take` would first copy all the chunks into one."""
        taken, start = [pl.Series(dtype=pl.String)], 0
        for chunk in self.attributes.chunks:
            first, last = positions.searchsorted([start, start + len(chunk)])
            taken.append(pl.Series(chunk.take(positions[first:last] - start)))
            start += len(chunk)
        return pl.concat(taken)

    def release(self) -> None:
        """Hands back the pages that were read, which would else count as this process's memory."""
        for name in list(self._in_use):
            self.mapped(name).madvise(mmap.MADV_DONTNEED)

    def _content(self, suffix: str) -> mmap.mmap:
        content = self.mapped(name := f"{self.named.name}.{suffix}")
        self._in_use.add(name)
        return content

    def _array(self, suffix: str, kind: str) -> np.ndarray:
        return np.frombuffer(self._content(suffix), kind, self.named.rows)


def find_sorted(held: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of `wanted` are in the sorted array `held`, and where."""
    at = np.minimum(held.searchsorted(wanted.astype(held.dtype, copy=False)), len(held) - 1)
    found = held[at] == wanted
    return found, at[found]


def fixed_width(item_ids: pl.Series) -> np.ndarray:
    """IDs as one array of bytes. What could be no ID becomes the empty one, which no item has."""
    lengths = item_ids.str.len_bytes()
    is_possible = ((lengths <= 64) & (lengths == item_ids.str.len_chars())).fill_null(False)
    if not is_possible.all():
        return fixed_width(item_ids.zip_with(is_possible, pl.Series([""])))
    width = int(lengths.to_numpy().max(initial=1))
    padded = item_ids if (lengths == width).all() else item_ids.str.pad_end(width, "\0")
    return np.frombuffer(padded.str.join("").cast(pl.Binary).item(), f"S{width}")


def as_texts(ids: np.ndarray) -> pl.Series:
    return pl.Series("item_id", ids.tolist(), pl.Binary).cast(pl.String)


def mapped(file: IO[bytes]) -> mmap.mmap:
    """A small file is copied, as a map of a file holds a descriptor and there may be thousands of stores."""
    file.flush()
    size = file.seek(0, os.SEEK_END)
    if size > _SMALL_BYTES:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    content = mmap.mmap(-1, size or 1)
    file.seek(0)
    content.write(file.read())
    return content


def drafted(scratch: Path, width: int, batches: Iterable[Rows]) -> Segment | None:
    """A segment in files with no name, which vanish with the process. None if there are no rows."""
    import pyarrow as pa

    count = 0
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile(dir=scratch)) for _ in _SUFFIXES]
        ids, codes, digests, attributes = files
        with pa.ipc.new_file(attributes, pa.schema({"attributes": pa.large_string()})) as writer:
            for rows in batches:
                ids.write(rows.ids.astype(f"S{width}").tobytes())
                codes.write(rows.codes.astype("<i4").tobytes())
                digests.write(rows.digests.astype("<u8").tobytes())
                writer.write(pa.table({"attributes": rows.attributes.to_arrow(compat_level=pl.CompatLevel.oldest())}))
                count += len(rows.ids)
        if not count:
            return None
        named = SegmentName(os.urandom(8).hex(), count, width)
        return Segment(named, dict(zip(named.files(), map(mapped, files), strict=True)).__getitem__)


def merged(segments: Sequence[Segment]) -> Iterator[Rows]:
    """Each item once, as the newest segment has it, in bounded batches. The files are opened before this returns."""
    return _merge(segments, [(segment.ids, segment.codes, segment.digests, segment.attributes) for segment in segments])


def _merge(segments: Sequence[Segment], columns: list[tuple[Any, ...]]) -> Iterator[Rows]:
    starts = [0] * len(segments)
    step = MERGE_ROWS // max(len(segments), 1) + 1
    while any(start < len(segment.ids) for start, segment in zip(starts, segments, strict=True)):
        windows = [segment.ids[start : start + step] for start, segment in zip(starts, segments, strict=True)]
        last = min(window[-1] for window in windows if len(window))
        spans = [slice(start, start + int((w <= last).sum())) for start, w in zip(starts, windows, strict=True)]
        starts = [span.stop for span in spans]
        *arrays, attributes = zip(
            *([c[span] for c in own] for own, span in zip(columns, spans, strict=True)), strict=True
        )
        ids, codes, digests = map(np.concatenate, arrays)
        texts = pl.concat(map(pl.Series, attributes))
        order = ids.argsort(kind="stable")
        ids = ids[order]
        newest = np.append(ids[1:] != ids[:-1], True)
        # An item's attributes are the newest that it was given.
        with_text = np.maximum.accumulate(np.where(texts.is_not_null().to_numpy()[order], np.arange(len(ids)), 0))
        chosen = order[newest]
        source = order[with_text[newest]]
        own = ids[with_text[newest]] == ids[newest]
        yield Rows(ids[newest], codes[chosen], digests[chosen], texts.gather(np.where(own, source, chosen)))
        for segment in segments:
            segment.release()
