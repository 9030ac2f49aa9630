"""From a Rollout's request to a run: merge its templates, and fill in their arguments."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from tidelog.services.rollout_controller.analysis import jobs
from tidelog.shared.analysis.arguments import fill, mentioned, placeholder
from tidelog.shared.analysis.checks import numbers_of, to_check
from tidelog.shared.manifests.kinds.table import to_manifest
from tidelog.shared.model.analysis.measurements import Check
from tidelog.shared.model.analysis.providers import Builtin, Provider
from tidelog.shared.model.analysis.run import (
    AnalysisRequest,
    AnalysisRunSpec,
    AnalysisTemplate,
    AnalysisTemplateSpec,
    Argument,
    DryRun,
    Metric,
    Retention,
    TemplateRef,
)
from tidelog.shared.model.base import Cause, Ref, Resource, Target, derive_uid, name_suffix
from tidelog.shared.model.compute.pod_template import KeyRef
from tidelog.shared.model.events.analysis import AnalysisStarted
from tidelog.shared.model.log.inputs import Document
from tidelog.shared.model.network.service import ROLLOUT_HASH_LABEL, Service
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.world import World

_COMPARISON = Metric("errors-and-latency", Provider(tidelog=Builtin()))
_PATH_STEP = re.compile(r"""\[['"]([^'"]*)['"]\]|([^.\[\]]+)""")


class _Doors(NamedTuple):
    """Where the built-in comparison may count requests, if it is not told."""

    services: list[str]
    preview: str


def start(  # noqa: PLR0913
    world: World,
    rollout: Resource,
    request: AnalysisRequest,
    *,
    key: str,
    stable: str,
    latest: str,
    service: str | None,
    cause: Cause,
    preview: str = "",
    background: bool = False,
) -> AnalysisStarted:
    """A new run, which is in Error if the request cannot be met.

    `stable` and `latest` are template hashes. Users reach both by `service`, if the Rollout names
    one, unless only `preview` leads to the latest. In the `background`, the built-in comparison is
    repeated until the run is stopped.
    """
    uid = derive_uid(rollout.uid, key, world.position)
    name = f"{rollout.name}-{latest}-{name_suffix(uid, 5)}"
    spec, error = AnalysisRunSpec(key, stable, latest), ""
    default = replace(_COMPARISON, interval="10s") if background else _COMPARISON
    doors = _Doors([service] if service else _services(world, rollout, latest), preview)
    try:
        templates = _gather(world, rollout.namespace, request.templates)
        spec = _plan(spec, rollout, request, templates or [AnalysisTemplateSpec((default,))], doors)
    except ValueError as problem:
        error = str(problem)
    metadata = request.analysis_run_metadata
    return AnalysisStarted(
        spec,
        metadata.labels | {ROLLOUT_HASH_LABEL: latest},
        metadata.annotations,
        error,
        resource=Ref("AnalysisRun", rollout.namespace, name, uid),
        owner=rollout.ref,
        cause=cause,
    )


def _gather(
    world: World, namespace: str, refs: Iterable[TemplateRef]
) -> list[AnalysisTemplateSpec]:
    """The templates, and those that they name, each once."""
    found: dict[TemplateRef, AnalysisTemplateSpec] = {}
    queue = list(refs)
    for ref in queue:
        if ref not in found:
            target = Target(ref.kind, ref.template_name)
            template = world.find(AnalysisTemplate, "" if ref.cluster_scope else namespace, target)
            if template is None:
                raise ValueError(f"there is no {target}. Apply it, then retry the rollout")
            found[ref] = template.spec
            queue += template.spec.templates
    return list(found.values())


def _plan(
    spec: AnalysisRunSpec,
    rollout: Resource,
    request: AnalysisRequest,
    templates: list[AnalysisTemplateSpec],
    doors: _Doors,
) -> AnalysisRunSpec:
    values: dict[str, str] = {}
    secrets: dict[str, KeyRef] = {}
    for argument in _arguments(request, templates):
        if argument.value_from and (secret := argument.value_from.secret_key_ref):
            secrets[argument.name] = secret
        else:
            values[argument.name] = _value(argument, rollout, spec)
    sources: list[AnalysisRequest | AnalysisTemplateSpec] = [request, *templates]
    dry = [rule for source in sources for rule in source.dry_run]
    kept = [rule for source in sources for rule in source.measurement_retention]
    checks: dict[str, Check] = {}
    for metric in (metric for template in templates for metric in template.metrics):
        try:
            check = _check(fill(metric, values), secrets, doors)
        except ValueError as error:
            raise ValueError(f"the metric {metric.name}: {error}") from None
        if check.name in checks:
            raise ValueError(f"two templates have a metric {check.name}. Rename one")
        checks[check.name] = replace(
            check,
            dry_run=any(_names(rule, check) for rule in dry),
            keep=next((rule.limit for rule in kept if _names(rule, check)), check.keep),
        )
    if not checks:
        raise ValueError("its templates have no metric. Add one")
    return replace(spec, checks=tuple(checks.values()), secrets=secrets)


def _names(rule: DryRun | Retention, check: Check) -> bool:
    return rule.metric_name == check.name or bool(re.fullmatch(rule.metric_name, check.name))


def _arguments(request: AnalysisRequest, templates: list[AnalysisTemplateSpec]) -> list[Argument]:
    """The templates' defaults, and over them what the request gives."""
    merged: dict[str, Argument] = {}
    for argument in (argument for template in templates for argument in template.args):
        first = merged.setdefault(argument.name, argument)
        if not first.is_given:
            merged[argument.name] = argument
        elif argument.is_given and argument != first:
            raise ValueError(f"two templates disagree on the argument {argument.name}. Change one")
    return list((merged | {given.name: given for given in request.args if given.is_given}).values())


