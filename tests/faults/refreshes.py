"""What must hold while an AutoScalingGroup's pods are refreshed, and of its templates."""

from math import ceil

from tests.faults.invariants import children, is_up, require
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.launch_template import LaunchTemplate
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events.groups import PodStopRequested
from tidelog.shared.model.events.refreshes import RefreshEnded
from tidelog.shared.model.events.sizes import Scaled

MIN_HEALTHY = "a refresh keeps the minimum healthy share"
REFRESHED = "a refresh succeeds only once its pods are new and ready"
VERSIONED = "a version of a launch template never changes"


class RefreshChecker:
    def __init__(self, checker):
        self._past = checker.past
        self._versions = {}

    def __call__(self, entry, changed):
        seen, events = self._past[entry.commit.seen], entry.commit.events
        where = f"at #{entry.position}"
        for template in (each for each in changed if isinstance(each, LaunchTemplate)):
            for version in template.spec.versions:
                first = self._versions.setdefault((template.uid, version.number), version)
                require(first == version, VERSIONED, f"{where}, version {version.number} has")
        sizes = {each.resource: each.new.desired for each in events if isinstance(each, Scaled)}
        stops = [e for e in events if isinstance(e, PodStopRequested) and e.reason == "Refreshed"]
        if stops:
            group = seen[stops[0].owner.uid]
            stopped = {each.resource for each in stops}
            _check_stops(seen, group, sizes.get(group.ref, group.size.desired), stopped, where)
        for event in events:
            if isinstance(event, RefreshEnded) and event.status == "Successful":
                group = seen[event.resource.uid]
                _check_success(seen, group, sizes.get(group.ref, group.size.desired), where)


def _check_stops(seen, group, desired, stopped, where):
    lost = {each.name for each in seen.values() if isinstance(each, Host) and each.lost}
    pods = children(seen, Pod, group)
    up = [pod for pod in pods if is_up(pod) and not pod.unhealthy and pod.host not in lost]
    staying = [pod for pod in up if pod.ref not in stopped]
    unreplaced = stopped & {pod.ref for pod in up} - {pod.replaces for pod in staying}
    wanted = group.refresh.preferences
    share = ceil(desired * wanted.min_healthy_percentage / 100)
    least = min(desired, max(share, wanted.min_in_service))
    details = f"{where}, {group.ref} is left with {len(staying)} pods up, and needs {least}"
    require(not unreplaced or len(staying) >= least, MIN_HEALTHY, details)


def _check_success(seen, group, desired, where):
    refresh, pods = group.refresh, [pod for pod in children(seen, Pod, group) if not pod.stop]
    require(len(pods) >= desired, REFRESHED, f"{where}, {group.ref} has {len(pods)} of {desired}")
    for pod in pods:
        is_new = refresh.preferences.skip_matching or pod.applied > refresh.started_by
        require(pod.protected or (is_new and is_up(pod)), REFRESHED, f"{where}, {pod.ref} is not")
