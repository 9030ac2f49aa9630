"""The `tidelog` command. Each verb has a module in `commands`, imported only when it is used."""

from importlib import import_module

import click

from tidelog.cli.kubectl_hints import refuse_if_unsupported

_START_HERE = (
    ("tidelog demo", "See it work, in under a minute."),
    ("tidelog up --detach", "Start Tidelog on this machine."),
    ("tidelog deploy", "Release the app in this folder's Compose file."),
    ("tidelog apply -f app.yaml", "Run what a manifest describes."),
    ("tidelog get pods", "See what is running."),
    ("tidelog why deploy/web", "Find out why something changed, or is stuck."),
    ("tidelog down", "Stop Tidelog and its pods."),
    ("tidelog COMMAND --help", "Show a command's options and examples."),
)

# The sections of --help, each with its verbs.
_SECTIONS = {
    "Running Tidelog": (
        "demo",
        "up",
        "down",
        "status",
        "dashboard",
        "env",
        "token",
        "backup",
        "restore",
        "invite",
        "join",
        "cluster",
        "systemd",
        "run",
        "version",
        "completion",
    ),
    "Resources": (
        "deploy",
        "rollback",
        "apply",
        "check",
        "get",
        "describe",
        "scale",
        "rollout",
        "wait",
        "set",
        "delete",
        "create",
        "label",
        "annotate",
        "execute",
        "set-alarm-state",
    ),
    "Pods and hosts": (
        "logs",
        "exec",
        "top",
        "protect",
        "set-health",
        "cordon",
        "uncordon",
        "drain",
    ),
    "Metrics and history": (
        "publish",
        "log",
        "why",
        "diff",
        "replay",
        "verify",
        "export",
        "what-if",
        "simulate",
        "set-aside",
    ),
}
_VERBS = [verb for verbs in _SECTIONS.values() for verb in verbs]


def load_verb(verb: str) -> click.Command:
    name = verb.replace("-", "_")
    command: click.Command = getattr(import_module(f"{__name__}.commands.{name}"), name)
    return command


class _Verbs(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Accept -n before the verb, as kubectl does, by moving it after the verb."""
        if args and args[0].startswith(("-n", "--namespace")):
            length = 2 if args[0] in {"-n", "--namespace"} else 1
            end = args.index("--") if "--" in args else len(args)
            args = [*args[length:end], *args[:length], *args[end:]]
        if not ctx.resilient_parsing:
            refuse_if_unsupported(args)
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return _VERBS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return load_verb(cmd_name) if cmd_name in _VERBS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Start here"):
            formatter.write_dl(_START_HERE)
        for title, verbs in _SECTIONS.items():
            rows = [(verb, load_verb(verb).get_short_help_str(70)) for verb in verbs]
            with formatter.section(title):
                formatter.write_dl(rows)


@click.group(cls=_Verbs, context_settings={"help_option_names": ["-h", "--help"]})
def main() -> None:
    """Autoscaling and safe rollouts for containers and processes on your own hosts.

    Most commands work as they do in kubectl. Every decision is recorded in an event log. Tidelog
    keeps its state in its home directory, TIDELOG_HOME.
    """
