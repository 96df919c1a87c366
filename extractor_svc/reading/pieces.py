"""The parts of a file that are read at a time, and what came of each."""

import msgspec

from aislemap.errors import BadInputError
from extractor_svc.reading.plans import Format

LEAST_USABLE_SHARE = 0.2
TIME_AHEAD = "a time over a day ahead of the clock"
ENOUGH_TO_JUDGE = 20


class Fit(msgspec.Struct, frozen=True):
    """How a layout reads one file."""

    form: Format
    time_format: str
    skipped_bytes: int = 0  # zeros, a title and a header
    skipped_lines: int = 0
    splittable: bool = False  # offsets in its content are offsets in the file
    zeros: int = 0  # that rotation by copytruncate left before the first line
    parquet: bool = False
    is_proxy: bool = False  # a proxy wrote it, though the layout is also that of sites' own logs
    written: int = 0  # the file's own time in seconds, where the records' times lack the year


class Piece(msgspec.Struct, frozen=True):
    """The lines of a file that start in a range of its content, as `opened_log` gives it."""

    path: str
    fit: Fit
    start: int
    end: int | None  # None reads to the end
    size: int  # of the range as stored, for progress
    header: str = ""  # the `#fields` line in force at the start, if it is not the file's first
    threads: int = 1  # with several, it is decompressed ahead of the scan
    is_cut: bool = False  # another piece goes on where it ends

    @property
    def is_first(self) -> bool:
        return self.start <= self.fit.skipped_bytes


class PieceReport(msgspec.Struct):
    """Each record is passed over, malformed, or a row of a batch."""

    lines: int = 0  # that have a line end
    end: int = 0  # the offset after the last line end that it met, or 0
    header: str = ""  # the last `#fields` line among them
    records: int = 0  # the lines that are neither blank nor comments
    passed_over: int = 0  # of other sites, or no requests
    malformed: int = 0
    rejects: list[tuple[int, str]] = []  # a line of the piece, from 1, and the reason
    failure: str = ""


def check_usable(piece: Piece, report: PieceReport, records: int) -> None:
    """A file of which hardly anything can be read has another layout, and must not pass as a quiet zero."""
    usable = records - report.malformed
    if records >= ENOUGH_TO_JUDGE:
        is_unfit = usable < records * LEAST_USABLE_SHARE
    else:  # a few records from the future were still read as the layout says
        is_unfit = not usable and any(reason != TIME_AHEAD for _, reason in report.rejects)
    if is_unfit:
        line, reason = min(report.rejects)
        raise BadInputError(
            f"{piece.path} does not fit the layout: {report.malformed} of {records} records are malformed"
            f" (line {line + piece.fit.skipped_lines}: {reason})"
        )


def naming(path: str, error: BadInputError) -> str:
    """The error's message, which must tell one file of many."""
    return str(error) if path in str(error) else f"{path}: {error}"
