"""What the console and the collector share: listening, mutual TLS, the caller's role, and errors as JSON."""

import asyncio
import socket
import ssl
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
import uvicorn
from prometheus_client import start_http_server
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from aislemap.errors import AislemapError, BadInputError, LimitError, RefusedError
from aislemap.privacy.audit import ACTOR
from aislemap.rpc import access
from aislemap.rpc.config import IDENTITY_FILES, TlsSettings, is_loopback, load_identity
from aislemap.rpc.status import to_failure
from aislemap.settings import Section, Settings
from aislemap.v1 import common_pb2

T = TypeVar("T")
Port = Annotated[int, msgspec.Meta(ge=0, le=65535)]

_MAX_CONNECTIONS = 2000
_BODY_SECONDS = 20
_DRAIN_SECONDS = 20
_STATUSES = {"BAD_INPUT": 400, "REFUSED": 403, "NOT_FOUND": 404, "BAD_STATE": 409, "LIMIT_EXCEEDED": 413}
_STATUSES |= dict.fromkeys(["UNAVAILABLE", "OVERLOADED", "DEADLINE_EXCEEDED"], 503)


class Listening(Section, frozen=True):
    host: str = "127.0.0.1"
    port: Port = 0  # 0 takes any free port
    health_port: Port = 0  # plain HTTP, for probes and Prometheus; 0 opens none


def serve(settings: Settings, where: Listening, app: ASGIApp, on_ready: Callable[[str], None]) -> None:
    """Calls `on_ready` with the URL, and serves until SIGTERM or Ctrl-C."""
    tls = _mutual_tls(settings)
    if not tls and not is_loopback(where.host):
        raise RefusedError(f"serving on {where.host} needs mutual TLS: run `aislemap certs`, then pass --tls")
    config = uvicorn.Config(
        app,
        http=_IdentifiedConnection,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        limit_concurrency=_MAX_CONNECTIONS,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
        ssl_context_factory=(lambda *_: tls) if tls else None,
    )
    host = where.host.strip("[]")
    try:
        listener = socket.create_server((host, where.port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        if where.health_port:
            start_http_server(where.health_port, host)
    except OSError as error:
        raise BadInputError(f"cannot listen on {host}: {error.strerror}; choose another --port") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio sets it only on sockets of its own making
    with listener:
        on_ready(f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        uvicorn.Server(config).run([listener])


def require(request: Request, role: common_pb2.Role.ValueType) -> None:
    """Refuses a caller who lacks the role, and names one who has it in the audit log."""
    caller: access.Caller = request.state.caller
    access.current_call.set(access.Call("this request", role, caller))
    access.require(role)
    ACTOR.set(caller.name)


async def read_json(request: Request, shape: type[T], max_bytes: int) -> T:
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > max_bytes:
                    raise LimitError(f"a request has at most {max_bytes:,} bytes")
        return msgspec.json.decode(body, type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadInputError(f"the request is not the JSON that was expected: {error}") from error
    except (TimeoutError, ClientDisconnect) as error:
        raise BadInputError("the request was cut short") from error


async def answered(work: Awaitable[Response]) -> Response:
    """The work's response, or its error as JSON. Of a fault, only the type and place are told or logged."""
    try:
        return await work
    except Exception as error:
        failure = to_failure(error)
        message = str(error) if isinstance(error, AislemapError) else failure.message
        return JSONResponse({"reason": failure.reason, "message": message}, _STATUSES.get(failure.reason, 500))


class _IdentifiedConnection(H11Protocol):
    """uvicorn does not tell an application the client's certificate, but copies this state into each request."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        caller = access.LOOPBACK
        if secured := transport.get_extra_info("ssl_object"):
            caller = access.holder(ssl.DER_cert_to_PEM_cert(secured.getpeercert(binary_form=True)).encode())
        self.app_state = {**self.app_state, "caller": caller}


def _mutual_tls(settings: Settings) -> ssl.SSLContext | None:
    if not load_identity(settings):
        return None
    folder = Path(settings.section("tls", TlsSettings).folder).expanduser()
    authority, key, certificate = (folder / name for name in IDENTITY_FILES)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority)
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(certificate, key)
    return context
