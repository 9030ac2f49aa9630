"""The interactive commands of `replay`, which move a cursor through the log."""

import shlex
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from difflib import get_close_matches
from functools import partial

import click

from tidelog.cli import arguments, load_verb
from tidelog.cli.client import Client, Json
from tidelog.cli.output.diffs import diff_lines, qualified_name
from tidelog.cli.terminal import note, print_data, print_json_line, safe, say

HELP = """\
next [N], n           Go forward one commit, or N
back [N], b           Go back one commit, or N
goto WHEN, g          Go to a position (1234), a time, an age (10m), start or end
until WHAT..., u      Go forward to the next event of a resource (asg/web), of a
                      kind (pods), of a type (Scaled), or of both
back until WHAT...    The same, backward
show                  Show this commit in full: its events, and what they changed
input, i              Show the input that led to this commit, such as a command
get, describe, why    As on the command line, at this moment
log [KIND/NAME]       The events up to this moment
diff WHEN [KIND]      What changed from then to this moment
quit, q"""

_ALIASES = {"n": "next", "b": "back", "g": "goto", "u": "until", "i": "input", "q": "quit"}
_LINES_SHOWN = 20
_FIRST_WINDOW = 256


class ReplayShell:
    """Holds the current commit, and runs the commands in HELP against it."""

    def __init__(self, client: Client, namespace: str | None, *, as_json: bool) -> None:
        self.last_move = "next"
        self._client = client
        self._namespace = namespace
        self._as_json = as_json
        self._commit: Json = {}

    @property
    def position(self) -> int:
        return int(self._commit["position"])

    def execute(self, word: str, *args: str) -> None:
        here = str(self.position)
        commands: dict[str, Callable[[], None]] = {
            "next": partial(self._step, 1, args),
            "back": partial(self._step, -1, args),
            "until": partial(self._search, 1, args),
            "goto": lambda: self.go(_one(args, "goto takes one WHEN, or start, or end.")),
            "show": partial(self._show, max_lines=None),
            "input": lambda: self._print(self._commit["input"]),
            "get": partial(self._invoke, "get", *args, "--at", here),
            "describe": partial(self._invoke, "describe", *args, "--at", here),
            "why": partial(self._invoke, "why", *args, "--at", here),
            "log": partial(self._invoke, "log", *args, "--until", here),
            "diff": partial(self._invoke, "diff", args[0] if args else "0", here, *args[1:]),
            "help": partial(click.echo, HELP),
        }
        name = _ALIASES.get(word, word)
        if name not in commands:
            near = get_close_matches(name, commands, n=1)
            hint = f"Did you mean {near[0]}?" if near else "`help` lists them."
            raise click.UsageError(f"there is no command {word!r}. {hint}")
        commands[name]()
        if name in {"next", "back", "until"}:
            self.last_move = shlex.join((name, *args))

    def go(self, when: str, step: int = 0, *, quietly: bool = False) -> None:
        at = {"start": "1", "end": "now"}.get(when, when.removeprefix("#"))
        self._commit = self._client.get("commit", {"at": at, "step": step})
        if not quietly:
            self._show(max_lines=_LINES_SHOWN)

    def _step(self, direction: int, args: Sequence[str]) -> None:
        if args and _ALIASES.get(args[0], args[0]) == "until":
            self._search(direction, args[1:])
            return
        usage = "give a number of commits, or `until` and what to look for."
        number = _one(args or ["1"], usage)
        if not (number.isascii() and number.isdigit() and len(number) < 18):
            raise click.UsageError(usage)
        before = self.position
        self.go(str(before), direction * int(number), quietly=True)
        if self.position == before and int(number):
            note(f"This is the {'last' if direction > 0 else 'first'} commit.")
        else:
            self._show(max_lines=_LINES_SHOWN)

    def _search(self, direction: int, args: Sequence[str]) -> None:
        if not args:
            raise click.UsageError("say what to look for, such as asg/web, pods or Scaled.")
        resources = [word for word in args if "/" in word or _is_kind(word)]
        query = {
            "resource": arguments.terms(resources) if resources else None,
            "type": [word for word in args if word not in resources],
            "namespace": self._namespace,
            "allNamespaces": not resources and not self._namespace,
        }
        found = self._next(query) if direction > 0 else self._previous(query)
        if found is None:
            which = "later" if direction > 0 else "earlier"
            raise click.ClickException(safe(f"no {which} event matches {' '.join(args)}."))
        self.go(str(found["position"]))

    def _next(self, query: Json) -> Json | None:
        later = query | {"after": self.position}
        with closing(self._client.stream("log", lambda: later, retry_forever=False)) as events:
            return next(events, None)

    def _previous(self, query: Json) -> Json | None:
        """The log can only be read forward, so search backward in windows that double in size."""
        until, window_size = self.position - 1, _FIRST_WINDOW
        while until > 0:
            window = query | {"after": max(0, until - window_size), "until": until}
            if last := deque(
                self._client.stream("log", window.copy, retry_forever=False), maxlen=1
            ):
                return last[0]
            until, window_size = until - window_size, window_size * 2
        return None

    def _show(self, max_lines: int | None) -> None:
        commit, here = self._commit, self.position
        span = {"since": here - 1, "until": here, "allNamespaces": True}
        changes = self._client.get("diff", span)["items"]
        if self._as_json:
            print_json_line(commit | {"changes": changes})
            return
        title = f"#{here} of {commit['end']}  {commit['time']}  {commit['service']}"
        click.secho(safe(title), bold=True)
        say(f"Decided from the state at #{commit['seen']}, and {_summary(commit['input'])}.")
        events = [
            safe(f"{e['type']}  {qualified_name(e)}: {e['message']}") for e in commit["events"]
        ]
        for heading, lines in (("Events:", events), ("Changes:", list(diff_lines(changes)))):
            if lines:
                click.echo(heading)
            for line in lines[:max_lines]:
                click.echo(f"  {line}")
            if max_lines and len(lines) > max_lines:
                say(f"  ...and {len(lines) - max_lines:,} more lines, which `show` prints.")

    def _print(self, data: object) -> None:
        if self._as_json:
            print_json_line(data)
        else:
            print_data(data, "yaml")

    def _invoke(self, name: str, *args: str) -> None:
        """Run one of the CLI's own verbs, with the replay's namespace and output format."""
        inherited = ["-n", self._namespace] if self._namespace else []
        if self._as_json:
            inherited += ["-o", "json"]
        verb = load_verb(name)
        parent = click.get_current_context()
        with (
            suppress(click.exceptions.Exit),
            verb.make_context(verb.name, [*inherited, *args], parent) as context,
        ):
            if context.params["export"]:
                raise click.UsageError("--from cannot be used inside a replay. Start a new replay.")
            verb.invoke(context)


def _one(args: Sequence[str], usage: str) -> str:
    if len(args) != 1:
        raise click.UsageError(usage)
    return args[0]


def _is_kind(word: str) -> bool:
    from tidelog.shared.model.kinds import find_kind

    with suppress(ValueError):
        return bool(find_kind(word))
    return False


def _summary(given: Json) -> str:
    if "who" in given:
        return f"the command {given['type']}, by {given['who']}"
    return "nothing else" if given["type"] == "Look" else f"an input of type {given['type']}"
