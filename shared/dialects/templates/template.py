"""What CloudFormation and Heat templates share: parameters, conditions, resources and outputs."""

import json
import re
from functools import cached_property
from typing import ClassVar, NamedTuple, Protocol

from tidelog.shared.dialects.templates.evaluation import Caveat, Data, Evaluated, Evaluator, to_data
from tidelog.shared.dialects.templates.stack import Fields, Stack
from tidelog.shared.manifests.diagnostics import Place, nearest, quote
from tidelog.shared.manifests.syntax import Node
from tidelog.shared.manifests.values import BOOLEANS, AlreadyReported, entries, items, read
from tidelog.shared.model.common import arns
from tidelog.shared.model.config.stack import MASK, Output

MAX_RESOURCES = 1000


class Parameter(NamedTuple):
    at: Place
    value: Data
    """None if it was not given, and has no default."""
    secret: bool = False
    placeholder: bool = False
    """The value is only a key in an external store, not the real value."""


class DeclaredResource(Protocol):
    """What a template needs of each of its resources. `resource.Resource` implements it."""

    name_property: ClassVar[str]
    type: str

    @property
    def name(self) -> str: ...

    @property
    def why_skipped(self) -> str: ...

    def ref(self) -> Data: ...

    def attribute(self, name: str) -> Data: ...

    def translate_or_skip(self) -> None: ...


