"""`aislemap taxonomy`: build, map, explain and review category trees."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from aislemap.errors import BadInputError, NotFoundError
from aislemap.formats.table_options import AS_IS, TableOptions
from aislemap.ports.taxonomy import TARGETS_A_PATH, Correction, Method, Rebuild, Revision, StorePath, TaxonomyService
from aislemap.settings import Settings
from aislemap_app.frontends.cli.output import print_json, print_table, progress_bar, say
from aislemap_app.frontends.cli.table_options import table_options

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_METHODS = click.Choice(["blend", "wmd"])
_dry_run = click.option("--dry-run", is_flag=True, help="Show the diff, and change nothing.")


@click.group("taxonomy")
def command() -> None:
    """Build, map, explain and review category trees.

    A tree file has a path a line (levels joined by >), with or without an ID before it; or an outline; or the
    columns level_1, level_2...; id, parent_id and name; or depth and name.
    """


@command.command("map")
@click.argument("source", type=_FILE)
@click.option("--onto", "target", type=_FILE, help="The target tree. [default: the standard tree]")
@click.option("--top", type=int, default=TARGETS_A_PATH, show_default=True, help="Targets for each path.")
@click.option("--method", type=_METHODS, default="blend", show_default=True, help="wmd is the published method.")
@table_options
def map_tree(source: Path, target: Path | None, top: int, method: Method, table: TableOptions) -> None:
    """Map each path of one tree onto another. A score of 0.8 or more is confident."""
    sources, targets = _paths(source, table), _paths(target, table) if target else []
    with progress_bar("Matching") as progress:
        matches = _taxonomy().map_paths(sources, targets, top, method, progress)
    print_table(
        ("source", "rank", "target", "score"),
        (
            (match.source, rank, each.target, f"{each.score:.4f}")
            for match in matches
            for rank, each in enumerate(match.candidates, 1)
        ),
    )
    if method == "blend":
        say(f"{sum(match.confident for match in matches):,} of {len(matches):,} mappings are confident.")


@command.command("import")
@click.argument("files", type=_FILE, nargs=-1, required=True)
@click.option("--store", help="The store whose tree this is. [default: each file's name]")
@click.option("--base", default="", help="The store that an empty tree starts from. [default: the largest]")
@table_options
def import_trees(files: Sequence[Path], store: str | None, base: str, table: TableOptions) -> None:
    """Merge stores' trees into the standard tree, and list each path's label."""
    paths = [StorePath(store or file.name.split(".")[0], path) for file in files for path in _paths(file, table)]
    taxonomy = _taxonomy()
    with progress_bar("Merging") as progress:
        labels = taxonomy.add_paths(paths, base, progress)
    header = ("store", "category", "label_id", "label")
    print_table(header, _cells(labels, header))
    say(f"{len(labels):,} paths have labels; the standard tree has {len(taxonomy.labels()):,}.")


@command.command()
@click.argument("file", type=_FILE)
@click.option("--fixed", is_flag=True, help="Give each store path its nearest label, and add none.")
@_dry_run
@table_options
def adopt(file: Path, fixed: bool, dry_run: bool, table: TableOptions) -> None:
    """Take a tree, such as Google's or IAB's, as the standard, and map the stores onto it."""
    _rebuild(Rebuild(standard=tuple(_paths(file, table)), fixed=fixed, dry_run=dry_run))


@command.command()
@click.option("--base", default="", help="The store to start from. [default: the present base]")
@click.option("--method", type=_METHODS, help="Kept for later imports. [default: the present method]")
@_dry_run
def rebuild(base: str, method: Method | None, dry_run: bool) -> None:
    """Build the tree afresh from every stored path, and show the diff. IDs and overrides stay."""
    _rebuild(Rebuild(base=base, method=method, dry_run=dry_run))


@command.command()
@click.option("--onto", "target", type=_FILE, help="Add each label's match in this tree, with that tree's IDs.")
@table_options
def export(target: Path | None, table: TableOptions) -> None:
    """List the standard tree's labels."""
    from taxonomy_svc.tree_files import read_tree

    taxonomy = _taxonomy()
    labels = taxonomy.labels()
    if target is None:
        print_table(("label_id", "label"), _cells(labels, ("label_id", "label")))
        return
    ids = dict(read_tree(target, table))
    with progress_bar("Matching") as progress:
        matches = taxonomy.map_paths([label.label for label in labels], list(ids), progress=progress)
    best = zip(labels, (match.candidates[0] for match in matches), strict=True)
    rows = ((label.label_id, label.label, ids[each.target], each.target, f"{each.score:.4f}") for label, each in best)
    print_table(("label_id", "label", "target_id", "target", "score"), rows)


