"""An alarm's actions, as the lists of ARNs that CloudWatch has.

Only a group's policy has an ARN. So a webhook, or a Deployment's policy, is not shown, and stays
when the alarm is put again. Any other ARN is kept and given back, and nothing is sent to it.
"""

from typing import Annotated

from msgspec import Meta, field

from tidelog.services.gateway.aws.account import GROUP, Account
from tidelog.services.gateway.aws.documents import kept
from tidelog.services.gateway.aws.errors import Invalid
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


_LISTS = list(
    zip(
        Actions.__struct_fields__,
        Actions.__struct_encode_fields__,
        ("alarmActions", "okActions", "insufficientDataActions"),
        strict=True,
    )
)
"""What each is called in the code, by AWS, and in a manifest."""


def translated(account: Account, given: Actions, old: BaseAlarm | None) -> tuple[Data, Data]:
    """The fields of a manifest, and the ARNs that are only kept."""
    fields, unused = {}, {}
    for attribute, parameter, name in _LISTS:
        listed = getattr(given, attribute)
        if others := [arn for arn in listed if not arns.policy_in(arn)]:
            unused[parameter] = list(map(_foreign, others))
        actions = [
            Action(local_name(policy), Target(GROUP, local_name(group)))
            for group, policy in filter(None, map(arns.policy_in, listed))
        ]
        if old:
            actions += (a for a in getattr(old.spec, attribute) if not _arn(account, old, a))
        fields[name] = write(tuple(actions))
    return fields, unused


def _foreign(arn: str) -> str:
    if not arn.startswith("arn:") or ":autoscaling:" in arn:
        raise Invalid(f"The action {quote(arn)} is not an ARN such as PutScalingPolicy gives.")
    return arn


def described_actions(account: Account, alarm: BaseAlarm) -> dict[str, list[str]]:
    unused = kept(alarm.annotations, AWS_UNUSED, Actions)
    return {
        parameter: [
            *filter(None, (_arn(account, alarm, each) for each in getattr(alarm.spec, attribute))),
            *getattr(unused, attribute),
        ]
        for attribute, parameter, _ in _LISTS
    }


def _arn(account: Account, alarm: BaseAlarm, action: Action) -> str | None:
    policies: list[Policy] = account.world.policies_for(alarm, action)
    target = policies[0].spec.target if len(policies) == 1 else action.target
    if not target or target.kind != GROUP:
        return None
    return arns.of_policy(
        account.name_of(GROUP, target.name), account.name_of(POLICY, action.policy)
    )
