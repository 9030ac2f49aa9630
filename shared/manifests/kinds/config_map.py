"""ConfigMap, and the rules for keys and values that a Secret shares with it."""

import re
from base64 import b64decode
from collections.abc import Iterable
from typing import Self, TypeVar

from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.metadata import Body
from tidelog.shared.manifests.struct_reader import ignored, refused, rules
from tidelog.shared.manifests.values import (
    Reader,
    any_text,
    map_of,
    matching,
)
from tidelog.shared.model.config.resources import (
    ConfigMapSpec,
)

T = TypeVar("T")

_MAX_DATA_BYTES = 2**20
KEY_PATTERN = re.compile(r"(?!\.\Z|.*\.\.)[-.\w]{1,253}", re.ASCII)
KEY_RULE = "at most 253 letters, digits, '-', '_' or '.', and no '..'"
OTHER_FIELDS = refused("spec", "Put the data beside metadata, not in a spec") | ignored(
    "immutable", "a later apply can still change it", unless=False
)
data_key = matching(KEY_PATTERN.pattern, KEY_RULE)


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


def base64_value(at: Place) -> bytes:
    return base64(
        at, "Encode it, or give plain text under a Secret's stringData or a ConfigMap's data"
    )


def _config_entries(reader: Reader[T], empty: T) -> Reader[dict[str, T]]:
    def entry(key: str, at: Place) -> T:
        if not KEY_PATTERN.fullmatch(key):
            raise ValueError(f"this key is not allowed. Write {KEY_RULE}")
        return reader(at) if at.given else empty

    return map_of(entry)


binary_files = _config_entries(base64_value, b"")


def check_size(values: Iterable[bytes], at: Place) -> None:
    if sum(map(len, values)) > _MAX_DATA_BYTES:
        at["data"].error("the values come to more than the limit of 1 MiB. Split them up")


def _check_config_map(config: ConfigMap, at: Place) -> None:
    for key in sorted(config.data.keys() & config.binary_data.keys()):
        at["binaryData"][key].error("is also in data. Remove one")
    check_size([*map(str.encode, config.data.values()), *config.binary_data.values()], at)


rules(
    ConfigMap,
    {"data": _config_entries(any_text, ""), "binaryData": binary_files},
    others=OTHER_FIELDS,
    finish=_check_config_map,
)
