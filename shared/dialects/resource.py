"""One resource of a template, and its properties."""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

from tidelog.shared.dialects.evaluation import Data, Gap
from tidelog.shared.dialects.stack import Fields
from tidelog.shared.dialects.template import Template
from tidelog.shared.manifests.diagnostics import Place, nearest, quote
from tidelog.shared.model.common.arns import AWS_NAME, local_name
from tidelog.shared.model.compute.machine_image import as_name

_RETAINING = {"retain", "retainexceptoncreate"}


class Properties:
    """A map that remembers which keys were asked for, so that none is dropped without a word."""

    def __init__(self, template: Template, at: Place) -> None:
        self._template = template
        self.at = template.open(at)
        self._given = template.section(self.at)
        self._asked: set[str] = set()

    def __getitem__(self, name: str) -> Place:
        """Unevaluated."""
        self._asked.add(name)
        return self.at[name]

    def __contains__(self, name: str) -> bool:
        """Whether it is given, and does not come to nothing."""
        outcome = self._template.evaluate(self.at[name])
        return bool(outcome.at.given or outcome.gaps)

    def need(self, name: str) -> Place:
        return self._template.need(self[name])

    def wish(self, name: str) -> Place:
        outcome = self._template.evaluate(self[name])
        if outcome.gaps:
            self[name].warn(f"is left out, as {outcome.why_unusable}")
        return self._template.wish(self[name])

    def within(self, name: str) -> "Properties":
        return Properties(self._template, self[name])

    def each(self, name: str) -> list["Properties"]:
        listed = (Properties(self._template, at) for at in self._template.items(self[name]))
        return [each for each in listed if each.at.given]

    def optional_items(self, name: str) -> list[Place]:
        """The items, unevaluated, of a list that can be done without."""
        outcome = self._template.peek(self[name])
        return self._template.items(self.wish(name) if outcome.gaps else outcome.at)

    def links(self, name: str) -> list[Place]:
        """The same, of a list of other resources. Whatever decides on one that runs is needed."""
        template, listed = self._template, self.optional_items(name)
        for at in (self[name], *listed):
            if template.mentions_what_runs(at.node):
                template.stack.require(template.peek(at))
        return listed

    def fields(self, names: str) -> Fields:
        """Needed properties, under the names that a manifest has for them."""
        return {lower_camel(name): self.need(name) for name in names.split()}

    def accept(self, names: str) -> None:
        """These ask for nothing, or another resource acts on them."""
        self._asked.update(names.split())

    def finish(self, ignored: Mapping[str, str] | None = None, others: str = "") -> None:
        """Account for the rest. `ignored` gives a reason for names, and `others` for any name."""
        reasons = {name: why for names, why in (ignored or {}).items() for name in names.split()}
        for name, at in self._given.items():
            if name in self._asked or not (at.node.value or at.node.tag):
                continue
            near = nearest(name, [*sorted(self._asked), *reasons], 0.9 if others else 0.7)
            if why := reasons.get(name) or (not near and others):
                at.warn(f"is ignored: {why}")
            else:
                hint = f"Did you mean {near}?" if near else "Check its indentation, or remove it"
                at.error(f"unknown property. {hint}")


def lower_camel(name: str) -> str:
    return "okActions" if name == "OKActions" else name[:1].lower() + name[1:]


class Resource:
    """As it stands, one of a type that Tidelog lacks. Each type that it has is a subclass."""

    named_by: ClassVar[str] = ""
    """The property that gives its name, if one can."""

    def __init__(self, template: Template, logical_id: str, type_name: str, at: Place) -> None:
        self.template, self.stack = template, template.stack
        self.id, self.type, self.at = logical_id, type_name, at

    # What a subclass gives.

    def obstacle(self) -> str:
        """Why it is skipped, if it is."""
        return "Tidelog has nothing of that type" if type(self) is Resource else ""

    def translate(self) -> None:
        raise NotImplementedError

    def own_ref(self) -> Data:
        return self.name

    def own_attribute(self, name: str) -> Data:
        """None for one that means nothing here."""
        return None

    # What functions ask for. They raise Unknown.

    @property
    def name(self) -> str:
        """The one that the template gives, or else the stack's name and its own id."""

        def compute() -> str:
            given = ""
            if self.named_by:
                properties = self.template.follow(self.at[self.template.key("Properties")])
                given = self.template.text(properties[self.named_by])
            return local_name(given) or as_name(f"{self.stack.name}-{self.id}")

        return self.template.once(f"the name of {quote(self.id)}", compute)

    def ref(self) -> Data:
        return self._stand_in(self.id) if self.why_skipped else self.own_ref()

    def attribute(self, name: str) -> Data:
        key = f"{self.id}.{name}"
        value = None if self.why_skipped or key in self.stack.given else self.own_attribute(name)
        return self._stand_in(key) if value is None else value

    def _stand_in(self, key: str) -> str:
        self.stack.accepts.add(key)
        if key in self.stack.given:
            return self.stack.given[key]
        self.template.note(Gap("stand-in", key, self.at))
        return f"{self.stack.name}-{key}"

    # For translating.

    @property
    def why_skipped(self) -> str:
        return self.template.once(f"the resource {quote(self.id)}", self.obstacle)

    @cached_property
    def properties(self) -> Properties:
        return Properties(self.template, self.at[self.template.key("Properties")])

    @cached_property
    def needed_name(self) -> str:
        """Its name, for a manifest."""
        at = self.properties[self.named_by] if self.named_by else self.at
        template = self.template
        name = template.insist(template.attempt(at, lambda: at.saying(self.name)))
        if (given := self._given_name) not in {"", name.text}:
            at.warn(f"{quote(given)} has characters that a name cannot. It is {name.text} here")
        return name.text

    @property
    def _given_name(self) -> str:
        return self.template.wish(self.properties[self.named_by]).text if self.named_by else ""

    def exists(self) -> bool:
        """Whether its condition holds. That is needed only for a resource that is not skipped."""
        outcome = self.template.holds(self.at[self.template.key("Condition")])
        if outcome.at.text == "false":
            return False
        return bool(self.why_skipped) or self.template.insist(outcome).text == "true"

    def translate_or_skip(self) -> None:
        if not self.exists():
            self.stack.skipped[self.id] = "its condition is false"
        elif why := self.why_skipped:
            self.skip(why)
        else:
            self.translate()

    def skip(self, why: str) -> None:
        type_name = self.type if self.type.isprintable() else quote(self.type)
        self.stack.skipped[self.id] = f"{type_name}: {why}"
        self.at.warn(f"{type_name} is skipped: {why}")

    def add(self, kind: str, spec: Fields, name: str = "", **body: object) -> None:
        """Add a manifest to the stack, as something that this resource becomes."""
        policy = self.template.need(self.at[self.template.key("DeletionPolicy")])
        retained = policy.text.lower() in _RETAINING
        fields: Fields = {"spec": spec, **body} if spec else body
        if not name and (given := self._given_name) not in {"", self.needed_name}:
            fields["metadata"] = {"annotations": {AWS_NAME: given}, **fields.get("metadata", {})}
        self.stack.add(kind, name or self.needed_name, self.at, fields, retained=retained)
