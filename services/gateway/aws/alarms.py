"""CloudWatch's metric alarms and composite alarms."""

import json
import re
from collections.abc import Callable, Iterable
from functools import partial
from http import HTTPStatus
from typing import Annotated, Literal

from msgspec import Meta, field
from msgspec.structs import replace

from tidelog.services.gateway.aws.account import Account
from tidelog.services.gateway.aws.alarm_actions import (
    Actions,
    Unused,
    describe_actions,
    parse_actions,
)
from tidelog.services.gateway.aws.documents import (
    as_document,
    as_fields,
    aws_name,
    build_document,
    read_json_annotation,
    with_json_annotation,
)
from tidelog.services.gateway.aws.errors import AwsError, InvalidParameterValue
from tidelog.services.gateway.aws.metrics import Metric, MetricQuery, QueryName, check_unit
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
    as_labels,
    as_time,
    given_fields,
    truncate,
)
from tidelog.services.gateway.aws.protocols import Data
from tidelog.services.gateway.aws.series import describe_series, parse_series
from tidelog.services.gateway.aws.tagging import Tag, tags_of, with_tags
from tidelog.services.replay.records import Reader
from tidelog.shared.manifests.diagnostics import quote
from tidelog.shared.model.alarms import composite_rule as alarm_rule
from tidelog.shared.model.alarms.alarm import (
    Alarm,
    AlarmState,
    BaseAlarm,
    ByHand,
    Evaluation,
    Evidence,
)
from tidelog.shared.model.alarms.composite import ALARM_KINDS, Composite
from tidelog.shared.model.common import arns
from tidelog.shared.model.common.arns import AWS_UNUSED, local_name
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.document import Document
from tidelog.shared.model.log import inputs
from tidelog.shared.model.log.inputs import Delete

AlarmType = Literal["MetricAlarm", "CompositeAlarm"]
_Names = Annotated[tuple[Name, ...], Meta(max_length=100)]
_MEMBER = re.compile(r"""\b(ALARM|OK|INSUFFICIENT_DATA)\s*+\(\s*+("[^"]*"|'[^']*'|[^()]*+)\s*+\)""")


def type_of(kind: str) -> AlarmType:
    return "MetricAlarm" if kind == "Alarm" else "CompositeAlarm"


def _alarms(account: Account, names: Iterable[str] = ()) -> list[BaseAlarm]:
    return [each for kind in ALARM_KINDS for each in account.all(BaseAlarm, kind, names)]


def _alarm(account: Account, name: str, code: str = "ResourceNotFound") -> BaseAlarm:
    if alarm := account.world.alarm(account.namespace, local_name(name)):
        return alarm
    raise AwsError(code, f"There is no alarm {quote(name)}.", HTTPStatus.NOT_FOUND)


class _PutAlarm(Actions, kw_only=True):
    alarm_name: Name
    alarm_description: Annotated[str, Meta(max_length=1024)] = ""
    actions_enabled: bool = True
    tags: tuple[Tag, ...] = ()


async def _put(account: Account, kind: str, given: _PutAlarm, fields: Data, kept: Data) -> None:
    def make() -> Document:
        old = account.find(BaseAlarm, kind, given.alarm_name)
        actions, unused = parse_actions(account, given, old)
        common = {
            "alarmDescription": given.alarm_description,
            "actionsEnabled": given.actions_enabled,
        }
        document = build_document(
            old, kind, account.namespace, given.alarm_name, fields | common | actions
        )
        return with_tags(with_json_annotation(document, AWS_UNUSED, unused | kept), given.tags)

    await account.write(make)


class PutMetricAlarm(_PutAlarm, kw_only=True):
    metric_name: Name | None = None
    namespace: Name | None = None
    dimensions: tuple[Dimension, ...] = ()
    unit: Name | None = None
    statistic: Text | None = None
    extended_statistic: Text | None = None
    period: Count | None = None
    metrics: tuple[MetricQuery, ...] = ()
    evaluation_periods: Count
    datapoints_to_alarm: Count | None = None
    comparison_operator: Text
    threshold: Finite
    treat_missing_data: Text | None = None
    evaluate_low_sample_count_percentile: Text | None = None


async def put_metric_alarm(account: Account, given: PutMetricAlarm) -> None:
    fields = all_fields(given, PutMetricAlarm, excluding=_PutAlarm)
    if fields.pop("Metrics"):
        fields |= parse_series(fields, given.metrics)
    if not (fields["MetricName"] and fields["Namespace"]) or fields["Period"] is None:
        raise AwsError("MissingParameter", "Give MetricName, Namespace and Period, or Metrics.")
    check_unit(fields["MetricName"], fields["Unit"])  # A misspelt unit would never match any data.
    kept = {"Query": given_fields(given.metrics[0], QueryName)} if given.metrics else {}
    await _put(account, "Alarm", given, as_fields(fields), kept)


