"""Release."""

from collections.abc import Iterator, Sequence

from tidelog.services.gateway.views.page import Page, date, field, listed, optional, table
from tidelog.services.gateway.views.release_progress import release_message, release_progress
from tidelog.services.gateway.views.view import Cells, Finding, Json, View
from tidelog.services.replay.history import History
from tidelog.shared.model.base import Resource
from tidelog.shared.model.common.formatting import duration, timestamp
from tidelog.shared.model.config.release import Release
from tidelog.shared.model.kinds import OWN
from tidelog.shared.model.world import World
from tidelog.shared.rules.releases.history import last_good, siblings

_CHANGES_IN_A_ROW = 3


class ReleaseView(View[Release]):
    def manifest(self) -> Json:
        spec = {"stack": self.resource.spec.stack, "number": self.resource.number}
        return {"apiVersion": OWN, "kind": "Release", "metadata": {}, "spec": spec}

    def status(self) -> Json:
        return dict(release_progress(self.world, self.resource, self.now))

    def row(self) -> tuple[Cells, Cells]:
        release = self.resource
        is_current = release is last_good(siblings(self.world, release))
        return {
            "NUMBER": release.number,
            "TIME": timestamp(release.created),
            "WHO": release.spec.who,
            "OUTCOME": f"{release.phase} (current)" if is_current else release.phase,
            "CHANGES": summary(release),
        }, {"MESSAGE": release_message(self.world, release)}

    def page(self) -> Page:
        release = self.resource
        progress, spec = release_progress(self.world, release, self.now), release.spec
        changes = ((each.resource, each.verb, each.detail) for each in spec.changes)
        parts = ((p["resource"], p["state"], p["message"]) for p in progress["workloads"])
        addresses = [each["url"] for each in progress["addresses"] if each["url"]]
        return [
            field("Stack", spec.stack),
            field("Number", spec.number),
            field("Who", spec.who),
            *optional("Rollback To", spec.rollback_to),
            *optional("Timeout", spec.timeout and duration(spec.timeout)),
            field("Phase", release.phase),
            field("Message", progress["message"]),
            *optional("Failed Pod", release.failure and release.failure.pod),
            *optional("Ended", release.ended and date(release.ended)),
            *table("Changes", ("Resource", "Change", "Detail"), changes),
            *table("Workloads", ("Resource", "State", "Message"), parts),
            *(listed("Addresses", addresses) if addresses else ()),
        ]

    def why_not(self, _: History) -> Iterator[Finding]:
        world, release = self.world, self.resource
        message = f"{release.phase}: {release_message(world, release)}."
        yield Finding(release, f"Release{release.phase}", message, bool(release.failure))
        pod = release.failure.pod if release.failure else None
        if pod and pod.uid in world.resources:
            advice = f"For its output, run `tidelog logs {pod.name} -n {pod.namespace}`."
            yield Finding(world.resources[pod.uid], "FailedPod", advice, obstacle=False)
        for part in release_progress(world, release, self.now)["workloads"]:
            if part["state"] == "Progressing":
                yield Finding(
                    release, "Waiting", f"Waits for {part['resource']}: {part['message']}."
                )

    @staticmethod
    def dependents(world: World, resource: Release) -> Sequence[Resource]:
        """One of them may have stopped being the current one."""
        return siblings(world, resource)


def summary(release: Release) -> str:
    changes, back = release.spec.changes, release.spec.rollback_to
    if back:
        return f"rollback to {back}"
    if release.number == 1 and not release.spec.adopted:
        return "first release"
    words = ", ".join(map(str, changes[:_CHANGES_IN_A_ROW])) or "nothing"
    more = len(changes) - _CHANGES_IN_A_ROW
    return f"{words} + {more} more..." if more > 0 else words
