"""Reads a Compose project into the resources of one apply."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from tidelog.shared.dialects.compose import extension, network, support, workloads
from tidelog.shared.dialects.compose.environment import Environment
from tidelog.shared.dialects.compose.loading import Project
from tidelog.shared.dialects.compose.nodes import (
    Client,
    TooLarge,
    check_fields,
    each_entry,
    each_item,
    optional,
    refusal,
)
from tidelog.shared.dialects.compose.pod import image_of, pod_spec
from tidelog.shared.dialects.compose.short_syntax import variable_text
from tidelog.shared.dialects.compose.translation import Translation, resource_name
from tidelog.shared.dialects.reader import ManifestFile
from tidelog.shared.manifests.diagnostics import Place, TooManyErrors
from tidelog.shared.manifests.reader import ManifestReader, Manifests
from tidelog.shared.manifests.values import AlreadyReported, boolean, choice, read, text
from tidelog.shared.model.config.resources import SettingsSpec

_COMPLETED = "service_completed_successfully"
_condition = choice("service_started", "service_healthy", _COMPLETED)
_SERVICE_COST = 500


@dataclass(frozen=True)
class Build:
    """An image that has to be built before its workload can run."""

    image: str
    context: str
    """An absolute path, or a URL."""
    dockerfile: str
    target: str
    args: Mapping[str, str] = field(repr=False)
    other_fields: tuple[str, ...]
    """The names of the fields of `build` that are not read here, such as `ssh`."""


@dataclass
class ComposeApp:
    """If `manifests` has an error, the rest is incomplete. The keys are workloads' names."""

    manifests: Manifests
    name: str = ""
    """The name of the app's stack and, by default, of its namespace."""
    builds: dict[str, Build] = field(default_factory=dict)
    dependencies: dict[str, dict[str, str]] = field(default_factory=dict)
    """The workloads that each one waits for, with Compose's `condition`."""
    host_paths: set[str] = field(default_factory=set)
    """The sources of bind mounts, as paths on the client's machine."""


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
        translation = Translation(Project(files, client, result, settings, name))
        app.name, app.host_paths = resource_name(translation.project.name), translation.host_paths
        translation.add("Namespace", namespace or app.name, translation.project.root["name"])
        _translate(translation, app)
        reader = ManifestReader(namespace or app.name)
        reader.result = result
        for kind, at in translation.manifests:
            reader.read_generated(kind, at)
    result.errors = list(dict.fromkeys(result.errors))
    result.warnings = list(dict.fromkeys(result.warnings))
    return app


def _translate(into: Translation, app: ComposeApp) -> None:
    project = into.project
    support.check_project(project.root)
    extension.check_project(project.root[extension.KEY])
    services = _enabled_services(project)
    app.dependencies = _dependencies(services, project.root["services"])
    awaited = {n for of in app.dependencies.values() for n, how in of.items() if how == _COMPLETED}
    network.check_networks(project.root, services)
    aliases = network.aliases(services)
    environments = {}
    for name, at in services.items():
        with suppress(AlreadyReported):
            support.check_service(at)
            environments[name] = Environment(at, f"{resource_name(name)}-env", project)
    called = network.called_ports(v for each in environments.values() for v in each.values())
    for name, environment in environments.items():
        own, at = resource_name(name), services[name]
        with suppress(AlreadyReported):
            is_job = bool(optional(at[extension.KEY]["job"], boolean)) or own in awaited
            extension.check_service(at[extension.KEY], is_job=is_job)
            pod = pod_spec(name, at, environment, into)
            if at["build"].given:
                app.builds[own] = _build(at["build"], image_of(name, at, project.name), project)
            if data := environment.secret_data():
                into.add("Secret", environment.secret_name, at, data=data)
            if is_job or at[extension.KEY]["schedule"].given:
                workloads.add_job(name, at, pod, into)
                continue
            numbers = {n for host in (name, *aliases[name]) for n in called.get(host, ())}
            ports = network.tcp_ports(at, numbers, into)
            workloads.add_server(name, at, pod, ports, into)
            for alias, place in aliases[name].items():
                network.add_service(alias, name, place, [*map(network.private, ports)], into)


def _enabled_services(project: Project) -> dict[str, Place]:
    active = {each.strip() for each in project.variables.get("COMPOSE_PROFILES", "").split(",")}
    services: dict[str, Place] = {}
    taken: dict[str, str] = {}
    for name, at in each_entry(project.root["services"]).items():
        project.budget.spend(_SERVICE_COST, at)
        profiles = {read(profile, text) for profile in each_item(at["profiles"])}
        runs_itself = at[extension.KEY]["schedule"].given or at[extension.KEY]["job"].text == "true"
        if profiles and not (profiles & active or "*" in active or runs_itself):
            at["profiles"].warn("the service is left out. To add it, set COMPOSE_PROFILES")
            continue
        if (first := taken.setdefault(own := resource_name(name), name)) != name:
            raise refusal(at, f"would be named {own}, as {first} is. Rename one")
        if own != name.lower():
            at.warn(f"is named {own} here, and other services must call it that")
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
    if waiting := [at["depends_on"] for n, at in services.items() if graph[resource_name(n)]]:
        waiting[0].warn("holds nothing back: `apply` starts all services and jobs at once")
    return graph


def _build(at: Place, image: str, project: Project) -> Build:
    at.warn(f"is not run. Build the image {image} first, with `docker compose build`")
    context = optional(at["context"], text) or ""
    if "://" not in context and not context.startswith("git@"):
        context = project.client.path(at["context"]) if context else project.folder
    args = {
        name: read(value, variable_text) if value.given else project.variables[name]
        for name, value in each_entry(at["args"]).items()
        if value.given or name in project.variables
    }
    dockerfile = optional(at["dockerfile"], text) or "Dockerfile"
    others = each_entry(at).keys() - {"context", "dockerfile", "target", "args"}
    return Build(image, context, dockerfile, at["target"].text, args, tuple(sorted(others)))
