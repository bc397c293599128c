"""The system's Firefox, over WebDriver BiDi. Playwright drives only newer builds than Debian's."""

import json
import re
import shutil
import subprocess
from base64 import b64decode
from contextlib import contextmanager
from pathlib import Path

from websockets.sync.client import connect

from tests.support.ports import NOWHERE
from tests.support.waiting import until

PROGRAM = shutil.which("firefox-esr") or shutil.which("firefox")
# The centre of the first match that has this text and can be pressed, once it is in view.
CENTRE = """(selector, text) => {
    const found = [...document.querySelectorAll(selector)].find((each) =>
        each.checkVisibility() && each.textContent.includes(text) && each.ariaDisabled !== "true"
        && !each.closest("[inert]"));
    found?.scrollIntoView({ block: "nearest" });
    const box = found?.getBoundingClientRect();
    return found ? [box.x + box.width / 2, box.y + box.height / 2].map(Math.round) : null;
}"""


class Tab:
    def __init__(self, socket):
        self._socket, self.errors = socket, []
        self._call("session.new", capabilities={})
        self._call("session.subscribe", events=["log.entryAdded"])
        self._context = self._call("browsingContext.create", type="tab")["context"]

    def _call(self, method, **params):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        while (reply := json.loads(self._socket.recv(90)))["type"] == "event":
            if reply["params"]["level"] == "error":
                self.errors.append(reply["params"]["text"])
        assert reply["type"] == "success", reply
        return reply["result"]

    def _act(self, kind, actions):
        source = {"type": kind, "id": kind, "actions": actions}
        self._call("input.performActions", context=self._context, actions=[source])

    def goto(self, url):
        self._call("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def evaluate(self, code):
        where = {"target": {"context": self._context}, "awaitPromise": False}
        done = self._call("script.evaluate", expression=f"JSON.stringify({code})", **where)
        return json.loads(done["result"]["value"])

    def find(self, selector, text=""):
        return until(lambda: self.evaluate(f"({CENTRE})(...{json.dumps([selector, text])})"), 60)

    def click(self, selector, text=""):
        x, y = self.find(selector, text)
        presses = [{"type": each, "button": 0} for each in ("pointerDown", "pointerUp")]
        self._act("pointer", [{"type": "pointerMove", "x": x, "y": y}, *presses])

    def type(self, text):
        self._act("key", [{"type": t, "value": key} for key in text for t in ("keyDown", "keyUp")])

    def screenshot(self, path):
        picture = self._call("browsingContext.captureScreenshot", context=self._context)
        Path(path).write_bytes(b64decode(picture["data"]))


@contextmanager
def firefox(home):
    """It resolves no name, and all but loopback goes to a proxy that is not there."""
    host, port = NOWHERE.split(":")
    settings = {"network.dns.disabled": True, "network.proxy.type": 1}
    settings |= {"network.proxy.failover_direct": False, "network.proxy.allow_bypass": False}
    for scheme in ("http", "ssl"):
        settings |= {f"network.proxy.{scheme}": host, f"network.proxy.{scheme}_port": int(port)}
    home.mkdir()
    lines = (f"user_pref({json.dumps(pair)[1:-1]});" for pair in settings.items())
    (home / "user.js").write_text("\n".join(lines))
    command = [PROGRAM, "--headless", "--no-remote", "--profile", home, "--remote-debugging-port=0"]
    with (home / "log").open("w") as log:
        env = {"HOME": home, "PATH": "/usr/bin:/bin"}
        process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
    try:
        address = until(lambda: re.search(r"ws://\S+(?=\n)", (home / "log").read_text()), 90)[0]
        with connect(f"{address}/session", proxy=None, max_size=None, open_timeout=60) as socket:
            yield Tab(socket)
    finally:
        process.terminate()
        process.wait()
