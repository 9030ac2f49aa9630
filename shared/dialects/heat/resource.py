"""The base class of Heat's resource types."""

from typing import ClassVar

from tidelog.shared.dialects.heat.template import Heat
from tidelog.shared.dialects.templates.evaluation import Caveat, Data
from tidelog.shared.dialects.templates.resource import Resource
from tidelog.shared.model.base import Target
from tidelog.shared.model.config.stack import live


class HeatResource(Resource):
    template: Heat
    has_secrets: ClassVar[bool] = False
    """Whether a value that -p gives for an attribute must stay out of the log."""

    def attribute(self, name: str) -> Data:
        if self.has_secrets and (key := f"{self.id}.{name}") in self.stack.given:
            self.template.note(Caveat("secret", key, self.at))
        return super().attribute(name)

    def live(self, attribute: str, kind: str) -> str:
        """A marker for an attribute known only at run time, such as a group's current size."""
        self.stack.accepts.add(key := f"{self.id}.{attribute}")
        self.template.note(Caveat("live", key, self.at))
        return live(Target(kind, self.name))

    def property_text(self, name: str) -> str:
        """A property's text, or "" if it is unknown."""
        return self.template.resolve_optional(self.properties[name]).text

    def skip_reason(self) -> str:
        return "it is made outside the stack" if self.at["external_id"].given else ""
