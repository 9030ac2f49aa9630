"""Heat's dialect of CloudFormation, and how to tell it from AWS's."""

from collections.abc import Mapping

from tidelog.shared.dialects.heat.environment import Environment
from tidelog.shared.dialects.heat.functions import IN_BOTH_DIALECTS
from tidelog.shared.dialects.heat.hot import Hot
from tidelog.shared.dialects.heat.template import Heat, NestingContext
from tidelog.shared.dialects.heat.types import TYPES
from tidelog.shared.dialects.templates.attachments import is_template_file
from tidelog.shared.dialects.templates.cloudformation import CloudFormation
from tidelog.shared.dialects.templates.evaluation import Data
from tidelog.shared.dialects.templates.stack import Stack
from tidelog.shared.dialects.templates.template import Parameter, display_text
from tidelog.shared.manifests.syntax import Node

_HEAT_ONLY_KEYS = {"HeatTemplateFormatVersion", "Fn::Replace", "Fn::MemberListToMap"}


class HeatCloudFormation(Heat, CloudFormation):
    functions = {**CloudFormation.functions, **IN_BOTH_DIALECTS}
    types = TYPES
    format = "Heat"
    sections = (*CloudFormation.sections, "HeatTemplateFormatVersion")

    def load(self, given: Mapping[str, str]) -> None:
        found = (
            (name, self.from_environment(name)) for name in self.section(self.at["Parameters"])
        )
        settled = {name: display_text(value) for name, value in found if value is not None}
        CloudFormation.load(self, {**settled, **given})
        for name, parameter in self.parameters.items():
            if parameter.value is None and name in self.stack.given:
                self.parameters[name] = parameter._replace(value=self.stack.given[name])
        self.mark_secret_parameters()

    def as_declared(self, value: Data, parameter: Parameter) -> Data:
        is_list = parameter.at["Type"].text == "CommaDelimitedList"
        return [*value.split(",")] if is_list and isinstance(value, str) else value


_DIALECTS: dict[str, type[Hot | HeatCloudFormation]] = {
    "heat_template_version": Hot,
    "Resources": HeatCloudFormation,
}


def translate(stack: Stack, environment: Environment) -> None:
    keys = stack.at.node.value
    is_hot = isinstance(keys, dict) and "heat_template_version" in keys
    dialect = Hot if is_hot else HeatCloudFormation
    dialect(stack, stack.at, NestingContext(environment, _DIALECTS)).translate()


def uses_heat_features(node: Node) -> bool:
    """Whether a CloudFormation template uses anything that only Heat accepts."""
    if isinstance(node.value, list):
        return any(map(uses_heat_features, node.value))
    if not isinstance(node.value, dict):
        word = node.value or ""
        return word in {"AlarmUrl", "system/linux"} or word.endswith(".AlarmUrl")
    kind = node.value["Type"].value if "Type" in node.value else None
    if isinstance(kind, str) and (kind.startswith("OS::") or is_template_file(kind)):
        return True
    return bool(_HEAT_ONLY_KEYS & node.value.keys()) or any(
        map(uses_heat_features, node.value.values())
    )
