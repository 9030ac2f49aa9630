"""Reads a Compose project into the resources of one apply."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from tidelog.shared.dialects.compose import extension, network, support, workloads
from tidelog.shared.dialects.compose.builds import Build, read_build
from tidelog.shared.dialects.compose.environment import Environment
from tidelog.shared.dialects.compose.loading import Project
from tidelog.shared.dialects.compose.nodes import (
    EXTENSION,
    Client,
    TooLarge,
    check_fields,
    each_entry,
    each_item,
    is_on,
)
from tidelog.shared.dialects.compose.pod import image_of, pod_spec
from tidelog.shared.dialects.compose.queue import queue_address
from tidelog.shared.dialects.compose.short_syntax import Port
from tidelog.shared.dialects.compose.translation import Translation, resource_name
from tidelog.shared.dialects.reader import ManifestFile
from tidelog.shared.manifests.diagnostics import Place, TooManyErrors
from tidelog.shared.manifests.reader import ManifestReader, Manifests
from tidelog.shared.manifests.values import (
    AlreadyReported,
    boolean,
    choice,
    optional,
    read,
    refusal,
    text,
)
from tidelog.shared.model.config.resources import SettingsSpec

_COMPLETED = "service_completed_successfully"
_HEALTHY = "service_healthy"
_condition = choice("service_started", _HEALTHY, _COMPLETED)
_SERVICE_COST = 500


@dataclass
class ComposeApp:
    """If `manifests` has an error, the rest is incomplete. The keys are workloads' names."""

    manifests: Manifests
    name: str = ""
    """The name of the app's stack and, by default, of its namespace."""
    builds: dict[str, Build] = field(default_factory=dict)
    dependencies: dict[str, dict[str, str]] = field(default_factory=dict)
    """The workloads that each one waits for, with Compose's `condition`."""
    client_paths: dict[str, Place] = field(default_factory=dict, repr=False)
    """The sources of the bind mounts that only the client's machine has, such as ./static."""


def read_compose(
    files: Sequence[ManifestFile],
    client: Client,
    *,
    settings: SettingsSpec,
    name: str | None = None,
    namespace: str | None = None,
) -> ComposeApp:
    """Later files override earlier ones. Errors are returned in the result, never raised."""
    app = ComposeApp(result := Manifests())
    with suppress(AlreadyReported, TooLarge, TooManyErrors):
        project = Project(files, client, result, settings, name)
        app.name = resource_name(project.name)
        translation = Translation(project, namespace or app.name)
        app.client_paths = translation.client_paths
        translation.add("Namespace", translation.namespace, project.root["name"])
        _translate(translation, app)
        reader = ManifestReader(translation.namespace)
        reader.result = result
        for kind, at in translation.manifests:
            reader.read_generated(kind, at)
    result.errors = list(dict.fromkeys(result.errors))
    result.warnings = list(dict.fromkeys(result.warnings))
    return app


def _translate(into: Translation, app: ComposeApp) -> None:
    project = into.project
    support.check_project(project.root)
    extension.add_project(project.root[EXTENSION], into)
    services = _enabled_services(project)
    app.dependencies = into.dependencies = _dependencies(services, project.root["services"])
    network.check_networks(project.root, services)
    aliases = into.aliases = network.aliases(services)
    environments = {}
    for name, at in services.items():
        with suppress(AlreadyReported):
            support.check_service(at)
            environments[name] = Environment(at, f"{resource_name(name)}-env", project)
    called = network.called_ports(v for each in environments.values() for v in each.values())
    polled = network.called_ports(
        queue_address(at[EXTENSION]["autoscale"]) for at in services.values()
    )
    for name, environment in environments.items():
        own, at = resource_name(name), services[name]
        with suppress(AlreadyReported):
            conditions = {needs.get(own) for needs in app.dependencies.values()}
            is_job = bool(optional(at[EXTENSION]["job"], boolean)) or _COMPLETED in conditions
            extension.check_service(at[EXTENSION], is_job=is_job)
            pod = pod_spec(name, at, environment, into, health_is_awaited=_HEALTHY in conditions)
            if at["build"].given:
                app.builds[own] = read_build(at, image_of(name, at, project.name), project)
            if data := environment.secret_data():
                into.add("Secret", environment.secret_name, at, data=data)
            if is_job or at[EXTENSION]["schedule"].given:
                workloads.add_job(name, at, pod, into)
                continue
            hosts = (name, *aliases[name])
            needed = {
                port for host in hosts for port in (*called.get(host, ()), *polled.get(host, ()))
            }
            ports = network.tcp_ports(at, needed, into)
            # A MetricSource cannot reach a headless Service.
            if not ports and any(host in polled for host in hosts):
                ports = [*map(Port, sorted(needed))]
            workloads.add_server(name, at, pod, ports, into)


def _enabled_services(project: Project) -> dict[str, Place]:
    active = {each.strip() for each in project.variables.get("COMPOSE_PROFILES", "").split(",")}
    services: dict[str, Place] = {}
    taken: dict[str, str] = {}
    for name, at in each_entry(project.root["services"]).items():
        project.budget.spend(_SERVICE_COST, at)
        profiles = {read(profile, text) for profile in each_item(at["profiles"])}
        is_job = at[EXTENSION]["schedule"].given or is_on(at[EXTENSION]["job"])
        if profiles and not (profiles & active or "*" in active or is_job):
            at["profiles"].warn("the service is left out. To add it, set COMPOSE_PROFILES")
            continue
        if (first := taken.setdefault(own := resource_name(name), name)) != name:
            raise refusal(at, f"would be named {own}, as {first} is. Rename one")
        services[name] = at
    if not services:
        at = project.root["services"]
        raise refusal(at, "there is no service to run. Add one, or set COMPOSE_PROFILES")
    return services


def _dependencies(services: dict[str, Place], all_services: Place) -> dict[str, dict[str, str]]:
    graph: dict[str, dict[str, str]] = {}
    for name, service in services.items():
        needs = graph[resource_name(name)] = {}
        for other, at in each_entry(service["depends_on"]).items():
            check_fields(at, ("condition", "required", "restart"))
            if other in services:
                condition = optional(at["condition"], _condition)
                needs[resource_name(other)] = condition or "service_started"
            elif optional(at["required"], boolean) is not False:
                at.error("is not a service, or its profile is off. Add it, or remove this")
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = " -> ".join(reversed(error.args[1]))[:200]
        all_services.error(f"`depends_on` has a cycle, {cycle}. Break it")
    return graph
