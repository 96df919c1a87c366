"""Link keys: what a catalogue's link and every URL of the same page have in common.

A page has up to three keys, tried in this order: its path with the query parameter that names the item, its path, and
its slug, which is the same under any collection or language. All start with a slash.
"""

import re
import string
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from urllib.parse import quote, unquote

import msgspec
import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats.hosts import covering_domain, host_of
from aislemap.ports.stores import Store

MAX_KEY_BYTES = 512
MAX_DOMAINS = 100
PRODUCTS = "/products/"
"""Stands for whichever folder a shop keeps its items in."""

PRODUCT_FOLDER = "/(?:products?|produkte?|produits?|productos?|prodott[oi]|produtos?|producten|items?|artikel|d?p)/"
_SHOP_FOLDER = f"{PRODUCT_FOLDER}|/(?:shop|store|boutique|tienda|negozio|loja|winkel|sklep)/"
_EDITORIAL = r"/(?:blogs?|news|pages?|tags?|search|account|wishlist|product-(?:category|tag))/"
_LISTING = r"/(?:collections?|categor(?:y|ies)|c|brands?)/[^/]+$"
_SCRIPT = r"\.(?:php|aspx?|jsp|cfm|cgi|do|action)"
_GENERIC_PAGE = (
    rf"/(?:p|(?:index|default|view|show|shop|store|products?|items?|goods|details?|info|_|-)+)(?:{_SCRIPT}|\.html?)?$"
)
_ROUTE = "route|controller|main_page|dispatch|action"  # these choose the kind of page, in shops with one script for all
_NO_ITEM_PARAMETER = re.compile(
    rf"utm_.*|.*clid|[gw]braid|srsltid|_.*|mc_.*|ref|source|src|campaign.*|aff.*|variant.*|variation.*|attribute.*|colou?r"
    rf"|size|option.*|lang.*|locale|currency|country|{_ROUTE}"
)
_MAX_VARIANTS = 100  # more links than this on one path are not one item's
_MAX_NAMING_PARAMETERS = 3  # on one path, as WooCommerce has both /?p= and /?product=
_SAMPLE_LINKS = 1000
_PLAIN = {f"%{code:02x}": chr(code) for code in range(32, 127) if chr(code) not in "/?#&=%"}


def paths_of(urls: pl.Series) -> pl.Series:
    """The paths of URLs in the form that store rules read, with no last slash."""
    url = pl.first().str.splitn("?", 2).struct[0].str.splitn("/", 2).struct[1]
    return urls.to_frame().select(("/" + url.fill_null("").str.to_lowercase()).str.strip_chars_end("/")).to_series()


def parameter_keys(urls: pl.Series, name: str) -> pl.Series:
    """Null where a URL lacks the parameter."""
    parameter = f"(?i)[?&]{pl.escape_regex(name)}="
    rows = urls.str.contains(parameter).arg_true()
    having = urls.gather(rows).str.to_lowercase()
    route = having.str.extract(f"[?&](?:{_ROUTE})=([^&]*)").str.replace_all("%2f", "/", literal=True).fill_null("")
    keys = paths_of(having) + "/?" + route + f"&{name}=" + having.str.extract(f"{parameter}([^&]+)")
    return urls.clear(len(urls)).scatter(rows, keys)


def slug_keys(paths: pl.Series) -> pl.Series:
    """Null where the last part of a path says too little, or the page is plainly of another kind."""
    paths = paths.str.replace(";.*", "").str.replace(_GENERIC_PAGE, "")
    slug = paths.str.split("/").list.last().str.strip_suffix(".html").str.strip_suffix(".htm")
    in_shop, names_item = (
        pl.col("path").str.contains(_SHOP_FOLDER),
        pl.col("path").str.contains(f"{PRODUCT_FOLDER}[^/]+$"),
    )
    is_telling = pl.col("slug").str.contains("[a-z%]|[0-9]{5}") & ~pl.col("path").str.contains(
        f"{_EDITORIAL}|{_LISTING}"
    )
    key = pl.when(names_item | is_telling).then(
        pl.when(in_shop).then(pl.lit(PRODUCTS)).otherwise(pl.lit("/")) + pl.col("slug")
    )
    return pl.DataFrame({"path": paths, "slug": slug}).select(key).to_series()


def taken_apart(links: pl.Series) -> pl.DataFrame:
    """The slug is null where it is the path itself, and the URL where it has no query."""
    urls = _as_rules_read_them(links)
    paths = paths_of(urls)
    parts = pl.DataFrame({"url": urls, "path": paths, "slug": slug_keys(paths)})
    return parts.select(
        "path",
        authority=pl.col("url").str.splitn("/", 2).struct[0],
        with_query=pl.when(pl.col("url").str.contains("?", literal=True)).then("url"),
        slug=pl.when(pl.col("slug") != pl.col("path")).then("slug"),
    )


