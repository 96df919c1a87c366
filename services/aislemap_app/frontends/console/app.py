"""The console over HTTP: who may ask, and what each path does."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Annotated, Any, NamedTuple

import msgspec
from cryptography import x509
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.types import Receive, Scope, Send

from aislemap.errors import NotFoundError, RefusedError
from aislemap.ports.profile import Rule
from aislemap.ports.taxonomy import Correction
from aislemap.privacy.audit import AuditLog
from aislemap.rpc.config import is_loopback, load_identity
from aislemap.settings import Section, Settings, checked
from aislemap.v1.common_pb2 import ROLE_READER, ROLE_WRITER, Role
from aislemap_app.frontends import web
from aislemap_app.frontends.console.pages import PAGES, POLICY, STATIC, console_page, report
from aislemap_app.frontends.console.panels import Choices
from aislemap_app.frontends.console.services import Services

MAX_REQUEST_BYTES = 1 << 20
_HEADERS = {
    "Content-Security-Policy": POLICY.format("'self'", "'self'") + "; connect-src 'self'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript"}


class ConsoleSettings(web.Listening, frozen=True):
    """`[console]`"""

    port: web.Port = 7080


class _Query(msgspec.Struct):
    days: Annotated[int, msgspec.Meta(ge=1, le=365)] = 7
    run: str = ""
    store: str = ""


class _StorePath(Section, frozen=True):
    store: str
    category: str


class _Named(Section, frozen=True):
    name: str


class _NamedRule(_Named, frozen=True):
    rule: Rule


class _Call(NamedTuple):
    role: Role.ValueType  # as the RPC behind it needs
    shape: type
    work: Callable[[Any], object]


class Console:
    def __init__(self, settings: Settings) -> None:
        self._services = services = Services(settings)
        self._audit = AuditLog(settings)
        self._names = _certified_names(settings)
        self._static = {f"/static/{path.name}": path for path in STATIC.iterdir()}
        self._calls = {
            "/api/explain": _Call(ROLE_READER, _StorePath, lambda at: services.taxonomy.explain(at.category, at.store)),
            "/api/correct": _Call(ROLE_WRITER, Correction, self._correct),
            "/api/audiences/size": _Call(ROLE_READER, Rule, lambda rule: services.audiences.size(rule)),
            "/api/audiences/save": _Call(ROLE_WRITER, _NamedRule, self._save),
            "/api/audiences/delete": _Call(ROLE_WRITER, _Named, self._delete),
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await web.answered(self._respond(Request(scope, receive)))
        response.headers.update(_HEADERS)
        await response(scope, receive, send)

    async def _respond(self, request: Request) -> Response:
        self._check_host(request)
        _check_site(request)
        web.require(request, ROLE_READER)
        path = request.scope["path"]
        if request.method == "POST" and (call := self._calls.get(path)):
            web.require(request, call.role)
            result = await run_in_threadpool(call.work, await web.read_json(request, call.shape, MAX_REQUEST_BYTES))
            return Response(msgspec.json.encode(result), media_type="application/json")
        if request.method in ("GET", "HEAD"):
            if file := self._static.get(path):
                return Response(file.read_bytes(), media_type=_MEDIA_TYPES[file.suffix])
            query, caller = checked(dict(request.query_params), _Query, "the query"), request.state.caller
            if path in PAGES:
                choices = Choices(query.days, query.run, query.store, editable=caller.role >= ROLE_WRITER)
                page = await run_in_threadpool(console_page, self._services, path, choices, caller.name)
                return HTMLResponse(page.html)
            if path == "/report.html":
                page = await run_in_threadpool(report, self._services, query.days)
                return HTMLResponse(
                    page.html, headers={"Content-Disposition": "attachment; filename=aislemap-report.html"}
                )
        raise NotFoundError("the console has no such page")

    def _check_host(self, request: Request) -> None:
        """A page elsewhere can point its own name at this machine, and would then count as the same origin."""
        host = request.headers.get("host", "").lower()
        name = host if host.endswith("]") else host.rsplit(":", 1)[0]
        if not is_loopback(name) and not any(fnmatchcase(name.strip("[]"), known) for known in self._names):
            raise RefusedError("the console answers only to localhost and to the names in its certificate")

    # A remote service sees only the console's certificate, so the analyst's own name is logged here.

    def _correct(self, correction: Correction) -> object:
        self._audit.record("console correction", **msgspec.structs.asdict(correction))
        return self._services.taxonomy.override([correction])

    def _save(self, named: _NamedRule) -> object:
        self._audit.record("console audience save", audience=named.name)
        return self._services.audiences.save(named.name, named.rule)

    def _delete(self, named: _Named) -> None:
        self._audit.record("console audience delete", audience=named.name)
        self._services.audiences.delete(named.name)


def _check_site(request: Request) -> None:
    """A browser presents the analyst's certificate for any site's request, so other sites may only link here."""
    headers, own = request.headers, f"{request.scope['scheme']}://{request.headers['host']}"
    is_foreign = (
        headers.get("sec-fetch-site", "none") not in ("none", "same-origin") or headers.get("origin", own) != own
    )
    is_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document" and request.scope["path"] in PAGES
    if is_foreign and not is_link:
        raise RefusedError("the console takes no requests from other sites")
    if request.method == "POST" and headers.get("content-type", "").partition(";")[0].strip() != "application/json":
        raise RefusedError("the console takes only application/json")


def _certified_names(settings: Settings) -> list[str]:
    if not (identity := load_identity(settings)):
        return []
    extensions = x509.load_pem_x509_certificate(identity.certificate).extensions
    lists = (each.value for each in extensions if isinstance(each.value, x509.SubjectAlternativeName))
    return [str(name.value).lower() for names in lists for name in names]
