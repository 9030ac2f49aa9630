"""When a host counts as lost, and when as returned. heartbeats.py does the listening."""

from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.hosts import HostLost, HostReturned
from tidelog.shared.model.log.inputs import HeartbeatReport
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision

MASS_OUTAGE_FACTOR = 10
"""Multiplies the timeout when most hosts are silent, as the control plane is the likely cause."""


def check_hosts(world: World, report: HeartbeatReport) -> Decision:
    hosts = sorted(world.all(Host), key=lambda host: host.name)
    events: list[AnyEvent] = [
        HostReturned(resource=host.ref, cause=f"host {host.name}")
        for host in hosts
        if host.lost and host.name in report.heard
    ]
    # If no host is heard, there is nowhere to move pods to, and they may still be serving.
    if events or not report.heard:
        return Decision(events)
    present = [host for host in hosts if not host.lost]
    silent = [host for host in present if host.name in report.silence]
    timeout = world.settings.host_timeout
    if 2 * len(silent) > len(present):
        timeout *= MASS_OUTAGE_FACTOR
    return Decision(
        [
            HostLost(report.silence[host.name], resource=host.ref, cause=f"host {host.name}")
            for host in silent
            if report.silence[host.name] >= timeout
        ]
    )
