"""What an agent or a router observes on its host: the inputs of its decisions."""

from tidelog.shared.model.base import Seconds, Uid, Value
from tidelog.shared.model.compute.host import HostSpec, NameProblem
from tidelog.shared.model.compute.pod import ContainerStatus, Phase
from tidelog.shared.model.log.inputs import Input
from tidelog.shared.model.network.ingress import IngressStatus
from tidelog.shared.model.network.service import Listener


class HostReport(Input):
    name: str
    spec: HostSpec


class NamesReport(Input):
    host: str
    problems: tuple[NameProblem, ...]


class ObservedPod(Value):
    """A pod's observed state. The agent's rules record how it differs from the world."""

    phase: Phase = "Pending"
    address: str | None = None
    ports: dict[int, int] = {}
    containers: dict[str, ContainerStatus] = {}
    ready: bool = False
    unready: str = ""
    drain_waited: Seconds | None = None
    """How long the agent waited for the drain. Set only if that timed out."""
    stopped: bool = False
    own_ip: str = ""


class PodReport(Input):
    pods: dict[Uid, ObservedPod]


class ClaimReport(Input):
    uid: Uid
    location: str = ""
    removed: bool = False
    had_data: bool = False
    """Whether removing it deleted a volume or a folder."""
    problem: str = ""


Link = tuple[Uid, Uid]
"""A Service, and a pod."""


class RouterReport(Input):
    router: str
    to_attach: tuple[Link, ...] = ()
    drained: tuple[Link, ...] = ()
    listeners: dict[Uid, tuple[Listener, ...]] = {}
    ingresses: dict[Uid, IngressStatus] = {}


class OrderStart(Input):
    """A router offers to order the certificate for a Secret."""

    router: str
    namespace: str
    secret: str
    directory: str
    thumbprint: str


class OrderResult(Input):
    router: str
    namespace: str
    secret: str
    error: str = ""
    refused: bool = False
    """Whether the attempt may count against the authority's rate limits."""
    retry_after: Seconds = 0


Reports = (
    ClaimReport | HostReport | NamesReport | OrderResult | OrderStart | PodReport | RouterReport
)
