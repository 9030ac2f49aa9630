"""PersistentVolumeClaim."""

from typing import Literal, Self

from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.metadata import Body
from tidelog.shared.manifests.struct_reader import dropped, ignored, refused, rules
from tidelog.shared.manifests.values import matching, or_empty, text
from tidelog.shared.model.base import Value
from tidelog.shared.model.common.quantity import parse_quantity
from tidelog.shared.model.storage.claim import AccessMode, ClaimSpec


class _Requests(Value):
    storage: str = ""


class _Resources(Value):
    requests: _Requests = _Requests()


class ClaimFields(Value):
    access_modes: tuple[AccessMode, ...] = ("ReadWriteOnce",)
    resources: _Resources = _Resources()
    storage_class_name: str = ""
    volume_name: str = ""
    volume_mode: Literal["Filesystem", "Block"] = "Filesystem"

    def to_spec(self) -> ClaimSpec:
        storage = self.resources.requests.storage
        return ClaimSpec(self.access_modes, storage, self.storage_class_name, self.volume_name)

    @classmethod
    def from_spec(cls, spec: ClaimSpec) -> Self:
        resources = _Resources(_Requests(spec.storage))
        return cls(spec.access_modes, resources, spec.storage_class_name, spec.volume_name)


class PersistentVolumeClaim(Body):
    spec: ClaimFields = ClaimFields()

    def to_spec(self) -> ClaimSpec:
        return self.spec.to_spec()

    @classmethod
    def from_spec(cls, spec: ClaimSpec) -> Self:
        return cls(ClaimFields.from_spec(spec))


def _size(at: Place) -> str:
    # Truncated to keep the error short. No valid quantity is this long.
    if parse_quantity(text(at)[:80]) <= 0:
        raise ValueError(f"{quote(at.text)} is not a size. Write one such as 10Gi")
    return at.text


def _check_claim(claim: ClaimFields, at: Place) -> None:
    modes = set(claim.access_modes)
    if not modes:
        at["accessModes"].error("is empty. Write [ReadWriteOnce]")
    elif "ReadWriteOncePod" in modes and len(modes) > 1:
        at["accessModes"].error("has ReadWriteOncePod, which goes with no other mode. Keep one")
    elif many := modes & {"ReadWriteMany", "ReadOnlyMany"}:
        at["accessModes"].warn(
            f"{min(many)} works as ReadWriteOnce: a claim is on one host, and all its pods run "
            "there. Write that to silence this"
        )
    if claim.volume_mode == "Block":
        at["volumeMode"].error("Block is not supported. Use Filesystem, or a hostPath to a device")


rules(_Requests, {"storage": _size})
rules(_Resources, others=dropped("limits"))
rules(
    ClaimFields,
    {
        "volumeName": or_empty(
            matching(r"[a-zA-Z0-9][-.\w]{1,254}", "the name of a Docker volume, such as shop_data")
        )
    },
    others=refused("dataSource dataSourceRef", "Remove it to start empty, and copy the data in")
    | ignored("selector volumeAttributesClassName", "there are no PersistentVolumes"),
    finish=_check_claim,
)
