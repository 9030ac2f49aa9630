"""The scaling policies of Auto Scaling groups."""

from functools import partial
from math import ceil
from typing import get_args

from msgspec.structs import replace

from tidelog.services.gateway.aws.account import GROUP, Account, error_message
from tidelog.services.gateway.aws.documents import (
    as_document,
    as_fields,
    aws_name,
    build_document,
    read_json_annotation,
    with_json_annotation,
)
from tidelog.services.gateway.aws.errors import ValidationError
from tidelog.services.gateway.aws.groups import require_no_cooldown
from tidelog.services.gateway.aws.metrics import Metric, QueryName
from tidelog.services.gateway.aws.pagination import Paged, by_name
from tidelog.services.gateway.aws.parameters import (
    Count,
    Dimension,
    Finite,
    Name,
    NameOrArn,
    Parameters,
    Text,
    all_fields,
    given_fields,
)
from tidelog.services.gateway.aws.protocols import Data
from tidelog.services.gateway.aws.series import NO_METRIC_MATH, describe_metric, describe_query
from tidelog.shared.model.alarms.alarm import Action, BaseAlarm
from tidelog.shared.model.base import Seconds
from tidelog.shared.model.common import arns
from tidelog.shared.model.common.arns import AWS_UNUSED
from tidelog.shared.model.document import Document
from tidelog.shared.model.log.inputs import Delete, Execute
from tidelog.shared.model.scaling.policy import CustomizedMetric, Policy, PolicyType, Tracking
from tidelog.shared.model.scaling.steps_and_reasons import AdjustmentType

KIND = "ScalingPolicy"


class Step(Parameters):
    scaling_adjustment: int
    metric_interval_lower_bound: Finite | None = None
    metric_interval_upper_bound: Finite | None = None


class PredefinedMetric(Parameters):
    predefined_metric_type: Text
    resource_label: Text | None = None


class _TrackedStat(Parameters):
    metric: Metric
    stat: Name
    unit: Name | None = None
    period: Count | None = None


class _TrackedQuery(QueryName, kw_only=True):
    metric_stat: _TrackedStat
    period: Count | None = None


class CustomizedMetricSpecification(Parameters):
    metric_name: Name | None = None
    namespace: Name | None = None
    statistic: Text | None = None
    dimensions: tuple[Dimension, ...] = ()
    unit: Name | None = None
    period: Count | None = None
    metrics: tuple[_TrackedQuery, ...] = ()


class TargetTracking(Parameters):
    target_value: Finite
    predefined_metric_specification: PredefinedMetric | None = None
    customized_metric_specification: CustomizedMetricSpecification | None = None
    disable_scale_in: bool = False


class _Settings(Parameters, kw_only=True):
    adjustment_type: Text | None = None
    scaling_adjustment: int | None = None
    min_adjustment_magnitude: Count | None = None
    cooldown: Count | None = None
    step_adjustments: tuple[Step, ...] = ()
    metric_aggregation_type: Text | None = None
    estimated_instance_warmup: Count | None = None
    target_tracking_configuration: TargetTracking | None = None
    enabled: bool = True


class PutScalingPolicy(_Settings, kw_only=True):
    auto_scaling_group_name: Name
    policy_name: Name
    policy_type: Text = "SimpleScaling"
    min_adjustment_step: Count | None = None


class _Unused(Parameters):
    resource_label: Text | None = None
    query: QueryName | None = None


async def put_scaling_policy(account: Account, given: PutScalingPolicy) -> Data:
    await account.write(lambda: _document(account, given))
    policy = _policy(account, given.auto_scaling_group_name, given.policy_name)
    return {"PolicyARN": arn_of(account, policy), "Alarms": []}


