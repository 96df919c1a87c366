"""Where to cut a range so that each piece comes back nearly full, but not over."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from decimal import Decimal

from crawler_svc.forms.queries import Span

FILL = 0.95  # of k: the size aimed at
FEWEST_SAMPLES = 0.04  # of k: a piece drawn from fewer sample rows is a guess
GROUP = 10  # in k: the size aimed at where the sample is too thin to aim at one answer


class Sweep:
    """Cuts a span from its low end up. The rows already seen in it are a sample of all its rows, and each piece
    that has been read tells how many rows a sample row stands for."""

    def __init__(self, span: Span, step: Decimal, sample: Sequence[Decimal], k: int, expected: float) -> None:
        self._span, self._step, self._sample, self._k = span, step, sorted(sample), k
        self._low = span.low
        self._at = 0
        self._taken = 0
        self._samples = len(sample) / 16  # the weight of the first guess
        self._rows = self._samples * max(expected / len(sample), 1.0)
        self.done = False

    def next_piece(self) -> tuple[Span, float]:
        """The piece, and the number of rows expected in it."""
        weight = max(self._rows / self._samples, 1.0)
        sample, start = self._sample, self._at
        left = len(sample) - start
        share = self._share(weight)
        pieces = max(-(-left // share), 1 if start else 2)
        end = start + min(share, -(-left // pieces) if pieces <= 3 else share)
        if not start:
            end = min(end, len(sample) - 1)  # or the piece would be the whole span again
        if end < len(sample):
            end = bisect_left(sample, sample[end], start)  # equal values cannot be parted
        high = sample[end - 1] if start < end < len(sample) else self._span.high
        if end == start and left:
            # One value is more than a piece's share. It gets a piece of its own, so that another field can split it.
            high = value = sample[start]
            end = bisect_right(sample, value)
            is_last = value == self._span.high or (end == len(sample) and not start)
            if is_last and (self._low is None or self._low < value):
                high, end = value - self._step, start
        piece = Span(self._low, high)
        self.done = high == self._span.high
        self._low = None if high is None else high + self._step
        self._taken, self._at = end - start, end
        return piece, self._taken * weight

    def found(self, rows: int) -> None:
        """Tells the size of the last piece. Older pieces fade, as the sample may be denser in some parts."""
        if self._taken:
            fade = max(0.3, 1 - self._taken / len(self._sample))
            self._rows = self._rows * fade + rows
            self._samples = self._samples * fade + self._taken

    def _share(self, weight: float) -> int:
        """How many sample rows a piece should hold."""
        share, fewest = FILL * self._k / weight, max(2.0, FEWEST_SAMPLES * self._k)
        return max(1, int(share if share >= fewest or weight < 4 else max(fewest, GROUP * self._k / weight)))


def halves(span: Span, step: Decimal, limits: Span) -> tuple[Span, Span]:
    """Cuts a span of which no values can be seen. An open end is approached in growing strides."""
    low = limits.low if span.low is None else span.low
    high = limits.high if span.high is None else span.high
    if low is not None and high is not None:
        middle = low + (high - low) / 2 // step * step
    elif low is not None:
        middle = low + max(abs(low) * 3, Decimal(100))
    else:
        middle = -step if high is None or high >= 0 else high * 4 - 100
    return Span(span.low, middle), Span(middle + step, span.high)
