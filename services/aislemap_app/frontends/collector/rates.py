"""Limits on how much one sender may send in a minute."""

import ipaddress
import time
from collections import Counter
from collections.abc import Callable

from starlette.requests import Request

WINDOW_SECONDS = 60


class RateLimit:
    """Senders are forgotten with each window, so memory is bounded and no address is kept."""

    def __init__(self, limit: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._limit, self._clock = limit, clock
        self._start, self._spent = clock(), Counter[str]()

    def admits(self, sender: str, cost: int = 1) -> bool:
        if (now := self._clock()) - self._start >= WINDOW_SECONDS:
            self._start, self._spent = now, Counter()
        if self._spent[sender] + cost > self._limit:
            return False
        self._spent[sender] += cost
        return True


def sender(request: Request, proxies: int) -> str:
    """The visitor's address. Each of the site's proxies appends its peer; what comes before, the visitor wrote."""
    forwarded = [hop.strip() for line in request.headers.getlist("x-forwarded-for") for hop in line.split(",")]
    hop = [*forwarded, request.client.host if request.client else ""][-1 - proxies :][0]
    try:
        address = ipaddress.ip_address(hop)
    except ValueError:
        return "unknown"
    if isinstance(address, ipaddress.IPv6Address):
        # One household holds a whole /64.
        return str(address.ipv4_mapped or address.packed[:8].hex())
    return str(address)
