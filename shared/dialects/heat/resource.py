"""A resource that can look at the rest of its stack, through any nesting."""

from typing import ClassVar

from tidelog.shared.dialects.evaluation import Data, Gap
from tidelog.shared.dialects.heat.template import Heat
from tidelog.shared.dialects.resource import Resource
from tidelog.shared.model.base import Target
from tidelog.shared.model.config.stack import live


class HeatResource(Resource):
    template: Heat
    has_secrets: ClassVar[bool] = False
    """Whether a value that -p gives for an attribute must stay out of the log."""

    def attribute(self, name: str) -> Data:
        if self.has_secrets and (key := f"{self.id}.{name}") in self.stack.given:
            self.template.note(Gap("secret", key, self.at))
        return super().attribute(name)

    def live(self, attribute: str, kind: str) -> str:
        """Stands for what only a running Tidelog knows about the resource that this becomes."""
        self.stack.accepts.add(key := f"{self.id}.{attribute}")
        self.template.note(Gap("live", key, self.at))
        return live(Target(kind, self.name))

    def word(self, name: str) -> str:
        """A property's text, if it is known."""
        return self.template.wish(self.properties[name]).text

    def obstacle(self) -> str:
        return "it is made outside the stack" if self.at["external_id"].given else ""
