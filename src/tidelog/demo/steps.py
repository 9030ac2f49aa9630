"""The steps of the demo. Each checks what it claims before it prints it."""

import os
import signal

import click

from tidelog.demo.runner import Json, Runner
from tidelog.local.home.folder import NATS
from tidelog.shared.config import SERVICES

QUIET, STEADY, BUSY = 10, 60, 95


def run_steps(runner: Runner) -> None:
    click.echo(f"A temporary Tidelog is running at {runner.home.api_url}.")
    for step in (
        _create_group,
        _scale_out,
        _call_pods,
        _replace_killed_pod,
        _rolling_update,
        _abort_bad_canary,
        _restart_services,
        _scale_in,
        _ask_why,
    ):
        step(runner)
    if runner.no_haproxy:
        click.echo(f"\nThe canary was skipped. {runner.no_haproxy}")


def _create_group(runner: Runner) -> None:
    runner.heading("A group of one worker, with alarms on the depth of its queue")
    runner.write_manifest("workers.yaml")
    runner.queue_depth = STEADY
    runner.tidelog("apply -f workers.yaml")
    _wait_for_pods(runner, "worker", 1)
    runner.tidelog("get asg")


def _scale_out(runner: Runner) -> None:
    runner.heading(f"The queue fills to {BUSY}. An alarm fires, and its policy grows the group")
    runner.queue_depth = BUSY
    _follow_size(runner, 1, until=5)
    runner.tidelog("get alarms")
    runner.queue_depth = STEADY


def _call_pods(runner: Runner) -> None:
    runner.heading("The workers are real processes")
    pods = _wait_for_pods(runner, "worker", 5)
    runner.tidelog("get pods")
    for pod in pods[:2]:
        runner.curl(pod["status"]["address"])


def _replace_killed_pod(runner: Runner) -> None:
    runner.heading("A worker is killed, and replaced")
    before = _pids(runner)
    victim = _wait_for_pods(runner, "worker", 5)[0]["status"]["pid"]
    _kill(runner, [victim])
    [new] = runner.wait_for("a replacement", lambda: _pids(runner).keys() - before.keys())
    _wait_for_pods(runner, "worker", 5)
    runner.tidelog(f"why pod/{new}")


def _rolling_update(runner: Runner) -> None:
    runner.heading("A Deployment rolls from v1 to v2, a pod at a time")
    for version in ("v1", "v2"):
        runner.write_manifest("web.yaml", version)
        runner.tidelog("apply -f web.yaml")
        runner.curl(_wait_for_pods(runner, "web", 3, version)[0]["status"]["address"])
    runner.tidelog("get rs")


def _abort_bad_canary(runner: Runner) -> None:
    runner.heading(
        "A canary fails one request in five. It is caught, and rolled back automatically"
    )
    if runner.no_haproxy:
        runner.say("Skipped, as it needs HAProxy.")
        return
    runner.write_manifest("shop.yaml")
    runner.tidelog("apply -f shop.yaml")
    _wait_for_pods(runner, "shop", 2)
    address = runner.wait_for(
        "the Service", lambda: runner.get("svc/shop")[0]["status"].get("address")
    )
    runner.write_manifest("shop.yaml", "broken")
    runner.say("Its VERSION is changed to broken, and requests keep coming.")
    runner.tidelog("apply -f shop.yaml")

    def is_aborted() -> bool:
        runner.send_requests(address, 20)
        return bool(runner.get("rollout/shop")[0]["status"]["phase"] == "Degraded")

    runner.wait_for("the canary to be caught", is_aborted)
    runner.tidelog("why rollout/shop")
    _wait_for_pods(runner, "shop", 2)
    runner.curl(address)


def _restart_services(runner: Runner) -> None:
    runner.heading("Every service is killed, and NATS too. They recover their state from the log")
    pods, workloads, services = _pids(runner), _workloads(runner), _services(runner)
    _kill(runner, sorted(services))
    runner.wait_for("the services", lambda: _is_ready(runner) and not _services(runner) & services)
    if _pids(runner) != pods or _workloads(runner) != workloads:
        raise click.ClickException("The services came back to a different state.")
    runner.tidelog("status")
    runner.say(f"The same sizes, and the same {len(pods)} pods with the same pids.")


def _scale_in(runner: Runner) -> None:
    runner.heading(f"The queue drains to {QUIET}, and the group shrinks")
    runner.queue_depth = QUIET
    _follow_size(runner, 5, until=1)


def _ask_why(runner: Runner) -> None:
    runner.heading("Why did it do that?")
    runner.tidelog("why asg/workers")


def _follow_size(runner: Runner, size: int, until: int) -> None:
    def next_size() -> int | None:
        [group] = runner.get("asg")
        desired: int = group["spec"]["desiredCapacity"]
        return desired if desired != size else None

    while size != until:
        old, size = size, runner.wait_for("the group to change its size", next_size)
        runner.say(f"workers: {old} -> {size}")


def _wait_for_pods(runner: Runner, app: str, count: int, version: str = "v1") -> list[Json]:
    def serves(pod: Json) -> bool:
        wanted = {"name": "VERSION", "value": version}
        return bool(pod["status"]["ready"]) and wanted in pod["spec"]["containers"][0]["env"]

    def pods() -> list[Json] | None:
        found = [pod for pod in runner.get("pods") if pod["metadata"]["labels"]["app"] == app]
        return found if len(found) == count and all(map(serves, found)) else None

    return runner.wait_for(f"{count} ready {app} pods", pods)


def _kill(runner: Runner, pids: list[int]) -> None:
    runner.prompt(f"kill -9 {' '.join(map(str, pids))}")
    for pid in pids:
        os.kill(pid, signal.SIGKILL)


def _pids(runner: Runner) -> dict[str, int | None]:
    return {pod["metadata"]["name"]: pod["status"].get("pid") for pod in runner.get("pods")}


def _workloads(runner: Runner) -> list[Json]:
    return [each["spec"] for kind in ("asg", "deploy", "rs") for each in runner.get(kind)]


def _services(runner: Runner) -> set[int]:
    names = (NATS, *SERVICES)
    return {pid for name in names if (pid := runner.home.pid(name))}


def _is_ready(runner: Runner) -> bool:
    return all(service["ready"] for service in runner.read("status")["services"].values())
