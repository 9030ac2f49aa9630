"""An instance refresh: replacing an AutoScalingGroup's pods, a few at a time."""

from typing import Literal

from tidelog.shared.model.base import EventId, Instant, Seconds, Value
from tidelog.shared.model.common.formatting import duration
from tidelog.shared.model.compute.launch_template import LaunchTemplateRef

REFRESHES_KEPT = 20
ASKED_BY_USER = "a user asked for it"
"""The reason of a rollback that is not automatic."""

EndStatus = Literal["Successful", "Failed", "Cancelled", "RollbackSuccessful", "RollbackFailed"]
RefreshStatus = Literal["InProgress", "Baking", "RollbackInProgress", EndStatus]
ProtectedPods = Literal["Wait", "Ignore", "Refresh"]


class RefreshPreferences(Value):
    """AWS's preferences, with AWS's defaults, and the two counts of an UpdatePolicy."""

    min_healthy_percentage: int = 90
    max_healthy_percentage: int = 100
    instance_warmup: Seconds | None = None
    """With None, the group's default warm-up, or else its health check's grace period."""
    skip_matching: bool = False
    auto_rollback: bool = False
    scale_in_protected_instances: ProtectedPods = "Wait"
    bake_time: Seconds = 0
    alarms: tuple[str, ...] = ()
    min_in_service: int = 0
    max_batch_size: int | None = None


class UpdatePolicy(Value):
    """Start a refresh whenever what the group launches has changed."""

    min_instances_in_service: int = 0
    max_batch_size: int = 1
    pause_time: Seconds = 0

    def __str__(self) -> str:
        return (
            f"{self.max_batch_size} at a time, {self.min_instances_in_service} kept in service, "
            f"with a pause of {duration(self.pause_time)}"
        )

    @property
    def preferences(self) -> RefreshPreferences:
        """The last pod in service stays until its replacement is ready, whatever the minimum."""
        return RefreshPreferences(
            min_healthy_percentage=0,
            instance_warmup=self.pause_time,
            skip_matching=True,
            scale_in_protected_instances="Refresh",
            min_in_service=max(1, self.min_instances_in_service),
            max_batch_size=self.max_batch_size,
        )


class RefreshProgress(Value):
    remaining: int
    """How many pods have yet to be replaced, or to warm up."""
    total: int
    paused: bool = False

    @property
    def percentage(self) -> int:
        return 100 * (self.total - self.remaining) // self.total if self.total else 100


class RefreshRollback(Value):
    reason: str
    started: Instant
    progress: RefreshProgress | None
    """How far the refresh had come."""


class Refresh(Value):
    id: str
    number: int
    preferences: RefreshPreferences
    started: Instant
    started_by: EventId
    because: EventId
    """The event that started it, began its rollback or ended it."""
    progressed: Instant
    """When it last came closer to its end."""
    launch_template: LaunchTemplateRef | None = None
    """AWS's desired configuration. It goes into the group's spec once the refresh succeeds."""
    status: RefreshStatus = "InProgress"
    reason: str = ""
    """Why it ended."""
    progress: RefreshProgress | None = None
    rollback: RefreshRollback | None = None
    ended: Instant | None = None
    covers: EventId | None = None
    """The latest change to what the group launches that was known when the refresh ended."""

    def is_outcome_of(self, change: EventId) -> bool:
        """Whether it has ended, and knew of this change to what the group launches."""
        return self.covers is not None and change <= self.covers

    @property
    def failure(self) -> str:
        """Why it failed, if it did. A rollback that a user asked for is no failure."""
        if self.status in {"Failed", "RollbackFailed"}:
            return self.reason
        reason = self.rollback.reason if self.rollback else ""
        return "" if reason == ASKED_BY_USER else reason
