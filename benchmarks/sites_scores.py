"""Scores the starter categories and the visit rules on hosts and page loads that others recorded."""

import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from aislemap.formats.domain_search import sites_of
from aislemap.ports.sites import Sites
from extractor_svc.visits import Visits

# The roots of Chrome's Topics under which a starter category is right.
_AGREES_WITH = {
    "Shopping": "Shopping",
    "Apparel": "Shopping",
    "Gifts & Flowers": "Shopping",
    "Office Supplies": "Shopping|Business",
    "Baby & Toddler": "Shopping|People",
    "Toys & Games": "Shopping|Games|Hobbies",
    "Hobbies": "Hobbies|Arts",
    "Beauty": "Beauty",
    "Sports & Outdoors": "Sports|Hobbies|Beauty & Fitness/Fitness|Shopping/Apparel|Autos & Vehicles/Bicycles",
    "Home & Garden": "Home",
    "Electronics": "Computers|Internet",
    "Internet & Phone Plans": "Internet",
    "Books & Media": "Books|Arts",
    "Tickets & Cinema": "Arts",
    "Pet Supplies": "Pets",
    "Food & Drink": "Food",
    "Vehicles": "Autos",
    "Travel": "Travel",
    "Real Estate": "Real Estate",
    "Finance": "Finance",
}


def categorised_hosts(sites: Sites, data: Path) -> pl.DataFrame:
    """Each host that Google labelled: its `category`, its `source`, whether that is `right`, and `shop`."""
    hosts = pl.read_csv(data / "hosts/host-topics.tsv.gz", separator="\t", quote_char=None)
    found = sites.look_up(hosts["host"].to_list())
    hosts = hosts.with_columns(
        category=pl.Series([site.category for site in found]), source=pl.Series([site.source for site in found])
    )
    roots = pl.col("category").str.split(" > ").list.first().replace_strict(_AGREES_WITH, default=None)
    right = pl.col("topics").str.contains(r"(?:^|\|)/(?:" + roots + ")")
    return hosts.with_columns(shop=pl.col("topics").str.contains("/Shopping"), right=right)


def judged_page_loads(visits: Visits, data: Path, with_own_connection: bool) -> pl.DataFrame:
    """Plays each page load ten minutes after the last, its hosts within three seconds. `own` marks the visited site."""
    loads = pl.read_csv(data / "hosts/page-loads.tsv.gz", separator="\t", quote_char=None).fill_null("")
    chance, rows = random.Random(0), []
    for load, (visited, _, embedded) in enumerate(loads.iter_rows()):
        delays = [(0.0, visited)] * with_own_connection + [(chance.uniform(0.05, 3), host) for host in embedded.split()]
        opened = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=10 * load)
        rows += [(load, visited, load % 20, opened + timedelta(seconds=delay), host) for delay, host in delays]
    records = pl.DataFrame(rows, ["load", "visited", "subscriber", "start", "url"], orient="row")
    judged = records.hstack(visits.judge(records).table())
    return judged.with_columns(own=sites_of(judged["host"]) == sites_of(judged["visited"]))
