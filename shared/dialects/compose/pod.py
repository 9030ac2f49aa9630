"""A service's pod: its command, health check, resources and privileges."""

import re
import shlex

from tidelog.shared.dialects.compose import short_syntax
from tidelog.shared.dialects.compose.environment import Environment, literal
from tidelog.shared.dialects.compose.mounts import volumes_and_mounts
from tidelog.shared.dialects.compose.nodes import check_fields, each_item, node_of
from tidelog.shared.dialects.compose.short_syntax import byte_count, millicores, seconds
from tidelog.shared.dialects.compose.translation import Fields, Translation, given, resource_name
from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.values import (
    INT32,
    boolean,
    choice,
    integer,
    optional,
    read,
    refusal,
    text,
)
from tidelog.shared.model.compute.pod_template import USER
from tidelog.shared.model.compute.probes import IMAGE_HEALTHCHECK

_PULL_POLICIES = {"always": "Always", "never": "Never"}
_HEALTH_FIELDS = ("test", "interval", "timeout", "retries", "start_period", "start_interval")
_SECURITY_OPTIONS: dict[str, Fields] = {
    "no-new-privileges": {"allowPrivilegeEscalation": False},
    "no-new-privileges:true": {"allowPrivilegeEscalation": False},
    "no-new-privileges:false": {},
    "seccomp:unconfined": {"seccompProfile": {"type": "Unconfined"}},
}


def image_of(name: str, at: Place, project_name: str) -> str:
    """With no `image`, it is the name that `docker compose build` gives."""
    if not at["image"].text and not at["build"].given:
        raise refusal(at, "has nothing to run. Give it an `image` or a `build`")
    return optional(at["image"], text) or f"{project_name}-{name}".lower()


def pod_spec(
    name: str, at: Place, environment: Environment, into: Translation, *, health_is_awaited: bool
) -> Fields:
    volumes, mounts = volumes_and_mounts(name, at, into)
    command, args = (_arguments(at[key], environment) for key in ("entrypoint", "command"))
    if at["entrypoint"].given and not command:
        if not args:
            raise refusal(at["entrypoint"], "is empty, so nothing would run. Add a `command`")
        command, args = args, []
    elif at["command"].given and not args and not command:
        at["command"].warn("is empty, which is ignored: the image's own command is used")
    probes = _probes(at["healthcheck"], environment, is_awaited=health_is_awaited)
    policy = _PULL_POLICIES.get(at["pull_policy"].text, "IfNotPresent")
    container = given(
        name=resource_name(name),
        image=at["image"] if at["image"].text else image_of(name, at, into.project.name),
        imagePullPolicy=policy if at["image"].text else "Never",
        command=command,
        args=args,
        workingDir=optional(at["working_dir"], text),
        env=environment.variables(),
        resources=_resources(at),
        volumeMounts=mounts,
        securityContext=_security_context(at),
        **probes,
    )
    grace = optional(at["stop_grace_period"], seconds)
    return given(
        containers=[container],
        volumes=volumes,
        hostname=resource_name(at["hostname"].text),
        terminationGracePeriodSeconds=10 if grace is None else grace,
    )


def _arguments(at: Place, environment: Environment) -> list[str]:
    if isinstance(at.node.value, str):
        words = [(word, at) for word in read(at, short_syntax.words)]
    else:
        words = [(read(item, text), item) for item in each_item(at)]
    return [
        f"$({environment.hide(word)})" if _is_secret(word, place) else literal(word)
        for word, place in words
    ]


def _is_secret(word: str, at: Place) -> bool:
    node = node_of(at)
    return node.secret and word not in node.written[:4096]


def _probes(at: Place, environment: Environment, *, is_awaited: bool) -> Fields:
    """A failed health check restarts nothing under Compose, so it is never a liveness probe."""
    check_fields(at, (*_HEALTH_FIELDS, "disable"))
    if optional(at["disable"], boolean):
        return {}
    if at["test"].node.value:
        command = _health_command(at["test"], environment)
    else:
        # The image may have none, and under Compose it matters only to a service that waits.
        command = list(IMAGE_HEALTHCHECK) if is_awaited else []
        if at.given and not is_awaited:
            at.warn("is ignored: it has no `test`, and no service waits for `service_healthy`")
    if not command:
        return {}
    probe = {"exec": {"command": command}, "timeoutSeconds": optional(at["timeout"], seconds) or 30}
    # The startup probe sees the first success sooner than a long interval would. It never gives up.
    startup = optional(at["start_interval"], seconds) or 1
    return {
        "startupProbe": probe | {"periodSeconds": startup, "failureThreshold": INT32},
        "readinessProbe": probe
        | {
            "periodSeconds": optional(at["interval"], seconds) or 30,
            "failureThreshold": optional(at["retries"], integer()) or 3,
        },
    }


def _health_command(at: Place, environment: Environment) -> list[str]:
    form, parts = "CMD-SHELL", [at]
    if not at.text:
        first, *parts = each_item(at)
        form = read(first, choice("CMD", "CMD-SHELL", "NONE"))
    if form == "NONE":
        return []
    if not (words := [read(part, text) for part in parts]):
        raise refusal(at, f"has no command. Add one after {form}")
    if any(node_of(part).secret for part in parts):
        # A probe's `$(NAME)` never expands a Secret, so a shell has to.
        if form == "CMD":
            at.warn("holds a variable's value, so is run by /bin/sh, which the image must have")
        script = shlex.join(words) if form == "CMD" else words[0]
        form, words = "CMD-SHELL", [f'eval "${environment.hide(script)}"']
    return [literal(word) for word in (words if form == "CMD" else ["/bin/sh", "-c", *words])]


def _resources(at: Place) -> Fields:
    def amounts(under: Place, cpus: Place, memory: Place) -> Fields:
        cpu = optional(under["cpus"], millicores) or optional(cpus, millicores)
        size = optional(under["memory"], byte_count) or optional(memory, byte_count)
        return given(cpu=f"{cpu}m" if cpu else None, memory=size or None)

    resources = at["deploy"]["resources"]
    limits = amounts(resources["limits"], at["cpus"], at["mem_limit"])
    reserved = resources["reservations"]
    requests = amounts(reserved, reserved["cpus"], at["mem_reservation"])
    # A limit with no request would reserve all of it, which it does not under Compose.
    return given(limits=limits, requests=dict.fromkeys(limits, "0") | requests)


def _security_context(at: Place) -> Fields:
    add, drop = (
        list(dict.fromkeys(read(item, text).upper().removeprefix("CAP_") for item in each_item(of)))
        for of in (at["cap_add"], at["cap_drop"])
    )
    context = given(
        readOnlyRootFilesystem=optional(at["read_only"], boolean),
        privileged=optional(at["privileged"], boolean),
        capabilities=given(add=add, drop=drop),
        **_user_ids(at["user"]),
    )
    for item in each_item(at["security_opt"]):
        if (option := read(item, text).replace("=", ":")) in _SECURITY_OPTIONS:
            context |= _SECURITY_OPTIONS[option]
        else:
            item.error("is not supported. Remove it only if the service is safe without it")
    return context


def _user_ids(at: Place) -> Fields:
    user = re.sub(r"(?<![^:])root(?![^:])", "0", optional(at, text) or "")
    ids = re.fullmatch(r"([0-9]*)(?::([0-9]*))?", user)
    return {"runAsUser": ids[1], "runAsGroup": ids[2]} if ids else {}


def user_annotation(service: Place) -> dict[str, str]:
    """A securityContext takes only numbers. Docker looks a name up in the image."""
    return {} if _user_ids(service["user"]) else {USER: service["user"].text}
