"""Debian's Firefox over WebDriver BiDi, with the few calls of a Playwright page that the script's tests make.

Playwright itself drives only its own build of Firefox.
"""

import itertools
import json
import socket
import subprocess
import time
from contextlib import closing, contextmanager

import websocket

_CONTROL = "\ue009"


@contextmanager
def firefox(profile):
    with socket.socket() as dead:
        # Left alone, it would call Mozilla's services. Loopback bypasses a proxy, and this one is not there.
        dead.bind(("127.0.0.1", 0))
        proxy = {"type": 1, "http": "127.0.0.1", "ssl": "127.0.0.1", "failover_direct": False, "allow_bypass": False}
        proxy |= dict.fromkeys(["http_port", "ssl_port"], dead.getsockname()[1])
        lines = (f'user_pref("network.proxy.{name}", {json.dumps(value)});\n' for name, value in proxy.items())
        (profile / "user.js").write_text("".join(lines))
        command = ["firefox-esr", "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            try:
                announced = profile / "WebDriverBiDiServer.json"
                while not (announced.exists() and announced.read_text().endswith("}")):
                    assert process.poll() is None, "Firefox did not start"
                    time.sleep(0.1)
                url = "ws://{ws_host}:{ws_port}/session".format(**json.loads(announced.read_text()))
                with closing(websocket.create_connection(url, 120, suppress_origin=True, http_no_proxy=["*"])) as link:
                    yield Session(link)
            finally:
                process.terminate()


class Session:
    def __init__(self, link):
        self._link, self._numbers = link, itertools.count()
        self.call("session.new", capabilities={})

    def call(self, method, **params):
        self._link.send(json.dumps({"id": next(self._numbers), "method": method, "params": params}))
        answer = json.loads(self._link.recv())
        assert answer["type"] == "success", answer
        return answer["result"]


class Context:
    """Tabs that share their storage with no others."""

    def __init__(self, session):
        self.call = session.call
        self._id = self.call("browser.createUserContext")["userContext"]

    def new_page(self):
        return Page(self, self.call("browsingContext.create", type="tab", userContext=self._id)["context"])

    def close(self):
        self.call("browser.removeUserContext", userContext=self._id)


class Page:
    def __init__(self, context, tab):
        self.context, self._tab = context, tab

    def goto(self, url):
        self.context.call("browsingContext.navigate", context=self._tab, url=url, wait="complete")

    def reload(self):
        self.context.call("browsingContext.reload", context=self._tab, wait="complete")

    def evaluate(self, source):
        """An expression, or a function to call."""
        value = "typeof found === 'function' ? found() : found"
        expression = f"(async (found) => JSON.stringify(await ({value}) ?? null))(({source}))"
        done = self.context.call(
            "script.evaluate", expression=expression, target={"context": self._tab}, awaitPromise=True
        )
        assert done["type"] == "success", done
        return json.loads(done["result"]["value"])

    def click(self, selector):
        box = self.evaluate(f"document.querySelector({json.dumps(selector)}).getBoundingClientRect()")
        move = {"type": "pointerMove", "x": int(box["x"] + box["width"] / 2), "y": int(box["y"] + box["height"] / 2)}
        self._perform("pointer", [move, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}])

    def press(self, _selector, keys):
        held = keys.replace("Control", _CONTROL).split("+")
        steps = [("keyDown", key) for key in held] + [("keyUp", key) for key in reversed(held)]
        self._perform("key", [{"type": step, "value": key} for step, key in steps])

    def _perform(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self.context.call("input.performActions", context=self._tab, actions=[source])
