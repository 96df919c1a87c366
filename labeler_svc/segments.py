"""Immutable runs of items, sorted by ID and read through memory maps, so that a look-up loads nothing."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

MERGE_ROWS = 500_000
_SUFFIXES = ("ids", "codes", "digests", "arrow")


class Rows(NamedTuple):
    ids: np.ndarray  # fixed-width bytes, sorted
    codes: np.ndarray  # positions in the store's table of labels
    digests: np.ndarray  # of the attributes, to tell a change without reading them
    attributes: pl.Series  # null keeps what an older segment has


class SegmentName(msgspec.Struct, frozen=True):
    name: str
    rows: int
    width: int

    def files(self) -> list[str]:
        return [f"{self.name}.{suffix}" for suffix in _SUFFIXES]


class Segment:
    def __init__(self, folder: Path, named: SegmentName) -> None:
        self._attributes_path = folder / f"{named.name}.arrow"
        self.ids, self.codes, self.digests = (
            np.asarray(np.memmap(folder / name, kind, "r", shape=named.rows))
            for name, kind in zip(named.files(), (f"S{named.width}", "<u4", "<u8"), strict=False)
        )

    def find(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of these sorted IDs the segment holds, and where."""
        at = self.ids.searchsorted(ids.astype(self.ids.dtype, copy=False)).clip(max=len(self.ids) - 1)
        found = self.ids[at] == ids
        return found, at[found]

    def attributes(self) -> Any:
        import pyarrow as pa

        return pa.ipc.open_file(pa.memory_map(str(self._attributes_path))).read_all().column(0)


def fixed_width(item_ids: pl.Series) -> np.ndarray:
    """ASCII IDs as one array of bytes."""
    lengths = item_ids.str.len_bytes().to_numpy()
    width = int(lengths.max(initial=1))
    padded = item_ids if (lengths == width).all() else item_ids.str.pad_end(width, "\0")
    return np.frombuffer(padded.str.join("").cast(pl.Binary).item(), f"S{width}")


def write_segment(folder: Path, width: int, batches: Iterable[Rows]) -> SegmentName:
    import pyarrow as pa

    named, count = SegmentName(os.urandom(8).hex(), 0, width), 0
    ids, codes, digests, attributes = files = [(folder / name).open("wb") for name in named.files()]
    try:
        with pa.ipc.new_file(attributes, pa.schema({"attributes": pa.large_string()})) as writer:
            for rows in batches:
                ids.write(rows.ids.astype(f"S{width}").tobytes())
                codes.write(rows.codes.astype("<u4").tobytes())
                digests.write(rows.digests.astype("<u8").tobytes())
                writer.write(pa.table({"attributes": rows.attributes.to_arrow(compat_level=pl.CompatLevel.oldest())}))
                count += len(rows.ids)
        for file in files:
            file.flush()
            os.fsync(file.fileno())
    finally:
        for file in files:
            file.close()
    return msgspec.structs.replace(named, rows=count)


def merged(segments: Sequence[Segment]) -> Iterator[Rows]:
    """Each item once, as the newest segment has it, in bounded batches. The files are opened before this returns."""
    return _merge(segments, [segment.attributes() for segment in segments])


def _merge(segments: Sequence[Segment], attributes: list[Any]) -> Iterator[Rows]:
    starts = [0] * len(segments)
    step = MERGE_ROWS // max(len(segments), 1) + 1
    while any(start < len(segment.ids) for start, segment in zip(starts, segments, strict=True)):
        windows = [segment.ids[start : start + step] for start, segment in zip(starts, segments, strict=True)]
        last = min(window[-1] for window in windows if len(window))
        spans = [slice(start, start + int((w <= last).sum())) for start, w in zip(starts, windows, strict=True)]
        starts = [span.stop for span in spans]
        ids, codes, digests = (
            np.concatenate([getattr(segment, name)[span] for segment, span in zip(segments, spans, strict=True)])
            for name in ("ids", "codes", "digests")
        )
        texts = pl.concat([pl.Series(column[span]) for column, span in zip(attributes, spans, strict=True)])
        order = ids.argsort(kind="stable")
        ids = ids[order]
        newest = np.append(ids[1:] != ids[:-1], True)
        # An item's attributes are the newest that it was given.
        with_text = np.maximum.accumulate(np.where(texts.is_not_null().to_numpy()[order], np.arange(len(ids)), 0))
        chosen = order[newest]
        source = order[with_text[newest]]
        own = ids[with_text[newest]] == ids[newest]
        yield Rows(ids[newest], codes[chosen], digests[chosen], texts.gather(np.where(own, source, chosen)))
