"""Translates a container's spec into the Docker API's create request. No I/O."""

import math

from tidelog.services.agent.docker.engine import Json
from tidelog.services.agent.launch import LaunchSpec, StartBlocked, identity
from tidelog.shared.model.common.quantity import parse_quantity
from tidelog.shared.model.compute.pod_template import (
    USER,
    Container,
    PodSpec,
    PodTemplate,
    Resources,
)
from tidelog.shared.model.compute.security_context import SecurityContext

_CPU_PERIOD_MICROSECONDS = 100_000
_LOG = {"Type": "json-file", "Config": {"max-size": "2m", "max-file": "2"}}


def container_config(
    template: PodTemplate, container: Container, launch: LaunchSpec, image: Json, sandbox: str
) -> Json:
    spec = template.spec
    user = template.metadata.annotations.get(USER) or (image.get("Config") or {}).get("User")
    return {
        "Image": image["Id"] if launch.pinned_image else container.image,
        "Entrypoint": list(launch.command) or None,
        "Cmd": list(launch.args) or None,
        "WorkingDir": container.working_dir,
        "Env": [f"{name}={value}" for name, value in launch.env.items()],
        "User": _user(spec, container, user or ""),
        "Healthcheck": {"Test": ["NONE"]},
        "HostConfig": {
            "NetworkMode": f"container:{sandbox}",
            "IpcMode": f"container:{sandbox}",
            "LogConfig": _LOG,
            **_limits(container.resources),
            **_privileges(spec, container),
        },
    }


def health_command(image: Json) -> list[str]:
    """An image's HEALTHCHECK, or nothing if it has none."""
    config = image.get("Config") or {}
    form, *words = (config.get("Healthcheck") or {}).get("Test") or ["NONE"]
    return [*(config.get("Shell") or ["/bin/sh", "-c"]), *words] if form == "CMD-SHELL" else words


def _limits(resources: Resources) -> Json:
    limits: Json = {}
    if memory := math.ceil(parse_quantity(resources.limits.get("memory", "0"))):
        limits |= {"Memory": memory, "MemorySwap": memory}
    if cores := parse_quantity(resources.limits.get("cpu", "0")):
        quota = max(1000, int(cores * _CPU_PERIOD_MICROSECONDS))
        limits |= {"CpuPeriod": _CPU_PERIOD_MICROSECONDS, "CpuQuota": quota}
    if cores := resources.request("cpu"):
        limits["CpuShares"] = min(max(2, int(cores * 1024)), 2**18)
    return limits


def _privileges(spec: PodSpec, container: Container) -> Json:
    own, shared = container.security_context or SecurityContext(), spec.security_context
    groups = (*shared.supplemental_groups, shared.fs_group) if shared else ()
    seccomp = identity(spec, container).seccomp_profile
    options = [] if own.allow_privilege_escalation else ["no-new-privileges"]
    if seccomp and seccomp.type == "Unconfined":
        options.append("seccomp=unconfined")
    return {
        "Privileged": own.privileged,
        "ReadonlyRootfs": own.read_only_root_filesystem,
        "CapAdd": list(own.capabilities.add) if own.capabilities else [],
        "CapDrop": list(own.capabilities.drop) if own.capabilities else [],
        "GroupAdd": [str(group) for group in groups if group is not None],
        "SecurityOpt": options,
    }


def _user(spec: PodSpec, container: Container, default: str) -> str:
    wanted = identity(spec, container)
    chosen = default if wanted.run_as_user is None else str(wanted.run_as_user)
    user = chosen.partition(":")[0] or "0"
    if wanted.run_as_non_root and not (user.isdecimal() and int(user)):
        who = "root" if user.isdecimal() else f"{user!r}, who may be root"
        raise StartBlocked(f"runAsNonRoot is set, but it would run as {who}; give it a runAsUser")
    return chosen if wanted.run_as_group is None else f"{user}:{wanted.run_as_group}"