def _document(account: Account, given: PutScalingPolicy) -> Document:
    group = account.group(given.auto_scaling_group_name)
    old = account.find(Policy, KIND, given.policy_name, group)
    fields = as_fields(all_fields(given, _Settings)) | {
        "target": {"kind": GROUP, "name": group.name},
        "policyType": given.policy_type,
        "minAdjustmentMagnitude": given.min_adjustment_magnitude
        or given.min_adjustment_step
        or None,
    }
    kept: Data = {}
    if tracking := given.target_tracking_configuration:
        configuration = fields["targetTrackingConfiguration"]
        if (metric := tracking.predefined_metric_specification) and metric.resource_label:
            kept["ResourceLabel"] = metric.resource_label
        if (customized := tracking.customized_metric_specification) and customized.metrics:
            configuration["customizedMetricSpecification"] = as_fields(_one_series(customized))
            kept["Query"] = given_fields(customized.metrics[0], QueryName)
        if before := old and old.spec.target_tracking_configuration:
            configuration["scaleInCooldown"] = before.scale_in_cooldown
    document = build_document(old, KIND, account.namespace, given.policy_name, fields)
    return with_json_annotation(document, AWS_UNUSED, kept)


def _one_series(given: CustomizedMetricSpecification) -> Data:
    """The parameters that `Metrics` stands for."""
    query, *others = given.metrics
    if others:
        raise ValidationError(NO_METRIC_MATH)
    if twice := sorted(given_fields(given, type(given)).keys() - {"Metrics"}):
        raise ValidationError(f"Metrics takes the place of {', '.join(twice)}. Remove one.")
    stat = query.metric_stat
    return given_fields(stat.metric, Metric) | {
        "Statistic": stat.stat,
        "Unit": stat.unit,
        "Period": stat.period or query.period,
    }


def _policy(account: Account, group: str | None, name: str) -> Policy:
    """`name` may be the policy's ARN, which also names the group."""
    group, name = arns.policy_in(name) or (group, name)
    if not group:
        raise ValidationError("Give AutoScalingGroupName, or the policy's ARN as PolicyName.")
    return account.get(Policy, KIND, name, account.group(group))


def arn_of(account: Account, policy: Policy) -> str:
    return arns.of_policy(
        account.name_of(GROUP, policy.spec.target.name), aws_name(policy), account.region
    )


class DescribePolicies(Paged, kw_only=True):
    auto_scaling_group_name: Name | None = None
    policy_names: tuple[NameOrArn, ...] = ()
    policy_types: tuple[PolicyType, ...] = ()


async def describe_policies(account: Account, given: DescribePolicies) -> Data:
    wanted = {arns.policy_in(name) or name for name in given.policy_names}

    def is_wanted(policy: Policy) -> bool:
        names = {policy.name, aws_name(policy), arns.policy_in(arn_of(account, policy))}
        typed = policy.spec.policy_type in (given.policy_types or get_args(PolicyType))
        return typed and (not wanted or not wanted.isdisjoint(names))

    found = filter(is_wanted, account.of_groups(Policy, given.auto_scaling_group_name))
    page, token = given.page(found, lambda each: by_name(each.spec.target.name, each.name))
    return {"ScalingPolicies": [_describe(account, each) for each in page], "NextToken": token}


def _describe(account: Account, policy: Policy) -> Data:
    spec, tracking = policy.spec, policy.spec.target_tracking_configuration
    alarms = map(aws_name, _alarms_of(account, policy))
    return {
        "AutoScalingGroupName": account.name_of(GROUP, spec.target.name),
        "PolicyName": aws_name(policy),
        "PolicyARN": arn_of(account, policy),
        "PolicyType": spec.policy_type,
        "AdjustmentType": spec.adjustment_type,
        "ScalingAdjustment": spec.scaling_adjustment,
        "MinAdjustmentMagnitude": spec.min_adjustment_magnitude,
        "MinAdjustmentStep": spec.min_adjustment_magnitude,
        "Cooldown": _whole_seconds(spec.cooldown),
        "StepAdjustments": [
            {
                "MetricIntervalLowerBound": step.metric_interval_lower_bound,
                "MetricIntervalUpperBound": step.metric_interval_upper_bound,
                "ScalingAdjustment": step.scaling_adjustment,
            }
            for step in spec.step_adjustments
        ],
        "MetricAggregationType": spec.metric_aggregation_type
        or ("Average" if spec.step_adjustments else None),
        "EstimatedInstanceWarmup": _whole_seconds(spec.estimated_instance_warmup),
        "TargetTrackingConfiguration": tracking and _describe_tracking(policy, tracking),
        "Alarms": [
            {"AlarmName": name, "AlarmARN": arns.of_alarm(name, account.region)} for name in alarms
        ],
        "Enabled": spec.enabled,
    }


