"""The system's Chromium, which can reach nothing but loopback."""

import shutil
from contextlib import contextmanager, suppress

from playwright.sync_api import Error, sync_playwright

CHROMIUM = shutil.which("chromium")
NETWORK_CHANGED = "ERR_NETWORK_CHANGED"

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


def open_page(context):
    """Chromium drops its requests whenever Docker makes a network, as other tests have it do.

    The dashboard asks again for data, but a page that lost one of its own files is reloaded.
    """

    def mend(request):
        if NETWORK_CHANGED in request.failure and request.resource_type != "fetch":
            with suppress(Error):
                page.evaluate("location.reload()")

    page = context.new_page()
    page.on("requestfailed", mend)
    return page


def signed_in(browser, tidelog, **options):
    """A page on the overview, reached as a user would: by the link that the CLI prints."""
    page = open_page(browser.new_context(locale="en-US", **options))
    page.goto(tidelog.json("dashboard")["url"])
    page.wait_for_selector("main[aria-busy=false]")
    return page
