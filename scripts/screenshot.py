#!/usr/bin/env python3
"""Make the README's picture from a real run: `.venv/bin/python -m scripts.screenshot`.

It needs Chromium, and takes two minutes. The page is set in Inter where that is installed.
"""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from benchmarks.common import running_tidelog
from tests.support.browser import chromium, signed_in

PROJECT = Path(__file__).parents[1]
PICTURE = PROJECT / "docs/dashboard.png"
LOAD_SECONDS = 125


def main() -> None:
    workers = (PROJECT / "examples/queue-workers.yaml").read_text()
    with running_tidelog() as tidelog, chromium() as browser:
        page = signed_in(browser, tidelog, viewport={"width": 1280, "height": 730})
        # A longer cooldown keeps the marks apart.
        tidelog.apply(workers.replace("defaultCooldown: 1", "defaultCooldown: 4"))
        wave = [sys.executable, PROJECT / "examples/queue_wave.py"]
        with subprocess.Popen(wave, env=os.environ | tidelog.env) as load:
            try:
                page.get_by_role("link", name="workers").click()
                with suppress(subprocess.TimeoutExpired):
                    load.wait(LOAD_SECONDS)
                marks = page.get_by_role("group", name="Decision marks")
                marks.get_by_role("button", name="from 1 to 2").nth(1).click()
                page.get_by_text("because").first.wait_for()
                page.mouse.move(0, 0)
                page.evaluate("window.scrollTo(0, 0)")  # The click may have scrolled.
                page.screenshot(path=PICTURE, animations="disabled")
            finally:
                load.terminate()


if __name__ == "__main__":
    main()
