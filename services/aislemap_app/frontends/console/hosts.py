"""The review of hosts: those with no category, and those that the operator gave one."""

from typing import NamedTuple

import polars as pl

from aislemap.errors import ConflictError
from aislemap.formats.hosts import host_of
from aislemap.ports.sites import NONE, Sites
from aislemap.settings import Section

_UNKNOWN_SEARCHED = 10_000


class Host(NamedTuple):
    host: str
    own: str = ""  # the category that the operator gave it
    label: str = ""
    subscribers: int | None = None  # known only while it has no category
    is_sensitive: bool = False


class HostDecision(Section, frozen=True):
    host: str
    category: str  # empty forgets the operator's entry
    seen: str  # the operator's entry as the curator saw it


def unknown_hosts(sites: Sites, text: str) -> list[Host]:
    return [Host(one.host, subscribers=one.subscribers) for one in sites.unknown(_UNKNOWN_SEARCHED) if text in one.host]


def decided_hosts(sites: Sites, text: str) -> list[Host]:
    words = pl.concat_str("domain", "category", pl.col("label").fill_null(""), separator=" ").str.to_lowercase()
    found = sites.site_labels().filter(words.str.contains(text, literal=True))
    return [Host(*row) for row in found.select("domain", "category", pl.col("label").fill_null("")).iter_rows()]


def one_host(sites: Sites, name: str) -> list[Host]:
    """Any host, such as one that has its category from the starter list."""
    if "." not in (host := host_of(name).removeprefix("www.")):
        return []
    [site] = sites.look_up([host])
    return [Host(host, _own_category(sites, host), site.label or site.category, is_sensitive=site.sensitive)]


def decide(sites: Sites, decision: HostDecision) -> str:
    """Gives the operator's entry as it then stands."""
    if (own := _own_category(sites, decision.host)) != decision.seen:
        now = {"": "has no category of yours", NONE: "is ignored"}.get(own, f"is in {own}")
        raise ConflictError(f"someone has changed {decision.host} since, and it now {now}")
    if category := decision.category.strip().removeprefix("new:").strip():
        sites.import_domains({decision.host: category})
    else:
        sites.remove([decision.host])
    return _own_category(sites, decision.host)


def _own_category(sites: Sites, host: str) -> str:
    return next(iter(sites.site_labels().filter(domain=host)["category"]), "")
