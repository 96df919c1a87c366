"""URLs from elsewhere than a log, in the spelling that records have."""

import io

import polars as pl

from extractor_svc.hosts import HostTable, as_lines
from extractor_svc.kernel import memory as m
from extractor_svc.reading.plans import Format
from extractor_svc.reading.sieve import Full, Sieve

# The separator is a byte that UTF-8 never holds.
_URL_A_LINE = Format(m.DELIMITED, ((0,),) + ((),) * (m.COLUMNS - 1), separator=0xFF, fields=1)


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
