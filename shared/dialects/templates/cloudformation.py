"""A CloudFormation template, in JSON or YAML."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

from tidelog.shared.dialects.aws import TYPES
from tidelog.shared.dialects.templates.evaluation import Data
from tidelog.shared.dialects.templates.functions import FUNCTIONS
from tidelog.shared.dialects.templates.loops import expand_loops
from tidelog.shared.dialects.templates.parameters import read_parameter
from tidelog.shared.dialects.templates.resource import Resource
from tidelog.shared.dialects.templates.stack import Stack
from tidelog.shared.dialects.templates.template import MAX_RESOURCES, Template, not_found
from tidelog.shared.manifests.diagnostics import Place, TooManyErrors, suggest
from tidelog.shared.manifests.values import AlreadyReported, any_text, entries, items, read, text
from tidelog.shared.model.common import arns

_RESOURCE_KEYS = (
    *("Type", "Properties", "Condition", "DependsOn", "DeletionPolicy", "UpdateReplacePolicy"),
    *("Metadata", "CreationPolicy", "UpdatePolicy", "Description", "Version"),
)
_IGNORED_SECTIONS = {
    "Rules": "only each parameter's own constraints are checked",
    "Hooks": "they run in AWS",
    "Globals": "they are for serverless resources",
}


class CloudFormation(Template):
    functions = FUNCTIONS
    types: ClassVar[Mapping[str, type[Resource]]] = TYPES
    format: ClassVar[str] = "CloudFormation"
    sections: ClassVar[tuple[str, ...]] = (
        *("AWSTemplateFormatVersion", "Description", "Metadata", "Transform"),
        *("Parameters", "Mappings", "Conditions", "Resources", "Outputs"),
    )

    def translate(self) -> None:
        at, stack = self.at, self.stack
        stack.format, stack.description = self.format, at["Description"].text.strip()
        self.load(stack.given)
        self.record_parameters()
        self.translate_resources()
        if len(stack.skipped) == len(self.resources):
            at["Resources"].warn("Tidelog supports none of them, so the stack is empty")
        for name, output in expand_loops(self, at["Outputs"]).items():
            self.record_output(name, output, output["Export"]["Name"])

    def load(self, given: Mapping[str, str]) -> None:
        """Load parameters, conditions and resources. Only Fn::ForEach's lists are evaluated yet."""
        at, errors = self.at, len(self.at.report.errors)
        self._check_sections()
        for name, place in self.section(at["Parameters"]).items():
            with suppress(AlreadyReported):
                self.parameters[name] = read_parameter(place, given.get(name), self.budget)
        self.conditions = expand_loops(self, at["Conditions"])
        for name, place in expand_loops(self, at["Resources"]).items():
            with suppress(AlreadyReported):
                self.declare(name, place)
                if place["Type"].text in self.types:
                    self._check_resource(place)
        if len(at.report.errors) > errors:
            raise AlreadyReported

    def declare(self, name: str, at: Place) -> None:
        """Add a resource, without evaluating any of it."""
        if len(self.resources) == MAX_RESOURCES:
            at.error(f"is past the limit of {MAX_RESOURCES:,} resources. Split the template")
            raise TooManyErrors
        read(at, entries)
        if not (kind := at[self.key("Type")]).given:
            kind.error("is required. Add it")
            raise AlreadyReported
        type_name = read(kind, text)
        self.resources[name] = self.types.get(type_name, Resource)(self, name, type_name, at)

    def call_in(self, at: Place) -> tuple[str, Place] | None:
        if tag := at.node.tag:
            short = tag.removeprefix("!")
            name = short if short in self.functions else f"Fn::{short}"
            argument = replace(at, node=replace(at.node, tag=None))
        elif isinstance(keys := at.node.value, dict) and len(keys) == 1 and not at.node.quoted:
            (name,) = keys
            argument = at[name]
            if name not in self.functions and not name.startswith("Fn::"):
                return None
        else:
            return None
        if name not in self.functions:
            raise not_found("function", name, list(self.functions))
        return name, argument

    def ref(self, name: str) -> Data:
        if name in self.parameters:
            return self.parameter(name)
        if name in (pseudo := self._pseudo_parameters):
            return pseudo[name]
        if name not in self.resources:
            raise not_found(
                "parameter or resource", name, [*pseudo, *self.resources, *self.parameters]
            )
        return self.resources[name].ref()

    @cached_property
    def _pseudo_parameters(self) -> dict[str, Data]:
        name, given = self.stack.name, self.stack.given
        region = given.get("AWS::Region", arns.REGION)
        account = given.get("AWS::AccountId", arns.ACCOUNT)
        start = f"arn:{arns.PARTITION}:cloudformation:{region}:{account}"
        return {
            "AWS::AccountId": account,
            "AWS::NotificationARNs": [],
            "AWS::NoValue": None,
            "AWS::Partition": arns.PARTITION,
            "AWS::Region": region,
            "AWS::StackId": f"{start}:stack/{name}/{arns.uuid_of('stack', name)}",
            "AWS::StackName": name,
            "AWS::URLSuffix": "amazonaws.com",
        }

    def _check_sections(self) -> None:
        self.stack.accepts |= {"AWS::Region", "AWS::AccountId"}
        for name, at in self.section(self.at).items():
            if name in _IGNORED_SECTIONS:
                at.warn(f"is ignored: {_IGNORED_SECTIONS[name]}")
            elif name not in self.sections:
                hint = suggest(name, self.sections, "Check its indentation, or remove it")
                at.error(f"unknown section. {hint}")
        macros = self.at["Transform"]
        for at in items(macros) if isinstance(macros.node.value, list) else [macros]:
            if at.given and at.text != "AWS::LanguageExtensions":
                at.warn("is ignored: only AWS can run a macro. The template is read as it stands")
        if not self.at["Resources"].node.value:
            self.at["Resources"].error("is required. Add a resource")

    def _check_resource(self, at: Place) -> None:
        for name, place in self.section(at).items():
            if name not in _RESOURCE_KEYS:
                hint = suggest(name, _RESOURCE_KEYS, "Move it under Properties, or remove it")
                place.error(f"unknown field. {hint}")


def translate(stack: Stack) -> None:
    CloudFormation(stack, stack.at).translate()


def is_parameter_file(at: Place) -> bool:
    """Whether it is a file for `aws cloudformation create-stack --parameters file://...`."""
    return isinstance(at.node.value, list) and at[0]["ParameterKey"].given


def read_parameter_file(at: Place) -> dict[str, str]:
    return {
        read(each["ParameterKey"], any_text): read(each["ParameterValue"], any_text)
        for each in read(at, items)
    }