def _describe_tracking(policy: Policy, tracking: Tracking) -> Data:
    predefined, customized = (
        tracking.predefined_metric_specification,
        tracking.customized_metric_specification,
    )
    kept = read_json_annotation(policy.annotations, AWS_UNUSED, _Unused)
    return {
        "TargetValue": tracking.target_value,
        "DisableScaleIn": tracking.disable_scale_in,
        "PredefinedMetricSpecification": predefined
        and {
            "PredefinedMetricType": predefined.predefined_metric_type,
            "ResourceLabel": kept.resource_label,
        },
        "CustomizedMetricSpecification": customized and _describe_metric(customized, kept.query),
    }


def _describe_metric(spec: CustomizedMetric, query: QueryName | None) -> Data:
    metric = describe_metric(spec.namespace, spec.metric_name, spec.dimensions)
    sampling = {"Unit": spec.unit, "Period": spec.period}
    if not query:
        return metric | sampling | {"Statistic": spec.statistic}
    return describe_query(query, {"Metric": metric, "Stat": spec.statistic, **sampling})


def _whole_seconds(seconds: Seconds | None) -> int | None:
    return None if seconds is None else ceil(seconds)


def _alarms_of(account: Account, policy: Policy) -> list[BaseAlarm]:
    return [
        alarm
        for alarm in account.world.referrers(BaseAlarm, policy)
        if any(each.means(policy.name, policy.spec.target) for each in alarm.spec.all_actions)
    ]


class DeletePolicy(Parameters):
    policy_name: NameOrArn
    auto_scaling_group_name: Name | None = None


async def delete_policy(account: Account, given: DeletePolicy) -> None:
    """As on AWS, its alarms are kept, but their actions on this policy are removed."""
    policy = _policy(account, given.auto_scaling_group_name, given.policy_name)

    def others(actions: tuple[Action, ...]) -> tuple[Action, ...]:
        return tuple(each for each in actions if not each.means(policy.name, policy.spec.target))

    def make(kind: str, name: str) -> Document:
        alarm = account.get(BaseAlarm, kind, name)
        document = as_document(alarm)
        spec = replace(
            document.spec,
            alarm_actions=others(alarm.spec.alarm_actions),
            ok_actions=others(alarm.spec.ok_actions),
            insufficient_data_actions=others(alarm.spec.insufficient_data_actions),
        )
        return replace(document, spec=spec)

    for alarm in _alarms_of(account, policy):
        await account.write(partial(make, alarm.kind, alarm.name))
    await account.send(Delete((policy.ref,), **account.sender()))


class ExecutePolicy(DeletePolicy):
    honor_cooldown: bool = False
    metric_value: Finite | None = None
    breach_threshold: Finite | None = None


async def execute_policy(account: Account, given: ExecutePolicy) -> None:
    policy = _policy(account, given.auto_scaling_group_name, given.policy_name)
    breach = (given.metric_value, given.breach_threshold)
    answer = await account.attempt(
        Execute(policy.ref, given.honor_cooldown, *breach, **account.sender())
    )
    if answer.errors:
        if given.honor_cooldown and policy.spec.policy_type == "SimpleScaling":
            require_no_cooldown(account, account.group(policy.spec.target.name))
        raise ValidationError(error_message(answer))


async def describe_adjustment_types(_account: Account, _given: Parameters) -> Data:
    return {"AdjustmentTypes": [{"AdjustmentType": each} for each in get_args(AdjustmentType)]}
