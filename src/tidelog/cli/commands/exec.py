import os
import shutil
import signal
import sys
import termios
import threading
import tty as terminal_modes
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

import click

from tidelog.cli import arguments, options
from tidelog.cli.api.container_choice import choose_container
from tidelog.cli.client import Body, Client, Json, Refusal
from tidelog.cli.terminal import Failure, warn

_WAIT_SECONDS = 5
_CHUNK_BYTES = 2**16


@click.command(cls=options.Verb)
@options.resources("POD|KIND/NAME -- COMMAND [ARG]...", "pod")
@click.option("-c", "--container", help="Container name.  [default: the first]")
@click.option("-i", "--stdin", is_flag=True, help="Pass standard input to the command.")
@click.option("-t", "--tty", is_flag=True, help="Allocate a terminal (TTY).")
@options.namespace
@click.pass_context
def exec(  # noqa: A001 - the function is looked up by the verb's name
    ctx: click.Context,
    *,
    words: tuple[str, ...],
    container: str | None,
    stdin: bool,
    tty: bool,
    namespace: str | None,
) -> None:
    """Run a command in a pod, and exit with its status.

    Given a workload, it picks one of its pods, preferring a ready one.

    \b
    Examples:
      tidelog exec deploy/web -- ls -l
      tidelog exec -it POD -- sh
    """
    command = ctx.meta[options.AFTER_DASHES] or list(words[1:])
    if not command:
        raise click.UsageError("Give the command after --, as in `tidelog exec POD -- ls -l`.")
    resource, client = arguments.pod_or_workload(words[: -len(command)]), Client()
    pods = client.get("containers", {"resource": resource, "namespace": namespace})["items"]
    if not pods:
        raise Failure(f"{resource} has no pods.")
    pod = max(pods, key=lambda each: (each["ready"], bool(each["started"])))
    if tty and stdin and not sys.stdin.isatty():
        warn(["standard input is not a terminal, so the command gets none."])
        tty = False
    start = {
        "container": choose_container(pod, container),
        "command": command,
        "stdin": stdin,
        "tty": tuple(shutil.get_terminal_size()) if tty else None,
    }
    route = f"pods/{pod['uid']}/exec"
    session = _Session(
        client, f"{route}/{client.once('POST', route, {}, Body.of(start))['session']}"
    )
    if tty:
        signal.signal(signal.SIGWINCH, lambda *_: session.resize())
    with _raw_terminal() if tty and stdin else nullcontext():
        if stdin:
            threading.Thread(target=session.forward_input, daemon=True).start()
        status = session.print_output()
    ctx.exit(status)


class _Session:
    def __init__(self, client: Client, route: str) -> None:
        self._client = client
        self._route = route
        self._input_failure: Failure | None = None

    def print_output(self) -> int:
        """Copy the command's output unescaped, and return its exit status."""
        try:
            while True:
                answer = self._client.once("GET", self._route, {"wait": _WAIT_SECONDS})
                click.echo(b64decode(answer.get("stdout", "")), nl=False)
                click.echo(b64decode(answer.get("stderr", "")), nl=False, err=True)
                if (status := answer.get("exitCode")) is not None:
                    return int(status)
                if self._input_failure:
                    raise self._input_failure  # noqa: TRY301 - to kill the command, too
        except BaseException:
            self._send_control({"kill": True})
            raise

    def forward_input(self) -> None:
        try:
            while data := _read_input():
                body = Body.of({"stdin": b64encode(data).decode()})
                self._client.once("POST", self._route, {}, body, timeout=None)
            self._client.once("POST", self._route, {}, Body.of({"closeStdin": True}))
        except Refusal as refusal:
            # 409 is expected once the command has exited, or has closed its input.
            if refusal.status != 409:
                self._input_failure = refusal
        except Failure as failure:
            self._input_failure = failure

    def resize(self) -> None:
        self._send_control({"resize": tuple(shutil.get_terminal_size())})

    def _send_control(self, message: Json) -> None:
        with suppress(Failure):
            Client(retry_seconds=0).once("POST", self._route, {}, Body.of(message), timeout=2)


def _read_input() -> bytes:
    try:
        return os.read(0, _CHUNK_BYTES)
    except OSError:
        return b""


@contextmanager
def _raw_terminal() -> Iterator[None]:
    """Send every key to the command, including Ctrl-C."""
    before = termios.tcgetattr(0)
    terminal_modes.setraw(0, termios.TCSANOW)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, before)
