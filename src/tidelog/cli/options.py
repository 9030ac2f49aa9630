"""Options that the verbs share, following kubectl's conventions."""

import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from tidelog.cli.client import DefaultNamespace
from tidelog.services.replay.when import parse_duration_option, parse_when

F = TypeVar("F", bound=Callable[..., Any])

AFTER_DASHES = "tidelog.after-dashes"
"""The key in `Context.meta` of the arguments after `--`, which click mixes with the others."""

_RECURSIVE = "tidelog.recursive"
_INTERRUPTED = 130


class Verb(click.Command):
    """A command that accepts kubectl's spellings of flags, and exits with 130 on Ctrl-C."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta[AFTER_DASHES] = args[end + 1 :]
        words = [new for word in _normalize_kubectl_flags(args[:end]) for new in self._bare(word)]
        return super().parse_args(ctx, [*words, *args[end:]])

    def _bare(self, word: str) -> list[str]:
        """Rewrite `--flag=true` and `--flag=false`, for an option that takes no value."""
        name, _, value = word.partition("=")
        for param in self.params if value in {"true", "false"} else ():
            if isinstance(param, click.Option) and param.is_flag and name in param.opts:
                return [name] if value == "true" else param.secondary_opts[:1]
        return [word]

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)


def _normalize_kubectl_flags(args: list[str]) -> list[str]:
    """Rewrite kubectl's `-o=json` and `--dry-run=client` into forms that click accepts."""
    words = []
    for word in args:
        if re.match(r"-[a-z]=", word):
            words += word.split("=", 1)
        elif word in {"--dry-run=client", "--dry-run=server"}:
            words.append("--dry-run")
        elif word != "--dry-run=none":
            words.append(word)
    return words


def _complete(kind: str | None) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    def complete(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
        from tidelog.cli.shell_completion import suggest

        before = ctx.params.get(param.name or "") if param.nargs == -1 else None
        return suggest(before or (), typed, kind, ctx.params.get("namespace"))

    return complete


def resources(metavar: str, kind: str | None = None) -> Callable[[F], F]:
    """The positional arguments that name resources. `kind` is the default for a bare name."""
    return click.argument("words", nargs=-1, metavar=metavar, shell_complete=_complete(kind))


def output(*forms: str) -> Callable[[F], F]:
    return click.option("-o", "--output", type=click.Choice(forms), help="Output format.")


def duration(_ctx: click.Context, _param: click.Parameter, text: str | None) -> float | None:
    """An option's callback. It gives seconds, or None for 0."""
    try:
        return None if text is None else parse_duration_option(text) or None
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def timeout(default: str, summary: str) -> Callable[[F], F]:
    return click.option(
        "--timeout",
        default=default,
        show_default=True,
        callback=lambda ctx, param, text: duration(ctx, param, text) or math.inf,
        metavar="DURATION",
        help=f"{summary} Such as 30s or 5m; 0 waits forever.",
    )


def _with_subfolders(ctx: click.Context, _: click.Parameter, paths: tuple[str, ...]) -> Any:
    if not ctx.meta.get(_RECURSIVE):
        return paths
    from tidelog.cli.input_files import manifests_under

    return tuple(found for path in paths for found in manifests_under(path))


def files(*, required: bool) -> Callable[[F], F]:
    recursive = click.option(
        "-R",
        "--recursive",
        is_flag=True,
        is_eager=True,
        expose_value=False,
        callback=lambda ctx, _, value: ctx.meta.update({_RECURSIVE: value}),
        help="Also read the subfolders of -f.",
    )
    filename = click.option(
        "-f",
        "--filename",
        "paths",
        multiple=True,
        required=required,
        type=click.Path(allow_dash=True, readable=False),
        metavar="FILE|DIR|-",
        callback=_with_subfolders,
        help="A manifest file, a directory of them, or - for standard input. May be repeated.",
    )
    return lambda command: filename(recursive(command))


def _parameters(
    _ctx: click.Context, _param: click.Parameter, words: tuple[str, ...]
) -> dict[str, str]:
    """Errors never quote a parameter, since it may be a secret."""
    given: dict[str, str] = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not key or not equals:
            raise click.BadParameter("write it as KEY=VALUE.")
        if word.encode(errors="replace").decode() != word:
            raise click.BadParameter("it is not UTF-8 text.")
        given[key] = value
    return given


parameters = click.option(
    "-p",
    "--parameter",
    "parameters",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_parameters,
    help="A parameter of a CloudFormation or Heat template. May be repeated.",
)
stack = click.option(
    "--stack",
    metavar="NAME",
    help="Name of the stack that owns the resources.  [default: a template's file name]",
)


def default_namespace() -> str | None:
    if not (name := os.environ.get("TIDELOG_NAMESPACE")):
        return None
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
        raise click.UsageError("TIDELOG_NAMESPACE is at most 63 lower-case letters, digits or '-'.")
    return name


def split_namespace(name: str | None) -> tuple[str | None, str | None]:
    """The namespace from -n, and the one from TIDELOG_NAMESPACE. At most one is set."""
    return (None, str(name)) if isinstance(name, DefaultNamespace) else (name, None)


def namespace_or(default: str, mark: type[str] = str) -> Callable[[F], F]:
    def choose(_ctx: click.Context, _param: click.Parameter, given: str | None) -> str | None:
        return given or (mark(name) if (name := default_namespace()) else None)

    return click.option(
        "-n",
        "--namespace",
        callback=choose,
        shell_complete=_complete("ns"),
        help=f"The namespace.  [default: TIDELOG_NAMESPACE, or {default}]",
    )


def namespace(command: F) -> F:
    return namespace_or("default")(command)


def namespace_unless_named(command: F) -> F:
    """For a verb that reads manifests, which may name namespaces of their own."""
    return namespace_or("default", DefaultNamespace)(command)


def ignored(*names: str) -> Callable[[F], F]:
    """Flags of kubectl that are accepted and have no effect."""

    def add(command: F) -> F:
        for name in names:
            command = click.option(name, is_flag=True, hidden=True, expose_value=False)(command)
        return command

    return add


all_namespaces = click.option(
    "-A", "--all-namespaces", is_flag=True, help="Look in all namespaces."
)
selector = click.option("-l", "--selector", help="Label selector, such as 'app=web,tier in (a,b)'.")
target = click.option(
    "--target",
    metavar="KIND/NAME",
    help="If several policies or schedules have this name, the workload that this one scales.",
)
dry_run = click.option("--dry-run", is_flag=True, help="Validate only, and change nothing.")
results = output("json", "name")


def check_when(_ctx: click.Context, _param: click.Parameter, text: str | None) -> str | None:
    try:
        if text is not None:
            parse_when(text, 0)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    return text


at = click.option(
    "--at",
    metavar="WHEN",
    callback=check_when,
    help="Show the state at a past log position (1234), an RFC 3339 time, or an age (10m).",
)
export = click.option(
    "--from",
    "export",
    type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path),
    metavar="FILE",
    help="Read a file from `tidelog export`. Tidelog need not be running.",
)
