"""How fast each host is asked. Scrapy's slots cannot hold back what is already queued, as Retry-After demands."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC
from email.utils import parsedate_to_datetime

from aislemap.ports.crawler import State
from crawler_svc.fetching.trouble import HaltError

SLOW_DOWN = (429, 503)
_LONGEST_DELAY = 60.0


def seconds_to_wait(retry_after: str, now: float) -> float | None:
    """Retry-After is a number of seconds or a date."""
    text = retry_after.strip()
    if text.replace(".", "", 1).isdecimal():
        return min(float(text), 1e9)
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return max(0.0, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - now)


class Pace:
    """Of one host."""

    def __init__(self, host: str, delay: float, at_once: int, max_wait: float) -> None:
        self.delay = delay
        self._host = host
        self._max_wait = max_wait
        self._slots = asyncio.Semaphore(at_once)
        self._queue = asyncio.Lock()
        self._started = float("-inf")
        self._paused_until = 0.0
        self._penalty = 0.0
        self._strikes = 0

    @asynccontextmanager
    async def turn(self, spaced: bool = True) -> AsyncIterator[None]:
        async with self._slots:
            async with self._queue:
                # An answer that comes while we wait may put the time back.
                while (wait := self._due(spaced) - time.monotonic()) > 0:
                    if wait > self._max_wait and wait > self._penalty:
                        reason = f"{self._host} asks the crawler to wait {wait:.0f} s, which is more than max_wait"
                        raise HaltError(State.BLOCKED, reason, until=time.time() + wait)
                    await asyncio.sleep(wait)
                if spaced:
                    self._started = time.monotonic()
            yield

    def answered(self, status: int, retry_after: str) -> None:
        if status not in SLOW_DOWN:
            self._strikes = 0
            self._penalty = self._penalty * 0.8 if self._penalty > 0.005 else 0.0
            return
        asked = seconds_to_wait(retry_after, time.time())
        wait = min(2.0**self._strikes, _LONGEST_DELAY, self._max_wait) if asked is None else asked
        self._paused_until = max(self._paused_until, time.monotonic() + wait)
        self._penalty = min(max(2 * self._penalty, self.delay, 0.05), _LONGEST_DELAY)
        self._strikes = min(self._strikes + 1, 10)

    def _due(self, spaced: bool) -> float:
        return max(self._paused_until, self._started + self.delay + self._penalty if spaced else 0.0)