def _as_rules_read_them(links: pl.Series) -> pl.Series:
    link = pl.first().str.strip_chars().str.splitn("#", 2).struct[0]
    rooted = pl.when(link.str.contains(r"^(?:(?i:https?:)?/|[^/?]+\.[^/?]+/)")).then(link).otherwise("/" + link)
    urls = links.to_frame().select(rooted.str.replace("^(?i:https?:)?//", "")).to_series()
    if len(foreign := urls.str.contains("[^ -~]").arg_true()):
        urls.scatter(foreign, [quote(url, string.punctuation) for url in urls.gather(foreign)])
    return urls.str.replace_many(_PLAIN, ascii_case_insensitive=True)


def with_domains(store: Store, authorities: Iterable[str]) -> Store:
    domains = list(store.domains)
    hosts = {host_of(unquote(authority)).removeprefix("www."): authority for authority in authorities if authority}
    if "" in hosts:
        raise BadInputError(f"a link of the store {store.name} starts with {hosts[''][:80]!r}, which is no host")
    for host in sorted(hosts, key=lambda host: (len(host), host)):
        if not covering_domain(host, domains):
            domains.append(host)
        if len(domains) > MAX_DOMAINS:
            raise BadInputError(f"the links of {store.name} lead to over {MAX_DOMAINS} domains: are they one store's?")
    if not domains:
        raise BadInputError(f"no link names the host of {store.name}: give the store as a host, such as shop.example")
    return msgspec.structs.replace(store, domains=domains)


class NamingParameters:
    """Learns the query parameters that name items, from `path`, `with_query` and `category` of one store's links."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        self._of_crowded: dict[str, list[str]] = {}  # by path

    def split_crowded(self, urls: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The links on paths that are seen to be no one item's, which need not wait for the rest; and the others."""
        for path in urls.filter(pl.len().over("path") > _MAX_VARIANTS)["path"].unique():
            self._of_crowded.setdefault(path, [])
        return urls.filter(self._is_crowded()), urls.remove(self._is_crowded())

    def keys(self, urls: pl.DataFrame) -> pl.Series:
        """The links of a path that is not known to be crowded must come all at once."""
        keys = urls["path"].clone()
        for name, rows in self._rows_by_name(urls).items():
            self.names.add(name)
            keys = keys.scatter(rows, parameter_keys(urls["with_query"].gather(rows), name))
        return keys

    def _is_crowded(self) -> pl.Expr:
        return pl.col("path").is_in(pl.Series(self._of_crowded.keys(), dtype=pl.String).implode())

    def _rows_by_name(self, urls: pl.DataFrame) -> dict[str, list[int]]:
        """The rows of the links whose path alone names no item, by the parameter that does."""
        query = "&" + pl.col("with_query").str.splitn("?", 2).struct[1].str.to_lowercase()
        unnamed = (
            urls.with_row_index("at").filter(self._is_crowded() | _names_no_item()).select("at", "path", query=query)
        )
        rows_by_name = defaultdict[str, list[int]](list)
        for path, rows, queries in unnamed.group_by("path", maintain_order=True).all().iter_rows():
            left, names = dict(zip(rows, queries, strict=True)), self._of_crowded.get(path, [])
            for turn in range(_MAX_NAMING_PARAMETERS):
                if turn == len(names):
                    if not (best := _most_telling(islice(left.values(), _SAMPLE_LINKS))):
                        break
                    names.append(best)
                mark = f"&{names[turn]}="
                if having := [row for row, query in left.items() if mark in query]:
                    rows_by_name[names[turn]] += having
                    left = {row: query for row, query in left.items() if mark not in query}
        return rows_by_name


def _names_no_item() -> pl.Expr:
    path, sharing = pl.col("path"), pl.len().over("path")
    is_generic, is_script = path.str.contains(_GENERIC_PAGE), path.str.contains(f"{_SCRIPT}$")
    is_folder, is_mixed = (
        (path + "/").str.contains(f"^{PRODUCT_FOLDER}$"),
        pl.col("category").n_unique().over("path") > 1,
    )
    says_nothing = path.str.contains(f"^(?:/[a-z]{{2}})?(?:{_GENERIC_PAGE}|$)") | (is_generic & is_script) | is_folder
    # VTEX's variants share a path such as /red-hat/p.
    is_shared = (sharing > _MAX_VARIANTS) | (
        (sharing > 1) & (is_script | is_mixed | (is_generic & ~path.str.ends_with("/p")))
    )
    return says_nothing | is_shared


def _most_telling(queries: Iterable[str]) -> str | None:
    values = defaultdict[str, set[str]](set)
    for name, _, value in (pair.partition("=") for query in queries for pair in query.split("&")):
        if value and not _NO_ITEM_PARAMETER.fullmatch(name):
            values[name].add(value)

    def rank(name: str) -> tuple[int, bool, bool]:
        return len(values[name]), bool(re.search("^p$|prod|item|sku", name)), "id" in name

    return max(values, key=rank, default=None)