class Template(Evaluator):
    """Each format's subclass defines its functions, and loads the three tables below."""

    def __init__(self, stack: Stack, at: Place) -> None:
        super().__init__(stack.budget)
        self.stack, self.at = stack, at
        self.parameters: dict[str, Parameter] = {}
        self.conditions: dict[str, Place] = {}
        self.resources: dict[str, DeclaredResource] = {}

    def key(self, word: str) -> str:
        """How this format spells a key, such as DependsOn."""
        return word

    def section(self, at: Place) -> dict[str, Place]:
        """The entries of an optional map. A duplicate key gets a warning."""
        places = {key: at[key] for key in read(at, entries)} if at.given else {}
        for place in places.values():
            if first := place.node.repeats:
                place.warn(f"is also given on line {first}, which is ignored. Remove one")
                place.node.repeats = None
        return places

    def translate_resources(self) -> None:
        for resource in self.resources.values():
            with self.stack.one_resource():
                resource.translate_or_skip()

    def record_parameters(self) -> None:
        self.stack.accepts |= self.parameters.keys()
        for name, parameter in self.parameters.items():
            if parameter.value is not None:
                self.stack.parameters[name] = (
                    MASK if parameter.secret else display_text(parameter.value)
                )

    def record_output(self, name: str, at: Place, export: Place | None = None) -> None:
        """Record an output. If it lacks a parameter, it gets a message instead of a value."""
        report = at.report
        errors = len(report.errors)
        try:
            read(at, entries)
            if self.holds(at[self.key("Condition")]).at.text == "false":
                return
            evaluated = self.evaluate(at[self.key("Value")])
            value, message = None, ""
            if names := evaluated.names("missing"):
                message = f"there is no value for {', '.join(names)}"
            elif names := evaluated.names("placeholder"):
                message = f"it comes from {', '.join(names)}, which Tidelog does not have"
            else:
                value = (
                    MASK if evaluated.names("secret") else display_text(to_data(evaluated.at.node))
                )
            description = self.resolve_optional(at[self.key("Description")]).text
            exported = (
                self.resolve_optional(export).text if export and not evaluated.caveats else ""
            )
            self.stack.outputs[name] = Output(value, description, exported, message)
        except AlreadyReported:
            # No resource depends on an output, so its errors are downgraded to warnings.
            report.warnings += report.errors[errors:]
            del report.errors[errors:]
            self.stack.outputs[name] = Output(message="it cannot be worked out")

    # Used by intrinsic functions.

    def ref(self, name: str) -> Data:
        """The value of `Ref`, for a parameter or a resource."""
        raise NotImplementedError

    def parameter(self, name: str) -> Data:
        parameter = self.parameters[name]
        if parameter.value is None:
            self.note(Caveat("missing", name, parameter.at))
        if parameter.secret and parameter.value:
            self.note(Caveat("secret", name, parameter.at))
        if parameter.placeholder:
            self.note(Caveat("placeholder", name, parameter.at))
        return parameter.value

    def resource(self, name: str) -> DeclaredResource:
        if name not in self.resources:
            raise not_found("parameter or resource", name, [*self.resources, *self.parameters])
        return self.resources[name]

    def condition(self, name: str) -> bool:
        if name not in self.conditions:
            raise not_found("condition", name, list(self.conditions))
        # A condition on a secret, such as whether it is empty, is not itself secret.
        what, at = f"the condition {quote(name)}", self.conditions[name]
        return self.memoize(what, lambda: self.truth(at), keep_secret=False)

    def truth(self, at: Place) -> bool:
        """Evaluate a condition's name, a condition function or a boolean."""
        if not at.node.tag and at.text and at.text.lower() not in BOOLEANS:
            return self.condition(at.text)
        if not at.node.tag and at.text in self.conditions:
            return self.condition(at.text)
        value = self.value(at)
        if not isinstance(value, str) or value.lower() not in BOOLEANS:
            raise ValueError("is neither true nor false. Write a condition")
        return BOOLEANS[value.lower()]

    # Used by resources.

    def by_name(self, name: str) -> DeclaredResource | None:
        """Find a resource by its generated name. Types with a name property are not searched."""
        return self._generated_names.get(name)

    @cached_property
    def _generated_names(self) -> dict[str, DeclaredResource]:
        return {each.name: each for each in self.resources.values() if not each.name_property}

    def holds(self, at: Place) -> Evaluated:
        """Evaluate a condition to "true" or "false". An absent condition is true."""
        return self.attempt(at, lambda: at.with_value(str(not at.given or self.truth(at)).lower()))

    def resolve(self, at: Place) -> Place:
        """Evaluate a value that a manifest needs. A missing parameter fails the apply."""
        return self.require_known(self.evaluate(at))

    def resolve_optional(self, at: Place) -> Place:
        """Evaluate an optional value. The result is empty if it is unknown or secret."""
        evaluated = self.evaluate(at)
        return evaluated.at if not evaluated.caveats else at.with_value(None)

    def expand_optional(self, at: Place) -> Evaluated:
        """Evaluate an optional map or list, but not its items."""
        return self.attempt(at, lambda: self.follow(at))

    def expand(self, at: Place) -> Place:
        """Evaluate a required map or list, but not its items."""
        return self.require_known(self.expand_optional(at))

    def items(self, at: Place) -> list[Place]:
        """The items of a list, unevaluated."""
        at = self.expand(at)
        return read(at, items) if at.given else []

    def require_known(self, evaluated: Evaluated, *, may_be_secret: bool = False) -> Place:
        self.stack.require(evaluated)
        at = evaluated.at
        if (names := evaluated.names("secret")) and not may_be_secret:
            at.error(
                f"would put the secret value of {', '.join(names)} into the log permanently. "
                "Use a parameter that is not marked as secret"
            )
            raise AlreadyReported
        if names := evaluated.names("placeholder", "live"):
            at.warn(
                f"has a placeholder for {', '.join(names)}, whose value Tidelog does not know. "
                f"To give one, add -p {names[0]}=VALUE"
            )
        return at

    def refers_to_translated_resource(self, node: Node) -> bool:
        """Whether any branch of an unevaluated value names a resource that is not skipped."""
        self.budget.spend(0)
        value = node.value
        if isinstance(value, list | dict):
            parts = value.values() if isinstance(value, dict) else value
            return any(map(self.refers_to_translated_resource, parts))
        words = (value or "", *re.split(r"[${}.]", value or ""))
        return any(not self.resources[word].why_skipped for word in words if word in self.resources)

    def action(self, at: Place) -> Fields | None:
        """Translate an alarm's action. If Tidelog cannot do it, warn and return None."""
        evaluated = self.evaluate(at)
        if not evaluated.caveats and (policy := arns.policy_in(evaluated.at.text)):
            target = {"kind": "AutoScalingGroup", "name": arns.local_name(policy.group)}
            return {"policy": arns.local_name(policy.policy), "target": target}
        if names := evaluated.names("missing"):
            at.warn(f"is ignored, as there is no value for {', '.join(names)}")
        elif evaluated.at.text:
            at.warn("is ignored: it is not a scaling policy that Tidelog has")
        return None


def display_text(data: Data) -> str:
    if isinstance(data, list) and all(isinstance(item, str) for item in data):
        return ",".join(map(str, data))
    return json.dumps(data) if isinstance(data, list | dict) else data or ""


def not_found(what: str, name: str, names: list[str]) -> ValueError:
    near = nearest(name, names)
    hint = f"Did you mean {quote(near)}?" if near else "Add it, or correct the name"
    return ValueError(f"there is no {what} {quote(name)}. {hint}")
