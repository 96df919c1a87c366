"""The browser script on a shop behind nginx, set up as docs/live.md says, in Chromium and in Firefox."""

import pytest

from aislemap_app.wiring.profile import open_privacy, open_profiles
from tests.console.visits import stored, token
from tests.infra.servers.daemons import Nginx
from tests.profile import world

pytestmark = [pytest.mark.infra, pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)]

PAGE = """<!doctype html><meta charset="utf-8"><meta name="referrer" content="no-referrer"><title>A phone</title>
<script src="/aislemap/aislemap.js" data-search-parameter="q"></script>
<meta name="aislemap:store" content="jd"><meta name="aislemap:item_id" content="55501">
<p id="text">a-secret-sentence</p><button data-aislemap="favourite"><b>Like</b></button>
<button data-aislemap="cart" data-aislemap-item="55502">Add the tea</button><button id="no">No</button>"""
SITE = """root {folder};
location /aislemap/ {{
    proxy_pass {collector}/;
    proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
}}"""


@pytest.fixture
def shop(start, settings):
    """nginx, with its `.collector`."""
    world.stock(settings, n55501=world.PHONES, n55502=world.TEA)
    nginx = Nginx()
    nginx.collector = start("collect", "--origin", nginx.url)
    nginx.server = SITE.format(folder=nginx.folder, collector=nginx.collector.url)
    nginx.configured("index.html", PAGE)
    nginx.configured("away.html", "<p>Away")
    with nginx:
        yield nginx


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
    page.click("text=Like")
    page.dispatch_event("body", "keydown", {"key": "s", "ctrlKey": True})  # the keys themselves would open a dialog
    page.evaluate("dispatchEvent(new Event('beforeprint'))")


def test_nothing_is_sent_before_consent_and_then_the_facts_but_never_copied_text(shop, page, settings):
    page.goto(shop.url + "/?q=红色+phone#private")
    browse(page)
    page.evaluate("aislemap.search('phone'), aislemap.view(), aislemap.cart('55501'), aislemap.withdraw()")
    assert (sent(page), page.evaluate("localStorage.length + document.cookie.length")) == ([], 0)

    page.evaluate("""() => {
        const send = fetch;
        window.bodies = [];
        window.fetch = (url, options) => (bodies.push(options.body), send(url, options));
        aislemap.consent(), aislemap.consent();
    }""")
    browse(page)
    page.click("text=Add the tea")
    page.evaluate("aislemap.purchase(['55502', {item_id: '55501'}])")
    assert not any(secret in body for body in page.evaluate("bodies") for secret in ("a-secret-sentence", "#private"))
    page.goto(shop.url + "/away.html")
    eventually(page, lambda: stored(settings).height == 9 and stored(settings)["dwell_seconds"].max())
    actions = stored(settings)
    on_the_phone = [
        (action, world.PHONES) for action in ("copy", "favourite", "print", "purchase", "save", "search", "view")
    ]
    assert set(actions["action", "label_id"].rows()) == {*on_the_phone, ("cart", world.TEA), ("purchase", world.TEA)}
    assert (actions["terms"].drop_nulls().to_list(), actions["session"].n_unique()) == (["红色 phone"], 1)

    page.goto(shop.url.replace("127.0.0.1", "localhost"))  # another origin
    with page.expect_response("**/v1/actions") as answer:
        page.evaluate("aislemap.consent()")
    assert answer.value.status == 403


def test_an_applications_routes_are_told_apart(shop, page, settings):
    world.commit(settings, [world.Event("other", world.TEA)])
    page.goto(shop.url)
    page.evaluate("""() => {
        const send = fetch;
        window.fetch = () => ((window.fetch = send), Promise.reject()); // the first view is sent again
        aislemap.consent();
        const tea = {category: "tea"};
        const routes = {help: {page: "help"}, green: tea, black: tea, typo: {category: "Tae"}};
        for (const [path, details] of Object.entries(routes)) history.pushState(null, "", path), aislemap.view(details);
    }""")
    eventually(page, lambda: stored(settings).height == 5)
    views = stored(settings)["page", "label_id"].fill_null("").rows()
    assert sorted(views) == [("", ""), ("", world.TEA), ("", world.TEA), ("help", ""), ("jd:55501", world.PHONES)]
    eventually(page, lambda: [one.category for one in open_profiles(settings).unknown_categories()] == ["Tae"])


def test_no_withdrawal_is_lost(shop, page, settings):
    profiles, privacy = open_profiles(settings), open_privacy(settings)

    def has_withdrawn(user):
        return privacy.export_subscriber(user)["consent"]["state"] == "withdrawn"

    def sign_in(user, signed):
        page.evaluate("([user, token]) => aislemap.consent({user, token})", [user, signed])

    privacy.grant(["ann", "bob"], since=world.NOON)
    secret = profiles.collector_secret()
    page.goto(shop.url)
    sign_in("ann", token(secret, "ann"))
    eventually(page, lambda: stored(settings).height)
    assert world.PHONES in world.weights(profiles, "ann")
    # By a handler, with a token that has expired.
    sign_in("ann", token(secret, "ann", -5))
    page.evaluate("void (document.getElementById('no').onclick = aislemap.withdraw)")
    page.click("#no")
    eventually(page, lambda: has_withdrawn("ann") and not page.evaluate("localStorage.length"))

    # With a token that is no good, until a later page has one.
    assert page.evaluate("aislemap.withdraw({user: 'bob', token: 'lost'})") is False
    page.reload()
    sign_in("bob", token(secret, "bob"))
    eventually(page, lambda: has_withdrawn("bob"))

    # Of many sessions and in two tabs, while the collector cannot be reached.
    page.reload()
    page.evaluate("aislemap.consent()")
    other = page.context.new_page()
    other.goto(shop.url)
    other.evaluate("""() => {
        const state = JSON.parse(localStorage["aislemap.sessions"]);
        state.ids.push(...Array.from({length: 300}, (_, at) => String(at).padStart(32, "0")));
        localStorage["aislemap.sessions"] = JSON.stringify({...state, seen: state.seen - 31 * 60_000});
        onstorage = ({key, newValue}) => (window.told ||= key === "aislemap.sessions" && !newValue);
        aislemap.consent();
    }""")
    eventually(page, lambda: stored(settings)["session"].n_unique() == 2)
    assert page.evaluate("window.fetch = () => Promise.reject(), aislemap.withdraw()") is False
    eventually(page, lambda: other.evaluate("window.told"))
    assert other.evaluate("window.fetch = () => (window.hasSent = true), aislemap.favourite(), window.hasSent") is None
    page.reload()
    eventually(page, lambda: stored(settings).is_empty() and not page.evaluate("localStorage.length"))
