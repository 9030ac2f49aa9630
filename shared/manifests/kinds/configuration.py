"""Namespace, ConfigMap, Secret and Settings."""

import re
from base64 import b64decode
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Self, TypeVar

from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.metadata import Body
from tidelog.shared.manifests.struct_reader import ignored, quiet, refused, rules
from tidelog.shared.manifests.values import (
    Reader,
    Reported,
    any_text,
    duration,
    entries,
    integer,
    map_of,
    matching,
    read,
)
from tidelog.shared.model.base import Value
from tidelog.shared.model.config.resources import (
    ConfigMapSpec,
    NamespaceSpec,
    SecretSpec,
    SettingsSpec,
)

T = TypeVar("T")

LARGEST_FILE_BYTES = 8 * 2**20
"""The most that maxFileBytes can be. A commit holds an apply twice, and must fit one message."""
HIDDEN = "<hidden>"
"""Shown for each of a Secret's values. It is not base64, so no tool can take it for one."""

_MOST_DATA_BYTES = 2**20
_KEY = re.compile(r"(?!\.\Z|.*\.\.)[-.\w]{1,253}", re.ASCII)
_KEY_RULE = "at most 253 letters, digits, '-', '_' or '.', and no '..'"
_OTHERS = refused("spec", "Put the data beside metadata, not in a spec") | ignored(
    "immutable", "a later apply can still change it", unless=False
)
data_key = matching(_KEY.pattern, _KEY_RULE)


class _NamespaceFields(Value):
    pass


class Namespace(Body):
    spec: _NamespaceFields = _NamespaceFields()

    def to_spec(self) -> NamespaceSpec:
        return NamespaceSpec()

    @classmethod
    def from_spec(cls, spec: NamespaceSpec) -> Self:  # noqa: ARG003
        return cls()


rules(_NamespaceFields, others=quiet("finalizers"))


class ConfigMap(Body):
    data: dict[str, str] = {}
    binary_data: dict[str, bytes] = {}

    def to_spec(self) -> ConfigMapSpec:
        return ConfigMapSpec(self.data, self.binary_data)

    @classmethod
    def from_spec(cls, spec: ConfigMapSpec) -> Self:
        return cls(spec.data, spec.binary_data)


def base64(at: Place, advice: str) -> bytes:
    lines = any_text(at).split()
    try:
        return b64decode("".join(lines), validate=True)
    except ValueError:
        raise ValueError(f"is not base64. {advice}") from None


def _base64(at: Place) -> bytes:
    return base64(
        at, "Encode it, or give plain text under a Secret's stringData or a ConfigMap's data"
    )


def _config_entries(reader: Reader[T], empty: T) -> Reader[dict[str, T]]:
    def entry(key: str, at: Place) -> T:
        if not _KEY.fullmatch(key):
            raise ValueError(f"this key is not allowed. Write {_KEY_RULE}")
        return reader(at) if at.given else empty

    return map_of(entry)


binary_files = _config_entries(_base64, b"")


def _check_size(values: Iterable[bytes], at: Place) -> None:
    if sum(map(len, values)) > _MOST_DATA_BYTES:
        at["data"].error("the values come to more than the limit of 1 MiB. Split them up")


def _check_config_map(config: ConfigMap, at: Place) -> None:
    for key in sorted(config.data.keys() & config.binary_data.keys()):
        at["binaryData"][key].error("is also in data. Remove one")
    _check_size([*map(str.encode, config.data.values()), *config.binary_data.values()], at)


rules(
    ConfigMap,
    {"data": _config_entries(any_text, ""), "binaryData": binary_files},
    others=_OTHERS,
    finish=_check_config_map,
)


class Secret(Body):
    type: str = "Opaque"
    data: Mapping[str, bytes | str] = {}
    """Bytes as read, and HIDDEN as written."""
    string_data: Mapping[str, bytes] = {}

    @property
    def values(self) -> dict[str, bytes]:
        merged = {**self.data, **self.string_data}
        return {key: value for key, value in merged.items() if isinstance(value, bytes)}

    def to_spec(self) -> SecretSpec:
        return SecretSpec(tuple(sorted(self.values)), reference="", secret_type=self.type)

    @classmethod
    def from_spec(cls, spec: SecretSpec) -> Self:
        return cls(spec.secret_type, dict.fromkeys(spec.keys, HIDDEN))


def _secret_entries(reader: Reader[bytes]) -> Reader[dict[str, bytes]]:
    def read_entries(at: Place) -> dict[str, bytes]:
        values = {}
        for key in entries(at):
            # Unquoted, a value with a comma or a colon falls apart into keys like these.
            if not _KEY.fullmatch(key):
                at.unnamed(key).error(f"a key on this line is not allowed. Write {_KEY_RULE}")
            elif not at[key].given:
                at.unnamed(key).error(
                    'a key on this line has no value. Quote the value, or write ""'
                )
            elif at[key].text == HIDDEN:
                at[key].error("is what `get` shows in place of the value. Write the real one")
            else:
                with suppress(Reported):
                    values[key] = read(at[key], reader)
        return values

    return read_entries


rules(
    Secret,
    {
        "type": matching(r"[!-~]{1,253}", "a type such as Opaque or kubernetes.io/tls"),
        "data": _secret_entries(_base64),
        "stringData": _secret_entries(lambda at: any_text(at).encode()),
    },
    others=_OTHERS,
    finish=lambda secret, at: _check_size(secret.values.values(), at),
    secret=True,
)


class Settings(Body):
    spec: SettingsSpec

    def to_spec(self) -> SettingsSpec:
        return self.spec

    @classmethod
    def from_spec(cls, spec: SettingsSpec) -> Self:
        return cls(spec)


def _host_timeout(at: Place) -> float:
    if (seconds := duration(at)) < 2:
        raise ValueError("is so short that healthy hosts would be lost. Write 2s or more")
    return seconds


rules(
    SettingsSpec,
    {
        # The lower bounds leave room for the file that raises them again.
        "maxFileBytes": integer(1024, LARGEST_FILE_BYTES),
        "maxFileDepth": integer(10, 200),
        "maxPodsPerGroup": integer(1),
        "maxSamplesPerMessage": integer(1),
        "maxDimensions": integer(1),
        "maxSeries": integer(1),
        "hostTimeout": _host_timeout,
        "drainTimeout": duration,
    },
)
