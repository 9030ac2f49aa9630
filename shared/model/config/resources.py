"""Namespaces, ConfigMaps, Secrets and Settings."""

from collections.abc import Collection
from typing import Any, Self

from msgspec.structs import replace

from tidelog.shared.model.base import (
    EventId,
    Instant,
    Lookup,
    Resource,
    Seconds,
    Spec,
    Stamp,
    Value,
    derive_uid,
)
from tidelog.shared.model.common.formatting import timestamp


class NamespaceSpec(Spec):
    pass


class Namespace(Resource, kw_only=True):
    spec: NamespaceSpec


_VERSIONS_KEPT = 50


class EarlierValues(Value):
    applied: EventId
    digests: dict[str, str]
    """Of the keys that the next version changed. Empty for one that did not exist."""


class Configuration(Resource, kw_only=True):
    """A ConfigMap or a Secret. It remembers enough to tell whether a pod has its values."""

    earlier: tuple[EarlierValues, ...] = ()
    """Oldest first."""

    def digests(self) -> dict[str, str]:
        """By key. One that is equal stands for an equal value."""
        raise NotImplementedError

    def update(self, spec: Any, changed: tuple[str, ...], at: Stamp, world: Lookup) -> Self:
        updated = super().update(spec, changed, at, world)
        old, new = self.digests(), updated.digests()
        undo = {key: old.get(key, "") for key in old | new if old.get(key) != new.get(key)}
        earlier = (*self.earlier, EarlierValues(self.applied, undo))
        return replace(updated, earlier=earlier[-_VERSIONS_KEPT:])

    def differs_from(self, then: EventId, keys: Collection[str] | None) -> bool:
        """Whether these keys, or with None any, had other values then. True if it cannot tell."""
        if self.applied < then:
            return False
        was: dict[str, str] = {}
        for version in reversed(self.earlier):
            was |= version.digests
            if version.applied < then:
                now = self.digests()
                return any(was[k] != now.get(k, "") for k in was if keys is None or k in keys)
        return True


class ConfigMapSpec(Spec):
    data: dict[str, str] = {}
    binary_data: dict[str, bytes] = {}


class ConfigMap(Configuration, kw_only=True):
    spec: ConfigMapSpec

    def digests(self) -> dict[str, str]:
        values = self.spec.data | self.spec.binary_data
        return {key: derive_uid(value) for key, value in values.items()}


class Issued(Value):
    """The public facts of a certificate that Tidelog ordered."""

    directory: str
    """The authority's ACME URL."""
    hosts: tuple[str, ...]
    not_before: Instant
    not_after: Instant

    @property
    def renew_at(self) -> Instant:
        return self.not_before + (self.not_after - self.not_before) * 2 / 3

    def __str__(self) -> str:
        return f"a certificate for {', '.join(self.hosts)}, valid until {timestamp(self.not_after)}"


class SecretSpec(Spec):
    """A Secret's keys. Its values never enter the log."""

    keys: tuple[str, ...]
    reference: str
    """Where the vault has the values."""
    secret_type: str = "Opaque"  # noqa: S105
    issued: Issued | None = None
    """Set if Tidelog made it, and so may renew it. No manifest can set it."""

    def creation_message(self) -> str:
        return f"Created with {self.issued}." if self.issued else super().creation_message()

    def update_message(self, changed_fields: tuple[str, ...]) -> str:
        if self.issued:
            return f"Renewed with {self.issued}."
        if "reference" in changed_fields:
            return "Its values changed."
        return super().update_message(changed_fields)


class Secret(Configuration, kw_only=True):
    spec: SecretSpec

    def digests(self) -> dict[str, str]:
        """The log cannot tell which of its values changed, so a change counts for every key."""
        return dict.fromkeys(self.spec.keys, self.spec.reference)


SETTINGS_NAME = "tidelog"


SUBNET_PREFIX_LENGTH = 21
"""Of a namespace's Docker network: half for forwarders and half for pods."""


class SettingsSpec(Spec):
    """Limits and timings. They affect decisions, so they live in the log."""

    max_file_bytes: int = 4 * 2**20
    max_file_depth: int = 100
    max_pods_per_group: int = 5000
    max_samples_per_message: int = 1000
    max_dimensions: int = 30
    max_series: int = 50_000
    host_timeout: Seconds = 30
    drain_timeout: Seconds = 30
    docker_subnets: tuple[str, ...] = ("10.212.0.0/14", "198.18.0.0/15")
    """The ranges from which each namespace's Docker network takes its subnet. None: no names."""


class Settings(Resource, kw_only=True):
    spec: SettingsSpec
