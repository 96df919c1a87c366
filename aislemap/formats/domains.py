"""Hosts and the domains that they lie under. The scanning kernel follows the same rules; a test holds it to them."""

import re
from collections.abc import Container, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

DOMAIN = r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*"
# Scheme, user, host, last dot, port. A backslash ends the host, as it does in browsers.
_HOST = r"^\s*(?:(?:[a-z][a-z0-9+.-]*:)?//)?(?:[^/?#\\]*@)?(\[[^\]/]*\]|[^/?#\\@]*?)\.?(?::[0-9]*)?\s*(?:[/?#\\]|$)"


def host_of(url: str) -> str:
    """The host in lower case, of a URL with or without its scheme; empty if it names none."""
    found = re.match(_HOST, url.lower())
    return found[1] if found else ""


def hosts_of(urls: "pl.Series") -> "pl.Series":
    return urls.str.to_lowercase().str.extract(_HOST).fill_null("")


def parent_domains(host: str) -> Iterator[str]:
    """The host, then each domain above it."""
    while host:
        yield host
        host = host.partition(".")[2]


def domain_among(host: str, domains: Container[str]) -> str:
    """The longest of the domains that the host is or lies under; empty if there is none."""
    return next((domain for domain in parent_domains(host) if domain in domains), "")


def is_under(host: str, domains: Container[str]) -> bool:
    return bool(domain_among(host, domains))
