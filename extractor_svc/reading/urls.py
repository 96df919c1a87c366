"""URLs from elsewhere than a log, in the spelling that records have."""

import io

import polars as pl

from extractor_svc.hosts import HostTable
from extractor_svc.kernel import memory as m
from extractor_svc.reading.feed import Full
from extractor_svc.reading.plans import Format
from extractor_svc.reading.sieve import Sieve

# The separator is a byte that UTF-8 never holds.
_URL_A_LINE = Format(m.DELIMITED, ((0,),) + ((),) * (m.COLUMNS - 1), separator=0xFF, fields=1)


def as_lines(texts: pl.Series, lines: io.BytesIO) -> None:
    """Writes exactly one line for each text, as the kernel counts on."""
    texts = texts.cast(pl.String)
    if texts.str.contains("\n", literal=True).any():
        texts = texts.str.replace_all("\n", " ", literal=True)
    texts.to_frame().write_csv(lines, include_header=False, quote_style="never")


def read_urls(urls: pl.Series, hosts: HostTable, keep_all: bool = False) -> pl.DataFrame:
    """`row`, `code` and `url` of those whose host is known, or with `keep_all` of those that have a host."""
    lines, found = io.BytesIO(), []
    as_lines(urls, lines)
    lines.seek(0)
    sieve = Sieve(hosts, m.KEEP_ANY_HOST if keep_all else m.KEEP_KNOWN_HOSTS)
    sieve.use(_URL_A_LINE)
    for signal in sieve.sift(lines):
        if isinstance(signal, Full):
            found.append(sieve.take(lasting=True))
    records = pl.concat([*found, sieve.take()])
    return records.select((pl.col("line") - 1).cast(pl.UInt32).alias("row"), "code", "url")
