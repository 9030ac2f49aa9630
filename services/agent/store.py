"""The agent's on-disk state, from which a restarted agent adopts its pods.

pods/<uid>/record.json
pods/<uid>/runs/<container>.<number>/    an attempt's log, and a process's lock and exit status
pods/<uid>/volumes/, work/               a process pod's files
identity, identity.<id>                  the agent's id, as a file's contents and as a file's name
pulled/<hash>                            an empty file for each image that the agent pulled

Nothing is synced, so a power cut can leave any file empty, cut short or full of zeros. Every reader
allows for that.
"""

import re
import secrets
import shutil
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import structlog
from msgspec import field
from msgspec.structs import replace

from tidelog.services.agent.restart_policy import ContainerState
from tidelog.shared.model.base import Instant, Labels, Ref, Uid, Value
from tidelog.shared.model.compute.pod import ContainerStatus, Pod
from tidelog.shared.model.compute.pod_template import (
    DOCKER_NETWORK,
    Container,
    PodSpec,
    PodTemplate,
)
from tidelog.shared.model.log import codec
from tidelog.shared.runtime.files import write_atomically

KEEP_LOGS_SECONDS = 3600
KEEP_LOGS_OF_PODS = 100

logger = structlog.get_logger()


class PodRecord(Value):
    ref: Ref
    template: PodTemplate
    states: dict[str, ContainerState] = field(name="lives")
    """By container name."""
    network: str = ""
    """The Docker network that it joins."""
    address: str = ""
    ports: dict[str, int] = {}
    """The host port for each containerPort. `main_port` gives the key if none is declared."""
    stopping_since: Instant | None = None
    gone_since: Instant | None = None
    """When the pod was removed. Only its logs are left."""
    own_ip: str = ""
    """Empty for a pod that has its host's address."""


_decode_record = codec.decoder(PodRecord)


class PodDirectory:
    """One pod's directory on disk, and the record that is stored in it."""

    def __init__(self, path: Path, record: PodRecord) -> None:
        self.path = path
        self.record = record

    @property
    def spec(self) -> PodSpec:
        return self.record.template.spec

    @property
    def annotations(self) -> Labels:
        return self.record.template.metadata.annotations

    @property
    def containers(self) -> tuple[Container, ...]:
        return self.spec.all_containers

    def latest_attempt(self, container: Container) -> "Attempt":
        return Attempt(self, container, self.record.states[container.name].attempt)

    def save(self, **changes: Any) -> None:
        record = replace(self.record, **changes)
        self.path.mkdir(mode=0o700, exist_ok=True)
        write_atomically(self.path / "record.json", codec.encode(record))
        self.record = record


@dataclass(frozen=True, eq=False)
class Attempt:
    """One execution of a container, as in the CRI. Each restart is a new attempt."""

    pod_dir: PodDirectory
    container: Container
    number: int

    @cached_property
    def path(self) -> Path:
        return self.pod_dir.path / "runs" / f"{self.container.name}.{self.number}"


class PodStore:
    def __init__(self, directory: Path) -> None:
        self._pods = directory.absolute() / "pods"
        self._pods.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.pod_dirs: dict[Uid, PodDirectory] = {}
        for path in self._pods.glob("*/record.json"):
            try:
                self.pod_dirs[path.parent.name] = PodDirectory(
                    path.parent, _decode_record(path.read_bytes())
                )
            except codec.UNREADABLE:
                logger.warning(
                    "a pod's record is damaged, so it is rebuilt from the log", path=path
                )

    @cached_property
    def identity(self) -> str:
        """A random id that tells this agent's containers from other agents' on the same Docker."""
        path = self._pods.parent / "identity"
        stored = path.read_text(errors="replace") if path.exists() else ""
        copies = (copy.suffix[1:] for copy in path.parent.glob("identity.*"))
        valid = (text for text in (stored, *copies) if re.fullmatch("[0-9a-f]{8}", text))
        identity = next(valid, None) or secrets.token_hex(4)
        if identity != stored:
            if path.exists():
                logger.warning("the agent's id is damaged, so it is written again", path=path)
            write_atomically(path, identity.encode())
        with suppress(OSError):
            path.with_suffix(f".{identity}").touch()
        return identity

    @property
    def pulled_images(self) -> Path:
        return self._pods.parent / "pulled"

    @property
    def present(self) -> list[PodDirectory]:
        return [pod_dir for pod_dir in self.pod_dirs.values() if pod_dir.record.gone_since is None]

    def directory_for(self, pod: Pod) -> PodDirectory:
        """The pod's directory. A missing record is rebuilt from the pod's status in the log."""
        known = self.pod_dirs.get(pod.uid)
        # A removed pod is only wanted again if the log was restored from an earlier backup.
        if known is None or (known.record.gone_since and pod.stop is None):
            spec, path = pod.template.spec, self._pods / pod.uid
            states = {
                container.name: _state_from(
                    pod.status.containers.get(container.name, ContainerStatus()),
                    0 if known else _last_attempt(path, container),
                )
                for container in spec.all_containers
            }
            record = PodRecord(
                pod.ref, pod.template, states, pod.annotations.get(DOCKER_NETWORK, "")
            )
            self.pod_dirs[pod.uid] = PodDirectory(path, _with_ports(record, pod))
            if path.exists():
                with suppress(OSError):  # `down` stops only the pods that have a record.
                    self.pod_dirs[pod.uid].save()
        return self.pod_dirs[pod.uid]

    def expire(self, now: Instant) -> None:
        """Delete the logs of removed pods, once they are too old or too many."""
        gone = [
            (t, uid) for uid, pod_dir in self.pod_dirs.items() if (t := pod_dir.record.gone_since)
        ]
        for newer, (since, uid) in enumerate(sorted(gone, reverse=True)):
            if newer >= KEEP_LOGS_OF_PODS or now - since > KEEP_LOGS_SECONDS:
                shutil.rmtree(self.pod_dirs.pop(uid).path, ignore_errors=True)


def _with_ports(record: PodRecord, pod: Pod) -> PodRecord:
    if pod.status.address is None:
        return record
    address, _, first = pod.status.address.rpartition(":")
    ports = {str(declared): port for declared, port in pod.status.ports.items()}
    ports = ports or {main_port(pod.template.spec.containers[0]): int(first)}
    return replace(record, address=address.strip("[]"), ports=ports)


def main_port(container: Container) -> str:
    """The key of a container's first port in `PodRecord.ports`."""
    return str(container.ports[0].container_port) if container.ports else f"of {container.name}"


def _last_attempt(pod_path: Path, container: Container) -> int:
    runs = (pod_path / "runs").glob(f"{container.name}.*")
    return max((int(run.suffix[1:]) for run in runs), default=0)


def _state_from(status: ContainerStatus, last_attempt: int) -> ContainerState:
    """Attempts can outnumber restarts, as a start after `down` is no restart."""
    exited = bool(status.last_exit) and not status.running
    # If the log shows an exit, the last attempt on disk may be the next one, and still be running.
    return ContainerState(status, max(status.restarts, last_attempt - exited), exited=exited)
