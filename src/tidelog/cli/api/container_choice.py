"""Chooses the container for `logs` and `exec`."""

from tidelog.cli.client import Json
from tidelog.cli.terminal import Failure, note


def container_names(pod: Json) -> list[str]:
    return [*pod["initContainers"], *pod["containers"]]


def choose_container(pod: Json, requested: str | None) -> str:
    names = container_names(pod)
    if requested and requested not in names:
        raise Failure(
            f"Pod/{pod['name']} has no container {requested!r}. It has {', '.join(names)}."
        )
    chosen: str = requested or pod["containers"][0]
    if not requested and len(names) > 1:
        note(f'Defaulted container "{chosen}" out of: {", ".join(names)}')
    return chosen
