"""The shard function: the same on a local thread, a gRPC replica and a Spark executor."""

import os
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import msgspec
import polars as pl

from aislemap.errors import BadInputError
from aislemap.progress import Progress
from aislemap.storage import filesystem
from aislemap.storage.events import FORMAT, Part, is_staged, scan_parts, stage_parts
from extractor_svc.labelling import Labelling
from extractor_svc.layouts import Layout
from extractor_svc.outcomes import Counts
from extractor_svc.records import Piece, PieceReport, RecordReader, check_usable

PART_ROWS = 200_000
_EVENT_KEY = ["subscriber", "start", "store", "item_id"]


class ShardTask(msgspec.Struct, frozen=True):
    id: str  # the same for the same work, so that a finished shard is not run again
    run: str
    pieces: list[Piece]  # of one time format
    layout: Layout
    consent: str
    consent_digest: str
    sites: bool
    key_fingerprint: str
    labelled_at: datetime
    earlier: list[Part]  # for files that were read before: the stored parts, whose rows are not written again


class ShardResult(msgspec.Struct, frozen=True):
    id: str
    reports: list[PieceReport]
    counts: Counts
    parts: list[Part]
    worker: str = msgspec.field(default_factory=lambda: os.uname().nodename)


def run_shard(task: ShardTask, labelling: Labelling, root: Path, progress: Progress) -> ShardResult:
    """Stages the shard's parts under the data root. A file that fails is named in its report, and leaves no rows."""
    marker = root / "staging" / f"{task.id}.json"
    if marker.exists():
        result = filesystem.read_json(marker, ShardResult, FORMAT)
        if all(is_staged(root, part) for part in result.parts):
            return result
    result = _label_pieces(task, task.pieces, labelling, root, progress)
    if not any(report.failure for report in result.reports):
        filesystem.write_json(marker, result, FORMAT)
        return result
    sound = [piece for piece, report in zip(task.pieces, result.reports, strict=True) if not report.failure]
    again = run_shard(msgspec.structs.replace(task, id=task.id + "x", pieces=sound), labelling, root, progress)
    others = iter(again.reports)
    reports = [PieceReport(failure=report.failure) if report.failure else next(others) for report in result.reports]
    return ShardResult(task.id, reports, again.counts, again.parts)


def _label_pieces(
    task: ShardTask, pieces: Sequence[Piece], labelling: Labelling, root: Path, progress: Progress
) -> ShardResult:
    reader, counts = RecordReader(task.layout, labelling.extractor.hosts), Counts()
    total, done = sum(piece.size for piece in pieces), 0
    held: list[pl.DataFrame] = []
    parts: list[Part] = []

    def advance(step: int) -> None:
        nonlocal done
        done += step
        progress(done, total)

    for records in reader.batches(pieces, advance):
        if records.is_empty():
            continue
        labelled = labelling.label(records, task.layout, pieces[0].fit.time_format)
        counts.add(labelled.counts)
        for reason, lines in labelled.rejects.items():
            reader.reject(lines, reason)
        held.append(labelled.rows)
        if sum(map(len, held)) >= PART_ROWS:
            parts += _stage(task, root, held)
    parts += _stage(task, root, held)

    for piece, report in zip(pieces, reader.reports, strict=True):
        try:
            if not report.failure and piece.is_first:
                check_usable(piece, report, report.records)
        except BadInputError as error:
            report.failure = str(error)
    counts.outcomes["malformed"] = sum(report.malformed for report in reader.reports)
    counts.outcomes["other_site"] += sum(report.records for report in reader.reports) - sum(counts.outcomes.values())
    return ShardResult(task.id, reader.reports, counts, parts)


def _stage(task: ShardTask, root: Path, held: list[pl.DataFrame]) -> list[Part]:
    if not sum(map(len, held)):
        return []
    rows = pl.concat(held).with_columns(labelled_at=pl.lit(task.labelled_at))
    held.clear()
    if task.earlier:
        rows = _not_yet_stored(rows, root, task.earlier)
    waits = rows["label_id"].is_null()
    return stage_parts(root, "events", rows.filter(~waits)) + stage_parts(root, "waiting", rows.filter(waits))


def _not_yet_stored(rows: pl.DataFrame, root: Path, earlier: list[Part]) -> pl.DataFrame:
    """A record that a file holds twice is two events, so equal rows are matched one for one."""
    days = set(rows["start"].dt.date().unique().cast(pl.String))
    parts = [part for part in earlier if part.day in days]
    stored = (
        pl.concat(scan_parts(root, area, parts).select(_EVENT_KEY) for area in ("events", "waiting"))
        .filter(pl.col("start").is_between(rows["start"].min(), rows["start"].max()))
        .join(rows.lazy(), on=_EVENT_KEY, how="semi", nulls_equal=True)
        .group_by(_EVENT_KEY)
        .len("stored")
    )
    return (
        rows.lazy()
        .join(stored, on=_EVENT_KEY, how="left", nulls_equal=True, maintain_order="left")
        .filter(pl.int_range(pl.len()).over(_EVENT_KEY) >= pl.col("stored").fill_null(0))
        .collect()
    )
