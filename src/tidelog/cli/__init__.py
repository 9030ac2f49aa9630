"""The `tidelog` command: a module for each verb, loaded only when it is used."""

from importlib import import_module

import click

# Each section of the help, with its verbs and the module under this package that has each.
_SECTIONS = {
    "Running Tidelog": {
        "demo": "demo",
        "up": "up",
        "down": "down",
        "status": "status",
        "dashboard": "dashboard",
        "env": "env",
        "backup": "backup",
        "restore": "restore",
        "invite": "invite",
        "join": "join",
        "cluster": "cluster",
        "systemd": "systemd",
        "run": "run",
        "version": "version",
        "completion": "completion",
    },
    "Resources": {
        "apply": "apply",
        "check": "check",
        "get": "get",
        "describe": "describe",
        "scale": "scale",
        "rollout": "rollout",
        "set": "set",
        "delete": "delete",
        "create": "create",
        "label": "label",
        "annotate": "annotate",
        "execute": "execute",
        "set-alarm-state": "set_alarm_state",
    },
    "Pods and hosts": {
        "logs": "logs",
        "exec": "exec",
        "protect": "protect",
        "set-health": "set_health",
        "cordon": "cordon",
        "uncordon": "uncordon",
        "drain": "drain",
    },
    "Metrics and history": {
        "publish": "publish",
        "log": "log",
        "why": "why",
        "diff": "diff",
        "replay": "replay",
        "verify": "verify",
        "export": "export",
        "what-if": "what_if",
        "simulate": "simulate",
        "set-aside": "set_aside",
    },
}
_MODULES = {verb: module for verbs in _SECTIONS.values() for verb, module in verbs.items()}


class _Verbs(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """As in kubectl, the namespace may come before the verb."""
        if args and args[0].partition("=")[0] in {"-n", "--namespace"}:
            length = 1 if "=" in args[0] else 2
            end = args.index("--") if "--" in args else len(args)
            args = [*args[length:end], *args[:length], *args[end:]]
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = import_module(f"{__name__}.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, verbs in _SECTIONS.items():
            commands = ((verb, self.get_command(ctx, verb)) for verb in verbs)
            with formatter.section(title):
                formatter.write_dl([(v, c.get_short_help_str(70)) for v, c in commands if c])


@click.group(cls=_Verbs, context_settings={"help_option_names": ["-h", "--help"]})
def main() -> None:
    """Autoscaling and safe rollouts on your own hosts, with a log that says why."""
