"""`aislemap rules`: frequent itemsets and association rules, of a file's baskets or of the events."""

import sys
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import click

from aislemap.errors import BadInputError
from aislemap.formats.compression import open_text
from aislemap.ports.recommender import Level, RuleOptions
from aislemap_app.frontends.cli.output import say
from aislemap_app.frontends.cli.recommending import choice_option, encoding_option, print_scores, recommender

_EVALUATE = "evaluate"
_DEFAULTS = RuleOptions()


@click.command()
@click.argument("arguments", nargs=-1, metavar="[evaluate] [FILE]")
@click.option("--min-count", type=click.IntRange(min=1), help="The fewest baskets that a set must be in.")
@click.option("--min-support", default=0.0, help="The same as a share. With neither: 0.001, or more if that explodes.")
@click.option("--min-confidence", default=_DEFAULTS.min_confidence, show_default=True, help="Of a rule.")
@click.option("--min-lift", default=0.0, help="Of a rule.")
@click.option("--max-size", default=0, help="The most items in a set or a rule.")
@click.option("--max-consequent", default=1, show_default=True, help="The most items that a rule concludes.")
@click.option("--top", default=0, help="Give only so many.")
@click.option("--itemsets", is_flag=True, help="Give the frequent sets and their counts, not rules.")
@choice_option("--of", Level, "Without FILE: what the baskets hold.", _DEFAULTS.of)
@choice_option("--by", Literal["session", "subscriber"], "Without FILE: what makes a basket.")
@click.option("--depth", default=0, help="Without FILE: cut categories at this level of the tree.")
@encoding_option
def command(arguments: tuple[str, ...], min_count: int | None, itemsets: bool, encoding: str, **given: Any) -> None:
    """Mine association rules from FILE (a basket a line, items split by spaces), or from the events.

    With `evaluate`, mine the first four fifths of the baskets, and score the rules on the rest.
    """
    evaluating = arguments[:1] == (_EVALUATE,)
    if len(files := arguments[evaluating:]) > 1:
        raise click.UsageError("Give one FILE at most.")
    options = RuleOptions(min_count=min_count or 0, **given)
    baskets = _read_baskets(Path(files[0]), encoding) if files else None
    if evaluating:
        print_scores(recommender().evaluate_rules(options, baskets))
        return
    join = (" " if files else " + ").join  # a category's name may hold spaces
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


def _read_baskets(path: Path, encoding: str) -> list[str]:
    with open_text(path, encoding) as text:
        lines = text.readlines()
    if not any(map(str.strip, lines)):
        raise BadInputError(f"{path} is empty")
    if "\0" in lines[0]:
        raise BadInputError(f"{path} is not {encoding} text: save it as UTF-8, or name its encoding")
    if _splits_by_punctuation(lines):
        raise BadInputError(f"{path} seems to split its items by commas or semicolons: split them by spaces")
    return lines


def _splits_by_punctuation(lines: list[str]) -> bool:
    """As in `a,b` or `a, b`: some line has a comma or semicolon, and no space parts two items by itself."""
    sample = "".join(lines[:1000])
    words = (word for line in lines for word in line.split()[:-1])
    return any(mark in sample for mark in ",;") and all(word.endswith((",", ";")) for word in words)


def _print_lines(header: str, lines: Iterable[str]) -> None:
    """No item holds a tab or a line break, so millions of rows need no check of each cell."""
    lines, block = iter(lines), [header]
    while block:
        sys.stdout.buffer.write(("\n".join(block) + "\n").encode())
        block = list(islice(lines, 10_000))
    sys.stdout.buffer.flush()
