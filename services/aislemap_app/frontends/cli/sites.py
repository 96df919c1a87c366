"""`aislemap sites`: categorise whole sites, by their front pages or from lists."""

import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import click

from aislemap.formats.table_options import TableOptions
from aislemap.ports.sites import FOLDS, Judging, Method, Page, Sites
from aislemap.settings import Settings
from aislemap_app.frontends.cli.output import print_json, print_table, progress_bar, say
from aislemap_app.frontends.cli.table_options import table_options

_FILE = click.Path(path_type=Path)
_SHOWN_ERRORS = 20
_method = click.option(
    "--method",
    type=click.Choice(["phrases", "published"]),
    default="phrases",
    show_default=True,
    help="`published` uses tagged single words only, as the paper does.",
)


@click.group()
def command() -> None:
    """Categorise whole sites, so that `label --sites` can label records that show only a host."""


@command.command()
@click.argument("files", nargs=-1, required=True, type=_FILE, metavar="FILE...")
@_method
@table_options
def train(files: tuple[Path, ...], method: Method, table: TableOptions) -> None:
    """Learn categories from JSON Lines or a table with id, label, and html or a url to fetch."""
    with progress_bar("training") as progress:
        trained = _sites().train(_pages(files, True, table), method, progress)
    _say_unread(trained.unread)
    held_out = "" if trained.held_out_accuracy is None else f"; {trained.held_out_accuracy:.1%} right on held-out pages"
    say(f"Trained on {trained.pages:,} pages, with {trained.features:,} features{held_out}.")
    print_table(("label", "pages"), trained.categories.items())


@command.command()
@click.argument("files", nargs=-1, type=_FILE, metavar="FILE...")
@click.option("--url", "urls", multiple=True, help="A URL or domain to fetch. May be repeated.")
@click.option("--urls", "url_list", type=_FILE, help="A file of URLs or domains to fetch, one a line.")
@click.option("--save", is_flag=True, help="Keep each label as that of the page's domain, for `label --sites`.")
@click.option("--tree", is_flag=True, help="Place pages on the standard tree, even if a model has been trained.")
@click.option("--min-confidence", type=float, help="Below this, say none.  [default: 0.25; on the tree 0.4]")
@table_options
def classify(
    files: tuple[Path, ...],
    urls: tuple[str, ...],
    url_list: Path | None,
    save: bool,
    tree: bool,
    min_confidence: float | None,
    table: TableOptions,
) -> None:
    """Give a label to each page of JSON Lines or a table with id, and html or a url to fetch; or to an .html file.

    With no trained model, pages are placed on the standard tree.
    """
    from taxonomy_svc.sites.page_files import read_urls

    if not (files or urls or url_list):
        raise click.UsageError("Give a FILE, --url or --urls.")
    listed = read_urls(url_list, table.encoding) if url_list else ()
    pages = chain(_pages(files, False, table), (Page(url, url=url) for url in urls), listed)
    with progress_bar("classifying", " pages") as progress:
        verdicts = list(_sites().classify(pages, Judging(min_confidence, tree, save), progress))
    print_table(("id", "label", "confidence"), ((each.id, each.label, f"{each.confidence:.3f}") for each in verdicts))
    failed = [verdict for verdict in verdicts if verdict.error]
    for verdict in failed[:_SHOWN_ERRORS]:
        say(f"{verdict.id}: {verdict.error}")
    if len(failed) > _SHOWN_ERRORS:
        say(f"... and {len(failed) - _SHOWN_ERRORS:,} more.")
    if save:
        saved = [verdict for verdict in verdicts if verdict.saved]
        withheld = sum(verdict.saved != verdict.label for verdict in saved)
        say(f"Saved {len(saved):,} sites; {withheld:,} of them under a sensitive topic in place of their label.")
    if failed and len(failed) == len(verdicts):
        sys.exit(1)


