import time

import click

from tidelog.cli import options
from tidelog.cli.api.changes import print_result_lines
from tidelog.cli.client import Client
from tidelog.cli.terminal import Failure, note, warn

_POLL_SECONDS = 0.2
_NAMES_SHOWN = 5


@click.command(cls=options.Verb)
@options.resources("HOST", "host")
@options.timeout("5m", "How long to wait for the pods to move.")
@options.results
def drain(words: tuple[str, ...], timeout: float, output: str | None) -> None:
    """Move a host's pods to other hosts, and wait until done.

    Each pod is stopped once its replacement is ready. Pods with no controller, and pods that write
    to a hostPath, are not moved. The host stays cordoned until `tidelog uncordon`.

    \b
    Example:
      tidelog drain web-2 --timeout 10m
    """
    client, query = Client(), {"resource": options.one(words, "host")}
    answer = client.command("cordon", query | {"mode": "drain"})
    warn(answer["warnings"])
    deadline, before = time.monotonic() + timeout, 0
    while True:
        status = client.get("resources", query)["items"][0]["status"]
        if not status["draining"]:
            raise Failure("the host was uncordoned before its pods had moved.")
        if not (pods := status["podsToMove"]):
            break
        listed = ", ".join(pods[:_NAMES_SHOWN]) + (", ..." if len(pods) > _NAMES_SHOWN else "")
        if time.monotonic() > deadline:
            raise Failure(
                f"timed out with {len(pods)} still to move: {listed}. The drain continues. "
                "`tidelog describe` shows what blocks a pod, and `tidelog uncordon` cancels it."
            )
        if len(pods) != before:
            note(f"Waiting for {len(pods)} to move: {listed}")
        before = len(pods)
        time.sleep(_POLL_SECONDS)
    answer["results"][0]["result"] = "drained"
    print_result_lines(answer, output)