class PutCompositeAlarm(_PutAlarm, kw_only=True):
    alarm_rule: Annotated[str, Meta(max_length=alarm_rule.MOST_CHARACTERS)]


async def put_composite_alarm(account: Account, given: PutCompositeAlarm) -> None:
    rule = _rename_members(given.alarm_rule, local_name)
    await _put(account, "CompositeAlarm", given, {"alarmRule": rule}, {})


def _rename_members(rule: str, rename: Callable[[str], str]) -> str:
    def member(match: re.Match[str]) -> str:
        written = match[2][1:-1] if match[2].startswith(('"', "'")) else match[2].strip()
        name = arns.alarm_in(written) or written
        return match[0] if rename(name) == name else f'{match[1]}("{rename(name)}")'

    return _MEMBER.sub(member, rule)


class DescribeAlarms(Paged, kw_only=True):
    alarm_names: _Names = ()
    alarm_name_prefix: Name = ""
    alarm_types: tuple[AlarmType | Literal["LogAlarm"], ...] = ()
    children_of_alarm_name: Name | None = None
    parents_of_alarm_name: Name | None = None
    state_value: AlarmState | None = None
    action_prefix: Text | None = None


async def describe_alarms(account: Account, given: DescribeAlarms) -> Data:
    child, parent = given.parents_of_alarm_name, given.children_of_alarm_name
    # Composite alarms are listed only when they are asked for.
    types = given.alarm_types or (
        ("MetricAlarm", "CompositeAlarm") if child or parent else ("MetricAlarm",)
    )
    found = [
        alarm
        for alarm in _alarms(account, given.alarm_names)
        if type_of(alarm.kind) in types
        and aws_name(alarm).startswith(given.alarm_name_prefix)
        and given.state_value in {None, alarm.state}
        and (not child or local_name(child) in _members(alarm))
        and (not given.action_prefix or _has_action(account, alarm, given.action_prefix))
    ]
    if parent:
        members = {name for each in _alarms(account, [parent]) for name in _members(each)}
        found = [alarm for alarm in found if alarm.name in members]
    page, token = given.page(found, lambda alarm: by_name(alarm.name))
    return {
        "MetricAlarms": [
            await _describe(account, each) for each in page if isinstance(each, Alarm)
        ],
        "CompositeAlarms": [
            await _describe(account, each) for each in page if isinstance(each, Composite)
        ],
        "NextToken": token,
    }


def _members(alarm: BaseAlarm) -> tuple[str, ...]:
    return alarm.spec.members if isinstance(alarm, Composite) else ()


def _has_action(account: Account, alarm: BaseAlarm, prefix: str) -> bool:
    lists = describe_actions(account, alarm).values()
    return any(arn.startswith(prefix) for listed in lists for arn in listed)


class DescribeAlarmsForMetric(Metric):
    statistic: Text | None = None
    extended_statistic: Text | None = None
    period: Count | None = None
    unit: Name | None = None


async def describe_alarms_for_metric(account: Account, given: DescribeAlarmsForMetric) -> Data:
    metric = (given.namespace, given.metric_name, as_labels(given.dimensions))
    return {
        "MetricAlarms": [
            await _describe(account, alarm)
            for alarm in account.all(Alarm, "Alarm")
            if (alarm.spec.namespace, alarm.spec.metric_name, alarm.spec.dimensions) == metric
            and given.statistic in {None, alarm.spec.statistic}
            and given.extended_statistic in {None, alarm.spec.extended_statistic}
            and given.period in {None, alarm.spec.period}
            and given.unit in {None, alarm.spec.unit}
        ]
    }


async def _describe(account: Account, alarm: BaseAlarm) -> Data:
    name, evidence = aws_name(alarm), alarm.evaluation
    changed = as_time(alarm.changed_at or alarm.created)
    applied = alarm.created
    if alarm.generation > 1:
        applied = (await Reader(account.state.backend.log).event(alarm.applied)).time
    return {
        "AlarmName": name,
        "AlarmArn": arns.of_alarm(name, account.region),
        "AlarmDescription": alarm.spec.alarm_description or None,
        "AlarmConfigurationUpdatedTimestamp": as_time(applied),
        "ActionsEnabled": alarm.spec.actions_enabled,
        **describe_actions(account, alarm),
        "StateValue": alarm.state,
        "StateReason": state_reason(evidence) if evidence else alarm.reason,
        "StateReasonData": _reason_data(evidence),
        "StateUpdatedTimestamp": changed,
        "StateTransitionedTimestamp": changed,
        **_condition_fields(account, alarm),
    }


