"""One resource of a template, and its properties."""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

from tidelog.shared.dialects.templates.evaluation import Caveat, Data
from tidelog.shared.dialects.templates.stack import Fields
from tidelog.shared.dialects.templates.template import Template
from tidelog.shared.manifests.diagnostics import Place, nearest, quote
from tidelog.shared.model.common.arns import AWS_NAME, local_name
from tidelog.shared.model.compute.machine_image import as_name

_RETAINING = {"retain", "retainexceptoncreate"}


class Properties:
    """A resource's properties. It tracks which were read, so that none is dropped silently."""

    def __init__(self, template: Template, at: Place) -> None:
        self._template = template
        self.at = template.expand(at)
        self._given = template.section(self.at)
        self._used: set[str] = set()

    def __getitem__(self, name: str) -> Place:
        """The property, unevaluated."""
        self._used.add(name)
        return self.at[name]

    def __contains__(self, name: str) -> bool:
        """Whether the property is given, and does not evaluate to AWS::NoValue or null."""
        evaluated = self._template.evaluate(self.at[name])
        return bool(evaluated.at.given or evaluated.caveats)

    def resolve(self, name: str) -> Place:
        return self._template.resolve(self[name])

    def resolve_optional(self, name: str) -> Place:
        evaluated = self._template.evaluate(self[name])
        if evaluated.caveats:
            self[name].warn(f"is left out, as {evaluated.why_unusable}")
        return self._template.resolve_optional(self[name])

    def within(self, name: str) -> "Properties":
        return Properties(self._template, self[name])

    def each(self, name: str) -> list["Properties"]:
        listed = (Properties(self._template, at) for at in self._template.items(self[name]))
        return [each for each in listed if each.at.given]

    def optional_items(self, name: str) -> list[Place]:
        """The unevaluated items of an optional list."""
        evaluated = self._template.expand_optional(self[name])
        return self._template.items(
            self.resolve_optional(name) if evaluated.caveats else evaluated.at
        )

    def references(self, name: str) -> list[Place]:
        """The same for references. Parameters that select a translated resource are required."""
        template, listed = self._template, self.optional_items(name)
        for at in (self[name], *listed):
            if template.refers_to_translated_resource(at.node):
                template.stack.require(template.expand_optional(at))
        return listed

    def fields(self, names: str) -> Fields:
        """Resolve the named properties, and key them by their camelCase names in a manifest."""
        return {lower_camel(name): self.resolve(name) for name in names.split()}

    def mark_used(self, names: str) -> None:
        """Mark properties as used, because they have no effect or another resource reads them."""
        self._used.update(names.split())

    def report_unused(self, ignored: Mapping[str, str] | None = None, others: str = "") -> None:
        """Warn about each unread property that has a reason to be ignored, and refuse the rest.

        `ignored` maps space-separated names to a reason. `others` is the reason for any other name.
        """
        reasons = {name: why for names, why in (ignored or {}).items() for name in names.split()}
        for name, at in self._given.items():
            if name in self._used or not (at.node.value or at.node.tag):
                continue
            near = nearest(name, [*sorted(self._used), *reasons], 0.9 if others else 0.7)
            if why := reasons.get(name) or ("" if near else others):
                at.warn(f"is ignored: {why}")
            else:
                hint = f"Did you mean {near}?" if near else "Check its indentation, or remove it"
                at.error(f"unknown property. {hint}")


def lower_camel(name: str) -> str:
    return "okActions" if name == "OKActions" else name[:1].lower() + name[1:]


class Resource:
    """A resource of an unsupported type, which is skipped. Each supported type is a subclass."""

    name_property: ClassVar[str] = ""
    """The property that sets its name, if the type has one."""

    def __init__(self, template: Template, logical_id: str, type_name: str, at: Place) -> None:
        self.template, self.stack = template, template.stack
        self.id, self.type, self.at = logical_id, type_name, at

    # Overridden by subclasses.

    def skip_reason(self) -> str:
        """Why the resource is skipped, or "" if it can be translated."""
        return "Tidelog has nothing of that type" if type(self) is Resource else ""

    def translate(self) -> None:
        raise NotImplementedError

    def own_ref(self) -> Data:
        return self.name

    def own_attribute(self, name: str) -> Data:
        """The value of Fn::GetAtt, or None if Tidelog has no equivalent of the attribute."""
        return None

    # Used by intrinsic functions. These may raise Unknown.

    @property
    def name(self) -> str:
        """The name that the template sets, or else STACK-LOGICALID."""

        def compute() -> str:
            given = ""
            if self.name_property:
                properties = self.template.follow(self.at[self.template.key("Properties")])
                given = self.template.text(properties[self.name_property])
            return local_name(given) or as_name(f"{self.stack.name}-{self.id}")

        return self.template.memoize(f"the name of {quote(self.id)}", compute)

    def ref(self) -> Data:
        return self._placeholder(self.id) if self.why_skipped else self.own_ref()

    def attribute(self, name: str) -> Data:
        key = f"{self.id}.{name}"
        value = None if self.why_skipped or key in self.stack.given else self.own_attribute(name)
        return self._placeholder(key) if value is None else value

    def _placeholder(self, key: str) -> str:
        self.stack.accepts.add(key)
        if key in self.stack.given:
            return self.stack.given[key]
        self.template.note(Caveat("placeholder", key, self.at))
        return f"{self.stack.name}-{key}"

    # Used during translation.

    @property
    def why_skipped(self) -> str:
        return self.template.memoize(f"the resource {quote(self.id)}", self.skip_reason)

    @cached_property
    def properties(self) -> Properties:
        return Properties(self.template, self.at[self.template.key("Properties")])

    @cached_property
    def manifest_name(self) -> str:
        """Its name in a manifest. Any parameter that the name depends on becomes required."""
        at = self.properties[self.name_property] if self.name_property else self.at
        template = self.template
        name = template.require_known(template.attempt(at, lambda: at.with_value(self.name)))
        if (given := self._given_name) not in {"", name.text}:
            at.warn(f"{quote(given)} has characters that a name cannot. It is {name.text} here")
        return name.text

    @property
    def _given_name(self) -> str:
        return (
            self.template.resolve_optional(self.properties[self.name_property]).text
            if self.name_property
            else ""
        )

    def exists(self) -> bool:
        """Whether its Condition is true. A skipped resource's condition need not be known."""
        evaluated = self.template.holds(self.at[self.template.key("Condition")])
        if evaluated.at.text == "false":
            return False
        return bool(self.why_skipped) or self.template.require_known(evaluated).text == "true"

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
        """Add a manifest that this resource translates to."""
        policy = self.template.resolve(self.at[self.template.key("DeletionPolicy")])
        retained = policy.text.lower() in _RETAINING
        fields: Fields = {"spec": spec, **body} if spec else body
        if not name and (given := self._given_name) not in {"", self.manifest_name}:
            fields["metadata"] = {"annotations": {AWS_NAME: given}, **fields.get("metadata", {})}
        self.stack.add(kind, name or self.manifest_name, self.at, fields, retained=retained)
