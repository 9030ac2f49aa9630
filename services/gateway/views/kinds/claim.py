"""PersistentVolumeClaim."""

from collections.abc import Iterator

from tidelog.services.gateway.views.page import Page, field, listed, optional
from tidelog.services.gateway.views.view import Cells, Finding, Json, View, without_blanks
from tidelog.services.replay.history import History
from tidelog.shared.model.storage.claim import Claim
from tidelog.shared.rules.claims import pods_using

_SHORT_MODES = {
    "ReadWriteOnce": "RWO",
    "ReadWriteOncePod": "RWOP",
    "ReadWriteMany": "RWX",
    "ReadOnlyMany": "ROX",
}


class ClaimView(View[Claim]):
    @property
    def phase(self) -> str:
        claim = self.resource
        if claim.host and not self.world.host(claim.host):
            return "Lost"
        return "Bound" if claim.location else "Pending"

    @property
    def summary(self) -> str:
        return "Terminating" if self.resource.deleting else self.phase

    @property
    def used_by(self) -> list[str]:
        return sorted(pod.name for pod in pods_using(self.world, self.resource))

    @property
    def message(self) -> str:
        """What it is waiting for, or "" if nothing."""
        claim = self.resource
        host = self.world.host(claim.host or "")
        if claim.deleting and self.used_by:
            return f"it is deleted once Pod/{self.used_by[0]} has stopped"
        if claim.host is None:
            return "it is bound when the first pod that mounts it is placed"
        if host is None:
            return f"its host, {claim.host}, was deleted. Join that again, or delete this claim"
        if host.lost:
            return f"its host, {claim.host}, is lost, and it waits for that to return"
        if claim.deleting or not claim.location:
            verb = "remove" if claim.deleting else "provision"
            return claim.problem or f"the agent on {claim.host} has yet to {verb} it"
        return ""

    def status(self) -> Json:
        claim, is_bound = self.resource, bool(self.resource.location)
        return without_blanks(
            {
                "phase": self.phase,
                "accessModes": list(claim.spec.access_modes) if is_bound else None,
                "capacity": without_blanks({"storage": claim.spec.storage}) if is_bound else None,
                "host": claim.host,
                "dockerVolume" if claim.driver == "docker" else "path": claim.location,
                "usedBy": self.used_by,
                "terminating": claim.deleting or None,
                "message": self.message,
            }
        )

    def row(self) -> tuple[Cells, Cells]:
        claim = self.resource
        return {
            "STATUS": self.summary,
            "HOST": claim.host,
            "VOLUME": claim.location,
            "CAPACITY": claim.spec.storage,
            "ACCESS MODES": ",".join(_SHORT_MODES[mode] for mode in claim.spec.access_modes),
        }, {"USED BY": ",".join(self.used_by), "STORAGECLASS": claim.spec.storage_class_name}

    def page(self) -> Page:
        claim, spec = self.resource, self.resource.spec
        return [
            field("Status", self.summary),
            *optional("Message", self.message),
            field("Host", claim.host),
            field("Data", claim.where),
            *optional("Capacity", spec.storage and f"{spec.storage} (not enforced)"),
            field("Access Modes", ", ".join(spec.access_modes)),
            *optional("StorageClass", spec.storage_class_name),
            *listed("Used By", self.used_by),
        ]

    def why_not(self, history: History) -> Iterator[Finding]:
        claim = self.resource
        if message := self.message:
            obstacle = claim.host is not None
            yield Finding(claim, self.summary, f"Is {self.summary}: {message}.", obstacle)
        if claim.location:
            message = f"Its data is on {claim.host}, in {claim.where}."
            yield Finding(claim, "Location", message, obstacle=False)
