"""A resource that can look at the rest of its stack, through any nesting."""

from tidelog.shared.templates.heat.template import Heat
from tidelog.shared.templates.resource import Resource


class HeatResource(Resource):
    template: Heat

    def word(self, name: str) -> str:
        """A property's text, if it is known."""
        return self.template.wish(self.properties[name]).text

    def obstacle(self) -> str:
        return "it is made outside the stack" if self.at["external_id"].given else ""
