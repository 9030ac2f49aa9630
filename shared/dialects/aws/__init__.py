"""The AWS resource types that Tidelog translates."""

from tidelog.shared.dialects.aws import alarms, balancers, groups, launch_configurations, scaling
from tidelog.shared.dialects.templates.resource import Resource

TYPES: dict[str, type[Resource]] = {
    "AWS::AutoScaling::AutoScalingGroup": groups.AutoScalingGroup,
    "AWS::AutoScaling::LaunchConfiguration": launch_configurations.LaunchConfiguration,
    "AWS::AutoScaling::ScalingPolicy": scaling.ScalingPolicy,
    "AWS::AutoScaling::ScheduledAction": scaling.ScheduledAction,
    "AWS::AutoScaling::Trigger": alarms.Trigger,
    "AWS::CloudWatch::Alarm": alarms.Alarm,
    "AWS::CloudWatch::CompositeAlarm": alarms.CompositeAlarm,
    "AWS::EC2::LaunchTemplate": launch_configurations.LaunchTemplate,
    "AWS::ElasticLoadBalancing::LoadBalancer": balancers.ClassicLoadBalancer,
    "AWS::ElasticLoadBalancingV2::Listener": balancers.Listener,
    "AWS::ElasticLoadBalancingV2::LoadBalancer": balancers.LoadBalancer,
    "AWS::ElasticLoadBalancingV2::TargetGroup": balancers.TargetGroup,
}
