"""Resources that only stand for a value."""

import json
from contextlib import suppress

from tidelog.shared.manifests.syntax import Node
from tidelog.shared.templates.evaluation import Data
from tidelog.shared.templates.heat.resource import HeatResource


class Nothing(HeatResource):
    def translate(self) -> None:
        self.stack.skipped[self.id] = f"{self.type}: it asks for nothing to be run"


class Value(Nothing):
    def own_attribute(self, name: str) -> Data:
        return self.given("value") if name == "value" else None

    def given(self, name: str) -> Data:
        return self.template.once(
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
            outcome = self.template.evaluate(self.properties["cloud_config"])
            self.template.adopt(outcome)
            return f"#cloud-config\n{json.dumps(_typed(outcome.at.node), indent=2)}\n"

        return self.template.once(f"the value of {self.id!r}", compute)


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

    def obstacle(self) -> str:
        return "Tidelog makes up no secrets. Where one is used, a warning says how to give it"

    def ref(self) -> Data:
        return self.attribute("value")
