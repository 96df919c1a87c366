"""The console over HTTP: who may ask, and what each path gives."""

from fnmatch import fnmatchcase

import msgspec
from cryptography import x509
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.types import Receive, Scope, Send

from aislemap.errors import BadInputError, NotFoundError, RefusedError
from aislemap.rpc import access
from aislemap.rpc.config import is_loopback, load_identity
from aislemap.settings import Settings
from aislemap.v1.common_pb2 import ROLE_ADMIN, ROLE_READER, ROLE_WRITER
from aislemap_app.frontends import web
from aislemap_app.frontends.console.api import Api
from aislemap_app.frontends.console.pages import PAGES, POLICY, STATIC, console_page, error_page, report
from aislemap_app.frontends.console.panels import Choices, Viewer
from aislemap_app.frontends.console.services import Services

MAX_REQUEST_BYTES = 1 << 20
_HEADERS = {
    "Content-Security-Policy": POLICY.format("'self'", "'self'", "'self'")
    + "; connect-src 'self'; frame-ancestors 'none'",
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


class Console:
    """It keeps no session and no secret, so any replica can answer any request."""

    def __init__(self, settings: Settings) -> None:
        self._services = Services(settings)
        self._calls = Api(self._services).calls
        identity = load_identity(settings)
        self._names = _certified_names(identity.certificate) if identity else []
        # A remote service holds the console to the role of its own certificate, whoever the analyst is.
        is_held = identity and settings.endpoint("profile")
        self._highest_role = access.holder(identity.certificate).role if identity and is_held else ROLE_ADMIN
        self._static = {f"/static/{path.name}": path for path in STATIC.iterdir()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._respond(Request(scope, receive))
        except Exception as error:
            if scope["method"] == "POST":
                response = web.error_as_json(error)
            else:
                _, message, status = web.explained(error)
                response = HTMLResponse(error_page(message), status)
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
            if isinstance(result, Response):
                return result
            return Response(msgspec.json.encode(result), media_type="application/json")
        if request.method in ("GET", "HEAD"):
            if file := self._static.get(path):
                return Response(file.read_bytes(), media_type=_MEDIA_TYPES[file.suffix])
            if path in PAGES:
                viewer = self._viewer(request.state.caller)
                page = await run_in_threadpool(console_page, self._services, path, _choices(request), viewer)
                return HTMLResponse(page.html)
            if path == "/report.html":
                page = await run_in_threadpool(report, self._services, _choices(request).days)
                return HTMLResponse(
                    page.html, headers={"Content-Disposition": "attachment; filename=aislemap-report.html"}
                )
        raise NotFoundError("the console has no such page")

    def _viewer(self, caller: access.Caller) -> Viewer:
        role = min(caller.role, self._highest_role)
        return Viewer(caller.name, may_edit=role >= ROLE_WRITER, may_export=role >= ROLE_ADMIN)

    def _check_host(self, request: Request) -> None:
        """A page elsewhere can point its own name at this machine, and would then count as the same origin."""
        host = request.headers.get("host", "").lower()
        name = host if host.endswith("]") else host.rsplit(":", 1)[0]
        if not is_loopback(name) and not any(fnmatchcase(name.strip("[]"), known) for known in self._names):
            raise RefusedError("the console answers only to localhost and to the names in its certificate")


def _choices(request: Request) -> Choices:
    for name, value in request.query_params.items():
        try:
            msgspec.convert({name: value}, Choices, strict=False)
        except msgspec.ValidationError:
            raise BadInputError(f"the address has a value for “{name}” that the console cannot show") from None
    return msgspec.convert(dict(request.query_params), Choices, strict=False)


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


def _certified_names(certificate: bytes) -> list[str]:
    extensions = x509.load_pem_x509_certificate(certificate).extensions
    lists = (each.value for each in extensions if isinstance(each.value, x509.SubjectAlternativeName))
    return [str(name.value).lower() for names in lists for name in names]
