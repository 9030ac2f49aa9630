"""A real Chromium on a real Tidelog. Each test fails on any error in the browser's console."""

import asyncio
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.support import documents
from tests.support.browser import CHROMIUM, NETWORK_CHANGED, chromium, open_page, signed_in
from tests.support.manifests import resource
from tests.support.paths import ROOT
from tests.support.publisher import publishing
from tests.support.scaled_app import fetch
from tests.support.tidelog import kept_up
from tidelog.local.home.ports import pick_port
from tidelog.shared.backend.connection import connect
from tidelog.shared.backend.jetstream import nats_backend
from tidelog.shared.messages.forecast_series import ForecastSeries
from tidelog.shared.messages.samples import Sample
from tidelog.shared.model.compute.pod_template import Container, PodSpec, PodTemplate
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.inputs import Apply
from tidelog.shared.model.workloads.group import GroupSpec, Resize
from tidelog.shared.runtime.client import send_command

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
expect.set_options(timeout=30_000)

WORKERS = (ROOT / "examples/queue-workers.yaml").read_text()
HTML = "<img src=x onerror=alert(1)>"
FAILS_EVERY_REQUEST = """
import http.server, os
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(500)
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
SILENT = {
    "metricName": "Unsent",
    "namespace": "shop",
    "statistic": "Average",
    "period": 60,
    "evaluationPeriods": 1,
    "comparisonOperator": "GreaterThanThreshold",
    "threshold": 1,
}
SHOP = """
apiVersion: v1
kind: Service
metadata: {name: shop}
spec: {selector: {app: shop}, ports: [{name: http, port: %d, targetPort: 8000}]}
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata: {name: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: shop}}
  strategy: {canary: {steps: [{setWeight: 50}, {pause: {}}]}}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: shop, command: [sleep, "60%d"]}]}
