import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.gateway.inbox.browser import DESK, PROGRAM, chromium
from tests.support.a2a import TOKEN, start_gateway
from tests.support.agents.real import installed

expect.set_options(timeout=20_000)
# The real call would go to the browser's vendor.
NO_PUSH_SERVICE = """if (window.PushManager)
  PushManager.prototype.subscribe = () => Promise.reject(new Error("no service"));"""


@pytest.fixture(scope="module")
def browser():
    """It ends with its module, since Playwright's event loop would be in the way of async tests."""
    if not PROGRAM:
        pytest.skip("Chromium is not installed")
    with chromium() as browser:
        yield browser


@pytest.fixture
def worker(rig):
    return rig.worker()


@pytest.fixture
def gateway(rig, worker):
    return start_gateway(rig)


@pytest.fixture
def visit(browser):
    """Opens a page. The test fails if that throws, or breaks its content security policy."""
    faults = []

    def visit(url, device=DESK, **options):
        page = browser.new_context(**device | options).new_page()
        page.context.add_init_script(NO_PUSH_SERVICE)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on(
            "console", lambda line: "Content Security" in line.text and faults.append(line.text)
        )
        page.goto(url)
        return page

    yield visit
    for context in browser.contexts:
        context.close()
    assert faults == []


@pytest.fixture
def inbox(gateway, visit):
    def inbox(device=DESK, token=TOKEN, query="", **options):
        page = visit(f"{gateway.url}/inbox{query}#token={token}", device, **options)
        expect(page.get_by_role("navigation")).to_be_visible()
        return page

    return inbox


@pytest.fixture
def audit():
    """Checks a state in both colour schemes. With SCREENSHOTS=FOLDER, it also saves pictures."""
    axe = Path(installed("axe/node_modules/axe-core/axe.min.js")).read_text()

    def audit(page, name, full_page=True):
        width = page.viewport_size["width"]
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.evaluate(axe)
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            if folder := os.environ.get("SCREENSHOTS"):
                page.screenshot(path=f"{folder}/{name}-{width}-{scheme}.png", full_page=full_page)
            found = page.evaluate("axe.run({preload: false})")["violations"]
            assert [(v["id"], v["nodes"][0]["html"]) for v in found if v["impact"] != "minor"] == []

    return audit
