"""`aislemap crawl`."""

import os
import sys
import time
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import click
import msgspec

from aislemap.errors import BadInputError
from aislemap.formats import compression
from aislemap.ports.crawler import Crawl, Crawler, FormOptions, Order, State
from aislemap.settings import Settings
from aislemap_app.frontends.cli.output import print_json, print_table, progress_bar, say
from aislemap_app.wiring.crawler import open_crawler
from aislemap_app.workflows.crawl_report import outcome

_MAX_FILE_BYTES = 64 << 20
_FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
_json_option = click.option("--json", "as_json", is_flag=True, help="Print the crawl's record as JSON.")


def _manners(function: Callable[..., None]) -> Callable[..., None]:
    """Options that stand in for settings during one command."""
    allow = click.option("--allow-host", multiple=True, metavar="HOST", help="A private host that may be crawled.")
    delay = click.option("--delay", type=click.FloatRange(0), help="Seconds between requests to one host.")
    return allow(delay(function))


_origin_option = click.option("--origin", metavar="URL", help="Send the store's requests to this server instead.")


@click.group("crawl")
def command() -> None:
    """Crawl store catalogues, search forms and front pages."""


@command.command()
@click.argument("store")
@_origin_option
@_manners
@_json_option
def store(store: str, as_json: bool, **manners: Any) -> None:
    """Crawl a store's categories, lists and items into the catalogue, by its store file."""
    _crawl(_open(store=store, **manners), Order("store", store), as_json)


@command.command()
@click.argument("url")
@click.option("--store", default="", help="The name to file the items under. By default it comes from the host.")
@_manners
@_json_option
def shop(url: str, store: str, as_json: bool, **manners: Any) -> None:
    """Crawl any shop into the catalogue, by its sitemaps and breadcrumbs. URL is its front page or a sitemap."""
    _crawl(_open(**manners), Order("shop", store, url), as_json)


@command.command()
@click.argument("store")
@_origin_option
@_manners
@_json_option
def missing(store: str, as_json: bool, **manners: Any) -> None:
    """Fetch the items that records wait for, the most wanted first."""
    _crawl(_open(store=store, **manners), Order("missing", store), as_json)


@command.command()
@click.argument("url")
@click.option("--method", type=click.Choice(["adaptive", "paper"]), default="adaptive", show_default=True)
@click.option("--field", "fields", multiple=True, metavar="NAME", help="Query only by these fields, in this order.")
@click.option("--form", default="", metavar="CSS", help="The form, where the page has several.")
@click.option("--rows", default="", metavar="CSS", help="Each result, where they are not found unaided.")
@click.option("--more", default="", metavar="CSS", help="What a page shows only when it holds results back.")
@click.option("--max-queries", type=click.IntRange(1, 10**9), help="Stop after this many.  [default: 100000]")
@_manners
@_json_option
def form(
    url: str,
    method: Literal["adaptive", "paper"],
    fields: tuple[str, ...],
    form: str,
    rows: str,
    more: str,
    max_queries: int | None,
    as_json: bool,
    **manners: Any,
) -> None:
    """Print all rows behind a search form that shows only its first results."""
    options = FormOptions(method, fields, form, rows, more, max_queries or 0)
    _crawl(_open(**manners), Order("form", url=url, options=options), as_json)


@command.command()
@click.argument("crawl_id")
@_origin_option
@_manners
@_json_option
def resume(crawl_id: str, as_json: bool, **manners: Any) -> None:
    """Go on with a crawl from where it stopped, and try its failed pages again."""
    _run(_open(store=_open().crawl(crawl_id).order.store, **manners), crawl_id, as_json)


@command.command("list")
def list_crawls() -> None:
    """List the crawls, oldest first."""
    rows = (
        (
            *(crawl.crawl_id, crawl.order.kind, crawl.order.url or crawl.order.store, crawl.state),
            *(crawl.tally.pages, crawl.tally.items, crawl.tally.gap_count, f"{crawl.create_time:%FT%TZ}", crawl.reason),
        )
        for crawl in _open().crawls()
    )
    print_table(["id", "kind", "target", "state", "pages", "items", "gaps", "created", "reason"], rows)


@command.command()
@click.argument("crawl_id")
def show(crawl_id: str) -> None:
    """Print a crawl's record as JSON, with what it could not reach."""
    print_json(_open().crawl(crawl_id))


