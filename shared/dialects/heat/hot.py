"""A Heat Orchestration Template."""

import re
from collections.abc import Mapping
from contextlib import suppress

from tidelog.shared.dialects.heat.functions import CONDITIONS, FUNCTIONS
from tidelog.shared.dialects.heat.parameters import as_declared, check_constraints
from tidelog.shared.dialects.heat.template import Heat
from tidelog.shared.dialects.heat.types import TYPES
from tidelog.shared.dialects.templates.evaluation import Data, to_data
from tidelog.shared.dialects.templates.template import Parameter
from tidelog.shared.manifests.diagnostics import Place, suggest
from tidelog.shared.manifests.values import BOOLEANS, AlreadyReported, entries, read
from tidelog.shared.model.common import arns

_SECTIONS = (
    *("heat_template_version", "description", "parameter_groups"),
    *("parameters", "conditions", "resources", "outputs"),
)
_RESOURCE_KEYS = (
    *("type", "properties", "condition", "depends_on", "deletion_policy"),
    *("metadata", "update_policy", "external_id", "description"),
)


class Hot(Heat):
    functions = FUNCTIONS
    types = TYPES

    def key(self, word: str) -> str:
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", word).lower()

    def translate(self) -> None:
        at, stack = self.at, self.stack
        stack.format, stack.description = "Heat", at["description"].text.strip()
        self.load(stack.given)
        self.record_parameters()
        self.translate_resources()
        if not (stack.manifests or stack.missing):
            at["resources"].warn("Tidelog supports none of them, so the stack is empty")
        for name, output in self.section(at["outputs"]).items():
            self.record_output(name, output)

    def load(self, given: Mapping[str, str]) -> None:
        at, errors = self.at, len(self.at.report.errors)
        self._check_keys(at, _SECTIONS, "section")
        for name, place in self.section(at["parameters"]).items():
            with suppress(AlreadyReported):
                word = given.get(name)
                self.parameters[name] = read(place, lambda at: self._declared(name, at, word))  # noqa: B023
        self.mark_secret_parameters()
        self.conditions = self.section(at["conditions"])
        for name, place in self.section(at["resources"]).items():
            with suppress(AlreadyReported):
                self.declare(name, place)
                if self.resources[name].type in self.types:
                    self._check_keys(place, _RESOURCE_KEYS, "field")
        if len(at.report.errors) > errors:
            raise AlreadyReported

    def _declared(self, name: str, at: Place, given: str | None) -> Parameter:
        entries(at)
        secret, settings = BOOLEANS.get(at["hidden"].text.lower(), False), self.stack.settings
        if (value := self.from_environment(name) if given is None else given) is not None:
            value = as_declared(value, at, settings)
            check_constraints(value, at, self.budget)
            return Parameter(at, value, secret)
        # A default of the wrong type means that the parameter is required.
        with suppress(ValueError):
            value = as_declared(to_data(at["default"].node), at, settings)
        if value is None and self.parent:
            value = as_declared(self.stack.given.get(name), at, settings)
        return Parameter(at, value, secret)

    def _check_keys(self, at: Place, known: tuple[str, ...], what: str) -> None:
        for name, place in self.section(at).items():
            if name not in known:
                hint = suggest(name, known, "Check its indentation, or remove it")
                place.error(f"unknown {what}. {hint}")

    def as_declared(self, value: Data, parameter: Parameter) -> Data:
        with suppress(ValueError):  # A placeholder has no type.
            return as_declared(value, parameter.at, self.stack.settings)
        return value

    def parameter(self, name: str) -> Data:
        match name:
            case "OS::stack_id" | "AWS::StackId":
                return self.stack_id
            case "OS::stack_name" | "AWS::StackName":
                return f"{self.stack.name}-{self.parent.id}" if self.parent else self.stack.name
            case "OS::project_id":
                return arns.ACCOUNT
            case "AWS::Region":
                return arns.REGION
        return super().parameter(name)

    def ref(self, name: str) -> Data:
        return self.resources[name].ref() if name in self.resources else self.parameter(name)

    def truth(self, at: Place) -> bool:
        keys = at.node.value
        match list(keys) if isinstance(keys, dict) else None:
            case ["not"]:
                return not self.truth(at["not"])
            case [name] if name in CONDITIONS:
                return CONDITIONS[name](self, at[name]) == "true"
        return super().truth(at)
