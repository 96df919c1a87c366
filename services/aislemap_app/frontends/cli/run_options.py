"""What `label` and `events import` have in common: the options about people, and the run's report."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from aislemap.errors import RefusedError
from aislemap.ports.privacy import ConsentSource
from aislemap_app.frontends.cli.consent_options import consent_options
from aislemap_app.frontends.cli.output import print_json, say

if TYPE_CHECKING:
    from aislemap.ports.extractor import LabelOptions
    from aislemap_app.workflows.label.summary import RunSummary


def people_options(command: Callable[..., None]) -> Callable[..., None]:
    """Hands the command `options`, a LabelOptions."""

    @consent_options("--consent", metavar="FILE|all", help="Who opted in; `all` if the input holds no one else.")
    @click.option(
        "--leases",
        multiple=True,
        metavar="FILE|fixed",
        help="Who held each address when: a table, or files of FreeRADIUS, Kea or dnsmasq; or `fixed`.",
    )
    @click.option(
        "--lease-seconds", type=click.IntRange(0, 2**31), default=0, metavar="N", help="How long dnsmasq's leases last."
    )
    @wraps(command)
    def with_options(consent: ConsentSource, leases: tuple[str, ...], lease_seconds: int, **others: Any) -> None:
        from aislemap.ports.extractor import LabelOptions

        command(options=LabelOptions(consent, list(leases), lease_seconds), **others)

    return with_options


def require_consent(options: "LabelOptions") -> None:
    if not options.consent.path:
        raise RefusedError(
            "this needs --consent: a file of the subscribers who opted in, or `all` if the input holds no one else"
        )


def report(summary: "RunSummary", as_json: bool) -> None:
    if as_json:
        print_json(summary)
    else:
        click.echo(describe(summary))
    for message in summary.notes + [f"failed: {failure}" for failure in summary.failures]:
        say(message)


def describe(summary: "RunSummary") -> str:
    removed = f", {summary.events_removed:,} replaced" if summary.events_removed else ""
    lines = [
        f"{summary.records:,} records in {summary.files:,} files ({summary.bytes / 1e6:,.1f} MB) took"
        f" {summary.seconds:.2f} s, {summary.records_per_second:,} a second."
        f" {summary.events_added:,} new events{removed}, as the run {summary.run}.",
        "",
    ]
    lines += [
        f"  {name.replace('_', ' '):<16}{count:>14,}"
        for name, count in summary.outcomes.items()
        if count or name == "labelled"
    ]
    if summary.stores:
        width = max(16, *(len(name) + 1 for name in summary.stores))
        lines += ["", f"  {'store':<{width}}{'records':>14}{'host only':>12}{'items':>12}{'miss rate':>11}"]
        lines += [
            f"  {name:<{width}}{store.records:>14,}{store.host_only:>12,}{store.items:>12,}{store.miss_rate:>11.1%}"
            for name, store in summary.stores.items()
        ]
        lines += [f"  {'all':<{width + 38}}{summary.miss_rate:>11.1%}"]
    return "\n".join(lines)
