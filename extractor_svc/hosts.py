"""The domains that matter, in the form that the kernel looks up."""

import io

import numpy as np
import polars as pl

from extractor_svc.kernel import memory as m
from extractor_svc.kernel.memory import NO_HOST
from extractor_svc.scanning import KERNEL

__all__ = ["NO_HOST", "HostTable", "as_lines"]


class HostTable:
    """Gives a host the position of the longest of these distinct, lower-case domains that it is or lies under."""

    def __init__(self, domains: pl.Series) -> None:
        self.domains = domains
        self.slots = 1 << (2 * len(domains)).bit_length()
        self.table = np.full((self.slots, 2), NO_HOST, np.int64)
        self.endings = np.zeros(1 << m.FILTER_BITS, np.uint8)
        self._call("index_domains", domains)

    def codes(self, urls: pl.Series) -> np.ndarray:
        """For hosts or URLs; NO_HOST where no domain covers one."""
        codes = np.empty(len(urls), np.int64)
        self._call("look_up_hosts", urls, codes)
        return codes

    def _call(self, function: str, texts: pl.Series, *results: np.ndarray) -> None:
        lines = io.BytesIO()
        lines.write(bytes(m.PADDING))
        as_lines(texts, lines)
        state = np.zeros(m.STATE_SLOTS, np.int64)
        state[[m.AT, m.UNTIL, m.HOST_SLOTS]] = m.PADDING, lines.tell(), self.slots
        lines.write(bytes(m.PADDING))
        data = np.frombuffer(lines.getbuffer(), np.uint8)
        KERNEL.bound(function, data, state, self.table, self.endings, *results)()


def as_lines(texts: pl.Series, lines: io.BytesIO) -> None:
    """Writes exactly one line for each text, as the kernel counts on."""
    texts = texts.cast(pl.String)
    if texts.str.contains("\n", literal=True).any():
        texts = texts.str.replace_all("\n", " ", literal=True)
    texts.to_frame().write_csv(lines, include_header=False, quote_style="never")
