"""The collector over HTTP. Its answers tell a browser nothing of anyone's consent or profile."""

import logging
import re
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
from prometheus_client import Counter
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from aislemap.errors import BadInputError, NotFoundError, RefusedError
from aislemap.ports.profile import SESSION_PREFIX, LiveAction
from aislemap.settings import Settings
from aislemap.v1.common_pb2 import ROLE_WRITER
from aislemap_app.frontends import web
from aislemap_app.frontends.collector import rates
from aislemap_app.frontends.collector.intake import Intake
from aislemap_app.frontends.collector.messages import MAX_BYTES, MAX_SESSIONS, Batch, Signed, Withdrawal
from aislemap_app.frontends.collector.tokens import check_token
from aislemap_app.wiring.profile import open_privacy, open_profiles

_Limit = Annotated[int, msgspec.Meta(ge=1)]
_ORIGIN = re.compile(r"https?://([a-z0-9.-]+|\[[0-9a-f:]+\])(:[0-9]+)?")
_REQUESTS = Counter("aislemap_collector_requests", "Requests, by HTTP status.", ["status"])
_ACTIONS = Counter("aislemap_live_actions", "Live actions, by outcome.", ["outcome"])


class CollectSettings(web.Listening, frozen=True):
    """`[collect]`"""

    port: web.Port = 7081
    origins: tuple[str, ...] = ()
    proxy_users: tuple[str, ...] = ("www-data", "nginx", "apache", "caddy")  # the accounts that web servers run as
    proxies: Annotated[int, msgspec.Meta(ge=0)] = 1
    session_limit: _Limit = 600  # actions a minute
    address_limit: _Limit = 12_000  # a carrier puts thousands of visitors behind one address

    def other_users(self) -> tuple[str, ...]:
        return self.proxy_users


class Collector:
    def __init__(self, settings: Settings, options: CollectSettings) -> None:
        if not options.origins:
            raise BadInputError(
                "collect needs the sites whose pages may send to it: pass --origin https://shop.example"
            )
        self._origins = set(map(_checked_origin, options.origins))
        self._proxies, self._secret = options.proxies, ""
        self._script = Path(__file__).with_name("aislemap.js").read_bytes()
        self._by_session, self._by_address = map(rates.RateLimit, (options.session_limit, options.address_limit))
        # Counted apart, so that a flood of actions never keeps a neighbour from withdrawing.
        self._withdrawing = rates.RateLimit(max(options.address_limit // 10, 2 * MAX_SESSIONS))
        self._warnings = rates.RateLimit(1)
        self._profiles = open_profiles(settings)
        self._actions = Intake(self._store)
        self._withdrawals = Intake[str](partial(open_privacy(settings).withdraw, count_data=False))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            response = await self._respond(request)
        except Exception as error:
            response = web.error_as_json(error)
        response.headers.update({"Vary": "Origin", "X-Content-Type-Options": "nosniff"})
        if (origin := request.headers.get("origin", "")) in self._origins:
            response.headers["Access-Control-Allow-Origin"] = origin
        _REQUESTS.labels(response.status_code).inc()
        await response(scope, receive, send)

    async def _respond(self, request: Request) -> Response:
        web.require(request, ROLE_WRITER)
        path = request.scope["path"]
        if path == "/aislemap.js" and request.method in ("GET", "HEAD"):
            return Response(self._script, media_type="text/javascript", headers={"Cache-Control": "max-age=3600"})
        if request.method != "POST" or path not in ("/v1/actions", "/v1/withdraw"):
            raise NotFoundError("the collector has no such path")
        if request.headers.get("origin") not in self._origins:
            raise RefusedError("this page's origin is not one of the collector's")
        take = self._take_actions if path == "/v1/actions" else self._take_withdrawal
        if await take(request, rates.sender(request, self._proxies)):
            return Response(status_code=204)
        problem = {"reason": "TOO_MANY", "message": "this sender is over its limit for the minute"}
        return JSONResponse(problem, 429, {"Retry-After": str(rates.WINDOW_SECONDS)})

    async def _take_actions(self, request: Request, address: str) -> bool:
        if not self._by_address.admits(address):  # before the body is read, so that bad requests count too
            return False
        batch = await web.read_json(request, Batch, MAX_BYTES)
        await self._check_user(batch)
        if not batch.consented:
            raise RefusedError("actions are taken only after the visitor's consent")
        count = len(batch.actions)
        if not self._by_address.admits(address, count - 1) or not self._by_session.admits(batch.session, count):
            return False
        await self._actions.add(batch.live_actions(datetime.now(UTC)))
        return True

    async def _take_withdrawal(self, request: Request, address: str) -> bool:
        if not self._withdrawing.admits(address):
            return False
        withdrawal = await web.read_json(request, Withdrawal, MAX_BYTES)
        await self._check_user(withdrawal)
        if not self._withdrawing.admits(address, len(withdrawal.sessions)):
            return False
        users = [withdrawal.user] if withdrawal.user.strip() else []
        if subscribers := [SESSION_PREFIX + session for session in withdrawal.sessions] + users:
            await self._withdrawals.add(subscribers)
        return True

    async def _check_user(self, message: Signed) -> None:
        if message.user:
            self._secret = self._secret or await run_in_threadpool(self._profiles.collector_secret)
            # A page can stay open for longer than its token lasts, and a no must never be lost.
            check_token(self._secret, message.user, message.token, may_be_expired=isinstance(message, Withdrawal))

    def _store(self, actions: list[LiveAction]) -> None:
        collected = self._profiles.collect(actions)
        for outcome, count in msgspec.structs.asdict(collected).items():
            _ACTIONS.labels(outcome).inc(count)
        if collected.unknown_category and self._warnings.admits("unknown category"):
            logging.getLogger("aislemap").warning(
                "A page's category names no label: `aislemap profile unknown-categories` lists such tags."
            )


def _checked_origin(text: str) -> str:
    """As a browser writes it."""
    origin = text.strip().lower().removesuffix("/")
    origin = origin.removesuffix(":443" if origin.startswith("https") else ":80")
    if not _ORIGIN.fullmatch(origin):
        raise BadInputError(f"{text!r} is not an origin: give a scheme and an ASCII host, such as https://shop.example")
    return origin
