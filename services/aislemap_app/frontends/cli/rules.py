"""`aislemap rules`: frequent itemsets and association rules, of a file's baskets or of the events."""

import sys
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import click

from aislemap.formats.baskets import read_baskets
from aislemap.formats.table_options import TableOptions
from aislemap.ports.recommender import BasketUnit, Level, RuleOptions
from aislemap_app.frontends.cli.output import say
from aislemap_app.frontends.cli.recommending import choice_option, print_scores, recommender
from aislemap_app.frontends.cli.table_options import table_options

_EVALUATE = "evaluate"
_DEFAULTS = RuleOptions()


@click.command()
@click.argument("arguments", nargs=-1, metavar="[evaluate] [FILE]")
@click.option("--min-count", type=click.IntRange(min=1), help="The fewest baskets that a set must be in.")
@click.option("--min-support", default=0.0, help="The same as a share. With neither: 0.001, or more if that explodes.")
@click.option("--min-confidence", default=_DEFAULTS.min_confidence, show_default=True, help="Of a rule.")
@click.option("--min-lift", default=0.0, help="Of a rule.")
@click.option("--max-size", default=0, help="The most items in a set or a rule.")
@click.option(
    "--max-consequent",
    default=_DEFAULTS.max_consequent,
    show_default=True,
    help="The most items that a rule concludes.",
)
@click.option("--top", default=0, help="Give only so many.")
@click.option("--itemsets", is_flag=True, help="Give the frequent sets and their counts, not rules.")
@choice_option("--of", Level, "Without FILE: what the baskets hold.", _DEFAULTS.of)
@choice_option(
    "--by", BasketUnit, "Without FILE: what makes a basket. An order is what was bought together.", _DEFAULTS.by
)
@click.option("--depth", default=0, help="Without FILE: cut categories at this level of the tree.")
@table_options
def command(
    arguments: tuple[str, ...], min_count: int | None, itemsets: bool, table: TableOptions, **given: Any
) -> None:
    """Mine association rules from FILE, or from the events.

    FILE has a basket a line, with items split by spaces or by tabs; or it is a table with the columns order and item.
    With `evaluate`, mine the first four fifths of the baskets, and score the rules on the rest.
    """
    evaluating = arguments[:1] == (_EVALUATE,)
    if len(files := arguments[evaluating:]) > 1:
        raise click.UsageError("Give one FILE at most.")
    options = RuleOptions(min_count=min_count or 0, **given)
    baskets = read_baskets(Path(files[0]), table) if files else None
    if evaluating:
        print_scores(recommender().evaluate_rules(options, baskets))
        return
    join = (" " if baskets and not baskets[0].startswith("\t") else " + ").join  # other names may hold spaces
    if itemsets:
        sets = recommender().itemsets(options, baskets)
        _print_lines("items\tcount", (f"{join(found.items)}\t{found.count}" for found in sets))
    else:
        rules = recommender().rules(options, baskets)
        lines = (
            f"{join(rule.antecedent)}\t{join(rule.consequent)}\t{rule.count}\t"
            f"{rule.support:.6g}\t{rule.confidence:.6g}\t{rule.lift:.6g}"
            for rule in rules
        )
        _print_lines("antecedent\tconsequent\tcount\tsupport\tconfidence\tlift", lines)
    if not (sets if itemsets else rules):
        say("Nothing passes the thresholds." + ("" if files else " A rule must rest on 10 subscribers or more."))


def _print_lines(header: str, lines: Iterable[str]) -> None:
    """No item holds a tab or a line break, so millions of rows need no check of each cell."""
    lines, block = iter(lines), [header]
    while block:
        sys.stdout.buffer.write(("\n".join(block) + "\n").encode())
        block = list(islice(lines, 10_000))
    sys.stdout.buffer.flush()
