"""Secret. No error here may quote a value."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Self

from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.kinds.config_map import (
    KEY_PATTERN,
    KEY_RULE,
    OTHER_FIELDS,
    base64_value,
    check_size,
)
from tidelog.shared.manifests.metadata import Body
from tidelog.shared.manifests.struct_reader import rules
from tidelog.shared.manifests.values import (
    AlreadyReported,
    Reader,
    any_text,
    entries,
    matching,
    read,
)
from tidelog.shared.model.config.resources import (
    SecretSpec,
)

HIDDEN = "<hidden>"
"""Shown in place of each value. It is not valid base64, so no tool can mistake it for one."""

_type = matching(r"[!-~]{0,253}", "a type such as Opaque or kubernetes.io/tls")


class Secret(Body):
    type: str = "Opaque"
    data: Mapping[str, bytes | str] = {}
    """Bytes when read from a manifest, and HIDDEN when written to one."""
    string_data: Mapping[str, bytes] = {}

    def secret_values(self) -> dict[str, bytes]:
        merged = {**self.data, **self.string_data}
        return {key: value for key, value in merged.items() if isinstance(value, bytes)}

    def to_spec(self) -> SecretSpec:
        return SecretSpec(tuple(sorted(self.secret_values())), reference="", secret_type=self.type)

    @classmethod
    def from_spec(cls, spec: SecretSpec) -> Self:
        return cls(spec.secret_type, dict.fromkeys(spec.keys, HIDDEN))


def _secret_entries(reader: Reader[bytes]) -> Reader[dict[str, bytes]]:
    def read_entries(at: Place) -> dict[str, bytes]:
        values = {}
        for key in entries(at):
            # YAML splits an unquoted value with a comma or colon into keys, so no key is shown.
            if not KEY_PATTERN.fullmatch(key):
                at.without_key_name(key).error(
                    f"a key on this line is not allowed. Write {KEY_RULE}"
                )
            elif not at[key].given:
                at.without_key_name(key).error(
                    'a key on this line has no value. Quote the value, or write ""'
                )
            elif at[key].text == HIDDEN:
                at[key].error("is what `get` shows in place of the value. Write the real one")
            else:
                with suppress(AlreadyReported):
                    values[key] = read(at[key], reader)
        return values

    return read_entries


rules(
    Secret,
    {
        "type": lambda at: _type(at) or "Opaque",
        "data": _secret_entries(base64_value),
        "stringData": _secret_entries(lambda at: any_text(at).encode()),
    },
    others=OTHER_FIELDS,
    finish=lambda secret, at: check_size(secret.secret_values().values(), at),
    secret=True,
)