"""


@pytest.fixture(scope="module")
def running(nats_program, tmp_path_factory):
    with kept_up(tmp_path_factory.mktemp("home"), "--one-process") as tidelog:
        yield tidelog


@pytest.fixture(scope="module")
def tab(running):
    with chromium() as browser:
        yield signed_in(browser, running, permissions=["clipboard-read", "clipboard-write"])


@pytest.fixture
def page(tab):
    """A fresh page on the overview. `errors` has whatever went wrong, or went elsewhere."""
    home, page = tab.url.partition("#")[0], open_page(tab.context)
    page.errors = errors = []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("request", lambda sent: sent.url.startswith(home) or errors.append(sent.url))
    page.visit = lambda place: page.goto(f"{home}#{place}")
    page.visit("/")
    yield page
    page.close()
    assert [error for error in errors if NETWORK_CHANGED not in error] == []


async def command(tidelog, given):
    async with connect(tidelog.env["TIDELOG_NATS_URL"], name="test") as connection:
        return await send_command((await nats_backend(connection)).bus, given)


def forgive_failed_requests(page):
    """The browser itself reports each one, even where a test means it to fail."""
    page.errors[:] = [each for each in page.errors if "Failed to load resource" not in each]


def fact(page, name):
    return page.locator(".facts > div", has_text=name).locator("dd")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def dismiss(page):
    """A dialog comes and goes with the next frame, and a test can be quicker than that."""
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)


def confirm(page, action):
    button(page, action).click()
    button(page.get_by_role("dialog"), action).click()


def test_before_anything_runs_the_overview_shows_how_to_start(page):
    expect(page.get_by_role("region", name="Hosts")).to_contain_text("Ready")
    page.visit("/?at=2020-01-01T00:00:00Z")
    expect(page.get_by_text("Nothing was running at this moment.")).to_be_visible()
    button(page, "Go live").click()
    expect(page.get_by_text("tidelog apply -f examples/queue-workers.yaml")).to_be_visible()


def test_a_time_to_come_is_the_present(page):
    home = page.url
    page.visit("/?at=2999-01-01T00:00:00Z")
    expect(page).to_have_url(home)
    expect(button(page, "Live")).to_be_visible()
    expect(page.get_by_role("region", name="The past")).to_have_count(0)


def test_a_scale_out_appears_leads_to_its_cause_and_can_be_rewound(running, page):
    running.apply(WORKERS.replace("maxSize: 5", "maxSize: 2"))
    row = page.get_by_role("row", name="workers")
    expect(row).to_contain_text("1 / 1")
    page.evaluate("window.neverReloaded = true")
    with publishing(running.env["TIDELOG_METRICS_URL"]) as depth:
        depth.value = 95
        expect(row).to_contain_text("2 / 2")
    expect(page.get_by_role("region", name="Recent decisions")).to_contain_text("from 1 to 2 pods")

    row.get_by_role("link").click()
    expect(page.get_by_role("img", name=re.compile("Average 95.*queue-busy ≥ 80"))).to_be_visible()
    expect(page.get_by_role("img", name="Ready 2, Desired 2")).to_be_visible()
    mark = page.get_by_role("group", name="Decision marks").get_by_role("button", name="1 to 2")
    mark.click()
    why = page.get_by_role("dialog", name="Why")
    causes = ["Scaled from 1 to 2", "grow asks for 2", "Fired ScalingPolicy/grow", "to ALARM"]
    expect(why.get_by_role("listitem")).to_contain_text(causes)

    button(why, "Rewind to just before").click()
    expect(page.get_by_role("region", name="The past")).to_contain_text("read-only")
    expect(page.get_by_role("group", name="Current template")).to_contain_text("1 of 1 ready")
    expect(page.get_by_role("img", name="Ready 1, Desired 1")).to_be_visible()
    expect(mark).to_have_count(0)
    assert page.evaluate("window.neverReloaded")

    button(page, "Copy link").click()
    expect(button(page, "Copied")).to_be_visible()
    link = page.evaluate("navigator.clipboard.readText()")
    page.goto("about:blank")
    page.goto(link)
    expect(page.get_by_role("group", name="Current template")).to_contain_text("1 of 1 ready")

    page.evaluate("scrollTo(0, 0)")
    page.get_by_role("slider").focus()
    assert page.evaluate("scrollY") == 0
    page.get_by_role("slider").press("Home")
    expect(page.get_by_text("There was no AutoScalingGroup/workers")).to_be_visible()
    page.get_by_role("slider").press("End")
    expect(fact(page, "Ready")).to_have_text("2")
    expect(page.get_by_role("region", name="The past")).to_have_count(0)


@pytest.mark.long
def test_a_changed_policy_is_drawn_over_the_real_one_and_not_applied(running, page):
    running.apply(WORKERS.replace("maxSize: 5", "maxSize: 2"))
    with publishing(running.env["TIDELOG_METRICS_URL"]) as depth:
        depth.value = 95
        page.visit("/what-if/default/AutoScalingGroup/workers")
        expect(fact(page, "Ready")).to_have_text("2")
    editor = page.get_by_role("textbox", name="Policies")
    expect(editor).to_have_value(re.compile("threshold: 80"))
    real = editor.input_value()

    editor.fill(real.replace("threshold: 80", "threshold: 99"))
    editor.press("Control+Enter")
    expect(page.get_by_role("img", name="Real 2, Proposed 1")).to_be_visible()
    expect(page.get_by_role("row", name="Most pods")).to_contain_text("21\N{MINUS SIGN}1")
    assert running.json("get", "alarm/queue-busy")["spec"]["threshold"] == 80

    editor.fill(real.replace("threshold: 80", "treshold: 99"))
    button(page, "Try it on history").click()
    expect(page.get_by_role("main").get_by_role("alert")).to_contain_text("Did you mean")
    forgive_failed_requests(page)


def test_a_canary_is_steered_only_in_the_present_and_only_once_confirmed(running, page):
    port, progress = pick_port(), page.get_by_role("region", name="Progress")
    running.apply(SHOP % (port, 1))
    workloads = page.get_by_role("region", name="Workloads")
    expect(workloads.get_by_role("row", name="shop")).to_contain_text("Healthy")
    running.apply(SHOP % (port, 2))
    page.get_by_role("region", name="Rollouts").get_by_role("link").click()
    expect(progress.locator("[aria-current=step]")).to_contain_text("Pause until promoted")
    expect(progress).to_contain_text(re.compile(r"New, revision 2\s*50%"))

    button(page, "Previous decision").click()
    expect(button(page, "Promote")).to_be_disabled()
    button(page, "Go live").click()
    button(page, "Promote").click()
    dismiss(page)
    expect(button(page, "Promote")).to_be_focused()
    assert running.json("get", "ro/shop")["status"]["phase"] == "Paused"

    confirm(page, "Abort")
    expect(progress).to_contain_text("Revision 2 was aborted at step 2 of 2")
    expect(progress.get_by_role("listitem")).to_contain_text(["Done", "FailedPause until promoted"])
    expect(progress.get_by_role("button")).to_have_text(["Why it was aborted", "Undo", "Retry"])
    expect(progress.locator(".primary")).to_have_text("Why it was aborted")
    confirm(page, "Retry")
    expect(progress.locator("[aria-current=step]")).to_contain_text("Pause until promoted")
    confirm(page, "Promote")
    expect(progress).to_contain_text("Revision 2 is rolled out")
    confirm(page, "Undo")
    expect(fact(page, "Revision")).to_have_text("3")
    latest = page.get_by_role("region", name="Revisions").get_by_role("listitem").first
    expect(latest).to_contain_text("sleep 601")


def test_names_labels_and_log_lines_that_hold_html_show_as_text(running, page):
    # A file may not have such names, so these go straight to the registry.
    runs = PodTemplate(
        PodSpec((Container("app", command=("sh", "-c", f"echo '{HTML}'; sleep 60")),))
    )
    group = GroupSpec(runs, size=Resize(1, 1, 1))
    hostile = (
        documents.document("AutoScalingGroup", HTML, group, labels={"note": HTML}),
        documents.policy("more", 1, target=f"AutoScalingGroup/{HTML}"),
        documents.alarm(f"{HTML}busy", fires=["more"], metric_name=HTML),
    )
    with ThreadPoolExecutor() as apart:
        apply = Apply(hostile, id="hostile", who=HTML)
        assert not apart.submit(asyncio.run, command(running, apply)).result().errors
    expect(page.get_by_role("region", name="Alarms")).to_contain_text(f"{HTML}busy")
    page.get_by_role("link", name=HTML).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(HTML)
    expect(page.get_by_text(f"note={HTML}")).to_be_visible()
    expect(page.get_by_role("region", name="Chart")).to_contain_text(f"{HTML}busy ≥ 80")
    expect(fact(page, "Ready")).to_have_text("1")
    page.get_by_role("button", name="Why").click()
    expect(page.get_by_role("dialog")).to_contain_text(f"by {HTML}")
    expect(page.locator("img[src=x]")).to_have_count(0)
    dismiss(page)
    page.get_by_role("button", name="Logs of").click()
    expect(page.get_by_label("Output")).to_contain_text(HTML)
    expect(page.locator("img[src=x]")).to_have_count(0)


def test_a_forecast_is_drawn_over_the_load_with_the_time_short(running, page):
    policy = documents.forecast_policy("jobs", "10", "ahead", target="ReplicaSet/ahead")
    series = ForecastSeries.of(policy)
    samples = [
        Sample(name.name, value, name.namespace, name.dimensions)
        for name, value in zip(series, (25, 2.75, 3.5, 0.25), strict=True)
    ]

    async def set_up():
        apply = Apply((documents.replica_set(0, "ahead"), policy), id="forecast", who="test")
        assert not (await command(running, apply)).errors
        async with connect(running.env["TIDELOG_NATS_URL"], name="test") as connection:
            await connection.client.publish("tidelog.metrics.test", codec.encode(samples))
            await connection.client.flush()

    with ThreadPoolExecutor() as apart:
        apart.submit(asyncio.run, set_up()).result()
    page.visit("/workload/default/ReplicaSet/ahead")
    panel = "Forecast of ahead: Load 2.5, Forecast 2.75, With margin 3.5"
    expect(page.get_by_role("img", name=panel)).to_be_visible()
    expect(page.get_by_text("short for 25% of this time (objective 1%)")).to_be_visible()


@pytest.mark.long
def test_a_read_sign_in_is_offered_nothing_that_it_cannot_use(running, page):
    running.apply((SHOP % (pick_port(), 1)).replace("shop", "till"))
    running.run("rollout", "status", "ro/till")
    running.apply((SHOP % (pick_port(), 2)).replace("shop", "till"))
    place, tabs = "/rollout/default/Rollout/till", ".tabs a"
    page.visit(place)
    expect(button(page, "Abort")).to_be_visible()
    expect(page.locator(tabs)).to_have_text(["Scaling", "Rollout", "What if"])

    reader = copy(running)
    token = running.json("token", "create", "viewer", "--role", "read")["token"]
    reader.environ = running.environ | {"TIDELOG_TOKEN": token}
    viewer = signed_in(page.context.browser, reader)
    with viewer.context:
        viewer.goto(page.url)
        progress = viewer.get_by_role("region", name="Progress")
        expect(progress.locator("[aria-current=step]")).to_contain_text("Pause until promoted")
        expect(viewer.get_by_role("banner")).to_contain_text("Read-only")
        expect(progress.get_by_role("button")).to_have_count(0)
        expect(viewer.locator(tabs)).to_have_text(["Scaling", "Rollout"])
        viewer.goto(page.url.replace("#/rollout", "#/what-if"))
        expect(viewer.get_by_text("What if needs an admin's token.")).to_be_visible()


@pytest.mark.long
def test_a_deploy_sign_in_is_told_its_namespace_and_no_steps_that_it_would_be_refused(running, tab):
    deployer = copy(running)
    token = running.json("token", "create", "ci", "--role", "deploy", "-n", "empty")["token"]
    deployer.environ = running.environ | {"TIDELOG_TOKEN": token}
    page = signed_in(tab.context.browser, deployer)
    with page.context:
        expect(page.get_by_role("region", name="Problems")).to_contain_text("namespace empty")
        expect(page.locator("main")).to_contain_text("Nothing is running yet")
        expect(page.locator("main")).not_to_contain_text("tidelog apply")


@pytest.mark.long
def test_a_shared_link_outlasts_signing_in(running, tab):
    link = f"{tab.url.partition('#')[0]}#/?at=2020-01-01T00:00:00Z"
    with tab.context.browser.new_context() as stranger:
        page = open_page(stranger)
        page.goto(link)
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
        page.goto(running.json("dashboard")["url"])
        expect(page).to_have_url(link)


@pytest.mark.long
def test_no_page_is_wider_than_a_phone(running, page):
    running.apply(SHOP % (pick_port(), 3))
    page.set_viewport_size({"width": 360, "height": 740})
    for place, landmark in (
        ("/", ".workloads"),
        ("/workload/default/Rollout/shop", ".plot"),
        ("/rollout/default/Rollout/shop", ".compact .plot"),
        ("/what-if/default/Rollout/shop", "textarea"),
    ):
        page.visit(place)
        expect(page.locator(landmark).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def deploy_store(tidelog, folder, password, script, port):
    labels = {"app": "store"}
    container = {
        "name": "app",
        "command": [sys.executable, "-c", script],
        "envFrom": [{"secretRef": {"name": "env"}}],
        "ports": [{"containerPort": 80}],
    }
    pod = {"containers": [container]}
    spec = {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    ports = [{"name": "http", "port": port, "targetPort": 80}]
    manifests = (
        resource("Secret", "env", stringData={"PASSWORD": password}),
        resource("Deployment", "store", spec=spec),
        resource("Service", "store", spec={"selector": labels, "ports": ports}),
    )
    (folder / "store.yaml").write_text("\n---\n".join(map(json.dumps, manifests)))
    return tidelog.run("deploy", "-f", folder / "store.yaml", "--stack", "store", check=False)


@pytest.mark.long
def test_failing_requests_and_a_failed_release_are_told_now_and_in_the_past(
    running, page, haproxy_program, tmp_path
):
    port, problems = pick_port(), page.get_by_role("region", name="Problems")
    assert deploy_store(running, tmp_path, "swordfish", FAILS_EVERY_REQUEST, port).returncode == 0
    quiet = datetime.now(UTC).isoformat().replace("+00:00", "Z")
    service = page.get_by_role("region", name="Services and Ingresses").get_by_role(
        "row", name="store"
    )
    expect(service.get_by_role("link")).to_have_text(f"http://127.0.0.1:{port}")
    running.apply(json.dumps(resource("Alarm", "silent", spec=SILENT)))
    expect(page.locator(".totals")).to_contain_text(re.compile(r"\d with no data"))
    expect(page.locator(".totals")).not_to_contain_text("none firing")
    for _ in range(10):
        fetch(f"127.0.0.1:{port}")
    expect(service).to_contain_text("100%")
    expect(problems).not_to_contain_text("No problems")

    assert deploy_store(running, tmp_path, "hunter2", "exit(3)", port).returncode == 1
    expect(problems).to_contain_text("ReleaseFailed")
    expect(page.locator("main > :visible:not(h1)").first).to_have_accessible_name("Problems")
    problems.get_by_role("link", name="Stack/store").click()
    story = page.get_by_role("region", name="Release 2")
    expect(story).to_contain_text(re.compile("Failed.*By .*status 3.*back on release 1"))
    expect(story.get_by_role("row", name="Secret/env key")).to_contain_text("PASSWORD")
    assert not re.search("swordfish|hunter2", page.content())
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.set_viewport_size({"width": 1280, "height": 720})

    story.get_by_role("link", name="Deployment/store").click()
    marks = page.get_by_role("group", name="Releases").get_by_role("button")
    expect(marks.last).to_have_accessible_name(re.compile("store.v2: Failed"))
    page.get_by_role("group", name="Crashes").get_by_role("button").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("exited with status 3")
    dismiss(page)

    page.visit(f"/?at={quiet}")
    expect(page.get_by_role("region", name="Releases")).to_contain_text("release 1Succeeded")
    expect(problems).not_to_contain_text("ReleaseFailed")
    expect(service.get_by_role("cell")).to_contain_text(["0/s", "\N{EN DASH}"])


@pytest.mark.long
def test_a_lost_connection_is_said_plainly_until_it_is_back(running, page):
    expect(button(page, "Live")).to_be_visible()
    running.down("--keep-pods")
    expect(page.get_by_role("alert")).to_contain_text("Connection lost.")
    expect(page.get_by_role("region", name="Hosts")).to_be_visible()
    expect(page.get_by_text("No problems")).to_have_count(0)
    running.up("--one-process")
    expect(button(page, "Live")).to_be_visible()
    expect(page.get_by_role("alert")).to_be_empty()
    forgive_failed_requests(page)