@command.command()
@click.argument("crawl_id")
@_json_option
def watch(crawl_id: str, as_json: bool) -> None:
    """Wait for a running crawl to end. Ctrl-C leaves it running."""
    crawler = _open()
    with progress_bar("crawling", " pages") as progress:
        while (crawl := crawler.crawl(crawl_id)).state is State.RUNNING:
            progress(crawl.tally.pages, crawl.tally.pages + crawl.tally.pending)
            time.sleep(0.25)
    _report(crawl, as_json)


@command.command()
@click.argument("crawl_id")
def cancel(crawl_id: str) -> None:
    """Stop a crawl. What it found is kept."""
    say(outcome(_open().cancel(crawl_id)))


@command.command()
@click.argument("crawl_id")
def remove(crawl_id: str) -> None:
    """Forget a crawl. The catalogue keeps its items."""
    _open().remove(crawl_id)


@command.command()
@click.argument("crawl_id")
def rows(crawl_id: str) -> None:
    """Print what a crawl has found: a form's rows, or a store's items."""
    _print_rows(_open(), crawl_id)


@command.command()
@click.argument("file", type=_FILE)
@click.option("--url", default="", help="Where the page came from, if it does not say.")
@click.option("--json", "as_json", is_flag=True, help="Print the title, brand and price too.")
def breadcrumb(file: Path, url: str, as_json: bool) -> None:
    """Print the category path of a saved product page, or nothing if it has none."""
    if str(file) == "-":
        page = sys.stdin.buffer.read(_MAX_FILE_BYTES)
    else:
        with compression.opened(file) as opened:
            page = opened.read(_MAX_FILE_BYTES)
    product = _open().read_product(page, url)
    if as_json:
        print_json(product)
    elif product.category:
        click.echo(product.category.encode())


@command.command()
@click.argument("file", type=_FILE)
@_manners
def fronts(file: Path, **manners: Any) -> None:
    """Fetch the front pages of the domains or URLs in FILE, one a line, as JSON Lines: id, url, html, frames, error."""
    from aislemap.formats.compression import open_text

    with click.open_file("-", encoding="utf-8-sig", errors="replace") if str(file) == "-" else open_text(file) as lines:
        sites = [site for line in lines if (site := line.strip()) and not site.startswith("#")]
    failed = 0
    with progress_bar("fetching", " sites") as progress:
        for page in _open(**manners).front_pages(sites, progress):
            fields = msgspec.structs.asdict(page)
            click.echo(msgspec.json.encode({"id": fields.pop("site"), **fields}))
            failed += bool(page.error)
    say(f"Fetched {len(set(sites)) - failed} front pages; {failed} failed.")


def _open(
    allow_host: tuple[str, ...] = (), delay: float | None = None, origin: str | None = None, store: str = ""
) -> Crawler:
    given = {
        "AISLEMAP_CRAWLER_ALLOW_HOSTS": ",".join(allow_host),
        "AISLEMAP_CRAWLER_DELAY": "" if delay is None else str(delay),
        "AISLEMAP_CRAWLER_ORIGINS": f"{store.lower()}={origin}" if origin else "",
    }
    settings = Settings(environment={**os.environ, **{name: value for name, value in given.items() if value}})
    if any(given.values()) and settings.endpoint("crawler"):
        raise BadInputError("a crawler service takes its hosts, delay and origins from its own [crawler] settings")
    return open_crawler(settings)


def _crawl(crawler: Crawler, order: Order, as_json: bool) -> None:
    crawl_id = crawler.plan(order).crawl_id
    say(f"Crawl {crawl_id} started.")
    _run(crawler, crawl_id, as_json)


def _run(crawler: Crawler, crawl_id: str, as_json: bool) -> None:
    try:
        with progress_bar("crawling", " pages") as progress:
            crawl = crawler.run(crawl_id, progress)
    except KeyboardInterrupt:
        say(f"`aislemap crawl resume {crawl_id}` goes on from here.")
        raise
    if crawl.order.kind == "form" and not as_json:
        _print_rows(crawler, crawl_id)
    _report(crawl, as_json)


def _report(crawl: Crawl, as_json: bool) -> None:
    if as_json:
        print_json(crawl)
    say(outcome(crawl))
    if crawl.state is not State.DONE:
        raise click.exceptions.Exit(1)


def _print_rows(crawler: Crawler, crawl_id: str) -> None:
    batches = crawler.rows(crawl_id)
    if (first := next(batches, None)) is not None:
        print_table(first.columns, chain.from_iterable(batch.iter_rows() for batch in chain([first], batches)))
