"""Prints a release's progress until it ends. This only watches, so it is safe to interrupt."""

import math
import re
import time
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress

from tidelog.cli.api.changes import print_results
from tidelog.cli.client import Client, Json
from tidelog.cli.terminal import Failure, note, print_data, say, warn

_POLL_SECONDS = 0.25
_REPEAT_SECONDS = 5
"""How often to repeat a line in which only the numbers have changed."""
_LAST_LINES = 20


def follow(client: Client, stack: str, answer: Json, output: str | None, *, dry_run: bool) -> None:
    """`answer` is the response to a deploy or a rollback. Fails unless the release succeeds."""
    if dry_run:
        print_results(answer, output, " (dry run)")
        return
    show, namespace = note if output else say, answer["results"][0]["namespace"]
    warn(answer["warnings"])
    query = {"namespace": namespace, "stack": stack, "number": answer["release"]}
    progress = _Progress(client, show, is_new=answer["results"][0]["result"] != "unchanged")
    try:
        while True:
            [release] = client.poll("releases", query, until=math.inf)["items"]
            progress.update(release)
            if release["finished"]:
                break
            time.sleep(_POLL_SECONDS)
    except KeyboardInterrupt:
        note(
            f"Release {answer['release']} goes on. See `tidelog get releases -n {namespace}`, "
            "or run this again to follow it."
        )
        raise
    if output:
        print_data(release | {"lastLines": progress.last_lines}, output)
    _print_outcome(release, progress)


class _Progress:
    """Prints a line for each change."""

    def __init__(self, client: Client, show: Callable[[str], None], *, is_new: bool) -> None:
        self.show = show
        self.is_new = is_new
        """False if nothing changed, and the release had already ended."""
        self.last_lines: list[str] = []
        """The end of the log of the pod that made the release fail."""
        self._client = client
        self._shown: dict[str, tuple[str, float]] = {}

    def update(self, release: Json) -> None:
        self.is_new |= not release["finished"]
        if not self.is_new:
            return
        if not self._shown:
            self._show_if_changed("", f"{_title(release)}:")
            for each in release["changes"]:
                detail = f" ({each['detail']})" if each["detail"] else ""
                if release["number"] > 1 or each["change"] != "created":
                    self.show(f"  {_kind_and_name(each['resource'])} {each['change']}{detail}")
        # A rollback deletes a pod that crashed, so its log is read at once.
        if release["failedPod"] and not self.last_lines:
            self.last_lines = self._log_of(release["failedPod"])
        if release["phase"] == "RollingBack":
            self._show_if_changed("phase", f"Going back: {release['reason']}")
        for each in release["workloads"]:
            if each["state"] != "Waiting":
                name = _kind_and_name(each["resource"])
                self._show_if_changed(
                    name, f"{name}: {each['state']}: {each['message']}".rstrip(": ")
                )

    def _show_if_changed(self, subject: str, line: str) -> None:
        before, since = self._shown.get(subject, ("", -math.inf))
        is_due = time.monotonic() - since >= _REPEAT_SECONDS
        if line != before and (is_due or _without_numbers(line) != _without_numbers(before)):
            self._shown[subject] = line, time.monotonic()
            self.show(line)

    def _log_of(self, pod: Json) -> list[str]:
        query = {"container": pod["container"], "tail": _LAST_LINES}
        # A container that has just been restarted has written nothing yet.
        for previous in (True, False):
            with suppress(Failure):
                answer = self._client.get(f"pods/{pod['uid']}/logs", query | {"previous": previous})
                if text := b64decode(answer["data"]).decode(errors="replace"):
                    return text.expandtabs().splitlines()
        return []


def _print_outcome(release: Json, progress: _Progress) -> None:
    if release["phase"] != "Succeeded":
        if progress.last_lines:
            note(f"The last lines of pod/{release['failedPod']['name']}:")
            for line in progress.last_lines:
                note(f"  {line}")
        outcome = "failed" if release["phase"] == "Failed" else "did not finish"
        raise Failure(f"{_title(release)} {outcome}: {release['message']}.")
    progress.show(f"{_title(release)} is live{'' if progress.is_new else ', and nothing changed'}.")
    for each in release["addresses"]:
        progress.show(f"  {_kind_and_name(each['resource'])}: {each['url'] or each['problem']}")


def _title(release: Json) -> str:
    return f"Release {release['number']} of {release['stack']}"


def _kind_and_name(resource: str) -> str:
    kind, _, name = resource.partition("/")
    return f"{kind.lower()}/{name}"


def _without_numbers(line: str) -> str:
    return re.sub(r"[0-9][0-9.,]*", "", line)
