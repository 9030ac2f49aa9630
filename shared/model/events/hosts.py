"""Events about hosts. The agent writes the first two, and the group manager the others."""

from msgspec.structs import replace

from tidelog.shared.model.base import Seconds, Stamp
from tidelog.shared.model.compute.host import Host, HostSpec, NameProblem
from tidelog.shared.model.events.base import Event
from tidelog.shared.model.world import World


class HostJoined(Event[Host]):
    """Also written when the host's address, capacity or labels change."""

    spec: HostSpec

    def words(self) -> str:
        spec = self.spec
        return (
            f"Joined at {spec.address}, with {spec.cpus:g} CPUs and "
            f"{spec.memory_bytes / 2**30:.1f} GiB, for {' and '.join(spec.drivers)} pods."
        )

    def fold(self, world: World, at: Stamp) -> None:
        if host := world.get(Host, self.resource.uid):
            host = replace(host, spec=self.spec, generation=host.generation + 1, applied=at.id)
        else:
            host = Host.create(self.resource, self.spec, at)
        world.put(host)


class NameProblemsChanged(Event[Host]):
    problems: tuple[NameProblem, ...]

    def words(self) -> str:
        return (
            f"{'; '.join(map(str, self.problems)) or 'Docker pods reach Services by name again'}."
        )

    def change(self, host: Host, at: Stamp) -> Host:
        # Pods that leave a lost or draining host cite its `because`, so that must stay.
        because = host.because if host.lost or host.draining else at.id
        return replace(host, name_problems=self.problems, because=because)

    @property
    def is_warning(self) -> bool:
        return bool(self.problems)


class HostLost(Event[Host]):
    silence: Seconds

    def words(self) -> str:
        return f"Lost: no heartbeat for {self.silence:.0f}s."

    def change(self, host: Host, at: Stamp) -> Host:
        return replace(host, lost=True, because=at.id)

    @property
    def is_warning(self) -> bool:
        return True


class HostReturned(Event[Host]):
    def words(self) -> str:
        return "Returned."

    def change(self, host: Host, at: Stamp) -> Host:
        return replace(host, lost=False, because=at.id)


class HostCordoned(Event[Host]):
    cordoned: bool
    draining: bool = False

    def words(self) -> str:
        if self.draining:
            return "Draining: it takes no new pods, and its pods move away."
        return "Cordoned: it takes no new pods." if self.cordoned else "Uncordoned."

    def change(self, host: Host, at: Stamp) -> Host:
        return replace(host, cordoned=self.cordoned, draining=self.draining, because=at.id)


Events = HostJoined | NameProblemsChanged | HostLost | HostReturned | HostCordoned
