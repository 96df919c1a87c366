"""Lays panels out as the console's pages, and as the report. Jinja escapes every value."""

import base64
import hashlib
import shlex
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

import jinja2
import msgspec
from markupsafe import Markup

from aislemap.errors import AislemapError
from aislemap.formats.categories import split_path
from aislemap.ports.profile import MAX_NAME_CHARACTERS, MAX_RULE_DAYS, MIN_EXPORTED, MIN_SHOWN, TREND_DAYS
from aislemap_app.frontends.console import counts
from aislemap_app.frontends.console.panels import Choices, Panels, Viewer
from aislemap_app.frontends.console.services import Services
from aislemap_app.workflows.label.summary import RECRAWL_MISS_RATE

STATIC = Path(__file__).with_name("static")
POLICY = "default-src 'none'; base-uri 'none'; img-src data:; script-src {}; style-src {}; form-action {}"


class Layout(NamedTuple):
    title: str
    panels: list[str]
    scripts: tuple[str, ...] = ()


PAGES = {
    "/": Layout("Overview", ["headline", "categories", "movers", "outcomes", "coverage"], ("treemap.js",)),
    "/runs": Layout("Runs", ["outcomes", "coverage", "runs", "missed", "crawls", "tags"]),
    "/patterns": Layout("Patterns", ["rules", "paths"]),
    "/review": Layout("Review", ["review"], ("review.js",)),
    "/hosts": Layout("Hosts", ["hosts"], ("hosts.js",)),
    "/audiences": Layout("Audiences", ["builder", "audiences"], ("audiences.js",)),
}
_REPORT = Layout("Report", [*PAGES["/"].panels, "runs", "missed", "crawls", "rules", "paths", "review", "audiences"])


class Page(NamedTuple):
    html: str
    failures: list[str]  # why each missing panel is missing


def console_page(services: Services, path: str, choices: Choices, viewer: Viewer) -> Page:
    return _page(services, PAGES[path], choices, pages=PAGES, path=path, viewer=viewer)


def error_page(message: str) -> str:
    panel = Markup(_templates().get_template("error.html").render(message=message))
    values = {"pages": PAGES, "path": "", "viewer": Viewer(), "choices": Choices(), "panels": [panel]}
    return _templates().get_template("page.html").render(values, layout=Layout("Not shown", []))


def report(services: Services, days: int = TREND_DAYS) -> Page:
    """One file that needs no other, and whose policy lets it load none."""
    services.audit("report", days=days)
    script, style = (Markup((STATIC / name).read_text(encoding="utf-8")) for name in ("treemap.js", "console.css"))
    policy = POLICY.format(_hash(script), _hash(style), "'none'")
    return _page(services, _REPORT, Choices(days), pages={}, viewer=Viewer(), script=script, style=style, policy=policy)


def _page(services: Services, layout: Layout, choices: Choices, **values: object) -> Page:
    panels, shown, failures = Panels(services, choices), [], []
    for name in layout.panels:
        try:
            template, found = f"{name}.html", getattr(panels, name)()
        except AislemapError as error:  # the other panels may not need the service that is down
            template, found = "failure.html", {"name": name, "message": str(error)}
            failures.append(f"{name}: {error}")
        shown.append(Markup(_templates().get_template(template).render(found, choices=choices, **values)))
    page = _templates().get_template("page.html")
    return Page(page.render(values, layout=layout, choices=choices, panels=shown, now=datetime.now(UTC)), failures)


def _query(choices: Choices, **changed: object) -> str:
    return f"?{urlencode(msgspec.to_builtins(msgspec.structs.replace(choices, **changed)))}"


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("aislemap_app.frontends.console"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(MIN_SHOWN=MIN_SHOWN, MIN_EXPORTED=MIN_EXPORTED, RECRAWL_MISS_RATE=RECRAWL_MISS_RATE)
    templates.globals.update(MAX_NAME_CHARACTERS=MAX_NAME_CHARACTERS, MAX_RULE_DAYS=MAX_RULE_DAYS)
    templates.globals.update(miss_rate_of=counts.miss_rate, query_of=_query)
    templates.filters.update(
        subscribers=counts.subscribers,
        levels=split_path,
        number="{:,}".format,
        percent=lambda share, digits=0: "–" if share is None else f"{share:.{digits}%}",
        minute="{:%Y-%m-%d %H:%M}".format,
        age=lambda days: "today" if not days else f"{days:,} day{'s' * (days != 1)} old",
        quoted=shlex.quote,
        plain=msgspec.to_builtins,
    )
    return templates
