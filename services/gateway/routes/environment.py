"""`set env`. The edited workload is applied, so it is checked as a manifest's would be."""

from fnmatch import fnmatchcase
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from tidelog.services.gateway.api_types import Outcome
from tidelog.services.gateway.http.errors import BadRequest
from tidelog.services.gateway.http.idempotency import Sender, forward_command, outcome
from tidelog.services.gateway.http.request import Call
from tidelog.services.gateway.views.selection import Selection, pick, single_term
from tidelog.shared.model.base import Resource
from tidelog.shared.model.compute.config_reads import config_reads
from tidelog.shared.model.compute.env_vars import EnvSource, EnvVar, KeyRef
from tidelog.shared.model.compute.pod_template import Container, PodTemplate
from tidelog.shared.model.config.resources import ConfigMap, Secret
from tidelog.shared.model.document import Document
from tidelog.shared.model.log.inputs import Apply
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.world import World
from tidelog.shared.rules.pinning import own_template, with_template

_KINDS = ("Deployment", "Rollout", "StatefulSet", "CronJob", "ReplicaSet", "AutoScalingGroup")
Changes = dict[str, EnvVar | None]


class EnvQuery(Selection, frozen=True, kw_only=True):
    dry_run: bool = False


class EnvBody(Struct, forbid_unknown_fields=True):
    """In `env`, null removes a variable. `source` is secret/NAME or configmap/NAME."""

    env: dict[str, str | None] = {}
    source: str = ""
    keys: tuple[str, ...] = ()
    prefix: str = ""
    containers: Annotated[str, Meta(max_length=253)] = "*"


async def set_env(call: Call, query: EnvQuery, body: EnvBody) -> Outcome:
    term = single_term(query, *_KINDS)

    def make(world: World, sender: Sender) -> Apply:
        [found] = pick(world, [term])
        template = _edited(found, body.containers, _changes(world, found.namespace, body))
        spec = with_template(found.spec, template)
        document = Document(
            found.kind, found.namespace, found.name, spec, found.labels, found.annotations
        )
        return Apply((document,), query.dry_run, amend=True, **sender)

    done = outcome(await forward_command(call, make))
    for result in done["results"]:
        result["result"] = result["result"].replace("configured", "env updated")
    return done


def _changes(world: World, namespace: str, body: EnvBody) -> Changes:
    changes: Changes = {}
    for key, source in _sources(world, namespace, body).items():
        name = body.prefix + key.upper().replace("-", "_").replace(".", "_")
        changes[name] = EnvVar(name, value_from=source)
    for key, value in body.env.items():
        name = body.prefix + key
        if not (key and name.isascii() and name.isprintable()) or "=" in name:
            raise BadRequest("a variable's name is printable ASCII, with no '='.")
        if value and "\0" in value:
            raise BadRequest(f"the value of {name} has a NUL character.")
        changes[name] = None if value is None else EnvVar(name, value)
    if not (body.prefix.isascii() and body.prefix.isprintable()) or "=" in body.prefix:
        raise BadRequest("a prefix is printable ASCII, with no '='.")
    return changes


def _sources(world: World, namespace: str, body: EnvBody) -> dict[str, EnvSource]:
    if not body.source:
        return {}
    selection = Selection(resource=(body.source,), namespace=namespace)
    [source] = pick(world, [single_term(selection, "Secret", "ConfigMap")])
    assert isinstance(source, Secret | ConfigMap)
    keys = sorted(source.spec.keys if isinstance(source, Secret) else source.spec.data)
    if missing := [key for key in body.keys if key not in keys]:
        raise BadRequest(f"{source.ref} has no key {missing[0]!r}. It has {', '.join(keys)}.")
    refs = {key: KeyRef(source.name, key) for key in body.keys or keys}
    if isinstance(source, Secret):
        return {key: EnvSource(secret_key_ref=ref) for key, ref in refs.items()}
    return {key: EnvSource(config_map_key_ref=ref) for key, ref in refs.items()}


def _edited(workload: Resource, pattern: str, changes: Changes) -> PodTemplate:
    if workload.owner:
        raise BadRequest(f"{workload.ref} belongs to {workload.owner}. Change that instead.")
    old = workload.spec.template if isinstance(workload, Group) else own_template(workload.spec)
    if old is None:
        raise BadRequest(f"{workload.ref} has no template of its own. Change the one that it uses.")
    names = [each.name for each in old.spec.all_containers]
    if not any(fnmatchcase(name, pattern) for name in names):
        raise BadRequest(f"{workload.ref} has no container {pattern!r}. It has {', '.join(names)}.")

    def edit(container: Container) -> Container:
        if not fnmatchcase(container.name, pattern):
            return container
        # A variable keeps its place, since later ones may refer to it.
        present = {each.name for each in container.env}
        kept = (changes.get(each.name, each) for each in container.env)
        added = (each for name, each in changes.items() if name not in present)
        return replace(container, env=tuple(each for each in (*kept, *added) if each))

    pod = replace(
        old.spec,
        containers=tuple(map(edit, old.spec.containers)),
        init_containers=tuple(map(edit, old.spec.init_containers)),
    )
    pins = old.pins
    if pins and config_reads(pod) != config_reads(old.spec):
        pins = replace(pins, config=())  # The registry pins what it reads now.
    return replace(old, spec=pod, pins=pins)
