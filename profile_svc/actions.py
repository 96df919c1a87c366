"""How often subscribers did what a rule asks about."""

from typing import NamedTuple

from profile_svc.facts import Column, Facts, taken
from profile_svc.roster import Roster


class Actions(NamedTuple):
    """Sorted by prefix."""

    prefix: Column
    label: Column  # the size of the tree where there is none
    day: Column
    times: Column

    def of(self, roster: Roster) -> Facts:
        """Its members' actions, as so many views."""
        rows, members = roster.found_in(self.prefix)
        label, day, times = taken(self[1:], rows)
        return Facts.of(members, label, day, times, times * 0, times)
