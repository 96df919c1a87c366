"""Decides which days share a segment, and which segments a fold keeps, drops and writes."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import NamedTuple

import msgspec

from aislemap.batching import grouped
from profile_svc.store import Edition, Name, new_name

SEGMENT_EVENTS = 1_000_000
SEGMENT_DAYS = 64
"""Small days share a segment, up to this many events and days: a year is few files, and a change costs little."""
_SPARE_SEGMENTS = 8
_BEHIND = -1

DayRevisions = dict[int, tuple[int, int]]
"""By day: the revisions of the day before and of the day itself, which are all that its facts depend on."""


class Manifest(msgspec.Struct, frozen=True):
    stamp: str = ""
    recipe: str = ""  # all else that the facts depend on; under another, they are folded afresh
    revision: int = _BEHIND  # of the event log
    edition: Edition = Edition()
    days: dict[str, DayRevisions] = {}  # by segment


class Segment(msgspec.Struct, frozen=True):
    name: Name
    days: list[int]


class FoldPlan(NamedTuple):
    before: Manifest
    manifest: Manifest
    new: list[Segment]
    events: int  # in the new segments

    def only_dropping(self) -> "FoldPlan":
        """It leaves the new segments to a later fold."""
        if not self.new:
            return self
        kept = {name: days for name, days in self.manifest.days.items() if name in self.before.days}
        return FoldPlan(self.before, _following(self.before, self.manifest.recipe, _BEHIND, kept), [], 0)


def planned(
    before: Manifest, recipe: str, revision: int, day_revisions: Mapping[int, int], events: Mapping[int, int]
) -> FoldPlan:
    def revisions(days: Iterable[int]) -> DayRevisions:
        return {day: (day_revisions.get(day - 1, _BEHIND), day_revisions.get(day, _BEHIND)) for day in days}

    sound = {tuple(days): name for name, days in before.days.items() if days == revisions(days)}
    kept = {day: days for days in sound for day in days}
    if (
        before.days and day_revisions
    ):  # the newest day will change again, so once runs follow each other it stands alone
        kept.setdefault(max(day_revisions), (max(day_revisions),))
    segments = {
        sound.get(tuple(days)) or new_name(): revisions(days)
        for _, near in groupby(sorted(day_revisions), lambda day: day // SEGMENT_DAYS)
        for days in _groups(list(near), kept, events)
    }
    new = [Segment(name, list(days)) for name, days in segments.items() if name not in before.days]
    to_fold = sum(events[day] for segment in new for day in segment.days)
    return FoldPlan(before, _following(before, recipe, revision, segments), new, to_fold)


def _groups(days: list[int], kept: Mapping[int, tuple[int, ...]], events: Mapping[int, int]) -> list[list[int]]:
    """The days of each segment: those that are kept stay together, until there are too many small ones."""
    fewest = list(grouped(days, events.__getitem__, SEGMENT_EVENTS))
    groups: list[list[int]] = []
    for segment, run in groupby(days, kept.get):
        run_days = list(run)
        groups += [run_days] if segment else grouped(run_days, events.__getitem__, SEGMENT_EVENTS)
    return groups if len(groups) <= len(fewest) + _SPARE_SEGMENTS else fewest


def _following(before: Manifest, recipe: str, revision: int, segments: dict[str, DayRevisions]) -> Manifest:
    is_same = tuple(segments) == before.edition.segments
    edition = before.edition if is_same else Edition(new_name(), tuple(segments))
    return Manifest(new_name(), recipe, revision, edition, segments)
