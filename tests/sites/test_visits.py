from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.formats.domain_search import Lineages
from aislemap.formats.hosts import covering_domain
from aislemap.privacy.sensitive import current_sensitivity
from aislemap_app.wiring.sites import open_sites
from extractor_svc import revisits
from extractor_svc.revisits import VISIT_GAP
from extractor_svc.unknown_hosts import UnknownHosts, merged
from extractor_svc.visits import Visits

NOON = datetime(2027, 1, 1, 12, tzinfo=UTC)


def records(*rows):
    """(second, url), and optionally the subscriber and the bytes."""
    full = [(*row, *("ann", None)[len(row) - 2 :]) for row in rows]
    schema = {"start": pl.Datetime("us", "UTC"), "url": pl.String, "subscriber": pl.String, "bytes": pl.Int64}
    return pl.DataFrame([(NOON + timedelta(seconds=second), *rest) for second, *rest in full], schema, orient="row")


@pytest.fixture
def visits(settings):
    return Visits(open_sites(settings), current_sensitivity(settings))


def visited(visits, *rows):
    return visits.judge(records(*rows)).table().filter(fate="visit")["domain"].to_list()


def test_each_kind_of_host_has_its_fate(visits):
    fates = {
        "www.zalando.de": "visit",
        "item.jd.com": "visit",
        "www.ikea.com/de/de/p/billy": "visit",
        "www.smiths-shoes.example": "visit",
        "www.ikea.com/app.js?v=2": "background",
        "img01.zalando.de": "background",
        "www.google-analytics.com": "background",
        "www.youtube.com": "background",
        "192.0.2.7": "background",
        "www.xvideos.com": "sensitive",
        "yao.jd.com": "sensitive",
        "www.boots.com": "sensitive",
        "stadt-apotheke.example": "sensitive",
        "sexy-shoes.example": "sensitive",
        "www.essex.example": "unknown",
    }
    judged = visits.judge(records(*((60 * at, url) for at, url in enumerate(fates)))).table()
    assert dict(zip(fates, judged["fate"], strict=True)) == fates
    assert judged.select("domain", "label").row(3) == ("smiths-shoes.example", "Apparel > Shoes")
    assert visits.judge(records()).table().is_empty()


def test_a_page_load_is_one_visit_even_without_its_own_connection(visits):
    embedded = [
        (0.2, "fonts.gstatic.com"),
        (0.3, "www.googletagmanager.com"),
        (0.5, "www.etsy.com"),
        (2, "x1.ebay.com"),
    ]
    assert visited(visits, (0, "www.nike.com"), *embedded) == ["nike.com"]
    assert visited(visits, *embedded) == []
    assert visited(visits, (0, "www.nike.com"), *embedded, (0.4, "www.etsy.com", "bob")) == ["nike.com", "etsy.com"]


def test_quick_browsing_and_stray_chatter_lose_no_visit(visits):
    assert visited(visits, (0, "www.nike.com"), (0, "www.etsy.com"), (1, "ikea.com")) == [
        "nike.com",
        "etsy.com",
        "ikea.com",
    ]
    assert visited(visits, (0, "mtalk.google.com"), (0.5, "www.nike.com")) == ["nike.com"]


def test_a_tiny_exchange_is_no_visit(visits):
    assert visited(visits, (0, "www.nike.com", "ann", 300), (60, "www.etsy.com", "ann", 40_000)) == ["etsy.com"]


def test_the_users_entries_win_but_over_no_sensitive_list(settings):
    sites = open_sites(settings)
    sites.import_domains({"nike.com": "Running", "etsy.com": "none", "youtube.com": "Video", "boots.com": "Beauty"})
    visits = Visits(sites, current_sensitivity(settings))
    rows = (0, "www.nike.com"), (1, "www.youtube.com"), (60, "etsy.com"), (120, "www.youtube.com"), (180, "boots.com")
    judged = visits.judge(records(*rows)).table()
    assert judged["fate"].to_list() == ["visit", "background", "background", "visit", "sensitive"]
    assert judged.filter(fate="visit")["label"].to_list() == ["Running", "Video"]


def events(*rows):
    """(second, store, kind), of one subscriber."""
    kinds = pl.Series([kind for _, _, kind in rows], dtype=pl.String)
    return records(*(row[:2] for row in rows)).select("subscriber", "start", store="url", kind=kinds)


def repeats(new, stored, store_of_domain):
    columns = revisits.visit_columns(store_of_domain)
    rows = pl.concat([stored.select(columns).with_columns(shown=True), new.select(columns)])
    return pl.Series(revisits.repeats(rows)[stored.height :])


def test_one_visit_in_several_logs_and_runs_counts_once():
    seen = events((0.05, "a.com", "site"), (0, "a.com", "site"), (1, "b.com", "site"), (4000, "a.com", "site"))
    assert repeats(seen, events(), {}).to_list() == [True, False, False, False]
    assert repeats(seen, events((-600, "a.com", "site")), {}).to_list() == [True, True, False, False]
    with_item = events((0, "jd.com", "site"), (0.1, "jd", "view"), (0.2, "jd", "view"))
    assert repeats(with_item, events(), {"jd.com": "jd"}).to_list() == [True, False, False]


def test_a_steady_beat_is_an_app_and_uneven_browsing_is_a_visit():
    assert repeats(events(*((300 * beat, "a.com", "site") for beat in range(24))), events(), {}).all()
    assert (~repeats(events(*((9 * beat**2, "a.com", "site") for beat in range(24))), events(), {})).sum() == 1


@given(st.lists(st.tuples(st.integers(0, 10_000), st.sampled_from(["a.com", "b.com"])), max_size=6, unique=True))
def test_a_visit_opens_after_each_silence_in_any_order(rows):
    gap = VISIT_GAP.total_seconds()
    expected = [any(site == other and 0 < second - before <= gap for before, other in rows) for second, site in rows]
    assert repeats(events(*((*row, "site") for row in rows)), events(), {}).to_list() == expected


_HOSTS = st.lists(st.lists(st.sampled_from("abc"), min_size=1, max_size=4).map(".".join))


@given(_HOSTS, _HOSTS)
def test_many_hosts_find_the_domains_that_each_finds_alone(hosts, domains):
    listed = pl.Series(sorted(set(domains)), dtype=pl.String)
    found = listed.gather(Lineages(pl.Series(hosts, dtype=pl.String)).longest_among(listed))
    assert found.fill_null("").to_list() == [covering_domain(host, domains) for host in hosts]


def test_a_crowd_adds_up_over_shards_and_a_few_regulars_do_not():
    def shard(number):
        rows = [(0, "www.busy.example", f"person {number} {each}") for each in range(4)]
        batch = records(*rows, *((60, "quiet.example", f"regular {each}") for each in range(4)))
        unknown = UnknownHosts()
        unknown.add(batch.select(host="url", who=pl.col("subscriber").hash()))
        return unknown.tallies()

    totals = [(each.host, each.records, each.subscribers) for each in merged(*map(shard, range(3)))]
    assert totals == [("busy.example", 12, 12), ("quiet.example", 12, 4)]
