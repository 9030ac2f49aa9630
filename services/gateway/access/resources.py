"""Finds the privileged resources that an admin has put in a `deploy` token's namespace.

Whoever can change a privileged pod's image, its configuration or its files has its privileges. So
the token may not change such a resource or what it reads, nor use it in a spec of its own.
"""

from collections.abc import Iterator
from functools import cached_property

from tidelog.services.gateway.access.specs import (
    Context,
    annotation_privileges,
    privileges,
    structs_in,
)
from tidelog.services.registry.plan import Finding
from tidelog.shared.model.alarms.metric_source import MetricSource
from tidelog.shared.model.analysis.run import AnalysisRun, TemplateRef
from tidelog.shared.model.base import Resource, Target, Uid
from tidelog.shared.model.compute.launch_template import LaunchTemplateRef
from tidelog.shared.model.compute.machine_image import MachineSpec
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.volumes import ClaimVolume
from tidelog.shared.model.config.release import Release
from tidelog.shared.model.storage.claim import claim_named
from tidelog.shared.model.workloads.deployment import WorkloadRef
from tidelog.shared.model.workloads.group import Group, GroupSpec
from tidelog.shared.model.workloads.job import Job
from tidelog.shared.model.workloads.stateful_set import StatefulSet


class Privileged:
    """The privileged resources of one namespace, found as they are asked for."""

    def __init__(self, context: Context) -> None:
        self._context, self._world = context, context.world
        self._found: dict[tuple[Uid, bool], str] = {}

    def in_spec(self, spec: object, path: str = "spec") -> Iterator[Finding]:
        """What a new spec asks for, itself or through the resources that it names."""
        yield from self._asked_for(self._context, spec, path)
        for at, claim in _claims(spec, path):
            if user := self._readers.get(claim):
                yield at, f"{claim}, which the privileged {user.ref} also mounts"

    def why_protected(self, resource: Resource) -> str:
        """Why the token may not change it, or "" if it may."""
        if what := self._first_privilege(self._context, resource):
            return f"has {what}"
        if user := self._readers.get(Target(resource.kind, resource.name)):
            return f"is used by {user.ref}, which has {self._first_privilege(self._context, user)}"
        return ""

    def reader_of(self, target: Target) -> Resource | None:
        """A privileged resource that reads this ConfigMap or Secret, which may not exist yet."""
        return self._readers.get(target)

    def _first_privilege(self, context: Context, resource: Resource) -> str:
        key = resource.uid, context.trusts_servers
        if key not in self._found:
            self._found[key] = ""  # Analysis templates may refer to each other in a circle.
            self._found[key] = next(self._privileges_of(context, resource), "")
        return self._found[key]

    def _privileges_of(self, context: Context, resource: Resource) -> Iterator[str]:
        yield from annotation_privileges(resource.annotations)
        yield from (what for _, what in self._asked_for(context, resource.spec, "spec"))
        # During an update, it still runs what its spec no longer asks for.
        if isinstance(resource, StatefulSet):
            stable = [
                each.template for each in resource.revisions if each.hash == resource.rolled_out
            ]
            yield from (what for _, what in privileges(context, stable))
        for child in self._world.children(Resource, resource.uid):
            if self._can_run(child) and (what := self._first_privilege(context, child)):
                yield what

    def _asked_for(self, context: Context, spec: object, path: str) -> Iterator[Finding]:
        yield from privileges(context, spec, path)
        for at, target in _references(spec, path):
            namespace = "" if target.kind == "ClusterAnalysisTemplate" else context.namespace
            used = self._world.find(Resource, namespace, target)
            if used and (what := self._first_privilege(context.with_trusted_servers(), used)):
                yield at, f"{what}, through {used.ref}"

    def _can_run(self, resource: Resource) -> bool:
        """False for what has ended, and for an old revision or release: going back is checked."""
        if isinstance(resource, Group) and resource.owner and resource.revision:
            has_pods = bool(self._world.children(Pod, resource.uid))
            return has_pods or resource.size.desired > 0 or bool(resource.revision.stable)
        if isinstance(resource, Pod | Job):
            return not resource.finished
        return not isinstance(resource, AnalysisRun | Release)

    @cached_property
    def _readers(self) -> dict[Target, Resource]:
        """What privileged resources read, such as Secrets and claims, each with one reader."""
        namespace = self._context.namespace
        return {
            target: self._root_owner(resource)
            for resource in self._world.resources.values()
            if resource.namespace == namespace
            and self._can_run(resource)
            and self._first_privilege(self._context, resource)
            for target in self._read_by(resource)
        }

    def _read_by(self, resource: Resource) -> Iterator[Target]:
        yield from _config_and_claims(resource.spec)
        # A MetricSource may take its address from a workload's variable.
        if isinstance(resource, MetricSource):
            for variable in filter(None, (v.env_ref for v in resource.spec.value_from.values())):
                yield variable.workload
                if workload := self._world.find(Resource, resource.namespace, variable.workload):
                    yield from _config_and_claims(workload.spec)

    def _root_owner(self, resource: Resource) -> Resource:
        owner = resource.owner and self._world.resources.get(resource.owner.uid)
        return self._root_owner(owner) if owner else resource


def _references(spec: object, path: str) -> Iterator[tuple[str, Target]]:
    """The resources whose pods or requests a spec would start."""
    for at, struct in structs_in(spec, path):
        match struct:
            case Target():
                yield at, struct
            case WorkloadRef() | LaunchTemplateRef():
                yield at, struct.target
            case TemplateRef():
                yield at, Target(struct.kind, struct.template_name)
            case MachineSpec():
                yield from ((f"{at}.imageId", image) for image in struct.images)
            case GroupSpec(launch_configuration=str(name)):
                yield f"{at}.launchConfigurationName", Target("LaunchConfiguration", name)


def _claims(spec: object, path: str = "") -> Iterator[tuple[str, Target]]:
    for at, struct in structs_in(spec, path, allowed_only=False):
        if isinstance(struct, ClaimVolume):
            yield at, claim_named(struct.claim_name)


def _config_and_claims(spec: object) -> Iterator[Target]:
    yield from (claim for _, claim in _claims(spec))
    for _, struct in structs_in(spec, allowed_only=False):
        for field in struct.__struct_fields__:
            value = getattr(struct, field)
            if value and (kind := _config_kind(field)):
                for each in value if isinstance(value, tuple) else (value,):
                    if isinstance(name := getattr(each, "name", each), str):
                        yield Target(kind, name)


def _config_kind(field: str) -> str:
    """The model names each reference after its kind: `secret_name`, `config_map_key_ref`."""
    if "config_map" in field:
        return "ConfigMap"
    return "Secret" if "secret" in field else ""
