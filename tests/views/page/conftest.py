import time

import pytest
from playwright.sync_api import expect, sync_playwright
from yarl import URL

from tests.support.staged import incidents
from tests.support.tools import require

PATIENCE_MS = 90_000


@pytest.fixture(scope="module")  # Playwright occupies this thread's event loop, which other modules need.
def browser():
    program = require("chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    """Any script error, dialog, breach of the content policy or request to another origin fails the test."""
    faults, origins = [], set()
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda said: "Failed to load resource" in said.text or faults.append(said.text))
        page.on("request", lambda request: origins.add(URL(request.url).origin()))
        yield page
    assert faults == []
    assert len(origins) == 1


@pytest.fixture
def troubled(stage):
    staged = stage()
    incidents(staged, time.time() - 180)
    return staged
