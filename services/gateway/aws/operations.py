"""The table of operations.

An operation's name comes from its function's name, and its parameters from the type of `given`.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tidelog.services.gateway.aws import (
    activities,
    alarm_history,
    alarms,
    group_tags,
    groups,
    images,
    instances,
    launch_configurations,
    launch_template_versions,
    launch_templates,
    metrics,
    policies,
    refreshes,
    schedules,
)
from tidelog.services.gateway.aws.account import Account
from tidelog.services.gateway.aws.errors import AwsError
from tidelog.services.gateway.aws.parameters import Parameters, parse_parameters
from tidelog.services.gateway.aws.protocols import Data
from tidelog.shared.manifests.diagnostics import quote

Operation = Callable[[Account, Any], Awaitable[Data | None]]


@dataclass(frozen=True)
class Service:
    title: str
    schema: str
    missing: str
    wrong: str
    """The service's error codes for a missing parameter, and for an invalid one."""
    functions: tuple[Operation, ...]

    @cached_property
    def operations(self) -> dict[str, Operation]:
        return {each.__name__.title().replace("_", ""): each for each in self.functions}

    def prepare(self, name: str, given: Data) -> tuple[Operation, Parameters]:
        if not (operation := self.operations.get(name)):
            raise AwsError(
                "InvalidAction",
                f"Tidelog does not have {self.title}'s operation {quote(name)}, and did nothing. "
                f"It has {', '.join(sorted(self.operations))}.",
            )
        _, kind, _ = operation.__annotations__.values()
        return operation, parse_parameters(kind, given, missing=self.missing, wrong=self.wrong)


SERVICES = {
    "autoscaling": Service(
        "Auto Scaling",
        "http://autoscaling.amazonaws.com/doc/2011-01-01/",
        "ValidationError",
        "ValidationError",
        (
            launch_configurations.create_launch_configuration,
            launch_configurations.describe_launch_configurations,
            launch_configurations.delete_launch_configuration,
            groups.create_auto_scaling_group,
            groups.update_auto_scaling_group,
            groups.describe_auto_scaling_groups,
            groups.delete_auto_scaling_group,
            groups.set_desired_capacity,
            groups.suspend_processes,
            groups.resume_processes,
            groups.describe_scaling_process_types,
            groups.describe_termination_policy_types,
            refreshes.start_instance_refresh,
            refreshes.describe_instance_refreshes,
            refreshes.cancel_instance_refresh,
            refreshes.rollback_instance_refresh,
            group_tags.create_or_update_tags,
            group_tags.delete_tags,
            group_tags.describe_tags,
            instances.describe_auto_scaling_instances,
            instances.set_instance_health,
            instances.set_instance_protection,
            activities.describe_scaling_activities,
            activities.terminate_instance_in_auto_scaling_group,
            policies.put_scaling_policy,
            policies.describe_policies,
            policies.delete_policy,
            policies.execute_policy,
            policies.describe_adjustment_types,
            schedules.put_scheduled_update_group_action,
            schedules.describe_scheduled_actions,
            schedules.delete_scheduled_action,
            schedules.batch_put_scheduled_update_group_action,
            schedules.batch_delete_scheduled_action,
        ),
    ),
    "monitoring": Service(
        "CloudWatch",
        "http://monitoring.amazonaws.com/doc/2010-08-01/",
        "MissingParameter",
        "InvalidParameterValue",
        (
            metrics.put_metric_data,
            metrics.list_metrics,
            metrics.get_metric_statistics,
            metrics.get_metric_data,
            alarms.put_metric_alarm,
            alarms.put_composite_alarm,
            alarms.describe_alarms,
            alarms.describe_alarms_for_metric,
            alarms.delete_alarms,
            alarms.enable_alarm_actions,
            alarms.disable_alarm_actions,
            alarms.set_alarm_state,
            alarms.list_tags_for_resource,
            alarms.tag_resource,
            alarms.untag_resource,
            alarm_history.describe_alarm_history,
        ),
    ),
    "ec2": Service(
        "EC2",
        "http://ec2.amazonaws.com/doc/2016-11-15/",
        "MissingParameter",
        "InvalidParameterValue",
        (
            launch_templates.create_launch_template,
            launch_templates.describe_launch_templates,
            launch_templates.modify_launch_template,
            launch_templates.delete_launch_template,
            launch_templates.create_tags,
            launch_templates.delete_tags,
            launch_template_versions.create_launch_template_version,
            launch_template_versions.describe_launch_template_versions,
            launch_template_versions.delete_launch_template_versions,
            images.describe_images,
        ),
    ),
}
"""By the service name in a request's signature."""


def service_named(name: str) -> Service:
    if service := SERVICES.get(name):
        return service
    raise AwsError(
        "InvalidAction",
        "This endpoint is Tidelog, which has Auto Scaling, CloudWatch and a little of EC2, "
        f"and not {quote(name)}. "
        "To reach AWS itself, unset AWS_ENDPOINT_URL and Tidelog's credentials.",
    )
