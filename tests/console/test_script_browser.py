import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from aislemap_app.wiring.profile import open_privacy, open_profiles
from tests.console.visits import stored, token
from tests.profile import world

pytestmark = pytest.mark.infra

PAGE = """<!doctype html><meta charset="utf-8"><meta name="referrer" content="no-referrer"><title>A phone</title>
<script src="{collector}/aislemap.js" data-search-parameter="q"></script>
<meta name="aislemap:store" content="jd"><meta name="aislemap:item_id" content="55501">
<p id="text">a-secret-sentence</p><button data-aislemap="favourite"><b>Like</b></button>"""


@pytest.fixture
def shop(start, settings, tmp_path):
    """A site with one page, at `.url`, and its `.collector`."""
    world.stock(settings, n55501=world.PHONES)
    (folder := tmp_path / "shop").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.collector = start("collect", "--origin", server.url)
        (folder / "index.html").write_text(PAGE.format(collector=server.collector.url))
        (folder / "away.html").write_text("<p>Away")
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


def eventually(page, condition):
    for _ in range(600):
        if condition():
            return
        page.wait_for_timeout(100)
    raise AssertionError("it never happened")


def sent(page):
    return [url for url in page.requested if "/v1/" in url]


def browse(page):
    page.locator("#text").select_text()
    page.keyboard.press("Control+c")
    page.keyboard.press("Control+s")
    page.click("text=Like")
    page.pdf()  # prints


def test_before_consent_nothing_is_sent_or_stored(shop, page):
    page.goto(shop.url + "/?q=phone")
    browse(page)
    page.evaluate("aislemap.search('phone'), aislemap.view(), aislemap.withdraw()")
    page.goto(shop.url + "/away.html")
    assert sent(page) == []
    assert page.context.storage_state() == {"cookies": [], "origins": []}


def test_after_consent_it_sends_the_facts_and_never_the_copied_text(shop, page, settings):
    bodies = []
    page.on("request", lambda request: bodies.append(request.post_data or ""))
    page.goto(shop.url + "/?q=红色+phone#private")
    page.evaluate("aislemap.consent(), aislemap.consent()")
    browse(page)
    page.goto(shop.url + "/away.html")
    eventually(page, lambda: stored(settings).height == 6 and stored(settings)["dwell_seconds"].max())
    actions = stored(settings)
    assert sorted(actions["action"]) == ["copy", "favourite", "print", "save", "search", "view"]
    assert actions["terms"].drop_nulls().to_list() == ["红色 phone"]
    assert (set(actions["label_id"]), actions["session"].n_unique()) == ({world.PHONES}, 1)
    assert any('"copy"' in body for body in bodies)
    assert not any(secret in body for body in bodies for secret in ("a-secret-sentence", "#private"))


def test_a_withdrawal_covers_earlier_sessions_and_other_tabs(shop, page, settings):
    page.goto(shop.url)
    page.evaluate("aislemap.consent()")
    other = page.context.new_page()
    other.goto(shop.url)
    other.evaluate("""const state = JSON.parse(localStorage["aislemap.sessions"]);
        localStorage["aislemap.sessions"] = JSON.stringify({...state, seen: state.seen - 31 * 60_000});
        onstorage = ({key, newValue}) => (window.told ||= key === "aislemap.sessions" && !newValue);
        aislemap.consent();""")
    eventually(page, lambda: stored(settings)["session"].n_unique() == 2)
    assert page.evaluate("aislemap.withdraw()") is True
    assert stored(settings).is_empty()
    eventually(page, lambda: other.evaluate("window.told"))
    before = sent(page)
    browse(other)
    assert sent(page) == before
    assert page.evaluate("localStorage.length") == 0


def test_a_withdrawal_made_offline_is_sent_from_the_next_page(shop, page, settings):
    page.goto(shop.url)
    page.evaluate("aislemap.consent()")
    eventually(page, lambda: stored(settings).height)
    page.context.set_offline(True)
    assert page.evaluate("aislemap.withdraw()") is False
    page.context.set_offline(False)
    page.reload()
    eventually(page, lambda: stored(settings).is_empty())


def test_a_signed_in_user_adds_to_their_history(shop, page, settings, cli):
    world.commit(settings, [world.Event("ann", world.TEA)])
    open_privacy(settings).grant(["ann"])
    page.goto(shop.url)
    signed = token(cli("collect", "--print-secret").stdout.strip(), "ann")
    page.evaluate("(token) => aislemap.privacy.consent({user: 'ann', token})", signed)
    eventually(page, lambda: stored(settings).height)
    assert {world.TEA, world.PHONES} <= set(world.weights(open_profiles(settings), "ann"))


def test_a_page_of_another_origin_is_not_heard(shop, page, settings):
    page.goto(shop.url.replace("127.0.0.1", "localhost"))
    with page.expect_event("requestfailed"):
        page.evaluate("aislemap.consent()")
    assert stored(settings).is_empty()
