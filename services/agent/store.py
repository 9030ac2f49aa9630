"""What an agent remembers of its pods, on disk, for whichever agent comes next.

pods/<uid>/record.json
pods/<uid>/runs/<container>.<number>/    a run's log, and a process's lock and exit
pods/<uid>/volumes/, work/               a process pod's files
"""

import os
import secrets
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import structlog
from msgspec.structs import replace

from tidelog.services.agent.lifecycle import Life
from tidelog.shared.model.base import Instant, Ref, Uid, Value
from tidelog.shared.model.compute.pod import ContainerStatus, Pod
from tidelog.shared.model.compute.pod_template import (
    DOCKER_NETWORK,
    Container,
    PodSpec,
    PodTemplate,
)
from tidelog.shared.model.log import codec

KEEP_LOGS_SECONDS = 3600
KEEP_LOGS_OF_PODS = 100

logger = structlog.get_logger()


class Record(Value):
    ref: Ref
    template: PodTemplate
    lives: dict[str, Life]
    network: str = ""
    """The Docker network that it joins."""
    address: str = ""
    ports: dict[str, int] = {}
    """The host's port for each containerPort or, by its name, for a process that declares none."""
    stopping_since: Instant | None = None
    gone_since: Instant | None = None
    """From then on, only its logs are left."""


_decode_record = codec.decoder(Record)


class Home:
    """One pod's folder."""

    def __init__(self, path: Path, record: Record) -> None:
        self.path = path
        self.record = record

    @property
    def spec(self) -> PodSpec:
        return self.record.template.spec

    @property
    def containers(self) -> tuple[Container, ...]:
        return (*self.spec.init_containers, *self.spec.containers)

    def latest_run(self, container: Container) -> "Run":
        return Run(self, container, self.record.lives[container.name].run)

    def save(self, **changes: Any) -> None:
        record = replace(self.record, **changes)
        self.path.mkdir(mode=0o700, exist_ok=True)
        write_whole(self.path / "record.json", codec.encode(record))
        self.record = record


@dataclass(frozen=True, eq=False)
class Run:
    """One run of one container. A restart is a new run, so no run is ever started twice."""

    home: Home
    container: Container
    number: int

    @cached_property
    def path(self) -> Path:
        return self.home.path / "runs" / f"{self.container.name}.{self.number}"


class Store:
    def __init__(self, directory: Path) -> None:
        self._pods = directory.absolute() / "pods"
        self._pods.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.homes: dict[Uid, Home] = {}
        for path in self._pods.glob("*/record.json"):
            try:
                self.homes[path.parent.name] = Home(path.parent, _decode_record(path.read_bytes()))
            except codec.UNREADABLE:
                logger.warning("a pod's record is damaged, so the log's account is used", path=path)

    @cached_property
    def identity(self) -> str:
        """Tells this agent's containers from those of any other on the same engine."""
        path = self._pods.parent / "identity"
        if not path.exists():
            write_whole(path, secrets.token_hex(4).encode())
        return path.read_text()

    @property
    def present(self) -> list[Home]:
        return [home for home in self.homes.values() if home.record.gone_since is None]

    @property
    def free_bytes(self) -> int:
        return shutil.disk_usage(self._pods).free

    def home_for(self, pod: Pod) -> Home:
        """If its record was lost, it carries on from what the world knows."""
        known = self.homes.get(pod.uid)
        # A pod that was ended here is wanted again only in a log restored from before that.
        if known is None or (known.record.gone_since and pod.stop is None):
            spec = pod.template.spec
            lives = {
                container.name: _life(pod.status.containers.get(container.name, ContainerStatus()))
                for container in (*spec.init_containers, *spec.containers)
            }
            record = Record(pod.ref, pod.template, lives, pod.annotations.get(DOCKER_NETWORK, ""))
            self.homes[pod.uid] = Home(self._pods / pod.uid, _with_ports(record, pod))
        return self.homes[pod.uid]

    def expire(self, now: Instant) -> None:
        """Drop the logs of pods that are long gone."""
        gone = [(t, uid) for uid, home in self.homes.items() if (t := home.record.gone_since)]
        for newer, (since, uid) in enumerate(sorted(gone, reverse=True)):
            if newer >= KEEP_LOGS_OF_PODS or now - since > KEEP_LOGS_SECONDS:
                shutil.rmtree(self.homes.pop(uid).path, ignore_errors=True)


def _with_ports(record: Record, pod: Pod) -> Record:
    if pod.status.address is None:
        return record
    address, _, first = pod.status.address.rpartition(":")
    ports = {str(declared): port for declared, port in pod.status.ports.items()}
    ports = ports or {main_port(pod.template.spec.containers[0]): int(first)}
    return replace(record, address=address.strip("[]"), ports=ports)


def main_port(container: Container) -> str:
    """The key of a container's first port in `Record.ports`."""
    return str(container.ports[0].container_port) if container.ports else f"of {container.name}"


def _life(status: ContainerStatus) -> Life:
    return Life(status, status.restarts, over=bool(status.last_exit) and not status.running)


def write_whole(path: Path, data: bytes, mode: int = 0o600) -> None:
    """A reader finds the old contents or the new, wherever the writer is killed."""
    draft = path.with_name(f".{secrets.token_hex(4)}.draft")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
