"""How counts are written, so that none tells of fewer than MIN_SHOWN subscribers."""

from collections.abc import Iterable

from aislemap.ports.profile import MIN_SHOWN, in_tens

FEW = f"<{MIN_SHOWN}"


def subscribers(count: int | None) -> str:
    """Zero is not told from a few."""
    return f"{shown:,}" if (shown := in_tens(count or 0)) else FEW


class Records:
    """Writes counts of records that add up. If one is hidden, all are rounded, so that subtraction cannot find it."""

    def __init__(self, related: Iterable[int]) -> None:
        self.is_exact = not any(0 < count < MIN_SHOWN for count in related)

    def value(self, count: int) -> int:
        return count if self.is_exact and count >= MIN_SHOWN else in_tens(count)

    def text(self, count: int) -> str:
        return FEW if 0 < count < MIN_SHOWN else f"{self.value(count):,}"

    def share(self, part: int, whole: int) -> float | None:
        """From the counts as they are shown, and None if either is hidden."""
        return None if 0 < part < MIN_SHOWN or whole < MIN_SHOWN else self.value(part) / self.value(whole)


def miss_rate(missing: int, items: int) -> float | None:
    """From the exact counts, as the re-crawl goes by it; None if either is hidden."""
    return None if 0 < missing < MIN_SHOWN or items < MIN_SHOWN else missing / items
