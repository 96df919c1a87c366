"""A URL's host, and the domains that it lies under. The log kernel is tested to agree with this."""

import re
from collections.abc import Container
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

_NAME = r"[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*"
# As in a browser, a backslash ends the authority, and a user name ends at the last @.
_HOST = r"^(?:(?:[a-z][a-z0-9+.-]*:)?//)?(?:[^/?#\\]*@)?(\[[0-9a-f:.]+\]|[^/?#\\:@\s]+?)\.?(?::\d*)?(?:[/?#\\]|$)"


def host_of(url: str) -> str:
    """The host of a URL or of `host[:port][/path]`, in lower-case ASCII; empty where there is none."""
    found = re.match(_HOST, url.strip().lower())
    try:
        host = found[1].encode("idna").decode() if found else ""
    except UnicodeError:
        return ""
    return host if host.startswith("[") or re.fullmatch(_NAME, host) else ""


def hosts_of(urls: "pl.Series") -> "pl.Series":
    """`host_of` for a column, with null where there is none."""
    hosts = urls.clone()
    for read in (_without_url, _one_by_one):
        if len(odd := (~hosts.str.contains(f"^{_NAME}$")).arg_true()):
            hosts = hosts.scatter(odd, read(hosts.gather(odd)))
    return hosts


def _without_url(urls: "pl.Series") -> "pl.Series":
    return urls.str.strip_chars().str.to_lowercase().str.extract(_HOST)


def _one_by_one(hosts: "pl.Series") -> list[str | None]:
    return [host_of(host) or None for host in hosts]


def parent_domains(host: str) -> list[str]:
    """The host itself, then each domain above it."""
    labels = host.split(".")
    return [".".join(labels[start:]) for start in range(len(labels))]


def covering_domain(url: str, domains: Container[str]) -> str:
    """The longest of the domains that the URL's host is or lies under, or an empty text."""
    return next((domain for domain in parent_domains(host_of(url)) if domain in domains), "")
