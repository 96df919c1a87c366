"""The map step: the same function on a local thread, a gRPC replica and a Spark executor."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated

import msgspec
import polars as pl

from aislemap.errors import BadInputError
from aislemap.progress import Progress
from aislemap.storage import filesystem
from aislemap.storage.events.intake import Intake
from aislemap.storage.events.left_out import Coincidence
from aislemap.storage.events.parts import FORMAT, STAGING, Part, aside
from aislemap.storage.events.rows import TIME, Period
from aislemap.storage.events.spans import Limit
from extractor_svc.fingerprints import Ending, WatchedStream
from extractor_svc.outcomes import Counts
from extractor_svc.pipeline import Labelling, Terms
from extractor_svc.reading.files import opened_log
from extractor_svc.reading.margins import margins
from extractor_svc.reading.pieces import Piece, PieceReport, check_usable
from extractor_svc.reading.reader import RecordReader


class Origin(msgspec.Struct, frozen=True, array_like=True):
    """What the rows of a piece belong to."""

    span: int
    labelled_at: int
    base: int  # the offset of its log's first record


class ShardTask(msgspec.Struct, frozen=True):
    id: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{32}\Z")]  # the same for the same work
    log: str  # the identity of the driver's event log
    run: str
    attempt: str  # a run that was killed goes on under its own ID
    terms: Terms
    limits: tuple[Limit, ...]
    pieces: list[Piece]
    origins: list[Origin]


class ShardResult(msgspec.Struct, frozen=True):
    id: str
    reports: list[PieceReport]
    endings: dict[str, Ending]  # by path, of the packed files that it read to their end
    counts: Counts
    parts: list[Part]
    periods: dict[int, Period]  # by span
    coincidences: list[Coincidence]
    worker: str = msgspec.field(default_factory=lambda: os.uname().nodename)


def run_shard(task: ShardTask, labelling: Labelling, root: Path, progress: Progress) -> ShardResult:
    """Stages the shard's parts, unless it was finished before. A file that fails is named in its report."""
    marker = root / STAGING / f"{task.id}.json"
    if marker.exists():
        result = filesystem.read_json(marker, ShardResult, FORMAT)
        if all(aside(root, STAGING, part.path).exists() for part in result.parts):
            return result
    result = _label_pieces(task, labelling.narrowed(task.limits), root, progress)
    if not any(report.failure for report in result.reports):
        filesystem.write_json(marker, result, FORMAT)
    return result


def _label_pieces(task: ShardTask, labelling: Labelling, root: Path, progress: Progress) -> ShardResult:
    reader = RecordReader(labelling.layout, labelling.hosts, labelling.keep_all, head_start=labelling.head_start)
    counts, intake, endings = Counts(), Intake(root, task.run), dict[str, Ending]()
    bases = {(piece.path, piece.start): origin.base for piece, origin in zip(task.pieces, task.origins, strict=True)}
    total, done = sum(piece.size for piece in task.pieces), 0

    def advance(step: int) -> None:
        nonlocal done
        done += step
        progress(done, total)

    @contextmanager
    def opened(piece: Piece) -> Iterator[IO[bytes]]:
        with opened_log(filesystem.location(piece.path), labelling.layout, piece.threads) as file:
            if piece.end is not None:
                yield file
                return
            watched = WatchedStream(file, bases[piece.path, piece.start])
            yield io.BufferedReader(watched)
            endings[piece.path] = watched.ending()

    origins = _origin_columns(task.origins)
    before, after = (_records(pieces, labelling) for pieces in margins(task.pieces))
    for labelled in labelling.label(reader.batches(task.pieces, advance, opened), before, after):
        for reason, lines in labelled.rejects.items():
            reader.reject(lines, reason)
        counts.add(labelled.counts)
        intake.add(labelled.rows.with_columns(origins))
        intake.leave_out(labelled.unconsented, [(each.span, each.labelled_at) for each in task.origins])
    intake.flush()

    for piece, report in zip(task.pieces, reader.reports, strict=True):
        try:
            if not report.failure and piece.is_first:
                check_usable(piece, report, report.records)
        except BadInputError as error:
            report.failure = str(error)
    counts.outcomes["malformed"] = sum(report.malformed for report in reader.reports)
    counts.outcomes["other_site"] += sum(report.passed_over for report in reader.reports)
    return ShardResult(task.id, reader.reports, endings, counts, intake.parts, intake.periods, intake.coincidences)


def _records(pieces: Sequence[Piece], labelling: Labelling) -> Iterator[pl.DataFrame]:
    """Of pieces that this shard does not account for."""
    yield from RecordReader(labelling.layout, labelling.hosts, labelling.keep_all).batches(pieces, lambda _: None)


def _origin_columns(origins: Sequence[Origin]) -> list[pl.Expr]:
    span = pl.lit(pl.Series([origin.span for origin in origins])).gather("piece")
    labelled_at = pl.lit(pl.Series([origin.labelled_at for origin in origins]).cast(TIME)).gather("piece")
    return [pl.when("unfinished").then(-span).otherwise(span).alias("span"), labelled_at.alias("labelled_at")]
