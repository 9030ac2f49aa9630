"""Which container `logs` and `exec` mean."""

from tidelog.cli.client import Json
from tidelog.cli.terminal import Failure, note


def every_container(pod: Json) -> list[str]:
    return [*pod["initContainers"], *pod["containers"]]


def choose_container(pod: Json, asked: str | None) -> str:
    every = every_container(pod)
    if asked and asked not in every:
        raise Failure(f"Pod/{pod['name']} has no container {asked!r}. It has {', '.join(every)}.")
    chosen: str = asked or pod["containers"][0]
    if not asked and len(every) > 1:
        note(f'Defaulted container "{chosen}" out of: {", ".join(every)}')
    return chosen