@command.command()
@click.argument("files", nargs=-1, required=True, type=_FILE, metavar="FILE...")
@click.option(
    "--folds", type=click.IntRange(2, 20), default=FOLDS, show_default=True, help="Unless a column fold gives them."
)
@click.option("--stored", is_flag=True, help="Score the stored model on these pages, and train nothing.")
@click.option("--json", "as_json", is_flag=True, help="Give the scores as JSON.")
@_method
@table_options
def evaluate(
    files: tuple[Path, ...], folds: int, stored: bool, as_json: bool, method: Method, table: TableOptions
) -> None:
    """Cross-validate on labelled pages. The stored model stays as it is."""
    with progress_bar("evaluating") as progress:
        scores = _sites().evaluate(_pages(files, True, table), 0 if stored else folds, method, progress)
    _say_unread(scores.unread)
    if as_json:
        print_json(scores)
        return
    rows = [(each.category, each.pages, each.precision, each.recall, each.f1) for each in scores.categories]
    header = ("label", "pages", "precision", "recall", "f1")
    print_table(header, ((label, pages, *(f"{share:.3f}" for share in shares)) for label, pages, *shares in rows))
    say(f"Accuracy {scores.accuracy:.3f}, macro-F1 {scores.macro_f1:.3f}; {scores.answered:.1%} of pages got a label.")


@command.command("import")
@click.argument("paths", nargs=-1, required=True, type=_FILE, metavar="PATH...")
@click.option("--category", default="", help="What the listed sites are: a name, or a path such as 'Sports > Golf'.")
@table_options
def import_lists(paths: tuple[Path, ...], category: str, table: TableOptions) -> None:
    """Store lists of domains, one a line; tables with domain and category; or folders of lists named by category."""
    import polars as pl

    from taxonomy_svc.sites.lists import read_lists

    lists = [each for path in paths for each in read_lists(path, category, table)]
    rows = pl.concat(each.rows for each in lists)
    if rows.is_empty():
        raise click.UsageError("The lists name no domains.")
    imported = _sites().import_domains(rows)
    for path, _, skipped in lists:
        if skipped:
            say(f"{path}: skipped {len(skipped):,} lines with no whole domain or category; see line {skipped[0]}.")
    print_table(("added", "changed", "unchanged"), [(imported.added, imported.changed, imported.unchanged)])


@command.command()
@click.argument("hosts", nargs=-1, required=True, metavar="HOST...")
def show(hosts: tuple[str, ...]) -> None:
    """Say what `label --sites` takes hosts for, and whether visits to them are withheld."""
    rows = (
        (
            site.host,
            site.domain,
            site.category,
            site.label_id,
            site.label,
            site.source,
            "yes" if site.sensitive else "no",
        )
        for site in _sites().look_up(hosts)
    )
    print_table(("host", "domain", "category", "label_id", "label", "source", "sensitive"), rows)


@command.command()
@click.option("--top", type=click.IntRange(1), help="How many hosts to list, at most.")
def unknown(top: int | None) -> None:
    """List the busiest hosts that `label --sites` found no category for, if at least 10 subscribers visited them.

    Give the table to `sites classify --save`, or fill in its categories and give it to `sites import`.
    """
    import polars as pl

    from aislemap.formats.spreadsheets import as_text_cells

    hosts = _sites().unknown(top) if top else _sites().unknown()
    rows = [(each.host, each.subscribers, each.records, "") for each in hosts]
    table = as_text_cells(pl.DataFrame(rows, ["domain", "subscribers", "records", "category"], orient="row"))
    print_table(table.columns, table.iter_rows())


@command.command()
def export() -> None:
    """List your own domains, as a table that `import` reads."""
    from aislemap.formats.spreadsheets import as_text_cells

    sites = as_text_cells(_sites().site_labels().drop("taxonomy_version", "sensitive"))
    print_table(sites.columns, sites.iter_rows())


@command.command()
@click.argument("domains", nargs=-1, metavar="[DOMAIN...]")
@click.option("--category", default="", help="Every domain of this category.")
def remove(domains: tuple[str, ...], category: str) -> None:
    """Forget your own entries. To ignore a starter site, import it with the category `none`."""
    if not (domains or category):
        raise click.UsageError("Give a DOMAIN or --category.")
    say(f"Removed {_sites().remove(domains, category):,} domains.")


def _sites() -> Sites:
    from aislemap_app.wiring.sites import open_sites

    return open_sites(Settings(), owns_process=True)


def _pages(files: tuple[Path, ...], labelled: bool, table: TableOptions) -> Iterator[Page]:
    from taxonomy_svc.sites.page_files import read_pages

    return chain.from_iterable(read_pages(file, labelled, table) for file in files)


def _say_unread(pages: int) -> None:
    if pages:
        say(f"Left out {pages:,} pages that could not be fetched or had no words.")
