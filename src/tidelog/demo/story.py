"""The story. Every claim that it makes, it has first checked."""

import os
import signal

import click

from tidelog.demo.stage import Json, Stage
from tidelog.local.home.folder import NATS
from tidelog.shared.config import SERVICES

QUIET, STEADY, BUSY = 10, 60, 95


def tell(stage: Stage) -> None:
    click.echo(f"A Tidelog of the demo's own is up at {stage.home.api_url}.")
    for chapter in (_begin, _grow, _answer, _heal, _roll, _catch, _recover, _shrink, _explain):
        chapter(stage)


def _begin(stage: Stage) -> None:
    stage.chapter("A group of one worker, with alarms on the depth of its queue")
    stage.write_manifest("workers.yaml")
    stage.queue_depth = STEADY
    stage.tidelog("apply -f workers.yaml")
    _wait_for_pods(stage, "worker", 1)
    stage.tidelog("get asg")


def _grow(stage: Stage) -> None:
    stage.chapter(f"The queue fills to {BUSY}. An alarm fires, and its policy grows the group")
    stage.queue_depth = BUSY
    _follow_size(stage, 1, until=5)
    stage.tidelog("get alarms")
    stage.queue_depth = STEADY


def _answer(stage: Stage) -> None:
    stage.chapter("The workers are real processes")
    pods = _wait_for_pods(stage, "worker", 5)
    stage.tidelog("get pods")
    for pod in pods[:2]:
        stage.curl(pod["status"]["address"])


def _heal(stage: Stage) -> None:
    stage.chapter("One is killed, and replaced")
    before = _pids(stage)
    victim = _wait_for_pods(stage, "worker", 5)[0]["status"]["pid"]
    _kill(stage, [victim])
    [new] = stage.wait_for("a replacement", lambda: _pids(stage).keys() - before.keys())
    _wait_for_pods(stage, "worker", 5)
    stage.tidelog(f"why pod/{new}")


def _roll(stage: Stage) -> None:
    stage.chapter("A Deployment rolls from v1 to v2, a pod at a time")
    for version in ("v1", "v2"):
        stage.write_manifest("web.yaml", version)
        stage.tidelog("apply -f web.yaml")
        stage.curl(_wait_for_pods(stage, "web", 3, version)[0]["status"]["address"])
    stage.tidelog("get rs")


def _catch(stage: Stage) -> None:
    stage.chapter("A canary fails one request in five. It is caught, and rolled back unaided")
    stage.write_manifest("shop.yaml")
    stage.tidelog("apply -f shop.yaml")
    _wait_for_pods(stage, "shop", 2)
    address = stage.wait_for(
        "the Service", lambda: stage.get("svc/shop")[0]["status"].get("address")
    )
    stage.write_manifest("shop.yaml", "broken")
    stage.say("Its VERSION is changed to broken, and requests keep coming.")
    stage.tidelog("apply -f shop.yaml")

    def is_aborted() -> bool:
        stage.send_requests(address, 20)
        return bool(stage.get("rollout/shop")[0]["status"]["phase"] == "Degraded")

    stage.wait_for("the canary to be caught", is_aborted)
    stage.tidelog("why rollout/shop")
    _wait_for_pods(stage, "shop", 2)
    stage.curl(address)


def _recover(stage: Stage) -> None:
    stage.chapter("Every service is killed, and NATS too. They come back from the log")
    pods, workloads, services = _pids(stage), _workloads(stage), _services(stage)
    _kill(stage, sorted(services))
    stage.wait_for("the services", lambda: _is_ready(stage) and not _services(stage) & services)
    if _pids(stage) != pods or _workloads(stage) != workloads:
        raise click.ClickException("The services came back to a different state.")
    stage.tidelog("status")
    stage.say(f"The same sizes, and the same {len(pods)} pods with the same pids.")


def _shrink(stage: Stage) -> None:
    stage.chapter(f"The queue drains to {QUIET}, and the group shrinks")
    stage.queue_depth = QUIET
    _follow_size(stage, 5, until=1)


def _explain(stage: Stage) -> None:
    stage.chapter("Why did it do that?")
    stage.tidelog("why asg/workers")


def _follow_size(stage: Stage, size: int, until: int) -> None:
    def next_size() -> int | None:
        [group] = stage.get("asg")
        desired: int = group["spec"]["desiredCapacity"]
        return desired if desired != size else None

    while size != until:
        old, size = size, stage.wait_for("the group to change its size", next_size)
        stage.say(f"workers: {old} -> {size}")


def _wait_for_pods(stage: Stage, app: str, count: int, version: str = "v1") -> list[Json]:
    def serves(pod: Json) -> bool:
        wanted = {"name": "VERSION", "value": version}
        return bool(pod["status"]["ready"]) and wanted in pod["spec"]["containers"][0]["env"]

    def pods() -> list[Json] | None:
        found = [pod for pod in stage.get("pods") if pod["metadata"]["labels"]["app"] == app]
        return found if len(found) == count and all(map(serves, found)) else None

    return stage.wait_for(f"{count} ready {app} pods", pods)


def _kill(stage: Stage, pids: list[int]) -> None:
    stage.prompt(f"kill -9 {' '.join(map(str, pids))}")
    for pid in pids:
        os.kill(pid, signal.SIGKILL)


def _pids(stage: Stage) -> dict[str, int | None]:
    return {pod["metadata"]["name"]: pod["status"].get("pid") for pod in stage.get("pods")}


def _workloads(stage: Stage) -> list[Json]:
    return [each["spec"] for kind in ("asg", "deploy", "rs") for each in stage.get(kind)]


def _services(stage: Stage) -> set[int]:
    names = (NATS, *SERVICES)
    return {pid for name in names if (pid := stage.home.pid(name))}


def _is_ready(stage: Stage) -> bool:
    return all(service["ready"] for service in stage.read("status")["services"].values())
