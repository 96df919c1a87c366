import asyncio
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.requests import Request

from aislemap.errors import UnavailableError
from aislemap_app.frontends.collector.intake import MAX_PENDING, Intake
from aislemap_app.frontends.collector.messages import Action, Batch
from aislemap_app.frontends.collector.rates import RateLimit, sender
from aislemap_app.wiring.profile import open_privacy, open_profiles
from tests.console.visits import stored, token
from tests.profile import world

SHOP, SESSION = "https://shop.example", "s" * 32


def batch(count=1, action=(), **fields):
    now = datetime.now(UTC).isoformat()
    actions = [{"action": "view", "time": now, "page": f"page-{at}", **dict(action)} for at in range(count)]
    return {"session": SESSION, "consented": True, "sent": now, "actions": actions, **fields}


@pytest.fixture
def collector(start):
    def started(*flags, **env):
        site = start("collect", "--origin", "HTTPS://Shop.example:443/", *flags, env=env)
        site.headers["Origin"] = SHOP
        return site

    return started


def test_a_view_reaches_the_profile_and_its_url_is_not_kept(collector, settings, home):
    world.stock(settings, n55501=world.PHONES)
    site = collector()
    response = site.post("/v1/actions", json=batch(action={"url": "https://item.jd.com/55501.html?imei=86753090"}))
    assert (response.status_code, response.headers["Access-Control-Allow-Origin"]) == (204, SHOP)
    assert world.PHONES in world.weights(open_profiles(settings), f"session:{SESSION}")
    assert site.post("/v1/withdraw", json={"sessions": [SESSION]}).status_code == 204
    assert site.post("/v1/actions", json=batch(2)).status_code == 204  # the answer does not tell
    assert stored(settings).is_empty()
    site.stop()
    assert not any(world.files_holding(home.parent, text) for text in ("86753090", SESSION))


def test_what_lacks_consent_or_the_origin_or_the_shape_is_refused(collector, settings):
    site = collector()
    for origin in (None, "null", "http://shop.example", "https://shop.example.evil.example"):
        response = site.post("/v1/actions", json=batch(), headers={"Origin": origin})
        assert response.status_code == 403
        assert "Access-Control-Allow-Origin" not in response.headers
    refused = [
        (batch(consented=False), 403),
        (batch(action={"action": "copy", "text": "what was copied"}), 400),
        (batch(action={"action": "keypress"}), 400),
        (batch(action={"time": "2026-01-01T00:00:00"}), 400),
        (batch(session="1"), 400),
        (batch(51), 400),
        (batch(action={"title": "x" * 70_000}), 413),
    ]
    assert [site.post("/v1/actions", json=body).status_code for body, _ in refused] == [status for _, status in refused]
    assert site.post("/v1/actions", data=iter([b" " * 40_000] * 2)).status_code == 413  # with no Content-Length
    assert stored(settings).is_empty()
    assert site.post("/v1/actions", json=batch(action={"action": "copy", "terms": "what was copied"})).ok
    assert stored(settings).select("action", "terms").rows() == [("copy", None)]


def test_a_user_needs_the_sites_token_and_a_grant(collector, cli, settings):
    site, secret = collector(), cli("collect", "--print-secret").stdout.strip()
    open_privacy(settings).grant(["ann"])
    for wrong in ("", "1.é", token(secret, "bob"), token("guess", "ann"), token("guess", "ann", -5)):
        assert site.post("/v1/actions", json=batch(user="ann", token=wrong)).status_code == 403
        assert site.post("/v1/withdraw", json={"sessions": [], "user": "ann", "token": wrong}).status_code == 403
    for user in ("ann", "bob"):
        assert site.post("/v1/actions", json=batch(user=user, token=token(secret, user))).status_code == 204
    assert stored(settings)["subscriber"].to_list() == [open_profiles(settings).profile("ann").subscriber]
    expired = {"user": "ann", "token": token(secret, "ann", -5)}
    assert site.post("/v1/actions", json=batch(**expired)).status_code == 403
    assert site.post("/v1/withdraw", json={"sessions": [], **expired}).ok
    assert stored(settings).is_empty()


def test_sessions_and_addresses_are_limited_but_can_still_withdraw(collector):
    site = collector(AISLEMAP_COLLECT_SESSION_LIMIT="5", AISLEMAP_COLLECT_ADDRESS_LIMIT="12")

    def send(count, session, address="198.51.100.1"):
        return site.post("/v1/actions", json=batch(count, session=session * 32), headers={"X-Forwarded-For": address})

    assert [send(*sent).status_code for sent in [(5, "a"), (1, "a"), (5, "b"), (5, "c")]] == [204, 429, 204, 429]
    assert send(1, "c", "203.0.113.9, 198.51.100.1").headers["Retry-After"] == "60"
    assert send(5, "c", "198.51.100.2").status_code == 204
    assert site.post("/v1/withdraw", json={"sessions": ["a" * 32]}, headers={"X-Forwarded-For": "198.51.100.1"}).ok


