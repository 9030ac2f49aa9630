import math

import click

from tidelog.cli import arguments, options
from tidelog.cli.client import Client, Json
from tidelog.cli.output.tables import nothing_found
from tidelog.cli.terminal import Failure, print_data, print_rows, warn

_FIELDS = {"cpu": "cores", "memory": "memoryBytes"}


@click.command(cls=options.Verb)
@options.resources("pods|hosts [NAME...]")
@options.selector
@options.all_namespaces
@click.option("--containers", is_flag=True, help="Show each container of a pod.")
@click.option("--sort-by", type=click.Choice(list(_FIELDS)), help="Put the largest first.")
@click.option("--no-headers", is_flag=True, help="Don't print column headers.")
@options.namespace
@options.output("json")
def top(
    *,
    words: tuple[str, ...],
    selector: str | None,
    all_namespaces: bool,
    containers: bool,
    sort_by: str | None,
    no_headers: bool,
    namespace: str | None,
    output: str | None,
) -> None:
    """Show the CPU and memory that pods or hosts use now.

    A host's figures are those of the whole machine.

    \b
    Examples:
      tidelog top pods --sort-by memory
      tidelog top hosts
    """
    if not words:
        raise click.UsageError("Write `top pods` or `top hosts`.")
    client, terms = Client(), arguments.terms(words)
    query = {"selector": selector, "namespace": namespace, "allNamespaces": all_namespaces}
    answer = client.get("usage", query | {"resource": terms})
    items, field = answer["items"], _FIELDS.get(sort_by or "")
    if field:
        items.sort(key=lambda item: -item["usage"][field])
    if not items and answer["warnings"]:
        raise Failure(*answer["warnings"])
    warn(answer["warnings"])
    if not items and arguments.is_single(terms):
        raise Failure(f"{terms[0]} has no measurements. It is not running, or has only just begun.")
    if len({"capacity" in item for item in items}) > 1:
        raise click.UsageError("Ask for either pods or hosts.")
    rows = [row for each in items for row in _rows(each, all_namespaces, by_container=containers)]
    if output:
        print_data({"items": items}, output)
    elif rows:
        print_rows([*([] if no_headers else [list(rows[0])]), *([*row.values()] for row in rows)])
    else:
        nothing_found(client, query, "running pods" if not selector else "resources")


def _rows(item: Json, namespaces: bool, *, by_container: bool) -> list[dict[str, str]]:
    name, used = item["name"], item["usage"]
    if capacity := item.get("capacity"):
        cpu, memory = _cells(used).items()
        share = {key: f"{used[field] / capacity[field]:.0%}" for key, field in _FIELDS.items()}
        cells = [cpu, ("CPU(%)", share["cpu"]), memory, ("MEMORY(%)", share["memory"])]
        return [{"NAME": name, **dict(cells)}]
    where = {"NAMESPACE": item["namespace"]} if namespaces else {}
    if by_container:
        parts = sorted(item["containers"].items())
        return [where | {"POD": name, "NAME": part} | _cells(its) for part, its in parts]
    return [where | {"NAME": name} | _cells(used)]


def _cells(used: Json) -> dict[str, str]:
    return {
        "CPU(cores)": f"{math.ceil(used['cores'] * 1000)}m",
        "MEMORY(bytes)": f"{used['memoryBytes'] // 2**20}Mi",
    }
