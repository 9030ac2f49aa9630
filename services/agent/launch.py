"""Resolves a container's command, environment variables and volume files. No I/O."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath
from typing import NamedTuple

from tidelog.services.agent import downward_api
from tidelog.shared.model.base import Target
from tidelog.shared.model.compute.config_reads import config_reads
from tidelog.shared.model.compute.env_vars import EnvSource, EnvVar, expand
from tidelog.shared.model.compute.host import HostSpec
from tidelog.shared.model.compute.pod import Pod, Waiting
from tidelog.shared.model.compute.pod_template import Container, PodSpec
from tidelog.shared.model.compute.security_context import Identity
from tidelog.shared.model.compute.volumes import (
    ClaimVolume,
    DownwardFile,
    KeysProjection,
    Projection,
    Volume,
)

Contents = Mapping[Target, Mapping[str, bytes]]
"""The data of the ConfigMaps and Secrets that a pod refers to. Missing ones are left out."""

_AboutPod = Callable[[EnvSource | DownwardFile], str]


class StartBlocked(Exception):
    """The container cannot start until something changes."""

    def __init__(self, message: str, reason: str = "CreateContainerConfigError") -> None:
        super().__init__(message)
        self.waiting = Waiting(reason, message)


class File(NamedTuple):
    data: bytes
    mode: int


@dataclass(frozen=True, repr=False)
class LaunchSpec:
    """What a container is started with. It contains secrets, so it is never stored or printed."""

    command: tuple[str, ...]
    args: tuple[str, ...]
    env: dict[str, str]
    files: dict[str, dict[str, File]]
    """The files to write, by volume and then by path."""
    pull_secrets: tuple[Mapping[str, bytes], ...]
    """The pod's imagePullSecrets."""
    secrets: tuple[str, ...]
    has_secrets: bool
    """Whether the pod may have access to a Secret."""
    claims: Mapping[str, str] = field(default_factory=dict)
    """The Docker volume or the folder of each of the pod's claims, by the claim's name."""
    pinned_image: str = ""
    """What the container's tag means, if its revision is pinned."""

    def location_of(self, volume: ClaimVolume) -> str:
        if not (location := self.claims.get(volume.claim_name)):
            raise StartBlocked(f"the claim {volume.claim_name} is gone", "FailedMount")
        return location

    def redact(self, text: str) -> str:
        for secret in sorted(self.secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return text

    def expand_without_secrets(
        self, words: tuple[str, ...], driver_env: dict[str, str]
    ) -> tuple[str, ...]:
        """Expand only variables with no secret in them: any user can see a command line."""
        public = {name: value for name, value in self.env.items() if self.redact(value) == value}
        return tuple(expand(word, public | driver_env) for word in words)


UNKNOWN = LaunchSpec((), (), {}, {}, (), (), has_secrets=True)
"""Used to probe and stop a running container whose ConfigMaps or Secrets cannot be read."""


def sources(spec: PodSpec) -> set[Target]:
    """The ConfigMaps and Secrets that a pod names."""
    return {*config_reads(spec), *(Target("Secret", each.name) for each in spec.image_pull_secrets)}


def plan(  # noqa: PLR0913
    pod: Pod,
    container: Container,
    contents: Contents,
    addresses: downward_api.Addresses,
    driver_env: Mapping[str, str],
    host: HostSpec | None = None,
    *,
    service_env: Mapping[str, str] | None = None,
) -> LaunchSpec:
    """`driver_env` has the driver's variables, such as PORT, which a manifest cannot override."""
    spec, pins = pod.template.spec, pod.template.pins
    about_pod = partial(_about_pod, pod, container, addresses, host)
    env = dict(service_env or {}) | dict(_imported(container, contents)) | dict(driver_env)
    for variable in container.env:
        value = _value(variable, env, about_pod, contents)
        if value is not None and variable.name not in driver_env:
            env[variable.name] = value
    mounted = {mount.name for mount in container.volume_mounts}
    pull_secrets = [Target("Secret", secret.name) for secret in spec.image_pull_secrets]
    return LaunchSpec(
        command=tuple(expand(word, env) for word in container.command),
        args=tuple(expand(word, env) for word in container.args),
        env=env,
        files={
            volume.name: _files(volume, contents, about_pod)
            for volume in spec.volumes
            if volume.name in mounted and (volume.files or volume.projection)
        },
        pull_secrets=tuple(contents[login] for login in pull_secrets if login in contents),
        secrets=tuple(
            text
            for source, values in contents.items()
            if source.kind == "Secret"
            for value in values.values()
            if (text := value.decode(errors="replace").strip())
        ),
        has_secrets=any(source.kind == "Secret" for source in sources(spec)),
        pinned_image=pins.images.get(container.image, "") if pins else "",
    )


def identity(spec: PodSpec, container: Container) -> Identity:
    """Who the container runs as. Its own securityContext wins over the pod's."""
    contexts = [c for c in (spec.security_context, container.security_context) if c]
    settings = ((name, getattr(c, name)) for c in contexts for name in Identity.__struct_fields__)
    return Identity(**{name: value for name, value in settings if value is not None})


def safe_relative_path(path: str) -> PurePosixPath:
    """Check that a path cannot escape from the directory that it is joined to."""
    inner = PurePosixPath(path)
    if inner.is_absolute() or ".." in inner.parts:
        raise StartBlocked(f"the path {path!r} must be relative, and have no '..'")
    return inner


def _imported(container: Container, contents: Contents) -> Iterator[tuple[str, str]]:
    for entry in container.env_from:
        for kind, ref in (("ConfigMap", entry.config_map_ref), ("Secret", entry.secret_ref)):
            if ref:
                source = Target(kind, ref.name)
                for key, value in _values(source, contents, optional=ref.optional).items():
                    yield entry.prefix + key, _text(source, key, value)


def _value(
    variable: EnvVar, env: Mapping[str, str], about_pod: _AboutPod, contents: Contents
) -> str | None:
    origin = variable.value_from
    if origin is None:
        return expand(variable.value, env)
    if origin.field_ref or origin.resource_field_ref:
        return about_pod(origin)
    ref = origin.secret_key_ref or origin.config_map_key_ref
    assert ref
    source = Target("Secret" if origin.secret_key_ref else "ConfigMap", ref.name)
    value = _key(source, ref.key, contents, optional=ref.optional)
    return None if value is None else _text(source, ref.key, value)


def _about_pod(
    pod: Pod,
    container: Container,
    addresses: downward_api.Addresses,
    host: HostSpec | None,
    wanted: EnvSource | DownwardFile,
) -> str:
    if wanted.resource_field_ref:
        return downward_api.resource_value(wanted.resource_field_ref, pod, container, host)
    assert wanted.field_ref
    path = wanted.field_ref.field_path
    if (value := downward_api.field_value(path, pod, addresses)) is None:
        raise StartBlocked(f"a pod has no field {path!r}; use one such as metadata.name")
    return value


def _keyed(part: Projection) -> Iterator[tuple[Target, KeysProjection]]:
    for kind, keys in (("ConfigMap", part.config_map), ("Secret", part.secret)):
        if keys:
            yield Target(kind, keys.name), keys


def _files(volume: Volume, contents: Contents, about_pod: _AboutPod) -> dict[str, File]:
    """If two sources have a file of one name, the later wins."""
    found: list[tuple[str, bytes, int | None]] = [(*pair, None) for pair in volume.files.items()]
    usual = 0o644
    if projection := volume.projection:
        usual = usual if projection.default_mode is None else projection.default_mode
        found += (f for part in projection.sources for f in _project(part, contents, about_pod))
    return {
        str(safe_relative_path(path)): File(data, usual if mode is None else mode)
        for path, data, mode in found
    }


def _project(
    part: Projection, contents: Contents, about_pod: _AboutPod
) -> Iterator[tuple[str, bytes, int | None]]:
    """Each file's path, contents and mode."""
    for file in part.downward_api.items if part.downward_api else ():
        yield file.path, about_pod(file).encode(), file.mode
    for source, keys in _keyed(part):
        if not keys.items:
            values = _values(source, contents, optional=keys.optional)
            yield from ((key, data, None) for key, data in values.items())
        for item in keys.items:
            if (data := _key(source, item.key, contents, optional=keys.optional)) is not None:
                yield item.path, data, item.mode


def _values(source: Target, contents: Contents, *, optional: bool) -> Mapping[str, bytes]:
    if source not in contents and not optional:
        raise StartBlocked(f"{source} does not exist; create it in the pod's namespace")
    return contents.get(source, {})


def _key(source: Target, key: str, contents: Contents, *, optional: bool) -> bytes | None:
    values = _values(source, contents, optional=optional)
    if key not in values and not optional:
        raise StartBlocked(f"{source} has no key {key!r}; add it")
    return values.get(key)


def _text(source: Target, key: str, value: bytes) -> str:
    text = value.decode(errors="replace")
    if "\0" in text or text.encode() != value:
        raise StartBlocked(f"the key {key!r} of {source} is not text; mount it as a file")
    return text
