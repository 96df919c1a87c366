"""The lines beside a shard's pieces, which another shard or an earlier run labels."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from msgspec.structs import replace

from extractor_svc.reading.pieces import Piece

MARGIN_BYTES = 4 << 20


def margins(pieces: Sequence[Piece]) -> tuple[list[Piece], list[Piece]]:
    """Those before the pieces and those after them. No line is in two, or in one of the pieces."""
    before, after = [], []
    plain = sorted((piece for piece in pieces if piece.fit.splittable), key=attrgetter("path", "start"))
    for _, of_file in groupby(plain, attrgetter("path")):
        own, covered = list(of_file), 0
        for piece, following in zip(own, [*own[1:], None], strict=True):
            end = piece.start + piece.size
            before += _part(piece, max(piece.start - MARGIN_BYTES, piece.fit.skipped_bytes, covered), piece.start)
            covered = end + MARGIN_BYTES * piece.is_cut
            covered = min(covered, following.start) if following else covered
            after += _part(piece, end, covered)
    return before, after


def _part(piece: Piece, start: int, end: int) -> list[Piece]:
    return [replace(piece, start=start, end=end, size=end - start)] if start < end else []
