"""What every format has: parameters, conditions, resources and outputs."""

import json
import re
from functools import cached_property
from typing import ClassVar, NamedTuple, Protocol

from tidelog.shared.dialects.evaluation import Data, Evaluator, Gap, Outcome, plain
from tidelog.shared.dialects.stack import Fields, Stack
from tidelog.shared.manifests.diagnostics import Place, nearest, quote
from tidelog.shared.manifests.syntax import Node
from tidelog.shared.manifests.values import BOOLEANS, Reported, entries, items, read
from tidelog.shared.model.common import arns
from tidelog.shared.model.config.stack import MASK, Output

MOST_RESOURCES = 1000


class Parameter(NamedTuple):
    at: Place
    value: Data
    """None if it was not given, and has no default."""
    secret: bool = False
    stand_in: bool = False
    """The value only says where the real one is kept."""


class DeclaredResource(Protocol):
    """What a template needs of each of its resources. `resource.Resource` implements it."""

    named_by: ClassVar[str]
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
        """The entries of a map that may be left out."""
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
                self.stack.parameters[name] = MASK if parameter.secret else shown(parameter.value)

    def record_output(self, name: str, at: Place, export: Place | None = None) -> None:
        """An output never makes a parameter needed. It goes without a value, and says why."""
        report = at.report
        errors = len(report.errors)
        try:
            read(at, entries)
            if self.holds(at[self.key("Condition")]).at.text == "false":
                return
            outcome = self.evaluate(at[self.key("Value")])
            value, message = None, ""
            if names := outcome.names("missing"):
                message = f"there is no value for {', '.join(names)}"
            elif names := outcome.names("stand-in"):
                message = f"it comes from {', '.join(names)}, which Tidelog does not have"
            else:
                value = MASK if outcome.names("secret") else shown(plain(outcome.at.node))
            description = self.wish(at[self.key("Description")]).text
            exported = self.wish(export).text if export and not outcome.gaps else ""
            self.stack.outputs[name] = Output(value, description, exported, message)
        except Reported:
            # Nothing that runs depends on it, so a fault here is no reason to refuse the rest.
            report.warnings += report.errors[errors:]
            del report.errors[errors:]
            self.stack.outputs[name] = Output(message="it cannot be worked out")

    # For functions.

    def ref(self, name: str) -> Data:
        """The value of `Ref`, for a parameter or a resource."""
        raise NotImplementedError

    def parameter(self, name: str) -> Data:
        parameter = self.parameters[name]
        if parameter.value is None:
            self.note(Gap("missing", name, parameter.at))
        if parameter.secret and parameter.value:
            self.note(Gap("secret", name, parameter.at))
        if parameter.stand_in:
            self.note(Gap("stand-in", name, parameter.at))
        return parameter.value

    def resource(self, name: str) -> DeclaredResource:
        if name not in self.resources:
            raise absent("parameter or resource", name, [*self.resources, *self.parameters])
        return self.resources[name]

    def condition(self, name: str) -> bool:
        if name not in self.conditions:
            raise absent("condition", name, list(self.conditions))
        # Whether a secret is empty, say, is no secret.
        what, at = f"the condition {quote(name)}", self.conditions[name]
        return self.once(what, lambda: self.truth(at), keep_secret=False)

    def truth(self, at: Place) -> bool:
        """A condition's name, a call of a function that tests something, or a boolean."""
        if not at.node.tag and at.text and at.text.lower() not in BOOLEANS:
            return self.condition(at.text)
        if not at.node.tag and at.text in self.conditions:
            return self.condition(at.text)
        value = self.value(at)
        if not isinstance(value, str) or value.lower() not in BOOLEANS:
            raise ValueError("is neither true nor false. Write a condition")
        return BOOLEANS[value.lower()]

    # For resources.

    def by_name(self, name: str) -> DeclaredResource | None:
        """Of the resources whose name no property can give."""
        return self._generated_names.get(name)

    @cached_property
    def _generated_names(self) -> dict[str, DeclaredResource]:
        return {each.name: each for each in self.resources.values() if not each.named_by}

    def holds(self, at: Place) -> Outcome:
        """A condition, as "true" or "false". One that is not given holds."""
        return self.attempt(at, lambda: at.saying(str(not at.given or self.truth(at)).lower()))

    def need(self, at: Place) -> Place:
        """A value that what runs depends on. If it is missing, the apply is refused."""
        return self.insist(self.evaluate(at))

    def wish(self, at: Place) -> Place:
        """A value that can be done without. It is empty unless it is known, and may be shown."""
        outcome = self.evaluate(at)
        return outcome.at if not outcome.gaps else at.saying(None)

    def peek(self, at: Place) -> Outcome:
        """A map or a list that can be done without. Its parts may still be functions."""
        return self.attempt(at, lambda: self.follow(at))

    def open(self, at: Place) -> Place:
        """A map or a list of which only some parts will be needed."""
        return self.insist(self.peek(at))

    def items(self, at: Place) -> list[Place]:
        """The items of a list, unevaluated."""
        at = self.open(at)
        return read(at, items) if at.given else []

    def insist(self, outcome: Outcome, *, may_be_secret: bool = False) -> Place:
        self.stack.require(outcome)
        at = outcome.at
        if (names := outcome.names("secret")) and not may_be_secret:
            at.error(
                f"would put the secret value of {', '.join(names)} into the log, for ever. "
                "Use a parameter that is not marked as secret"
            )
            raise Reported
        if names := outcome.names("stand-in", "live"):
            at.warn(
                f"has a placeholder for {', '.join(names)}, whose value Tidelog does not know. "
                f"To give one, add -p {names[0]}=VALUE"
            )
        return at

    def mentions_what_runs(self, node: Node) -> bool:
        """Whether any branch of an unevaluated value names a resource that is not skipped."""
        self.budget.spend(0)
        value = node.value
        if isinstance(value, list | dict):
            parts = value.values() if isinstance(value, dict) else value
            return any(map(self.mentions_what_runs, parts))
        words = (value or "", *re.split(r"[${}.]", value or ""))
        return any(not self.resources[word].why_skipped for word in words if word in self.resources)

    def action(self, at: Place) -> Fields | None:
        """What an alarm does. None, with a warning, if it is nothing that Tidelog can do."""
        outcome = self.evaluate(at)
        if policy := not outcome.gaps and arns.policy_in(outcome.at.text):
            target = {"kind": "AutoScalingGroup", "name": arns.local_name(policy.group)}
            return {"policy": arns.local_name(policy.policy), "target": target}
        if names := outcome.names("missing"):
            at.warn(f"is ignored, as there is no value for {', '.join(names)}")
        elif outcome.at.text:
            at.warn("is ignored: it is not a scaling policy that Tidelog has")
        return None


def shown(data: Data) -> str:
    if isinstance(data, list) and all(isinstance(item, str) for item in data):
        return ",".join(map(str, data))
    return json.dumps(data) if isinstance(data, list | dict) else data or ""


def absent(what: str, name: str, names: list[str]) -> ValueError:
    near = nearest(name, names)
    hint = f"Did you mean {quote(near)}?" if near else "Add it, or correct the name"
    return ValueError(f"there is no {what} {quote(name)}. {hint}")
