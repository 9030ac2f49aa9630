"""The system's Chromium, which can reach nothing but loopback."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium")

_KEPT_TO_ITSELF = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_KEPT_TO_ITSELF)
        try:
            yield browser
        finally:
            browser.close()


def signed_in(browser, tidelog, **options):
    """A page on the overview, reached as a user would: by the link that the CLI prints."""
    page = browser.new_context(locale="en-US", **options).new_page()
    page.goto(tidelog.json("dashboard")["url"])
    page.wait_for_selector("main[aria-busy=false]")
    return page