def test_a_collector_with_no_data_of_its_own_hands_everything_to_the_profile_service(
    collector, serve, settings, tmp_path
):
    server = serve("profile")
    site = collector(**server.env, AISLEMAP_HOME=str(tmp_path / "pod"))
    with ThreadPoolExecutor(8) as pool:
        sent = pool.map(lambda number: site.post("/v1/actions", json=batch(3, session=f"{number:032}")), range(40))
        assert {response.status_code for response in sent} == {204}
    assert stored(settings).height == 120
    open_privacy(settings).grant(["ann"])
    signed = {"user": "ann", "token": token(open_profiles(settings).collector_secret(), "ann")}
    assert site.post("/v1/actions", json=batch(**signed)).ok
    assert stored(settings).height == 121
    assert site.post("/v1/withdraw", json={"sessions": [], **signed}).ok
    assert stored(settings).height == 120
    assert not list((tmp_path / "pod").rglob("*"))
    server.stop()
    assert site.post("/v1/actions", json=batch()).status_code == 503


def test_the_health_port_answers_probes_and_counts_outcomes(collector):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    site = collector("--health-port", port)
    for url in ("https://shop.example/", "https://shop.example/", "https://shop.example/logo.png"):
        site.post("/v1/actions", json=batch(action={"url": url}))
    site.post("/v1/actions", json=batch(action={"category": "Tnets"}))
    assert "names no label" in site.log.read_text()
    site.url = f"http://127.0.0.1:{port}"
    assert site.get("/healthz").ok
    counted = re.findall(r'aislemap_live_actions_total{outcome="(\w+)"} 1', site.get("/metrics").text)
    assert counted == ["stored", "duplicate", "not_a_page", "unknown_category"]


def test_over_mutual_tls_the_proxy_must_be_a_writer(collector, cli, tmp_path):
    cli("certs", tmp_path / "certs")
    site = collector("--tls", tmp_path / "certs" / "collector")
    for role, status in (("reader", 403), ("writer", 204)):
        files = [str(tmp_path / "certs" / role / name) for name in ("tls.crt", "tls.key", "ca.crt")]
        assert site.post("/v1/actions", json=batch(), cert=tuple(files[:2]), verify=files[2]).status_code == status


@pytest.mark.parametrize("origins", [[], ["--origin", "*"], ["--origin", "https://shop.example/cart"]])
def test_it_does_not_start_without_exact_origins(cli, origins):
    assert "https://shop.example" in cli("collect", *origins, status=2).stderr


@given(st.timedeltas(timedelta(days=-9000), timedelta(days=9000)), st.timedeltas(timedelta(0), timedelta(days=7)))
def test_a_wrong_clock_moves_no_action_by_more_than_five_minutes(skew, age):
    now = datetime(2026, 5, 1, tzinfo=UTC)
    [action] = Batch(SESSION, now + skew, [Action("view", now + skew - age)]).live_actions(now)
    assert abs(action.time - (now - age)) <= timedelta(minutes=5)


def test_a_limit_starts_afresh_each_minute():
    times = iter([0, 1, 59, 61])
    limit = RateLimit(3, lambda: next(times))
    assert [limit.admits("a", 2) for _ in range(3)] == [True, False, True]


def test_a_sender_is_what_the_sites_own_proxies_saw():
    def of(forwarded, proxies=1):
        scope = {"type": "http", "client": ("127.0.0.1", 1), "headers": [(b"x-forwarded-for", forwarded.encode())]}
        return sender(Request(scope), proxies)

    assert [of("192.0.2.1, 192.0.2.2", proxies) for proxies in range(3)] == ["127.0.0.1", "192.0.2.2", "192.0.2.1"]
    assert of("2001:db8::1") == of("2001:db8::2") != of("2001:db8:0:1::1")
    assert of("::ffff:192.0.2.1") == "192.0.2.1"


def test_the_intake_joins_requests_shares_a_failure_and_bounds_its_queue():
    calls = []

    def store(values):
        calls.append(values)
        if "bad" in values:
            raise UnavailableError("down")

    async def rounds():
        intake = Intake(store)
        failed = await asyncio.gather(intake.add(["bad"]), intake.add(["a"]), return_exceptions=True)
        return failed + await asyncio.gather(intake.add(["b"]), intake.add(["c"] * MAX_PENDING), return_exceptions=True)

    assert [str(outcome)[:17] for outcome in asyncio.run(rounds())] == ["down", "down", "None", "the collector is "]
    assert calls == [["bad", "a"], ["b"]]
