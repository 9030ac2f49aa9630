"""The user and the privileges that a pod's containers run with."""

from typing import Literal

from tidelog.shared.model.base import Value


class Capabilities(Value):
    add: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()


class SeccompProfile(Value):
    type: Literal["RuntimeDefault", "Unconfined"]


class Identity(Value):
    """What a pod's and a container's securityContext have in common. The container's wins."""

    run_as_user: int | None = None
    run_as_group: int | None = None
    run_as_non_root: bool | None = None
    seccomp_profile: SeccompProfile | None = None


class SecurityContext(Identity):
    read_only_root_filesystem: bool = False
    allow_privilege_escalation: bool = True
    privileged: bool = False
    capabilities: Capabilities | None = None


class PodSecurityContext(Identity):
    supplemental_groups: tuple[int, ...] = ()
    fs_group: int | None = None
