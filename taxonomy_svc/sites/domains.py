"""The stored category of each domain. The standard label is looked up when read, so it follows the tree's changes."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Literal

import polars as pl

from aislemap.errors import LimitError
from aislemap.formats.domain_search import Lineages
from aislemap.formats.hosts import hosts_of, parent_domains
from aislemap.ports.sites import Imported
from aislemap.privacy.sensitive import current_sensitivity
from aislemap.settings import Settings
from aislemap.storage.database import open_database
from aislemap.storage.locks import Locks
from aislemap.storage.parquet import scan_parquet, write_parquet
from aislemap.storage.published import Published
from taxonomy_svc.sites import first_release

FORMAT = 1
MAX_DOMAINS = 20_000_000
_FILE_NAME = "domains.parquet"
_SCHEMA = pl.Schema({"domain": pl.String(), "category": pl.String(), "source": pl.String()})
_DOMAIN = r"^(?:[a-z0-9_-]{1,63}\.)+[a-z0-9-]{1,63}$"


def domains_of(names: pl.Series) -> pl.Series:
    """The domain of each host or URL, as logs write it, without `www.`; null where there is none."""
    domains = names.str.strip_chars().str.to_lowercase()
    odd = (~domains.str.contains(_DOMAIN)).arg_true()
    hosts = hosts_of(domains.gather(odd).str.replace(r"(^|//)\*?\.", "$1"))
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


class DomainStore:
    def __init__(self, settings: Settings) -> None:
        self._published, self._locks = Published(settings, "site-domains"), Locks(settings)
        self._settings = settings
        open_database(settings, first_release.SCHEMA)
        self._cached: tuple[str | None, pl.DataFrame] = (None, pl.DataFrame(schema=_SCHEMA))

    def read(self) -> pl.DataFrame:
        """In the order of the domains."""
        if self._published.version() != self._cached[0] and (folder := self._published.folder()):
            self._cached = folder.name, scan_parquet(folder / _FILE_NAME, FORMAT).collect()
        return self._cached[1]

    def covering(self, hosts: pl.Series) -> pl.DataFrame:
        """The rows of every domain that one of the hosts is or lies under."""
        stored = self.read()
        parents = pl.Series([domain for host in hosts for domain in parent_domains(host)], dtype=pl.String)
        return stored[Lineages(parents).longest_among(stored["domain"]).drop_nulls().unique().sort()]

    def add(self, rows: pl.DataFrame, source: Literal["list", "page"]) -> Imported:
        """A sensitive category outranks any other; then a list outranks a page; then the later row wins."""
        with self._locked():
            stored = self.read()
            offered = pl.concat([stored, rows.select("domain", "category", source=pl.lit(source))])
            categories = offered["category"].unique()
            sensitive = categories.filter(
                current_sensitivity(self._settings).topics_of_paths(categories) != ""
            ).to_list()
            rank = 2 * pl.col("category").is_in(sensitive).cast(pl.Int8) + (pl.col("source") == "list")
            merged = offered.sort("domain", rank, maintain_order=True).filter(
                pl.col("domain").ne_missing(pl.col("domain").shift(-1))
            )
            if merged.height > MAX_DOMAINS:
                raise LimitError(f"that would make {merged.height:,} domains; the limit is {MAX_DOMAINS:,}")
            if not merged.equals(stored):
                self._write(merged)
        added = merged.height - stored.height
        changed = stored.join(merged, on=["domain", "category"], how="anti").height
        return Imported(added, changed, rows["domain"].n_unique() - added - changed)

    def remove(self, domains: Sequence[str], category: str) -> int:
        with self._locked():
            stored = self.read()
            kept = stored.filter(~pl.col("domain").is_in(list(domains)) & (pl.col("category") != category))
            if kept.height < stored.height:
                self._write(kept)
        return stored.height - kept.height

    def _locked(self) -> AbstractContextManager[None]:
        return self._locks.held("site domains", "a change to the sites' categories")

    def _write(self, rows: pl.DataFrame) -> None:
        with self._published.publishing() as folder:
            write_parquet(folder / _FILE_NAME, rows, FORMAT)
