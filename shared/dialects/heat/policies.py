"""OS::Heat::ScalingPolicy, and Heat's version of AWS::AutoScaling::ScalingPolicy."""

from tidelog.shared.dialects.aws import scaling as aws_scaling
from tidelog.shared.dialects.aws.groups import with_local_name
from tidelog.shared.dialects.heat.resource import HeatResource
from tidelog.shared.dialects.templates.evaluation import Data
from tidelog.shared.dialects.templates.stack import Fields
from tidelog.shared.manifests.values import choice, read

_ADJUSTMENTS = {
    "change_in_capacity": "ChangeInCapacity",
    "exact_capacity": "ExactCapacity",
    "percent_change_in_capacity": "PercentChangeInCapacity",
}


class Policy(HeatResource):
    has_secrets = True
    group_property = ""

    def own_attribute(self, name: str) -> Data:
        if name not in {"alarm_url", "signal_url", "AlarmUrl"}:
            return super().own_attribute(name)
        return self.live(name, "ScalingPolicy")


class ScalingPolicy(Policy):
    group_property = "auto_scaling_group_id"

    def own_ref(self) -> Data:
        return self.own_attribute("alarm_url")

    def skip_reason(self) -> str:
        names = self.template.evaluate(self.properties[self.group_property]).names("placeholder")
        return f"its group, {names[0]!r}, is skipped" if names else super().skip_reason()

    def translate(self) -> None:
        given = self.properties
        how, step = given.resolve("adjustment_type"), given.resolve("min_adjustment_step")
        spec = {
            "target": {
                "kind": "AutoScalingGroup",
                "name": with_local_name(given.resolve(self.group_property)),
            },
            "scalingAdjustment": given.resolve("scaling_adjustment"),
            "cooldown": given.resolve("cooldown"),
            "minAdjustmentMagnitude": None if step.text == "0" else step,
            "zeroShrinks": step.given,
        }
        # The first versions took AWS's spellings.
        word = read(how, choice(*_ADJUSTMENTS, *_ADJUSTMENTS.values()))
        self.add(
            "ScalingPolicy", spec | {"adjustmentType": how.with_value(_ADJUSTMENTS.get(word, word))}
        )
        given.report_unused()


class AwsPolicy(aws_scaling.ScalingPolicy, Policy):
    group_property = "AutoScalingGroupName"

    def own_attribute(self, name: str) -> Data:
        return super().own_attribute(name) or Policy.own_attribute(self, name)

    def spec(self) -> Fields:
        return super().spec() | {"zeroShrinks": "MinAdjustmentStep" in self.properties}
