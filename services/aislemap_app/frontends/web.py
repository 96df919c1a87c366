"""What the console and the collector share: listening, mutual TLS, the caller's role, and errors as JSON."""

import asyncio
import os
import pwd
import socket
import ssl
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
import uvicorn
from prometheus_client import start_http_server
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from aislemap.errors import AislemapError, BadInputError, LimitError, RefusedError
from aislemap.privacy.audit import ACTOR
from aislemap.rpc import access, peers, telemetry
from aislemap.rpc.config import IDENTITY_FILES, TlsSettings, is_loopback, load_identity
from aislemap.rpc.expiry import check_unexpired, expires_at
from aislemap.rpc.status import to_failure
from aislemap.settings import Section, Settings
from aislemap.v1 import common_pb2

T = TypeVar("T")
Port = Annotated[int, msgspec.Meta(ge=0, le=65535)]

_MAX_CONNECTIONS = 2000
_BODY_SECONDS = 20
_DRAIN_SECONDS = 20
_STATUSES = {
    "BAD_INPUT": 400,
    "REFUSED": 403,
    "NOT_FOUND": 404,
    "BAD_STATE": 409,
    "CONFLICT": 409,
    "LIMIT_EXCEEDED": 413,
}
_STATUSES |= dict.fromkeys(["UNAVAILABLE", "OVERLOADED", "DEADLINE_EXCEEDED"], 503)


class Listening(Section, frozen=True):
    host: str = "127.0.0.1"
    port: Port = 0  # 0 takes any free port
    health_port: Port = 0  # plain HTTP, for probes and Prometheus; 0 opens none

    def other_users(self) -> Sequence[str]:
        """The accounts that are answered without TLS, beside the server's own."""
        return ()


def serve(settings: Settings, where: Listening, app: ASGIApp, on_ready: Callable[[str], None]) -> None:
    """Calls `on_ready` with the URL, and serves until SIGTERM or Ctrl-C."""
    tls = _mutual_tls(settings)
    if not tls and not is_loopback(where.host):
        raise RefusedError(f"serving on {where.host} needs mutual TLS: run `aislemap certs`, then pass --tls")
    if not tls:
        peers.check_users_are_told_apart()
    config = uvicorn.Config(
        app,
        http=_identifying({os.geteuid(), *_user_ids(where.other_users())}),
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
    caller: access.Caller | None = request.state.caller
    if not caller:
        raise RefusedError(
            "without TLS this server answers only the user who runs it, and the collector its --proxy-user too"
        )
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


def error_as_json(error: Exception) -> JSONResponse:
    reason, message, status = explained(error)
    return JSONResponse({"reason": reason, "message": message}, status)


def explained(error: Exception) -> tuple[str, str, int]:
    """The reason, the message and the HTTP status. Of a fault, only the type and place are told or logged."""
    failure = to_failure(error)
    message = str(error) if isinstance(error, AislemapError) else failure.message
    return failure.reason, message, _STATUSES.get(failure.reason, 500)


def _identifying(users: set[int]) -> type[H11Protocol]:
    class IdentifiedConnection(H11Protocol):
        """uvicorn does not tell an application who has connected, but copies this state into each request."""

        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            caller = None
            if secured := transport.get_extra_info("ssl_object"):
                caller = access.holder(ssl.DER_cert_to_PEM_cert(secured.getpeercert(binary_form=True)).encode())
            elif (client := transport.get_extra_info("peername")) and peers.owner(
                client[:2], transport.get_extra_info("sockname")[:2]
            ) in users:
                caller = access.LOOPBACK
            self.app_state = {**self.app_state, "caller": caller}

    return IdentifiedConnection


def _user_ids(accounts: Sequence[str]) -> Iterator[int]:
    for account in accounts:
        with suppress(KeyError):
            yield int(account) if account.isdecimal() else pwd.getpwnam(account).pw_uid


def _mutual_tls(settings: Settings) -> ssl.SSLContext | None:
    if not (identity := load_identity(settings)):
        return None
    check_unexpired(identity)
    telemetry.CERTIFICATE_EXPIRY.set(expires_at(identity).timestamp())
    folder = Path(settings.section("tls", TlsSettings).folder).expanduser()
    authority, key, certificate = (folder / name for name in IDENTITY_FILES)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority)
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(certificate, key)
    return context