def _condition_fields(account: Account, alarm: BaseAlarm) -> Data:
    if isinstance(alarm, Composite):

        def known_as(name: str) -> str:
            member = account.world.alarm(account.namespace, name)
            return aws_name(member) if member else name

        return {"AlarmRule": _rename_members(alarm.spec.alarm_rule, known_as)}
    assert isinstance(alarm, Alarm)
    spec = alarm.spec
    return {
        **describe_series(spec, read_json_annotation(alarm.annotations, AWS_UNUSED, Unused).query),
        "EvaluationPeriods": spec.evaluation_periods,
        "DatapointsToAlarm": spec.datapoints_to_alarm,
        "ComparisonOperator": spec.comparison_operator,
        "Threshold": spec.threshold,
        "TreatMissingData": spec.treat_missing_data,
        "EvaluateLowSampleCountPercentile": (
            spec.evaluate_low_sample_count_percentile if spec.extended_statistic else None
        ),
    }


def state_reason(evidence: Evidence) -> str:
    if isinstance(evidence, ByHand) and evidence.reason:
        return evidence.reason
    return truncate(str(evidence), 1023)


def _reason_data(evidence: Evidence | None) -> str | None:
    if isinstance(evidence, ByHand):
        return evidence.data or None
    if not isinstance(evidence, Evaluation):
        return None
    data = {
        "version": "1.0",
        "queryDate": timestamp(evidence.time),
        "statistic": evidence.statistic,
        "period": evidence.period,
        "recentDatapoints": [float(point.value) for point in evidence.datapoints[-100:]],
        "threshold": evidence.threshold,
    }
    return json.dumps(data)


class AlarmNames(Parameters):
    alarm_names: _Names


def _named(account: Account, given: AlarmNames) -> list[BaseAlarm]:
    """As in CloudWatch, unknown names are skipped."""
    return _alarms(account, given.alarm_names) if given.alarm_names else []


async def delete_alarms(account: Account, given: AlarmNames) -> None:
    if refs := tuple(alarm.ref for alarm in _named(account, given)):
        await account.send(Delete(refs, **account.sender()))


async def enable_alarm_actions(account: Account, given: AlarmNames) -> None:
    await _set_actions_enabled(account, given, enabled=True)


async def disable_alarm_actions(account: Account, given: AlarmNames) -> None:
    await _set_actions_enabled(account, given, enabled=False)


async def _set_actions_enabled(account: Account, given: AlarmNames, *, enabled: bool) -> None:
    def make(name: str) -> Document:
        document = as_document(_alarm(account, name))
        return replace(document, spec=replace(document.spec, actions_enabled=enabled))

    for alarm in _named(account, given):
        await account.write(partial(make, alarm.name))


class SetAlarmState(Parameters):
    alarm_name: Name
    state_value: AlarmState
    state_reason: Annotated[str, Meta(max_length=1023)]
    state_reason_data: Annotated[str, Meta(max_length=4000)] = ""


async def set_alarm_state(account: Account, given: SetAlarmState) -> None:
    alarm, data = _alarm(account, given.alarm_name), given.state_reason_data
    try:
        json.loads(data or "null")
    except (ValueError, RecursionError):
        raise AwsError("InvalidFormat", "StateReasonData is not JSON.") from None
    await account.send(
        inputs.SetAlarmState(
            alarm.ref, given.state_value, given.state_reason, data, **account.sender()
        )
    )


class ListTagsForResource(Parameters):
    arn: NameOrArn = field(name="ResourceARN")


class TagResource(ListTagsForResource):
    tags: tuple[Tag, ...]


class UntagResource(ListTagsForResource):
    tag_keys: tuple[Name, ...]


def _tag_owner(account: Account, arn: str) -> Document:
    if not (name := arns.alarm_in(arn)):
        raise InvalidParameterValue(
            f"{quote(arn)} is not an alarm's ARN, and only alarms have tags."
        )
    return as_document(_alarm(account, name, "ResourceNotFoundException"))


async def list_tags_for_resource(account: Account, given: ListTagsForResource) -> Data:
    tags = tags_of(_tag_owner(account, given.arn))
    return {"Tags": [{"Key": tag.key, "Value": tag.value} for tag in tags]}


async def tag_resource(account: Account, given: TagResource) -> Data:
    await account.write(lambda: with_tags(_tag_owner(account, given.arn), given.tags))
    return {}


async def untag_resource(account: Account, given: UntagResource) -> Data:
    await account.write(lambda: with_tags(_tag_owner(account, given.arn), removed=given.tag_keys))
    return {}