@command.command()
@click.option("--store", default="", help="Only this store's paths.")
@click.option("--doubtful", is_flag=True, help="Only those with a confidence under 0.8.")
def mappings(store: str, doubtful: bool) -> None:
    """List the store paths and their labels, busiest first."""
    header = ("store", "category", "label_id", "label", "decision", "confidence", "items")
    print_table(header, _cells(_taxonomy().mappings(doubtful, store), header))


@command.command()
@click.argument("category")
@click.option("--store", default="", help="The store whose path this is. [default: the first that has it]")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def explain(category: str, store: str, as_json: bool) -> None:
    """Show why a path got its label: the evidence, the word flow and the runners-up."""
    found = _taxonomy().explain(category, store)
    if as_json:
        print_json(found)
        return
    lines = [f"Path:       {found.source}", f"Label:      {found.target}"]
    lines += [f"Decision:   {found.decision or 'none, as no store has this path; the label is its nearest'}"]
    lines += [f"Confidence: {found.confidence:.2f}"] + ["", "Evidence"] * bool(found.evidence)
    lines += [f"  {each.value:5.2f}  {each.name}" for each in found.evidence]
    lines += ["", f"Word flow (Word Mover's Distance {found.distance:.3f})"]
    lines += [
        f"  {each.share:5.0%}  {each.source_word} -> {each.target_word} ({each.distance:.2f})" for each in found.flow
    ]
    lines += ["", "Runners-up", *(f"  {each.score:5.2f}  {each.target}" for each in found.runners_up)]
    click.echo("\n".join(lines))


@command.group()
def review() -> None:
    """Check doubtful mappings in a spreadsheet."""


