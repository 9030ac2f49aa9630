"""What an agent sees on its host: the inputs of its decisions."""

from tidelog.shared.model.base import Uid, Value
from tidelog.shared.model.hosts import HostSpec
from tidelog.shared.model.inputs import Input
from tidelog.shared.model.pods import ContainerStatus, Phase


class HostReport(Input):
    name: str
    spec: HostSpec


class Sighting(Value):
    """One pod as it is now. The agent's rules record how that differs from the world."""

    phase: Phase = "Pending"
    address: str | None = None
    ports: dict[int, int] = {}
    containers: dict[str, ContainerStatus] = {}
    ready: bool = False
    unready: str = ""
    stopped: bool = False


class PodReport(Input):
    pods: dict[Uid, Sighting]


Reports = HostReport | PodReport
