import time

import click

from tidelog.cli import arguments, options
from tidelog.cli.api.changes import print_result_lines
from tidelog.cli.client import Client
from tidelog.cli.terminal import Failure, note, warn

_POLL_SECONDS = 0.2
_NAMES_SHOWN = 5


@click.command(cls=options.Verb)
@options.resources("HOST", "host")
@options.timeout("5m", "How long to wait for the pods to move or finish.")
@options.ignored("--ignore-daemonsets", "--delete-emptydir-data")
@options.results
def drain(words: tuple[str, ...], timeout: float, output: str | None) -> None:
    """Move a host's pods to other hosts, and wait until done.

    Each pod is stopped once its replacement is ready. Pods with no controller, and pods that mount
    a claim or write to a hostPath, are not moved. A Job's pods are left to finish, and it waits for
    that. The host stays cordoned until `tidelog uncordon`.

    \b
    Example:
      tidelog drain web-2 --timeout 10m
    """
    client, query = Client(), {"resource": arguments.one(words, "host")}
    answer = client.command("cordon", query | {"mode": "drain"})
    warn(answer["warnings"])
    deadline, before = time.monotonic() + timeout, ""
    while True:
        status = client.get("resources", query)["items"][0]["status"]
        if not status["draining"]:
            raise Failure("the host was uncordoned before its pods had moved.")
        left = {"move": status["podsToMove"], "finish": status.get("podsToFinish")}
        if not any(left.values()):
            break
        waiting = "; and for ".join(_listed(pods, verb) for verb, pods in left.items() if pods)
        if time.monotonic() > deadline:
            raise Failure(
                f"timed out waiting for {waiting}. The drain continues. "
                "`tidelog describe` shows what blocks a pod, and `tidelog uncordon` cancels it."
            )
        if waiting != before:
            note(f"Waiting for {waiting}")
        before = waiting
        time.sleep(_POLL_SECONDS)
    answer["results"][0]["result"] = "drained"
    print_result_lines(answer, output)


def _listed(pods: list[str], verb: str) -> str:
    names = ", ".join(pods[:_NAMES_SHOWN]) + (", ..." if len(pods) > _NAMES_SHOWN else "")
    return f"{len(pods)} to {verb}: {names}"
