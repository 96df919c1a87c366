"""Joins the public lists in DATA/hosts with the model-labelled hosts beside this file."""

import sys
import tomllib
from pathlib import Path
from typing import Any

import polars as pl

from aislemap.formats.domain_search import sites_of
from aislemap.formats.hosts import covering_domain, hosts_of
from aislemap.privacy.sensitive_hosts import HOSTS_FILE, HOSTS_FORMAT
from aislemap.sites.directory import STARTER_FILE, STARTER_FORMAT

_HERE = Path(__file__).parent
_KINDS: dict[str, Any] = tomllib.loads((_HERE / "kinds.toml").read_text())
_OWN: dict[str, Any] = tomllib.loads((_HERE / "hosts.toml").read_text())


def build(folder: Path) -> None:
    brands, v2fly = _read(folder / "brand-sites.tsv.gz", "host"), _read(folder / "v2fly.tsv.gz", "domain")
    third_parties = {
        *_read(folder / "third-parties.tsv.gz", "domain")["domain"],
        *v2fly.filter(_has("categories", _KINDS["third_party"]["lists"]))["domain"],
        *v2fly.filter(sites_of(v2fly["domain"]).str.contains(_KINDS["third_party"]["names"]))["domain"],
    }
    own_third_parties = set(_spelled_out(_OWN["third_party"]))
    own = {host: category for category, hosts in _OWN["categories"].items() for host in _spelled_out(hosts)}

    categories: dict[str, str] = {}
    for category, tags in reversed(_KINDS["tags"].items()):
        categories |= dict.fromkeys(brands.filter(_has("osm_types", tags))["domain"], category)
    # Some brands give a page on a platform as their site.
    categories = {host: each for host, each in categories.items() if not covering_domain(host, own_third_parties)} | own

    topics: dict[str, str] = {}
    specialists = brands.filter(~_has("osm_types", _KINDS["general"]["tags"]))
    for topic, tags in _KINDS["sensitive_tags"].items():
        topics |= dict.fromkeys(specialists.filter(_has("osm_types", tags))["domain"], topic)
    blocked = _read(folder / "sensitive-mit.tsv.gz", "domain")
    for topic, names in _KINDS["sensitive_lists"].items():
        listed = [v2fly.filter(_has("categories", names)), blocked.filter(_has("category", names))]
        topics |= dict.fromkeys(pl.concat(each["domain"] for each in listed), topic)
    topics = {host: topic for host, topic in topics.items() if host not in own and host not in own_third_parties}
    topics |= {host: topic for topic, hosts in _OWN["sensitive"].items() for host in _spelled_out(hosts)}

    third_parties = (third_parties - own.keys()) | own_third_parties
    sites = [
        (host, categories.get(host), host in third_parties)
        for host in sorted(categories.keys() | third_parties)
        if not covering_domain(host, topics)
    ]
    outermost = sorted(row for row in topics.items() if not covering_domain(row[0].partition(".")[2], topics))
    starter = {"domain": pl.String(), "category": pl.Enum(sorted({*categories.values()})), "third_party": pl.Boolean()}
    _write(STARTER_FILE, pl.DataFrame(sites, starter, orient="row"), STARTER_FORMAT)
    sensitive = {"domain": pl.String(), "topic": pl.Enum(sorted({*topics.values()}))}
    _write(HOSTS_FILE, pl.DataFrame(outermost, sensitive, orient="row"), HOSTS_FORMAT)


def _read(path: Path, column: str) -> pl.DataFrame:
    rows = pl.read_csv(path, separator="\t", quote_char=None, infer_schema=False)
    domains = hosts_of(rows[column].str.strip_prefix("*.")).str.replace(r"^www\d?\.(.+\..+)", "$1")
    return rows.with_columns(domain=domains).filter(pl.col("domain").str.contains(r"\.[a-z][a-z0-9-]+$"))


def _has(column: str, kinds: str) -> pl.Expr:
    named = pl.col(column).fill_null("").str.replace_all("shop/", "").str.split("|")
    return named.list.eval(pl.element().is_in(kinds.split())).list.any()


def _spelled_out(hosts: str) -> list[str]:
    return [
        host.replace("*", ending)
        for host in hosts.split()
        for ending in (_OWN["endings"].split() if "*" in host else [""])
    ]


def _write(path: Path, rows: pl.DataFrame, format_version: int) -> None:
    rows.write_parquet(path, compression_level=19, metadata={"aislemap.format": str(format_version)})
    print(f"{path}: {rows.height:,} domains")


if __name__ == "__main__":
    build(Path(sys.argv[1]) / "hosts")
