"""The hosts whose visits are never tied to a person: those that the rules name, and the public lists that ship."""

from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path

import polars as pl

from aislemap.formats.domain_search import Lineages
from aislemap.storage.parquet import scan_parquet

HOSTS_FILE = Path(__file__).with_suffix(".parquet")
"""Sorted `domain`, and its `topic`."""

HOSTS_FORMAT = 1


@cache
def _public_lists() -> pl.DataFrame:
    return scan_parquet(HOSTS_FILE, HOSTS_FORMAT).collect()


class SensitiveHosts:
    def __init__(self, topics: Mapping[str, str], cleared: Collection[str]) -> None:
        """`topics` are by domain. A cleared domain outranks the entries for itself and above it, not those below."""
        entries = sorted({**topics, **dict.fromkeys(cleared, "")}.items())
        self._named = pl.DataFrame(entries, {"domain": pl.String, "topic": pl.String}, orient="row")

    def covering(self, lineages: Lineages) -> pl.DataFrame:
        """For each host, the `domain` that decides, or null, and its `topic`, or ""."""
        named, public = (
            table.select(pl.all().gather(lineages.longest_among(table["domain"])).cast(pl.String))
            for table in (self._named, _public_lists())
        )
        is_public = public["domain"].str.len_bytes().fill_null(0) > named["domain"].str.len_bytes().fill_null(0)
        chosen = pl.DataFrame([public[name].zip_with(is_public, named[name]) for name in ("domain", "topic")])
        return chosen.with_columns(pl.col("topic").fill_null(""))
