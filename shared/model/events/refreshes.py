"""Events that the group manager writes about an instance refresh."""

from msgspec.structs import replace

from tidelog.shared.model.base import EventId, Stamp
from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.model.common.formatting import count, duration
from tidelog.shared.model.compute.launch_template import LaunchTemplateRef
from tidelog.shared.model.events.base import Event
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.workloads.refresh import (
    REFRESHES_KEPT,
    EndStatus,
    Refresh,
    RefreshPreferences,
    RefreshProgress,
    RefreshRollback,
)


class RefreshStarted(Event[Group]):
    id: str
    preferences: RefreshPreferences
    launch_template: LaunchTemplateRef | None = None
    by_update_policy: bool = False

    def words(self) -> str:
        to = f", to {self.launch_template}" if self.launch_template else ""
        if self.by_update_policy:
            return "Refresh started by its update policy, as what it launches has changed."
        which = "the pods that differ" if self.preferences.skip_matching else "every pod"
        return f"Refresh of {which} started{to}."

    def change(self, group: Group, at: Stamp) -> Group:
        refresh = Refresh(
            self.id,
            group.refreshes[-1].number + 1 if group.refreshes else 1,
            self.preferences,
            started=at.time,
            started_by=at.id,
            because=at.id,
            progressed=at.time,
            launch_template=self.launch_template,
        )
        refreshes = (*group.refreshes, refresh)[-REFRESHES_KEPT:]
        return replace(group, refreshes=refreshes, because=at.id)


class RefreshProgressed(Event[Group]):
    progress: RefreshProgress
    baking: float = 0
    """For how many seconds it now watches the new pods, before it succeeds."""

    def words(self) -> str:
        remaining, total = self.progress.remaining, self.progress.total
        if self.progress.paused:
            return "Refresh paused, as a process that it needs is suspended."
        baking = f" Baking for {duration(self.baking)}." if self.baking else ""
        return f"Refresh: {total - remaining} of {count(total, 'pod')} up to date.{baking}"

    def change(self, group: Group, at: Stamp) -> Group:
        refresh = group.refreshes[-1]
        old, new = refresh.progress, self.progress
        closer = old is None or old.paused or new.remaining < old.remaining
        if closer or self.baking or is_ahead(refresh.progressed, at.time):
            refresh = replace(refresh, progressed=at.time)
        if not refresh.rollback:
            refresh = replace(refresh, status="Baking" if self.baking else "InProgress")
        return _with_latest(group, replace(refresh, progress=new))


class RefreshRollbackStarted(Event[Group]):
    reason: str

    def words(self) -> str:
        return f"Rolling the refresh back: {self.reason}."

    def change(self, group: Group, at: Stamp) -> Group:
        refresh = group.refreshes[-1]
        refresh = replace(
            refresh,
            status="RollbackInProgress",
            rollback=RefreshRollback(self.reason, at.time, refresh.progress),
            progress=None,
            progressed=at.time,
            because=at.id,
        )
        return replace(_with_latest(group, refresh), because=at.id)

    @property
    def is_warning(self) -> bool:
        return True


_ENDINGS: dict[EndStatus, str] = {
    "Successful": "Refresh succeeded",
    "Failed": "Refresh failed",
    "Cancelled": "Refresh cancelled",
    "RollbackSuccessful": "Refresh rolled back",
    "RollbackFailed": "Refresh could not be rolled back",
}


class RefreshEnded(Event[Group]):
    status: EndStatus
    reason: str
    covers: EventId
    """The latest change to what the group launches that the decision saw."""

    def words(self) -> str:
        return f"{_ENDINGS[self.status]}: {self.reason}."

    def change(self, group: Group, at: Stamp) -> Group:
        refresh = replace(
            group.refreshes[-1],
            status=self.status,
            reason=self.reason,
            covers=self.covers,
            ended=at.time,
            because=at.id,
        )
        desired = refresh.launch_template
        if self.status == "Successful" and desired not in {None, group.spec.launch_template}:
            group = replace(group, unsaved_template=desired)
        return replace(_with_latest(group, refresh), because=at.id)

    @property
    def is_warning(self) -> bool:
        return self.status in {"Failed", "RollbackFailed"}


def _with_latest(group: Group, refresh: Refresh) -> Group:
    return replace(group, refreshes=(*group.refreshes[:-1], refresh))


Events = RefreshStarted | RefreshProgressed | RefreshRollbackStarted | RefreshEnded
