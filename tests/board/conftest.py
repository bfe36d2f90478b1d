import shutil

import pytest
from playwright.sync_api import sync_playwright

from kilowatch.stream.embedded_broker import embedded_broker
from tests.board.shift import open_shift

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
def broker():
    with embedded_broker() as properties:
        yield properties


@pytest.fixture
def shift(broker):
    with open_shift(broker) as opened:
        yield opened


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def page(browser):
    """A page that must raise no error, break no security policy and ask no other host."""
    faults = []
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line))
        page.on("request", lambda each: "//127.0.0.1:" not in each.url and faults.append(each))
        yield page
    assert not faults
