"""URLs from elsewhere than a log, in the spelling that records have."""

import io

import polars as pl

from extractor_svc.hosts import HostTable
from extractor_svc.kernel import memory as m
from extractor_svc.sieve import Format, Full, Sieve


def read_urls(urls: pl.Series, hosts: HostTable, keep_all: bool = False) -> pl.DataFrame:
    """`row`, `code` and `url` of those whose host is known."""
    text = urls.fill_null("").str.replace_all("[\n\0]", " ").str.join("\n").item().encode()
    sieve = Sieve(hosts, keep_all)
    sieve.use(Format(m.DELIMITED, separator=0, fields=1, columns=[0] + [None] * (m.COLUMNS - 1)))
    columns = (pl.col("line") - 1).cast(pl.UInt32).alias("row"), "code", pl.col("url") + ""
    found = [sieve.take().select(columns) for signal in sieve.sift(io.BytesIO(text)) if isinstance(signal, Full)]
    return pl.concat([*found, sieve.take().select(columns)])
