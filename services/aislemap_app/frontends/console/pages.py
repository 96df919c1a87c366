"""Lays panels out as the console's pages, and as the report. Jinja escapes every value."""

import base64
import hashlib
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jinja2
import msgspec
from markupsafe import Markup

from aislemap.errors import AislemapError
from aislemap.formats.categories import split_path
from aislemap.ports.profile import MIN_EXPORTED, MIN_SHOWN
from aislemap.privacy.audit import AuditLog
from aislemap_app.frontends.console import counts
from aislemap_app.frontends.console.panels import Choices, Panels
from aislemap_app.frontends.console.services import Services
from aislemap_app.workflows.label.summary import RECRAWL_MISS_RATE

STATIC = Path(__file__).with_name("static")
POLICY = "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; script-src {}; style-src {}"


class Layout(NamedTuple):
    title: str
    panels: list[str]
    scripts: tuple[str, ...] = ()


PAGES = {
    "/": Layout("Overview", ["headline", "categories", "movers", "outcomes", "coverage"], ("treemap.js",)),
    "/runs": Layout("Runs", ["outcomes", "coverage", "runs", "missed", "crawls"]),
    "/patterns": Layout("Patterns", ["rules", "paths"]),
    "/review": Layout("Review", ["review"], ("review.js",)),
    "/audiences": Layout("Audiences", ["builder", "audiences"], ("audiences.js",)),
}
_REPORT = Layout("Report", [*PAGES["/"].panels, "runs", "missed", "crawls", "rules", "paths", "review", "audiences"])


class Page(NamedTuple):
    html: str
    failures: list[str]  # why each missing panel is missing


def console_page(services: Services, path: str, choices: Choices, caller: str) -> Page:
    return _page(services, PAGES[path], choices, pages=PAGES, path=path, caller=caller)


def report(services: Services, days: int = 7) -> Page:
    """One file that needs no other, and whose policy lets it load none."""
    AuditLog(services.settings).record("report", days=days)
    script, style = (Markup((STATIC / name).read_text(encoding="utf-8")) for name in ("treemap.js", "console.css"))
    policy = POLICY.format(_hash(script), _hash(style))
    return _page(services, _REPORT, Choices(days), pages={}, script=script, style=style, policy=policy)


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
    return Page(page.render(values, layout=layout, panels=shown, now=datetime.now(UTC)), failures)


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
    templates.filters.update(
        subscribers=counts.subscribers,
        levels=split_path,
        number="{:,}".format,
        percent=lambda share, digits=0: "–" if share is None else f"{share:.{digits}%}",
        minute="{:%Y-%m-%d %H:%M}".format,
        plain=msgspec.to_builtins,
    )
    return templates
