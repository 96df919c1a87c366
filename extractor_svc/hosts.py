"""The domains that matter, in the form that the kernel looks up."""

from array import array
from collections.abc import Sequence

from extractor_svc.kernel import memory as m
from extractor_svc.kernel.memory import NO_HOST
from extractor_svc.scanning import KERNEL

__all__ = ["NO_HOST", "HostTable"]


class HostTable:
    """Gives a host the position of the longest of these distinct, lower-case domains that it is or lies under."""

    def __init__(self, domains: Sequence[str] = ()) -> None:
        self.domains = domains
        self.slots = 1 << (2 * len(domains)).bit_length()
        self.table = array("q", [NO_HOST]) * (2 * self.slots)
        self.endings = bytearray(1 << m.FILTER_BITS)
        lines, state = "".join(f"{domain}\n" for domain in domains).encode(), array("q", [0] * m.STATE_SLOTS)
        state[m.AT], state[m.UNTIL], state[m.HOST_SLOTS] = m.PADDING, m.PADDING + len(lines), self.slots
        padded = bytearray(m.PADDING) + lines + bytes(m.PADDING)
        KERNEL.bound("index_domains", padded, state, self.table, self.endings)()
