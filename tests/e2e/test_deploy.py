"""The example goes from Compose to Tidelog by docs/deploy.md, then through more releases."""

import shutil
import subprocess

import pytest

from tests.support.compose import find_compose
from tests.support.example_shop import Shop
from tests.support.guides import transcript
from tests.support.waiting import wait_for
from tidelog.shared.config import GATEWAY, ROLLOUT_CONTROLLER

pytestmark = [pytest.mark.long, pytest.mark.docker, pytest.mark.timeout(1200)]


@pytest.fixture(scope="module")
def steps():
    """The guide's commands: up to the first release, and after it."""
    found = list(transcript("docs/deploy.md"))
    edit = next(index for index, (command, _) in enumerate(found) if command.startswith("sed"))
    return found[:edit], found[edit:]


@pytest.fixture(scope="module")
def shop(nats_program, haproxy_program, tmp_path_factory, steps):
    if not (compose := find_compose("current")) or not shutil.which("curl"):
        pytest.skip("needs a current Compose, and curl")
    shop = Shop(tmp_path_factory.mktemp("deploy"), compose)
    try:
        for step in steps[0]:
            shop.step(*step)
        yield shop
    finally:
        shop.remove()


def sold(price, title="Shop"):
    return f"{title}: 1 sold at {price}.00"


def test_the_guide_loses_no_request_but_those_that_the_bad_canary_fails(shop, steps):
    good, dotenv = shop.running(), (shop.folder / ".env").read_text()
    for command, printed in steps[1]:
        before = shop.running() if "Error:" in printed else None
        with shop.load() as answers:
            shop.step(command, printed)
        errors = answers.keys() - {sold(10), sold(12)}
        assert errors == ({"could not convert string to float: 'twelve'"} if before else set())
        assert not before or shop.running() == before
    assert shop.running() == good
    (shop.folder / ".env").write_text(dotenv)


def test_an_unchanged_deploy_restarts_nothing(shop):
    def containers():
        selector = "app!=web,app!=nightly"
        pods = shop.tidelog.json("get", "pods", "-n", shop.name, "-l", selector)["items"]
        assert "Terminating" not in {pod["status"].get("reason") for pod in pods}
        return {pod["status"].get("containerID") for pod in pods}, shop.latest()

    before = wait_for(containers, 60)
    shop.step("tidelog deploy", "... is live, and nothing changed. ...")
    assert containers() == before


def test_a_failing_migration_stops_the_release_and_is_shown(shop):
    good, file = shop.running(), shop.folder / "migrations/2-typo.sql"
    file.write_text("ALTER TABLE oders ADD COLUMN paid boolean;")
    try:
        with shop.load() as answers:
            shop.step("tidelog deploy", '... relation "oders" does not exist ... Error: ...')
    finally:
        file.unlink()
    assert answers.keys() == {sold(10)}
    assert shop.running() == good


def interrupt_everything(shop):
    """Kill a deploy and the controller during the canary, and the gateway under a second deploy."""

    def start():
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        deploy = shop.tidelog.popen("deploy", cwd=shop.folder, **pipes)
        assert any("rollout/web: Progressing" in line for line in deploy.stdout)
        return deploy

    with start() as first:
        first.kill()
    number = shop.latest()["metadata"]["name"]
    shop.kill(ROLLOUT_CONTROLLER)
    with start() as second:
        shop.kill(GATEWAY)
        output = second.stdout.read()
    print(output)
    assert shop.latest()["metadata"]["name"] == number
    return second.returncode, output


def test_an_image_whose_worker_crashes_takes_the_web_back_too_whatever_is_killed(shop):
    good, crash = shop.running(), "assert 'worker' not in sys.argv, 'Oops'"
    with (
        shop.edited("app.py", '"Shop"', '"Store"'),
        shop.edited("app.py", "import sys\n", f"import sys\n{crash}\n"),
        shop.load() as answers,
    ):
        status, output = interrupt_everything(shop)
    assert status == 1
    assert "AssertionError: Oops" in output
    assert answers.keys() == {sold(10), sold(10, "Store")}
    assert shop.running() == good


def test_a_good_image_goes_live_whatever_is_killed(shop):
    old = shop.running()
    with shop.edited("app.py", '"Shop"', '"Store"'), shop.load() as answers:
        status, output = interrupt_everything(shop)
    assert status == 0
    assert "nothing changed" not in output
    assert answers.keys() == {sold(10), sold(10, "Store")}
    new = shop.running()
    assert {name for name in new if new[name] != old[name]} == {"web", "worker", "nightly"}
    assert new["web"] == new["worker"]


def test_the_nightly_job_reaches_the_database(shop):
    shop.step("tidelog create job now --from=cronjob/nightly -n shop", "...")
    shop.step("tidelog wait job/now --for condition=Complete --timeout 2m -n shop", "...")
    shop.step("tidelog logs job/now -n shop", "...: 1 sold at 10.00")
