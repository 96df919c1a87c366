"""Decides which stretches of a file a run reads: the new, and those whose events are wrong or missing."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from aislemap.storage.events.spans import Limit, Span
from aislemap_app.workflows.label.content import Content
from aislemap_app.workflows.label.positions import Placed, Position
from aislemap_app.workflows.label.sources import Source, digest
from extractor_svc.reading.pieces import Fit


class Recipe(NamedTuple):
    """How a run reads."""

    run: str
    labelled_at: int
    limits: tuple[Limit, ...]  # that its consent list sets for any later reading
    meaning: str
    reach: frozenset[str]
    purged_before: int


class Reading(msgspec.Struct):
    source: Source
    fit: Fit
    span: Span  # as it will be stored
    base: int
    start: int
    end: int | None  # None for the rest of a packed file
    header: str
    lines_before: int
    limits: tuple[Limit, ...] = ()  # that earlier runs set
    is_new: bool = False
    replaces: bool = False  # the span's stored rows go
    is_doubted: bool = False  # its unfinished last line may be half of one that is stored

    @property
    def size(self) -> int:
        """As stored."""
        return self.end - self.start if self.fit.splittable and self.end is not None else self.source.size

    def narrow(self, limits: Iterable[Limit]) -> None:
        self.limits = tuple(sorted(limits))
        self.span = replace(self.span, limits=self.span.limits + self.limits)


class FilePlan(NamedTuple):
    source: Source
    head: str
    readings: list[Reading]
    outgrown: list[Span]  # whose unfinished last line is taken back


def plan_file(
    source: Source, fit: Fit, content: Content, position: Position, recipe: Recipe, is_rewritten: bool
) -> FilePlan:
    """`is_rewritten` says that the file may differ from the one that was read, where no fingerprint looks."""
    plan, header, lines = FilePlan(source, position.head, [], []), "", fit.skipped_lines

    def reading(placed: Placed, span: Span) -> Reading:
        if span.check is None and span.end:
            span = replace(span, check=content.fingerprint(placed.base, span.end) or 0)
        end = span.cut_at if span.is_outgrown else span.end or None
        end = None if end is None else placed.base + end
        return Reading(source, fit, span, placed.base, placed.start, end, header, lines)

    for placed in position.known:
        span = placed.span
        if span.is_outgrown and placed is position.known[-1] and position.rest:
            plan.outgrown.append(span)
        if not span.run:  # it was reverted
            plan.readings.append(reading(placed, _claimed(span, recipe)))
        elif span.labelled_at >= recipe.purged_before:
            replaces = span.meaning not in ("", recipe.meaning)
            has_new_rules = bool(span.meaning) and not recipe.reach <= span.reach
            if replaces or has_new_rules or span.is_incomplete or is_rewritten:
                again = reading(placed, _read_again(span, recipe, replaces))
                plan.readings.append(replace(again, limits=span.limits, replaces=replaces))
        header = span.header or header
        lines += span.lines + (span.cut_at is not None and not span.is_outgrown)

    if rest := position.rest:
        span = replace(rest.span, id=int(digest(rest.span, source)[:15], 16) | 1 << 60)
        if fit.splittable or fit.parquet:
            span = replace(span, end=source.size - rest.base)
        if not span.end or span.end > span.start:
            first = reading(rest, _claimed(span, recipe))
            plan.readings.append(replace(first, is_new=True, is_doubted=position.has_longer_twin))
    return plan


def _claimed(span: Span, recipe: Recipe) -> Span:
    return replace(
        span,
        run=recipe.run,
        labelled_at=recipe.labelled_at,
        limits=recipe.limits,
        meaning=recipe.meaning,
        reach=recipe.reach,
        is_incomplete=False,
        period=None,
        cut_period=None,
    )


def _read_again(span: Span, recipe: Recipe, replaces: bool) -> Span:
    """Retention still counts from the first reading, and that reading's consent still bounds it."""
    if replaces:
        return replace(span, run=recipe.run, meaning=recipe.meaning, reach=recipe.reach, is_incomplete=False)
    return replace(span, reach=recipe.reach if span.is_incomplete else span.reach | recipe.reach, is_incomplete=False)
