"""Finds many hosts among many domains at once. A binary search needs no index, so a list is ready once it is read."""

import polars as pl

_SITE = r"(?:^|\.)([^.]+\.(?:(?:com?|org|net|ac|edu|gov|gob|go|or|ne|biz)\.[a-z]{2}|[^.]+))$"


class Lineages:
    """Each host with the domains above it."""

    def __init__(self, hosts: pl.Series) -> None:
        self._count = len(hosts)
        levels = [hosts.to_frame("domain").with_row_index("host").drop_nulls()]
        while levels[-1].height:
            levels.append(levels[-1].with_columns(domain=pl.col("domain").str.splitn(".", 2).struct[1]).drop_nulls())
        self._rows = pl.concat(levels)
        self._distinct = self._rows["domain"].unique()

    def longest_among(self, domains: pl.Series) -> pl.Series:
        """For each host, the position of the longest of these sorted domains that it is or lies under, or null."""
        positions = pl.repeat(None, self._count, dtype=pl.UInt32, eager=True)
        if domains.is_empty():
            return positions
        nearest = domains.search_sorted(self._distinct, "left").clip(upper_bound=len(domains) - 1)
        listed = pl.DataFrame({"domain": self._distinct, "position": nearest}).filter(
            domains.gather(nearest) == self._distinct
        )
        longest = self._rows.join(listed, "domain", maintain_order="left").unique("host", keep="first")
        return positions.scatter(longest["host"], longest["position"])


def sites_of(hosts: pl.Series) -> pl.Series:
    """The name that was registered for each host: `shop.example.co.uk` gives `example.co.uk`."""
    return hosts.str.extract(_SITE).fill_null(hosts)
