"""A release fails if a port that it publishes cannot be bound, as nobody could reach the app."""

from collections.abc import Iterator

from tidelog.shared.model.base import Target
from tidelog.shared.model.config.release import Failure
from tidelog.shared.model.network.service import Service, ServiceSpec
from tidelog.shared.rules.documents import find_live
from tidelog.shared.rules.releases.progress import ReleaseState


def newly_published(state: ReleaseState) -> Iterator[tuple[Service, int]]:
    """Not a port that the stack had before: its last Service may hold it until that is pruned."""
    specs = (each.spec for each in state.before.values())
    had = {p.node_port for spec in specs if isinstance(spec, ServiceSpec) for p in spec.ports}
    for document in state.release.spec.documents:
        if isinstance(live := find_live(state.world, document), Service):
            numbers = (port.node_port for port in live.spec.ports)
            yield from ((live, number) for number in numbers if number and number not in had)


def failure(state: ReleaseState) -> Failure | None:
    for service, number in newly_published(state):
        listeners = (each for router in sorted(service.listeners.items()) for each in router[1])
        own = [each for each in listeners if each.node_port == number and not each.is_local_only]
        if own and not any(each.address for each in own):
            return Failure(f"{service.ref} {own[0].problem}", Target("Service", service.name))
    return None