@review.command("export")
@click.argument("sheet", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--all", "everything", is_flag=True, help="Include the confident mappings.")
@click.option("--store", default="", help="Only this store's paths.")
@click.option("--limit", type=click.IntRange(0), default=0, help="Only the busiest rows.")
@click.option("--force", is_flag=True, help="Overwrite the file if it exists.")
def export_sheet(sheet: Path, everything: bool, store: str, limit: int, force: bool) -> None:
    """Write the doubtful mappings, busiest first, to a .xlsx, .csv or .tsv file."""
    from taxonomy_svc.review_sheets import review_sheet, write_sheet

    if sheet.exists() and sheet.stat().st_size and not force:
        raise BadInputError(f"{sheet} exists and may hold corrections: choose another name, or pass --force")
    rows = _taxonomy().mappings(not everything, store, limit)
    write_sheet(review_sheet(rows), sheet)
    say(f"Wrote {len(rows):,} mappings. Under `correction`, put ok, suggestion, a label, an ID, or `new: PATH`.")


@review.command("import")
@click.argument("sheet", type=_FILE)
@table_options
def import_sheet(sheet: Path, table: TableOptions) -> None:
    """Keep a sheet's corrections as overrides, and relabel the items and their events."""
    from taxonomy_svc.review_sheets import read_corrections

    corrections = read_corrections(sheet, table)
    say(f"The sheet has {len(corrections):,} corrections.")
    _report(_taxonomy().override(corrections))


@command.command()
@click.argument("store")
@click.argument("category")
@click.argument("label")
def override(store: str, category: str, label: str) -> None:
    """Pin one path's label. LABEL is a label, an ID, `new: PATH`, or `auto` to withdraw the override."""
    _report(_taxonomy().override([Correction(store, category, "" if label == "auto" else label)]))


@command.command()
@click.argument("version", type=click.IntRange(1))
def undo(version: int) -> None:
    """Put back exactly what the override or the review sheet of that version changed."""
    _report(_taxonomy().undo(version))


@command.command()
def versions() -> None:
    """List the versions of the standard tree."""
    print_table(
        ("version", "time", "action", "labels_added", "labels_retired", "paths_added", "paths_moved"),
        (
            (each.version, each.time, each.action, len(each.added), len(each.retired), each.new_paths, len(each.moved))
            for each in _taxonomy().revisions()
        ),
    )


@command.command()
@click.argument("first", type=click.IntRange(0), required=False)
@click.argument("last", type=click.IntRange(1), required=False)
def diff(first: int | None, last: int | None) -> None:
    """Show what changed after version FIRST, up to LAST. [default: the newest version's changes]"""
    revisions = _taxonomy().revisions()
    if (asked := max(first or 0, last or 0)) > len(revisions):
        raise NotFoundError(f"there is no version {asked}: the newest is {len(revisions)}")
    _print_diff(revisions[-1:] if first is None else revisions[first:last])


@command.command("train-vectors")
@click.argument("corpus", type=_FILE, nargs=-1, required=True)
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), required=True, help="Binary if .bin.")
@click.option("--size", type=click.IntRange(2, 2000), default=100, show_default=True, help="Numbers in a vector.")
@click.option("--min-count", type=click.IntRange(1), default=2, show_default=True, help="Rarer words are left out.")
@click.option("--epochs", type=click.IntRange(1), default=10, show_default=True, help="Passes over the corpus.")
@click.option("--encoding", default=AS_IS.encoding, show_default=True, help="The files' encoding, such as gbk.")
def train_vectors(corpus: Sequence[Path], output: Path, size: int, min_count: int, epochs: int, encoding: str) -> None:
    """Train word2vec vectors for the method wmd on your own text files."""
    from taxonomy_svc import word2vec

    count = word2vec.train_vectors(corpus, output, size, min_count, epochs, encoding)
    say(f"Wrote {count:,} vectors. To use them, set AISLEMAP_TAXONOMY_VECTORS={output}")


def _taxonomy() -> TaxonomyService:
    from aislemap_app.wiring.taxonomy import open_taxonomy

    return open_taxonomy(Settings())


def _paths(file: Path, table: TableOptions) -> list[str]:
    from taxonomy_svc.tree_files import read_tree

    return [entry.path for entry in read_tree(file, table)]


def _cells(records: Iterable[object], fields: Sequence[str]) -> Iterable[list[object]]:
    return ([getattr(record, field) for field in fields] for record in records)


def _rebuild(request: Rebuild) -> None:
    with progress_bar("Rebuilding") as progress:
        revision = _taxonomy().rebuild(request, progress)
    _report(revision, request.dry_run)


def _report(revision: Revision, dry_run: bool = False) -> None:
    _print_diff([revision])
    counts = (
        f"{len(revision.added):,} labels added, {len(revision.retired):,} retired; {len(revision.moved):,} paths moved"
    )
    if dry_run:
        say(f"Nothing was changed. It would be: {counts}.")
    else:
        say(f"Version {revision.version}: {counts}; {revision.relabelled_items:,} items relabelled.")


def _print_diff(revisions: Iterable[Revision]) -> None:
    rows: list[Sequence[object]] = []
    for each in revisions:
        for change, labels in (("added", each.added), ("retired", each.retired)):
            rows += [(each.version, change, label.label_id, label.label, "", "", "") for label in labels]
        rows += [
            (each.version, "moved", move.after.label_id, move.after.label, move.store, move.category, move.before.label)
            for move in each.moved
        ]
    print_table(("version", "change", "label_id", "label", "store", "category", "was"), rows)
