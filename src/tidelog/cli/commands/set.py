from fnmatch import fnmatchcase

import click

from tidelog.cli import arguments, options
from tidelog.cli.api.changes import command_each
from tidelog.cli.client import Body, Client, Json
from tidelog.cli.terminal import Failure, say


@click.group(name="set")
def set() -> None:  # noqa: A001 - the function is looked up by the verb's name
    """Update the container images or the environment of a workload."""


@set.command(cls=options.Verb)
@options.resources("KIND/NAME CONTAINER=IMAGE...")
@options.ignored("--record")
@options.namespace
@options.results
def image(words: tuple[str, ...], namespace: str | None, output: str | None) -> None:
    """Update container images, which starts a rollout.

    \b
    Examples:
      tidelog set image deploy/web app=nginx:1.27
      tidelog set image deploy/web '*=nginx:1.27'    # all containers
    """
    images = arguments.pairs([word for word in words if "=" in word], "set image")
    resources = arguments.named([word for word in words if "=" not in word])
    if not images:
        raise click.UsageError("Give CONTAINER=IMAGE, such as app=nginx:1.27.")
    body = Body.of({"images": images})
    command_each("set-image", resources, {"namespace": namespace}, output, body)


@set.command(cls=options.Verb)
@options.resources("KIND/NAME KEY=VALUE|KEY-...")
@click.option("-e", "--env", "given", multiple=True, metavar="KEY=VALUE", help="A variable to set.")
@click.option(
    "--from",
    "source",
    default="",
    metavar="secret/NAME|configmap/NAME",
    help="Set a variable from each of its keys.",
)
@click.option("--keys", default="", metavar="KEY,...", help="With --from, only these keys.")
@click.option("--prefix", default="", help="Put this before each variable's name.")
@click.option("-c", "--containers", default="*", help="A name or a pattern.  [default: all]")
@click.option("--list", "listing", is_flag=True, help="Print the variables, and change nothing.")
@options.dry_run
@options.ignored("--overwrite")
@options.namespace
@options.results
def env(
    *,
    words: tuple[str, ...],
    given: tuple[str, ...],
    source: str,
    keys: str,
    prefix: str,
    containers: str,
    listing: bool,
    dry_run: bool,
    namespace: str | None,
    output: str | None,
) -> None:
    """Set or remove environment variables, which starts a rollout.

    \b
    Examples:
      tidelog set env deploy/web MODE=fast DEBUG-
      tidelog set env deploy/web --from secret/db --prefix DB_
    """
    names, changes = arguments.names_and_changes([*words, *given])
    if len(names) > len(arguments.names_and_changes(words)[0]):
        raise click.UsageError("-e takes KEY=VALUE.")
    resources = arguments.named(names)
    if listing == bool(changes or source) or (keys and not source):
        raise click.UsageError("Give KEY=VALUE, KEY- or --from [--keys], or else --list.")
    if listing:
        found = Client().get("resources", {"resource": resources, "namespace": namespace})
        for item in found["items"]:
            _print_variables(item, containers)
        return
    body = {"env": changes, "source": source, "prefix": prefix, "containers": containers}
    body["keys"] = keys.split(",") if keys else []
    query = {"namespace": namespace, "dryRun": dry_run}
    command_each("set-env", resources, query, output, Body.of(body))


def _print_variables(item: Json, pattern: str) -> None:
    pod = item
    for key in ("spec", "jobTemplate", "spec", "template", "spec"):
        pod = pod.get(key, pod)
    if "containers" not in pod:
        raise Failure(f"{item['kind']}/{item['metadata']['name']} has no containers of its own.")
    for container in (*pod.get("initContainers", ()), *pod["containers"]):
        if fnmatchcase(container["name"], pattern):
            say(f"# {item['kind']} {item['metadata']['name']}, container {container['name']}")
            for variable in container.get("env", ()):
                say(_variable_line(variable))


def _variable_line(variable: Json) -> str:
    name, source = variable["name"], variable.get("valueFrom")
    if not source:
        return f"{name}={variable.get('value', '')}"
    [(form, ref)] = source.items()
    if "key" in ref:
        return (
            f"# {name} from {form.removesuffix('KeyRef').lower()} {ref['name']}, key {ref['key']}"
        )
    return f"# {name} from field {ref.get('fieldPath') or ref['resource']}"
