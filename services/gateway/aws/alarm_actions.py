"""Converts between an alarm's actions and CloudWatch's lists of ARNs.

Only an Auto Scaling group's policy has an ARN. Webhooks and Deployments' policies are not listed,
and survive a PutMetricAlarm. Other ARNs, such as SNS topics, are stored and returned but never
notified.
"""

from typing import Annotated

from msgspec import Meta, field

from tidelog.services.gateway.aws.account import GROUP, Account
from tidelog.services.gateway.aws.documents import read_json_annotation
from tidelog.services.gateway.aws.errors import ValidationError
from tidelog.services.gateway.aws.metrics import QueryName
from tidelog.services.gateway.aws.parameters import NameOrArn, Parameters
from tidelog.services.gateway.aws.policies import KIND as POLICY
from tidelog.services.gateway.aws.protocols import Data
from tidelog.shared.manifests.diagnostics import quote
from tidelog.shared.manifests.struct_reader import write
from tidelog.shared.model.alarms.alarm import Action, BaseAlarm
from tidelog.shared.model.base import Target
from tidelog.shared.model.common import arns
from tidelog.shared.model.common.arns import AWS_UNUSED, local_name
from tidelog.shared.model.scaling.policy import Policy

_Arns = Annotated[tuple[NameOrArn, ...], Meta(max_length=5)]


class Actions(Parameters, kw_only=True):
    alarm_actions: _Arns = ()
    ok_actions: _Arns = field(default=(), name="OKActions")
    insufficient_data_actions: _Arns = ()


class Unused(Actions, kw_only=True):
    """What an alarm's annotation keeps: actions that never run, and the name of its query."""

    query: QueryName | None = None


_LISTS = list(
    zip(
        Actions.__struct_fields__,
        Actions.__struct_encode_fields__,
        ("alarmActions", "okActions", "insufficientDataActions"),
        strict=True,
    )
)
"""Each list's name in the code, in the AWS API, and in a manifest."""


def parse_actions(account: Account, given: Actions, old: BaseAlarm | None) -> tuple[Data, Data]:
    """Return the manifest's fields, and the ARNs that are stored but not used."""
    fields, unused = {}, {}
    for attribute, parameter, name in _LISTS:
        listed = getattr(given, attribute)
        if others := [arn for arn in listed if not arns.policy_in(arn)]:
            unused[parameter] = list(map(_check_external_arn, others))
        policies = [found for arn in listed if (found := arns.policy_in(arn))]
        actions = [
            Action(local_name(policy), Target(GROUP, local_name(group)))
            for group, policy in policies
        ]
        if old:
            actions += (a for a in getattr(old.spec, attribute) if not _arn(account, old, a))
        fields[name] = write(tuple(actions))
    return fields, unused


def _check_external_arn(arn: str) -> str:
    if not arn.startswith("arn:") or ":autoscaling:" in arn:
        raise ValidationError(
            f"The action {quote(arn)} is not an ARN such as PutScalingPolicy gives."
        )
    return arn


def describe_actions(account: Account, alarm: BaseAlarm) -> dict[str, list[str]]:
    unused = read_json_annotation(alarm.annotations, AWS_UNUSED, Unused)
    described = {}
    for attribute, parameter, _ in _LISTS:
        actions = getattr(alarm.spec, attribute)
        own = [arn for action in actions if (arn := _arn(account, alarm, action))]
        described[parameter] = [*own, *getattr(unused, attribute)]
    return described


def _arn(account: Account, alarm: BaseAlarm, action: Action) -> str | None:
    policies: list[Policy] = account.world.policies_for(alarm, action)
    target = policies[0].spec.target if len(policies) == 1 else action.target
    if not target or target.kind != GROUP:
        return None
    return arns.of_policy(
        account.name_of(GROUP, target.name), account.name_of(POLICY, action.policy), account.region
    )
