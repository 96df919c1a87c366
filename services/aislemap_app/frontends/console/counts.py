"""How counts are written, so that none tells of fewer than MIN_SHOWN subscribers."""

from collections.abc import Iterable

import numpy as np

from aislemap.ports.profile import MIN_SHOWN
from profile_svc import crowds

FEW = f"<{MIN_SHOWN}"


def rounded(count: int) -> int:
    """To the nearest ten, or 0 if there are too few to show."""
    return int(crowds.rounded(np.array(count)))


def subscribers(count: int | None) -> str:
    """Zero is not told from a few."""
    return f"{shown:,}" if (shown := rounded(count or 0)) else FEW


class Records:
    """Writes counts of records that add up. If one is hidden, all are rounded, so that subtraction cannot find it."""

    def __init__(self, related: Iterable[int], is_exact: bool = True) -> None:
        self.is_exact = is_exact and not any(0 < count < MIN_SHOWN for count in related)

    def value(self, count: int) -> int:
        return count if self.is_exact and count >= MIN_SHOWN else rounded(count)

    def text(self, count: int) -> str:
        return FEW if 0 < count < MIN_SHOWN else f"{self.value(count):,}"

    def share(self, part: int, whole: int) -> float | None:
        """From the counts as they are shown, and None if either is hidden."""
        return None if 0 < part < MIN_SHOWN or whole < MIN_SHOWN else self.value(part) / self.value(whole)
