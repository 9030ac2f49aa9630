"""Drawing the overview of 200 workloads and 2,000 pods, and moving its slider.

The services are a real `tidelog up`, and the browser a real Chromium on the same machine. The pods
are on a modelled host, which reports them through the agent's rules and runs nothing. The slider
visits moments in a rollout of all 200 at once, with 2,000 to 4,000 pods. A time ends with the first
frame after the page holds the answer; rows far down a list are drawn when it is scrolled. The
baseline is the same browser fetching the list of pods at the same moments, and drawing nothing.
"""

import asyncio
import json
import statistics
import time
from contextlib import contextmanager
from datetime import datetime
from threading import Event, Thread
from urllib.request import Request, urlopen

from msgspec.structs import replace

from benchmarks.common import Figure, running_tidelog
from tests.support.browser import chromium, open_page, signed_in
from tidelog.services.replay.virtual.fake_host import FakeHost
from tidelog.services.replay.virtual.harness import ROOMY_HOST
from tidelog.shared.backend.connection import connect
from tidelog.shared.backend.jetstream import nats_backend
from tidelog.shared.runtime.logs import configure_logging

WORKLOADS = 200
PODS_EACH = 10
LOADS = 5
MOVES = 12

UNTIL_DRAWN = f"""
window.drawn = () => new Promise(function look(done, fail) {{
  if (fail) setTimeout(fail, 60_000, "the overview was not drawn");
  const total = document.querySelector("main[aria-busy=false]:has(.workloads) .totals strong");
  if (total?.textContent === "{WORKLOADS}") setTimeout(() => done(performance.now()));
  else requestAnimationFrame(() => look(done));
}});
window.firstDrawn = drawn();
"""
MOVE = """async (time) => {
  const { feed } = await import("/js/feed.js");
  const { since, until } = feed.timeline;
  const slider = document.querySelector(".slider input");
  const start = performance.now();
  slider.value = (slider.max * (time - since)) / (until - since);
  slider.dispatchEvent(new Event("input"));
  await new Promise(requestAnimationFrame);
  const took = (await drawn()) - start;
  return [took, feed.page.position, feed.page.workloads.reduce((sum, each) => sum + each.ready, 0)];
}"""
LIST_PODS = """async (at) => {
  const start = performance.now();
  await (await fetch(`/api/v1/resources?resource=pods&view=row&at=${at}`)).json();
  return performance.now() - start;
}"""


def deployments(version):
    def one(name):
        container = {"name": "app", "command": ["app", version]}
        pod = {"containers": [container], "nodeSelector": {"modelled": "yes"}}
        spec = {
            "replicas": PODS_EACH,
            "selector": {"matchLabels": {"app": name}},
            "strategy": {"rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
        }
        return {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": name},
            "spec": spec,
        }

    return "\n---\n".join(json.dumps(one(f"app-{number}")) for number in range(WORKLOADS))


@contextmanager
def modelled_host(url):
    async def serve():
        async with connect(url, name="bench") as connection:
            spec = replace(ROOMY_HOST, labels={"modelled": "yes"})
            host = FakeHost("modelled", spec, await nats_backend(connection))
            running = asyncio.create_task(host.build().run())
            await asyncio.to_thread(finished.wait)
            running.cancel()
            await asyncio.wait([running])

    finished, thread = Event(), Thread(target=lambda: asyncio.run(serve()))
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def roll_out(tidelog, env, revision):
    """Returns the time at which it was all done."""
    tidelog.apply(deployments(f"v{revision}"))
    headers = {"Authorization": f"Bearer {env['TIDELOG_TOKEN']}"}
    request = Request(f"{env['TIDELOG_API_URL']}/api/v1/dashboard/overview", headers=headers)
    for _ in range(300):
        with urlopen(request) as answer:
            overview = json.load(answer)
        pods = sum(host["pods"] for host in overview["hosts"])
        healthy = sum(each["health"] == "Healthy" for each in overview["workloads"])
        if (healthy, pods) == (WORKLOADS, WORKLOADS * PODS_EACH):
            return datetime.fromisoformat(overview["time"]).timestamp()
        time.sleep(1)
    raise TimeoutError


def measure():
    configure_logging("text", 40)
    with running_tidelog() as tidelog, modelled_host((env := tidelog.env)["TIDELOG_NATS_URL"]):
        first, last = roll_out(tidelog, env, 1), roll_out(tidelog, env, 2)
        with chromium() as browser:
            yield from in_browser(browser, tidelog, first, last)


def in_browser(browser, tidelog, first, last):
    window = {"viewport": {"width": 1440, "height": 900}}
    page, loads = signed_in(browser, tidelog, **window), []
    home, cookies = page.url, page.context.storage_state()
    for _ in range(LOADS):
        # A new context has an empty cache.
        page.context.close()
        page = open_page(browser.new_context(storage_state=cookies, **window))
        page.add_init_script(UNTIL_DRAWN)
        page.goto(home)
        page.wait_for_selector(".workloads")
        loads.append(page.evaluate("firstDrawn") / 1000)
    listing = statistics.median(page.evaluate(LIST_PODS, "") for _ in range(LOADS)) / 1000
    yield Figure("baseline: fetching the list of pods, median", listing, "s")
    yield Figure("the overview, from an empty cache, median", statistics.median(loads), "s")
    yield Figure(f"the overview, slowest of {LOADS}", max(loads), "s", at_most=1)

    page.wait_for_selector(".sparkline svg")
    times = [last - (last - first) * (number + 1) / MOVES for number in range(MOVES)]
    took, positions, ready = zip(*(page.evaluate(MOVE, time) for time in times), strict=True)
    assert min(ready) >= WORKLOADS * PODS_EACH * 0.9
    listing = statistics.median(page.evaluate(LIST_PODS, at) for at in positions) / 1000
    yield Figure("different moments that the slider visited", len(set(positions)))
    yield Figure("baseline: fetching the list of pods at those moments, median", listing, "s")
    yield Figure("a move of the slider, median", statistics.median(took) / 1000, "s")
    yield Figure(f"a move of the slider, slowest of {MOVES}", max(took) / 1000, "s", at_most=0.5)