def _value(argument: Argument, rollout: Resource, spec: AnalysisRunSpec) -> str:
    source = argument.value_from
    if source and source.field_ref:
        return _field(rollout, spec, source.field_ref.field_path)
    if source:
        return spec.stable if source.pod_template_hash_value == "Stable" else spec.latest
    if argument.value is None:
        raise ValueError(
            f"the argument {argument.name} has no value. Give it in the Rollout's args"
        )
    return argument.value


def _field(rollout: Resource, spec: AnalysisRunSpec, path: str) -> str:
    ref = rollout.ref
    found = to_manifest(
        Document(
            ref.kind, ref.namespace, ref.name, rollout.spec, rollout.labels, rollout.annotations
        )
    )
    found["metadata"]["uid"] = ref.uid
    found["status"] = {"currentPodHash": spec.latest, "stableRS": spec.stable}
    value: object = found
    for quoted, plain in _PATH_STEP.findall(path):
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        value = value.get(quoted or plain) if isinstance(value, dict) else None
    if not isinstance(value, str | int | float):
        raise ValueError(f"{ref} has no value at the fieldPath {path}")  # noqa: TRY004
    return str(value).lower() if isinstance(value, bool) else str(value)


def _services(world: World, rollout: Resource, latest: str) -> list[str]:
    """The Services that lead to the new version, and are not tied to any one version."""
    return sorted(
        service.name
        for group in world.children(Group, rollout.uid)
        if group.labels.get(ROLLOUT_HASH_LABEL) == latest
        for service in world.of_kind(Service, "Service")
        if service.namespace == rollout.namespace
        and service.selector
        and not service.steering
        and service.selector.items() <= group.labels.items()
    )


def _only(services: list[str]) -> str:
    if not services:
        raise ValueError("no Service leads to both versions, so the router sees nothing. Add one")
    if len(services) > 1:
        listed = " and ".join(services)
        raise ValueError(f"the Services {listed} each lead here. Name one in a tidelog provider")
    return services[0]


def _check(metric: Metric, secrets: dict[str, KeyRef], doors: _Doors) -> Check:
    if unknown := mentioned(metric) - secrets.keys():
        raise ValueError(f"{placeholder(min(unknown))} has no value. Add it to the args")
    provider = metric.provider
    if provider.job:
        provider = Provider(job=jobs.prepare(provider.job, secrets))
    if (builtin := provider.tidelog) and not builtin.service:
        service, preview = _only(doors.services), builtin.canary_service or doors.preview
        provider = Provider(tidelog=replace(builtin, service=service, canary_service=preview))
    conditions = (metric.success_condition, metric.failure_condition)
    if exposed := mentioned((metric.name, conditions, numbers_of(metric), provider.job, builtin)):
        raise ValueError(
            f"{placeholder(min(exposed))} is a secret, and would enter the log. Use it only in "
            "a prometheus or web provider, or in a job's command, args or env"
        )
    return to_check(replace(metric, provider=provider))
