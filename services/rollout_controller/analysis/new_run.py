"""Creating an AnalysisRun: merge the templates that a Rollout names, and fill in their args."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from tidelog.services.rollout_controller.analysis import job_provider
from tidelog.services.rollout_controller.analysis.arguments import argument_value, merge_arguments
from tidelog.shared.analysis.arguments import fill, mentioned, placeholder
from tidelog.shared.analysis.checks import numbers_of, to_check
from tidelog.shared.model.analysis.measurements import Check
from tidelog.shared.model.analysis.providers import Builtin, Provider
from tidelog.shared.model.analysis.run import (
    AnalysisRequest,
    AnalysisRunSpec,
    AnalysisTemplate,
    AnalysisTemplateSpec,
    DryRun,
    Metric,
    Retention,
    TemplateRef,
)
from tidelog.shared.model.base import Cause, Ref, Resource, Target, derive_uid, name_suffix
from tidelog.shared.model.compute.env_vars import KeyRef
from tidelog.shared.model.events.analysis import AnalysisStarted
from tidelog.shared.model.network.service import ROLLOUT_HASH_LABEL, Service
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.world import World


class _ComparisonServices(NamedTuple):
    """The Services whose requests the built-in comparison uses, if its provider names none."""

    shared: list[str]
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
    """A new run. It starts in Error if a template is missing or invalid.

    `stable` and `latest` are template hashes. `service` is the Service with users' traffic, if the
    Rollout names one. `preview` is set if only that Service reaches the latest version. In a
    `background` run, the built-in comparison repeats until the run is stopped.
    """
    uid = derive_uid(rollout.uid, key, world.position)
    name = f"{rollout.name}-{latest}-{name_suffix(uid, 5)}"
    spec, error = AnalysisRunSpec(key, stable, latest), ""
    builtin = Provider(tidelog=request.tidelog or Builtin())
    default = Metric("errors-and-latency", builtin, interval="10s" if background else "")
    services = _ComparisonServices(
        [service] if service else _shared_services(world, rollout, latest), preview
    )
    try:
        templates = _find_templates(world, rollout.namespace, request.templates)
        spec = _build_spec(
            spec, rollout, request, templates or [AnalysisTemplateSpec((default,))], services
        )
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


def _find_templates(
    world: World, namespace: str, refs: Iterable[TemplateRef]
) -> list[AnalysisTemplateSpec]:
    """The templates, and those that they include, each once."""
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


def _build_spec(
    spec: AnalysisRunSpec,
    rollout: Resource,
    request: AnalysisRequest,
    templates: list[AnalysisTemplateSpec],
    services: _ComparisonServices,
) -> AnalysisRunSpec:
    values: dict[str, str] = {}
    secrets: dict[str, KeyRef] = {}
    for argument in merge_arguments(request, templates):
        if argument.value_from and (secret := argument.value_from.secret_key_ref):
            secrets[argument.name] = secret
        else:
            values[argument.name] = argument_value(argument, rollout, spec)
    sources: list[AnalysisRequest | AnalysisTemplateSpec] = [request, *templates]
    dry = [rule for source in sources for rule in source.dry_run]
    kept = [rule for source in sources for rule in source.measurement_retention]
    checks: dict[str, Check] = {}
    for metric in (metric for template in templates for metric in template.metrics):
        try:
            if metric.provider.job:
                job_provider.check_images(metric.provider.job, values)
            check = _build_check(fill(metric, values), secrets, services)
        except ValueError as error:
            raise ValueError(f"the metric {metric.name}: {error}") from None
        if check.name in checks:
            raise ValueError(f"two templates have a metric {check.name}. Rename one")
        checks[check.name] = replace(
            check,
            dry_run=any(_applies_to(rule, check) for rule in dry),
            keep=next((rule.limit for rule in kept if _applies_to(rule, check)), check.keep),
        )
    if not checks:
        raise ValueError("its templates have no metric. Add one")
    return replace(spec, checks=tuple(checks.values()), secrets=secrets)


def _applies_to(rule: DryRun | Retention, check: Check) -> bool:
    return rule.metric_name == check.name or bool(re.fullmatch(rule.metric_name, check.name))


def _shared_services(world: World, rollout: Resource, latest: str) -> list[str]:
    """The Services that select the new version's pods, and that no Rollout controls."""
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


def _single_service(services: list[str]) -> str:
    if not services:
        raise ValueError("no Service leads to both versions, so the router sees nothing. Add one")
    if len(services) > 1:
        listed = " and ".join(services)
        raise ValueError(f"the Services {listed} each lead here. Name one in a tidelog provider")
    return services[0]


def _build_check(
    metric: Metric, secrets: dict[str, KeyRef], services: _ComparisonServices
) -> Check:
    if unknown := mentioned(metric) - secrets.keys():
        raise ValueError(f"{placeholder(min(unknown))} has no value. Add it to the args")
    provider = metric.provider
    if provider.job:
        provider = Provider(job=job_provider.prepare(provider.job, secrets))
    if (builtin := provider.tidelog) and not builtin.service:
        service, preview = (
            _single_service(services.shared),
            builtin.canary_service or services.preview,
        )
        provider = Provider(tidelog=replace(builtin, service=service, canary_service=preview))
    conditions = (metric.success_condition, metric.failure_condition)
    if exposed := mentioned((metric.name, conditions, numbers_of(metric), provider.job, builtin)):
        raise ValueError(
            f"{placeholder(min(exposed))} is a secret, and would enter the log. Use it only in "
            "a prometheus or web provider, or in a job's command, args or env"
        )
    return to_check(replace(metric, provider=provider))
