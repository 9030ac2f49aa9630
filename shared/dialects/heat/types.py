"""The Heat resource types that Tidelog translates, or skips with a specific reason."""

from tidelog.shared.dialects import aws
from tidelog.shared.dialects.heat import (
    alarms,
    balancers,
    cloudwatch_alarms,
    groups,
    policies,
    values,
)
from tidelog.shared.dialects.templates.resource import Resource


def _unsupported(why: str) -> type[Resource]:
    class Unsupported(Resource):
        def skip_reason(self) -> str:
            return why

    return Unsupported


_ALARMS: dict[str, type[Resource]] = {
    "Alarm": alarms.MeterAlarm,
    "CombinationAlarm": alarms.CombinationAlarm,
    "CompositeAlarm": alarms.CompositeAlarm,
    "GnocchiAggregationByMetricsAlarm": alarms.GnocchiAlarm,
    "GnocchiAggregationByResourcesAlarm": alarms.GnocchiAlarm,
    "GnocchiResourcesAlarm": alarms.GnocchiAlarm,
    "LBMemberHealthAlarm": groups.MemberHealthAlarm,
    "EventAlarm": _unsupported(
        "there are no OpenStack events here. A group replaces a pod that ends by itself"
    ),
    "PrometheusAlarm": _unsupported(
        "its actions never run. Poll its query with a MetricSource, and watch that with an Alarm"
    ),
}
_BALANCERS: dict[str, type[Resource]] = {
    "HealthMonitor": balancers.HealthMonitor,
    "Listener": balancers.Listener,
    "LoadBalancer": balancers.LoadBalancer,
    "Pool": balancers.Pool,
    "PoolMember": balancers.PoolMember,
}

TYPES: dict[str, type[Resource]] = {
    **aws.TYPES,
    "AWS::AutoScaling::AutoScalingGroup": groups.AwsGroup,
    "AWS::AutoScaling::ScalingPolicy": policies.AwsPolicy,
    "AWS::CloudWatch::Alarm": cloudwatch_alarms.CloudWatchAlarm,
    "OS::Heat::AutoScalingGroup": groups.AutoScalingGroup,
    "OS::Heat::CloudConfig": values.CloudConfig,
    "OS::Heat::CWLiteAlarm": cloudwatch_alarms.LiteAlarm,
    "OS::Heat::MultipartMime": values.MultipartMime,
    "OS::Heat::None": values.NoOp,
    "OS::Heat::RandomString": values.RandomString,
    "OS::Heat::ScalingPolicy": policies.ScalingPolicy,
    "OS::Heat::SoftwareConfig": values.SoftwareConfig,
    "OS::Heat::Value": values.Value,
    "OS::Monasca::AlarmDefinition": _unsupported(
        "Tidelog does not read Monasca's expressions, so its actions never run. Write an Alarm"
    ),
    groups.SERVER: _unsupported("Tidelog runs only the servers of a scaling group"),
    **{
        f"OS::{service}::{name}": kind
        for service in ("Aodh", "Ceilometer", "Metering")
        for name, kind in _ALARMS.items()
    },
    **{
        f"OS::{service}::{name}": kind
        for service in ("Octavia", "Neutron::LBaaS", "Neutron")
        for name, kind in _BALANCERS.items()
    },
}
