"""The browser script on a shop behind nginx, set up as docs/live.md says, in Chromium and in Firefox."""

import time
from contextlib import closing

import pytest

from aislemap_app.wiring.profile import open_privacy, open_profiles
from tests.console.visits import stored, token
from tests.infra.servers.daemons import Nginx
from tests.profile import world

pytestmark = pytest.mark.infra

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


@pytest.fixture(scope="module")
def gecko(tmp_path_factory):
    from tests.console.firefox import firefox

    with firefox(tmp_path_factory.mktemp("firefox")) as session:
        yield session


@pytest.fixture(params=["chromium", "firefox"])
def tab(request):
    from tests.console.firefox import Context

    if request.param == "chromium":
        yield request.getfixturevalue("page")
    else:
        with closing(Context(request.getfixturevalue("gecko"))) as context:
            yield context.new_page()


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


def eventually(condition):
    for _ in range(600):
        if condition():
            return
        time.sleep(0.1)
    raise AssertionError("it never happened")


def statuses(shop):
    return [line.split()[8] for line in shop.log.read_text().splitlines() if '"POST ' in line]


def browse(tab):
    tab.click("b")
    tab.evaluate("getSelection().selectAllChildren(document.getElementById('text'))")
    tab.press("body", "Control+c")
    # Really saving and printing would open dialogs.
    tab.evaluate("dispatchEvent(new KeyboardEvent('keydown', {key: 's', ctrlKey: true}))")
    tab.evaluate("dispatchEvent(new Event('beforeprint'))")


def test_nothing_is_sent_before_consent_and_then_the_facts_but_never_copied_text(shop, tab, settings):
    tab.goto(shop.url + "/?q=红色+phone#private")
    browse(tab)
    tab.evaluate("aislemap.search('phone'), aislemap.view(), aislemap.cart('55501'), aislemap.withdraw()")
    assert (statuses(shop), tab.evaluate("localStorage.length + document.cookie.length")) == ([], 0)

    tab.evaluate("""() => {
        const send = fetch;
        window.bodies = [];
        window.fetch = (url, options) => (bodies.push(options.body), send(url, options));
        aislemap.consent(), aislemap.consent();
    }""")
    browse(tab)
    tab.click("[data-aislemap=cart]")
    tab.evaluate("aislemap.purchase(['55502', {item_id: '55501'}])")
    assert not any(secret in body for body in tab.evaluate("bodies") for secret in ("a-secret-sentence", "#private"))
    tab.goto(shop.url + "/away.html")
    eventually(lambda: stored(settings).height == 9 and stored(settings)["dwell_seconds"].max())
    actions = stored(settings)
    on_the_phone = [
        (action, world.PHONES) for action in ("copy", "favourite", "print", "purchase", "save", "search", "view")
    ]
    assert set(actions["action", "label_id"].rows()) == {*on_the_phone, ("cart", world.TEA), ("purchase", world.TEA)}
    assert (actions["terms"].drop_nulls().to_list(), actions["session"].n_unique()) == (["红色 phone"], 1)

    tab.goto(shop.url.replace("127.0.0.1", "localhost"))  # another origin
    assert set(statuses(shop)) == {"204"}
    tab.evaluate("aislemap.consent()")
    eventually(lambda: "403" in statuses(shop))


def test_an_applications_routes_are_told_apart(shop, tab, settings):
    world.commit(settings, [world.Event("other", world.TEA)])
    tab.goto(shop.url)
    tab.evaluate("""() => {
        const send = fetch;
        window.fetch = () => ((window.fetch = send), Promise.reject()); // the first view is sent again
        aislemap.consent();
        const tea = {category: "tea"};
        const routes = {help: {page: "help"}, green: tea, black: tea, typo: {category: "Tae"}};
        for (const [path, details] of Object.entries(routes)) history.pushState(null, "", path), aislemap.view(details);
    }""")
    eventually(lambda: stored(settings).height == 5)
    views = stored(settings)["page", "label_id"].fill_null("").rows()
    assert sorted(views) == [("", ""), ("", world.TEA), ("", world.TEA), ("help", ""), ("jd:55501", world.PHONES)]
    eventually(lambda: [one.category for one in open_profiles(settings).unknown_categories()] == ["Tae"])


def test_no_withdrawal_is_lost(shop, tab, settings):
    profiles, privacy = open_profiles(settings), open_privacy(settings)

    def has_withdrawn(user):
        return privacy.export_subscriber(user)["consent"]["state"] == "withdrawn"

    def sign_in(user, signed):
        tab.evaluate(f"aislemap.consent({{user: '{user}', token: '{signed}'}})")

    privacy.grant(["ann", "bob"], since=world.NOON)
    secret = profiles.collector_secret()
    tab.goto(shop.url)
    sign_in("ann", token(secret, "ann"))
    eventually(lambda: stored(settings).height)
    assert world.PHONES in world.weights(profiles, "ann")
    # By a handler, with a token that has expired.
    sign_in("ann", token(secret, "ann", -5))
    tab.evaluate("void (document.getElementById('no').onclick = aislemap.withdraw)")
    tab.click("#no")
    eventually(lambda: has_withdrawn("ann") and not tab.evaluate("localStorage.length"))

    # With a token that is no good, until a later page has one.
    assert tab.evaluate("aislemap.withdraw({user: 'bob', token: 'lost'})") is False
    tab.reload()
    sign_in("bob", token(secret, "bob"))
    eventually(lambda: has_withdrawn("bob") and not tab.evaluate("localStorage['aislemap.withdrawals']"))

    # Of many sessions and in two tabs, while the collector cannot be reached.
    tab.reload()
    tab.evaluate("aislemap.consent()")
    other = tab.context.new_page()
    other.goto(shop.url)
    other.evaluate("""() => {
        const state = JSON.parse(localStorage["aislemap.sessions"]);
        state.ids.push(...Array.from({length: 300}, (_, at) => String(at).padStart(32, "0")));
        localStorage["aislemap.sessions"] = JSON.stringify({...state, seen: state.seen - 31 * 60_000});
        onstorage = ({key, newValue}) => (window.told ||= key === "aislemap.sessions" && !newValue);
        aislemap.consent();
    }""")
    eventually(lambda: stored(settings)["session"].n_unique() == 2)
    assert tab.evaluate("window.fetch = () => Promise.reject(), aislemap.withdraw()") is False
    eventually(lambda: other.evaluate("window.told"))
    assert other.evaluate("window.fetch = () => (window.hasSent = true), aislemap.favourite(), window.hasSent") is None
    tab.reload()
    eventually(lambda: stored(settings).is_empty() and not tab.evaluate("localStorage.length"))
