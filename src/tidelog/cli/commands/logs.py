import codecs
import sys
import time
from base64 import b64decode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import click

from tidelog.cli import arguments, options
from tidelog.cli.api.container_choice import choose_container, container_names
from tidelog.cli.api.merge_streams import Stream, merged
from tidelog.cli.client import Client, Json, Query, Refusal
from tidelog.cli.terminal import Failure, note, safe_output

_WAIT_SECONDS = 5
_POLL_SECONDS = 0.5
_MAX_LINE_BYTES = 2**20


def _check_since(ctx: click.Context, param: click.Parameter, text: str | None) -> str | None:
    with suppress(click.BadParameter):
        if not (text or "").isdecimal():
            return options.check_when(ctx, param, text)
    raise click.BadParameter("write an age, such as 10m, or a time, such as 2026-01-31T09:00:00Z.")


@click.command(cls=options.Verb)
@options.resources("[POD | KIND/NAME]", "pod")
@options.selector
@click.option("-c", "--container", help="Container name.  [default: the first]")
@click.option("--all-containers", is_flag=True, help="All containers, including init containers.")
@click.option("-f", "--follow", is_flag=True, help="Stream the logs, including those of new pods.")
@click.option("-p", "--previous", is_flag=True, help="Show the logs from before the last restart.")
@click.option(
    "--tail",
    type=click.IntRange(-1, 2**31 - 1),
    default=-1,
    metavar="N",
    help="Show only the last N lines.",
)
@click.option(
    "--since",
    "--since-time",
    callback=_check_since,
    metavar="TIME",
    help="Show only lines newer than an age (10m) or an RFC 3339 time.",
)
@click.option("--timestamps", is_flag=True, help="Begin each line with its time.")
@click.option(
    "--prefix/--no-prefix", default=None, help="Prefix each line with its pod and container."
)
@options.namespace
def logs(
    *,
    words: tuple[str, ...],
    selector: str | None,
    container: str | None,
    all_containers: bool,
    follow: bool,
    previous: bool,
    tail: int,
    since: str | None,
    timestamps: bool,
    prefix: bool | None,
    namespace: str | None,
) -> None:
    """Print the logs of a pod, or of all a workload's pods.

    Logs remain available for a while after a pod is deleted. For Tidelog's own events, use `tidelog
    log`.

    \b
    Examples:
      tidelog logs deploy/web -f
      tidelog logs job/migrate
      tidelog logs POD -c app --previous
    """
    if bool(words) == bool(selector):
        raise click.UsageError("Name a pod or a workload, or give -l.")
    resource = arguments.pod_or_workload(words) if words else "pods"
    client, query = Client(), {"resource": resource, "selector": selector, "namespace": namespace}
    found = client.get("containers", query)
    single = found["kind"] == "Pod" and not selector and not all_containers
    if single:
        container = choose_container(found["items"][0], container)
    elif container and found["items"]:
        # During a rollout, only some of the pods may have it.
        with_container = [pod for pod in found["items"] if container in container_names(pod)]
        choose_container((with_container or found["items"])[0], container)
    # The output of a Job with one pod is often piped on, so it is left as it is.
    one_run = (
        found["kind"] == "Job" and len(found["items"]) < 2 and not (selector or all_containers)
    )
    reader = _Reader(
        client,
        container,
        all_containers,
        single=single,
        follow=follow and not previous,
        previous=previous,
        tail=None if tail < 0 else tail,
        times={"since": since, "timestamps": timestamps or None},
        prefix=not (single or one_run) if prefix is None else prefix,
    )
    _print(
        merged(reader.streams(found, query)) if reader.follow else reader.read_sequentially(found)
    )


class _Run(NamedTuple):
    """One run of a container, from its start until it exits or restarts."""

    uid: str
    pod: str
    container: str
    restarts: int


@dataclass(frozen=True)
class _Reader:
    client: Client
    container: str | None
    all_containers: bool
    single: bool
    """Whether this reads one container of one pod. As in kubectl, -f then ends when it exits."""
    follow: bool
    previous: bool
    tail: int | None
    times: Json
    prefix: bool

    def read_sequentially(self, found: Json) -> Iterator[bytes | Failure]:
        runs = self._runs(found)
        if not runs and self.single:
            raise Failure(
                f"container {self.container} has not started: {found['items'][0]['why']}."
            )
        if not runs:
            note("No such container has started.")
        for run in runs:
            try:
                yield from self._read(run, self.tail)
            except Refusal as refusal:
                yield refusal

    def streams(self, found: Json, query: Query) -> Iterator[Stream]:
        """Yield a stream for each container run, and keep polling for new runs."""
        seen: set[_Run] = set()
        tail = self.tail
        while True:
            runs = self._runs(found)
            yield from (self._read(run, tail) for run in runs if run not in seen)
            if found["gone"] or (self.single and runs):
                return
            seen, tail = set(runs), None
            time.sleep(_POLL_SECONDS)
            found = self.client.get("containers", query, retry_forever=True)

    def _runs(self, found: Json) -> list[_Run]:
        return [
            _Run(pod["uid"], pod["name"], name, pod["started"][name])
            for pod in found["items"]
            for name in container_names(pod)
            if name in pod["started"]
            and (self.all_containers or name == (self.container or pod["containers"][0]))
        ]

    def _read(self, run: _Run, tail: int | None) -> Stream:
        return _prefixed(run, self._chunks(run, tail)) if self.prefix else self._chunks(run, tail)

    def _chunks(self, run: _Run, tail: int | None) -> Stream:
        wait = _WAIT_SECONDS if self.follow else 0
        query = {"container": run.container, "previous": self.previous, "tail": tail, "wait": wait}
        query |= self.times
        while True:
            answer = self.client.get(f"pods/{run.uid}/logs", query, retry_forever=self.follow)
            yield b64decode(answer["data"])
            if not answer.get("more") and (answer.get("ended") or not self.follow):
                return
            query |= {"cursor": answer["cursor"], "tail": None}


def _prefixed(run: _Run, chunks: Stream) -> Stream:
    """Prefix each line, and yield only whole lines so that pods' output does not interleave."""
    prefix, rest = f"[pod/{run.pod}/{run.container}] ".encode(), b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        if len(rest) > _MAX_LINE_BYTES:
            lines, rest = [*lines, rest], b""
        yield b"".join(prefix + line + b"\n" for line in lines)
    if rest:
        yield prefix + rest + b"\n"


def _print(items: Iterable[bytes | Failure]) -> None:
    """Escape control characters on a terminal. A pipe or a file gets the raw bytes."""
    decode, failed = codecs.getincrementaldecoder("utf-8")("replace").decode, False
    for item in items:
        if isinstance(item, Failure):
            item.show()
            failed = True
        else:
            click.echo(safe_output(decode(item)) if sys.stdout.isatty() else item, nl=False)
    if failed:
        raise click.exceptions.Exit(1)
