"""Heat resources that only provide a value, such as OS::Heat::Value and SoftwareConfig."""

import json
from contextlib import suppress
from hashlib import sha256

from tidelog.shared.dialects.heat.resource import HeatResource
from tidelog.shared.dialects.templates.evaluation import Data, as_list, as_text
from tidelog.shared.manifests.syntax import Node


class NoOp(HeatResource):
    def translate(self) -> None:
        self.stack.skipped[self.id] = f"{self.type}: it asks for nothing to be run"


class Value(NoOp):
    def own_attribute(self, name: str) -> Data:
        return self.given("value") if name == "value" else None

    def given(self, name: str) -> Data:
        return self.template.memoize(
            f"the value of {self.id!r}", lambda: self.template.value(self.properties[name])
        )


class SoftwareConfig(Value):
    """A server's user_data may refer to one."""

    def own_ref(self) -> Data:
        return self.given("config")

    def own_attribute(self, name: str) -> Data:
        return self.own_ref() if name == "config" else None


class CloudConfig(SoftwareConfig):
    def own_ref(self) -> Data:
        def compute() -> str:
            evaluated = self.template.evaluate(self.properties["cloud_config"])
            self.template.import_value(evaluated)
            return f"#cloud-config\n{json.dumps(_typed(evaluated.at.node), indent=2)}\n"

        return self.template.memoize(f"the value of {self.id!r}", compute)


class MultipartMime(SoftwareConfig):
    """Several configs as one, in the form that cloud-init reads."""

    def own_ref(self) -> Data:
        return self.template.memoize(f"the value of {self.id!r}", self._message)

    def _message(self) -> str:
        listed = self.template.value(self.properties["parts"])
        parts = [part for part in as_list(listed or []) if isinstance(part, dict)]
        # A deterministic boundary, so that re-applying the same template changes nothing.
        boundary = sha256(repr(parts).encode()).hexdigest()[:32]
        lines = [f'Content-Type: multipart/mixed; boundary="{boundary}"', "MIME-Version: 1.0", ""]
        for part in parts:
            lines += [f"--{boundary}", _mime_part(part)]
        return self.template.join([*lines, f"--{boundary}--", ""], "\n")


def _mime_part(part: dict[str, Data]) -> str:
    config, subtype, name = (as_text(part.get(key)) for key in ("config", "subtype", "filename"))
    if part.get("type") == "multipart":
        return config
    # From text/plain, cloud-init tells the type by the first line.
    headers = f'Content-Type: text/{subtype or "plain"}; charset="utf-8"\n'
    if name:
        headers += f"Content-Disposition: attachment; filename={json.dumps(name)}\n"
    return f"{headers}\n{config}"


def _typed(node: Node) -> object:
    if isinstance(node.value, list):
        return [_typed(item) for item in node.value]
    if isinstance(node.value, dict):
        return {key: _typed(item) for key, item in node.value.items()}
    if node.value and not node.quoted:
        with suppress(ValueError):
            return json.loads(node.value)
    return node.value


class RandomString(HeatResource):
    has_secrets = True

    def skip_reason(self) -> str:
        return "Tidelog makes up no secrets. Where one is used, a warning says how to give it"

    def ref(self) -> Data:
        return self.attribute("value")
