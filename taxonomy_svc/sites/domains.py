"""The stored category of each domain. The standard label is looked up when read, so it follows the tree's changes."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

import polars as pl

from aislemap.errors import LimitError
from aislemap.ports.sites import Imported
from aislemap.storage import filesystem
from aislemap.storage.parquet import scan_parquet, write_parquet

FORMAT = 1
MAX_DOMAINS = 20_000_000
_SCHEMA = pl.Schema({"domain": pl.String(), "category": pl.String(), "source": pl.String()})
_DOMAIN = r"^(?:[a-z0-9_-]{1,63}\.)+[a-z0-9-]{1,63}$"


def domains_of(names: pl.Series) -> pl.Series:
    """The domain of each host or URL, as logs write it, without `www.`; null where there is none."""
    domains = names.str.strip_chars().str.to_lowercase()
    odd = (~domains.str.contains(_DOMAIN)).arg_true()
    hosts = domains.gather(odd).str.extract(r"^(?:[a-z]*:?//)?(?:\*?\.)?([^/:?#\s]+?)\.?(?::\d+)?(?:[/?#]|$)")
    hosts = pl.Series([host if not host or host.isascii() else _punycode(host) for host in hosts], dtype=pl.String)
    domains = domains.scatter(odd, hosts.set(~hosts.str.contains(_DOMAIN).fill_null(False), None))
    bare = domains.str.strip_prefix("www.")
    return bare.zip_with(bare.str.contains(".", literal=True).fill_null(True), domains)


def without_subdomains_of(rows: pl.DataFrame, categories: list[str]) -> pl.DataFrame:
    """Drops the rows of other categories that lie under a domain of these, which then covers them."""
    if not categories:
        return rows
    chosen = pl.col("category").is_in(categories)
    covering = rows.filter(chosen).select(parent="domain")
    under, covered = rows.filter(~chosen).select("domain", parent="domain"), []
    while (under := under.filter(pl.col("parent").str.count_matches(".", literal=True) > 1)).height:
        under = under.with_columns(parent=pl.col("parent").str.splitn(".", 2).struct[1])
        covered.append(under.join(covering, "parent")["domain"])
    return rows.filter(~pl.col("domain").is_in(pl.concat(covered).implode())) if any(map(len, covered)) else rows


def _punycode(host: str) -> str | None:
    try:
        return host.encode("idna").decode()
    except UnicodeError:
        return None


class DomainStore:
    def __init__(self, folder: Path, is_sensitive: Callable[[str], bool]) -> None:
        self._path, self._lock = folder / "domains.parquet", folder / "domains.lock"
        self._is_sensitive = is_sensitive
        self._cached: tuple[object, pl.DataFrame] = (None, pl.DataFrame(schema=_SCHEMA))

    def read(self) -> pl.DataFrame:
        """In the order of the domains."""
        if self._path.exists():
            status = self._path.stat()
            if (stamp := (status.st_ino, status.st_mtime_ns)) != self._cached[0]:
                self._cached = stamp, scan_parquet(self._path, FORMAT).collect()
        return self._cached[1]

    def find(self, domains: Sequence[str]) -> pl.DataFrame:
        stored = self.read()
        places = stored["domain"].search_sorted(pl.Series(domains, dtype=pl.String)).unique()
        return stored[places.filter(places < stored.height)].filter(pl.col("domain").is_in(list(domains)))

    def add(self, rows: pl.DataFrame, source: Literal["list", "page"]) -> Imported:
        """A sensitive category outranks any other; then a list outranks a page; then the later row wins."""
        with filesystem.locked(self._lock):
            stored = self.read()
            offered = pl.concat([stored, rows.select("domain", "category", source=pl.lit(source))])
            sensitive = [category for category in offered["category"].unique() if self._is_sensitive(category)]
            rank = 2 * pl.col("category").is_in(sensitive).cast(pl.Int8) + (pl.col("source") == "list")
            merged = offered.sort("domain", rank, maintain_order=True).filter(
                pl.col("domain").ne_missing(pl.col("domain").shift(-1))
            )
            if merged.height > MAX_DOMAINS:
                raise LimitError(f"that would make {merged.height:,} domains; the limit is {MAX_DOMAINS:,}")
            if not merged.equals(stored):
                write_parquet(self._path, merged, FORMAT)
        added = merged.height - stored.height
        changed = stored.join(merged, on=["domain", "category"], how="anti").height
        return Imported(added, changed, rows["domain"].n_unique() - added - changed)

    def remove(self, domains: Sequence[str], category: str) -> int:
        with filesystem.locked(self._lock):
            stored = self.read()
            kept = stored.filter(~pl.col("domain").is_in(list(domains)) & (pl.col("category") != category))
            if kept.height < stored.height:
                write_parquet(self._path, kept, FORMAT)
        return stored.height - kept.height
