"""Events about PersistentVolumeClaims."""

from msgspec.structs import replace

from tidelog.shared.model.base import Stamp
from tidelog.shared.model.compute.pod_template import Driver
from tidelog.shared.model.events.base import Event
from tidelog.shared.model.storage.claim import Claim
from tidelog.shared.model.world import World


class ClaimBound(Event[Claim]):
    """Written by the group manager."""

    host: str
    driver: Driver

    def words(self) -> str:
        return f"Bound to {self.host}, where its first pod was placed."

    def change(self, claim: Claim, at: Stamp) -> Claim:
        return replace(claim, host=self.host, driver=self.driver, because=at.id)


class ClaimProvisioned(Event[Claim]):
    """Written by the agent."""

    location: str

    def words(self) -> str:
        return f"Its data is in {self.location}."

    def change(self, claim: Claim, at: Stamp) -> Claim:
        because = claim.because if claim.deleting else at.id
        return replace(claim, location=self.location, problem="", because=because)


class ClaimFailed(Event[Claim]):
    """Written by the agent, which keeps trying."""

    problem: str

    def words(self) -> str:
        return f"Its host reports: {self.problem}."

    def change(self, claim: Claim, _: Stamp) -> Claim:
        return replace(claim, problem=self.problem)

    @property
    def is_warning(self) -> bool:
        return True


class ClaimDeleteRequested(Event[Claim]):
    """Written by the registry. Nothing else ever leads to the removal of data."""

    def words(self) -> str:
        return "To be deleted, once no pod uses it."

    def change(self, claim: Claim, at: Stamp) -> Claim:
        return claim if claim.deleting else replace(claim, deleting=True, because=at.id)


class ClaimRemoved(Event[Claim]):
    """Written by the agent or, if the claim has no host, by the group manager."""

    data_removed: bool = False

    def words(self) -> str:
        return "Removed, with its data." if self.data_removed else "Removed. No data was deleted."

    def fold(self, world: World, _: Stamp) -> None:
        if claim := world.resources.get(self.resource.uid):
            world.drop(claim)


Events = ClaimBound | ClaimProvisioned | ClaimFailed | ClaimDeleteRequested | ClaimRemoved
