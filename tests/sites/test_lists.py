import gzip

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.errors import BadInputError
from aislemap.settings import Settings
from taxonomy_svc.sites.domains import DomainStore, domains_of
from taxonomy_svc.sites.lists import read_lists


def rows(path, category=""):
    return sorted(row for each in read_lists(path, category) for row in each.rows.rows())


def test_the_usual_forms_of_a_list_are_read(tmp_path):
    lines = [
        "\ufeff# a comment, domain",
        "[Adblock Plus 2.0]",
        "! another",
        "  A.Example.  # trailing",
        "",
        "127.0.0.1 localhost",
        "::1 ip6-localhost",
        "0.0.0.0\tb.example www.c.example",
        "||d.example^",
        "*.e.example",
        ".f.example",
        "https://g.example:8443/",
        "bücher.example",
        "forum.example/one/page",
        "not a domain",
        "com",
    ]
    (tmp_path / "list.txt").write_bytes("\r\n".join(lines).encode())
    [found] = read_lists(tmp_path / "list.txt", "News")
    assert sorted(found.rows["domain"]) == [*(f"{name}.example" for name in "abcdefg"), "xn--bcher-kva.example"]
    assert found.skipped == [14, 15, 16]


def test_a_folder_names_its_categories(tmp_path):
    (tmp_path / "gambling").mkdir()
    (tmp_path / "gambling" / "domains").write_text("a.example\n")
    (tmp_path / "gambling" / "usage").write_text("black\n")
    (tmp_path / "news.txt.gz").write_bytes(gzip.compress(b"b.example\n"))
    (tmp_path / "README.txt").write_text("About these lists\n")
    assert rows(tmp_path) == [("a.example", "gambling"), ("b.example", "news")]
    assert rows(tmp_path / "gambling" / "domains") == [("a.example", "gambling")]


def test_a_table_gives_each_domain_its_category(tmp_path):
    (tmp_path / "sites.csv").write_text("Domain;Category\na.example;News\nb.example;Sports > Golf\n")
    assert rows(tmp_path / "sites.csv") == [("a.example", "News"), ("b.example", "Sports > Golf")]


@pytest.mark.parametrize(
    ("text", "category", "cause"), [("a.example", "", "--category"), ("some prose", "x", "line 1")]
)
def test_an_unusable_list_is_refused(tmp_path, text, category, cause):
    (tmp_path / "list.txt").write_text(text)
    with pytest.raises(BadInputError, match=cause):
        rows(tmp_path / "list.txt", category)


@given(st.lists(st.text() | st.from_regex(r"(www\.)?[a-zü.]{1,8}", fullmatch=True)))
def test_domains_are_lower_case_ascii_or_null(names):
    domains = domains_of(pl.Series(names, dtype=pl.String))
    assert len(domains) == len(names)
    assert all(domain.isascii() and domain == domain.lower() and "." in domain for domain in domains.drop_nulls())


OFFERS = st.tuples(st.sampled_from("abc"), st.sampled_from(["news", "golf", "debt"]), st.sampled_from(["list", "page"]))


@given(st.lists(OFFERS, max_size=6))
def test_sensitive_outranks_listed_which_outranks_later(tmp_path_factory, offers):
    store = DomainStore(Settings(tmp_path_factory.mktemp("home"), {}))
    for domain, category, source in offers:
        store.add(pl.DataFrame({"domain": [domain], "category": [category]}), source)
    ranked = sorted(offers, key=lambda offer: (offer[1] == "debt", offer[2] == "list"))
    assert dict(store.read().select("domain", "category").rows()) == {name: category for name, category, _ in ranked}
