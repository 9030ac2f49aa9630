"""What each of AWS's types of resource becomes."""

import pytest

from tests.support import templates as t
from tests.support.templates import aws, ref
from tidelog.shared.model.alarms.alarm import Action
from tidelog.shared.model.base import Target
from tidelog.shared.model.compute.launch_template import LaunchTemplateRef
from tidelog.shared.model.compute.probes import HttpGet, Probe, TcpSocket
from tidelog.shared.model.log.answers import Remark
from tidelog.shared.model.workloads.group import Resize

GROUP = Target("AutoScalingGroup", "s-Group")
SMALL = """
    Resources:
      Group:
        Type: AWS::AutoScaling::AutoScalingGroup
        Properties:
          LaunchConfigurationName: elsewhere
          MinSize: 1
          {}
"""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("MaxSize: many", "t.yaml:7: Resources.Group.Properties.MaxSize: 'many' is not allowed"),
        ("MaxSize: 0", "t.yaml:6: Resources.Group.Properties.MinSize: 1 is above maxSize"),
        ("", "t.yaml:4: Resources.Group.Properties.MaxSize: is required"),
        ("MaxSise: 2", "t.yaml:7: Resources.Group.Properties.MaxSise: unknown property. Did you"),
    ],
)
def test_an_error_names_the_templates_own_line_and_field(line, message):
    assert t.read(SMALL.format(line)).errors[0].startswith(message)


def test_so_does_a_remark_of_the_registry():
    manifests = t.read(SMALL.format("MaxSize: 2"))
    said = manifests.locate(Remark("is absent", 0, "spec.launchConfigurationName"))
    assert said == "t.yaml:5: Resources.Group.Properties.LaunchConfigurationName: is absent"


def test_a_group_takes_its_sizes_names_and_tags():
    tags = [{"Key": "team", "Value": "shop"}, {"Key": "Name", "Value": "two words"}]
    source = t.template(
        Group=t.group(AutoScalingGroupName="web", DesiredCapacity=2, Cooldown="7", Tags=tags)
    )
    _, group, _ = t.documents(source)
    assert (group.name, group.labels, group.spec.size) == ("web", {"team": "shop"}, Resize(2, 1, 3))
    assert (group.spec.default_cooldown, group.spec.launch_configuration) == (7, "s-Launch")
    assert "'Name=two words' cannot be a label" in t.warnings(source)


def test_a_group_follows_its_launch_template_also_if_it_is_mixed():
    named = {
        "LaunchTemplateId": ref("Launch"),
        "Version": {"Fn::GetAtt": "Launch.LatestVersionNumber"},
    }
    mixed = {"LaunchTemplate": {"LaunchTemplateSpecification": named}}
    specs = t.specs(
        t.template(
            Launch=aws("EC2::LaunchTemplate", LaunchTemplateData={"InstanceType": "t3.micro"}),
            Group=t.group(LaunchConfigurationName=None, LaunchTemplate=named),
            Mixed=t.group(LaunchConfigurationName=ref("AWS::NoValue"), MixedInstancesPolicy=mixed),
        )
    )
    wanted, data = LaunchTemplateRef("s-Launch", "$Latest"), specs["Launch"].latest.data
    assert specs["Group"].launch_template == specs["Mixed"].launch_template == wanted
    assert (data.image_id, data.instance_type) == ("default", "t3.micro")


def test_a_disk_that_should_outlive_its_instance_is_refused():
    disks = [{"DeviceName": "/dev/sdb", "Ebs": {"DeleteOnTermination": False}}]
    for written in (disks, {"Fn::If": [True, disks, []]}, [{"Fn::If": [True, *disks, {}]}]):
        assert "hostPath" in t.error(t.template(Launch=t.launch(BlockDeviceMappings=written)))


def test_nothing_is_dropped_without_a_word():
    source = t.template(
        {"Rules": {"R": {}}, "Transform": "Macro"},
        Launch=t.launch(KeyName="k", SecurityGroups=["sg"]),
        Group=t.group(LoadBalancerNames=["other"]) | {"UpdatePolicy": {"A": "b"}},
        Topic=aws("SNS::Topic"),
        High=t.alarm(Namespace="AWS/SQS", AlarmActions=[ref("Topic")]),
    )
    warnings = t.warnings(source)
    for word in ("Rules", "Transform", "KeyName", "SecurityGroups", "UpdatePolicy.A"):
        assert f"{word}: is ignored" in warnings
    assert "LoadBalancerNames[0]: is ignored" in warnings
    assert "AlarmActions[0]: is ignored" in warnings
    assert "Resources.Topic: AWS::SNS::Topic is skipped" in warnings
    assert "`tidelog publish load VALUE --metric-namespace AWS/SQS`" in warnings


def test_a_resource_whose_condition_is_false_is_not_made_and_needs_nothing():
    sections = {
        "Parameters": {"P": {"Type": "String"}},
        "Conditions": {"No": {"Fn::Equals": [1, 2]}},
    }
    specs = t.specs(t.template(sections, High=t.alarm(Threshold=ref("P")) | {"Condition": "No"}))
    assert specs["s"].skipped == {"High": "its condition is false"}


def test_an_alarm_runs_a_policy_by_its_ref_or_by_an_arn_from_aws():
    kept = "arn:aws:autoscaling:eu-west-1:1:scalingPolicy:9:autoScalingGroupName/g:policyName/p"
    high = t.alarm(
        AlarmActions=[ref("Up"), {"Fn::GetAtt": ["Up", "Arn"]}],
        OKActions=[kept],
        Dimensions=[{"Name": "AutoScalingGroupName", "Value": ref("Group")}],
    )
    spec = t.specs(t.template(Up=t.policy(), High=high))["High"]
    assert spec.alarm_actions == (Action("s-Up", GROUP),) * 2
    assert spec.ok_actions == (Action("p", Target("AutoScalingGroup", "g")),)
    assert spec.dimensions == {"AutoScalingGroupName": "s-Group"}


def test_a_group_that_is_renamed_here_is_still_found_by_its_written_name():
    arn = "arn:aws:autoscaling:::scalingPolicy:9:autoScalingGroupName/my web/blue:policyName/s-Up"
    high = t.alarm(
        Namespace="AWS/EC2",
        MetricName="CPUUtilization",
        Dimensions=[{"Name": "AutoScalingGroupName", "Value": "my web/blue"}],
        AlarmActions=[arn],
    )
    group = t.group(AutoScalingGroupName="my web/blue")
    specs = t.specs(t.template(Group=group, Up=t.policy(), High=high))
    target = specs["Up"].target
    assert specs["High"].dimensions == {"AutoScalingGroupName": target.name}
    assert specs["High"].alarm_actions == (Action("s-Up", target),)


def test_a_parameter_is_needed_if_it_decides_on_a_policy_or_a_balancer_but_not_on_a_topic():
    def template(**resources):
        sections = {
            "Parameters": {"Mode": {"Type": "String"}},
            "Conditions": {"On": {"Fn::Equals": [ref("Mode"), "on"]}},
        }
        pool = aws("ElasticLoadBalancingV2::TargetGroup", Port=80, Protocol="HTTP")
        return t.template(sections, Up=t.policy(), Topic=aws("SNS::Topic"), Pool=pool, **resources)

    def perhaps(value):
        return {"Fn::If": ["On", value, ref("AWS::NoValue")]}

    for resources in (
        {"High": t.alarm(AlarmActions=[perhaps(ref("Up"))])},
        {"High": t.alarm(AlarmActions=perhaps([{"Fn::Sub": "${Up.Arn}"}, ref("Topic")]))},
        {"Group": t.group(TargetGroupARNs=perhaps([ref("Pool")]))},
    ):
        assert t.error(template(**resources)).endswith("Add -p Mode=VALUE")
    high = t.alarm(AlarmActions=[ref("Up"), perhaps(ref("Topic"))])
    assert t.specs(template(High=high))["High"].alarm_actions == (Action("s-Up", GROUP),)


def test_step_and_tracking_policies_and_schedules_carry_over():
    steps = [{"MetricIntervalLowerBound": 0, "ScalingAdjustment": "2"}]
    custom = {"MetricName": "m", "Namespace": "n", "Dimensions": [{"Name": "a", "Value": "b"}]}
    tracking = {"TargetValue": "5", "CustomizedMetricSpecification": custom}
    specs = t.specs(
        t.template(
            Step=t.policy(AdjustmentType="ExactCapacity", StepAdjustments=steps),
            Track=t.policy(TargetTrackingConfiguration=tracking, AdjustmentType="ExactCapacity"),
            Night=aws(
                "AutoScaling::ScheduledAction",
                AutoScalingGroupName=ref("Group"),
                MinSize=0,
                Recurrence="0 22 * * *",
            ),
        )
    )
    assert specs["Step"].step_adjustments[0].scaling_adjustment == 2
    assert specs["Track"].metric_targets[0].selector.match_labels == {"a": "b"}
    assert (specs["Night"].target, specs["Night"].min_size) == (GROUP, 0)


def test_one_plain_series_under_metrics_is_no_metric_math():
    stat = {"Metric": {"MetricName": "m", "Namespace": "n"}, "Period": 60, "Stat": "p99"}
    plain = {"MetricName": None, "Statistic": None, "Period": None}
    high = t.alarm(Metrics=[{"Id": "a", "MetricStat": stat}], **plain)
    spec = t.specs(t.template(High=high))["High"]
    assert (spec.metric_name, spec.extended_statistic, spec.period) == ("m", "p99", 60)


def test_what_rests_on_a_skipped_resource_is_skipped_or_ignored_too():
    source = t.template(
        Math=t.alarm(AlarmName="sum", Metrics=[{"Id": "a", "Expression": "1"}]),
        ByRef=aws("CloudWatch::CompositeAlarm", AlarmRule={"Fn::Sub": "ALARM(${Math})"}),
        ByName=aws("CloudWatch::CompositeAlarm", AlarmRule="ALARM(sum)"),
        Forecast=t.policy(PolicyType="PredictiveScaling"),
        High=t.alarm(AlarmActions=[ref("Forecast")]),
    )
    specs = t.specs(source)
    assert list(specs["s"].skipped) == ["Math", "ByRef", "ByName", "Forecast"]
    assert specs["High"].alarm_actions == ()


def test_a_composite_finds_its_members_by_arn_or_by_a_name_with_spaces():
    rule = {"Fn::Sub": 'ALARM("CPU high") AND\n NOT (OK(${Low.Arn}))'}
    both = aws("CloudWatch::CompositeAlarm", AlarmRule=rule, ActionsSuppressor=ref("Calm"))
    source = t.template(
        High=t.alarm(AlarmName="CPU high"), Low=t.alarm(), Calm=t.alarm(), Both=both
    )
    *_, high, low, calm, composite, _ = t.documents(source)
    assert set(composite.spec.members) == {high.name, low.name, calm.name}
    assert high.annotations == {"tidelog.io/aws-name": "CPU high"}


def test_a_trigger_is_two_alarms_and_their_policies():
    trigger = aws(
        "AutoScaling::Trigger",
        AutoScalingGroupName=ref("Group"),
        MetricName="load",
        Namespace="shop",
        Statistic="Average",
        Period="300",
        BreachDuration="600",
        UpperThreshold="90",
        LowerThreshold="70",
        UpperBreachScaleIncrement="10%",
    )
    upper, high, lower, low = (each.spec for each in t.documents(t.template(T=trigger))[2:6])
    assert (upper.adjustment_type, upper.scaling_adjustment) == ("PercentChangeInCapacity", 10)
    assert (lower.adjustment_type, lower.scaling_adjustment) == ("ChangeInCapacity", -1)
    assert (high.threshold, high.comparison_operator) == (90, "GreaterThanThreshold")
    assert (low.threshold, low.comparison_operator) == (70, "LessThanThreshold")
    assert (low.evaluation_periods, low.alarm_actions) == (2, (Action("s-T-Lower", GROUP),))


@pytest.mark.parametrize(
    ("check", "probe"),
    [
        (None, Probe(tcp_socket=TcpSocket(8000), period_seconds=30)),
        (
            {"Target": "HTTP:81/up", "Interval": 7, "Timeout": 2, "UnhealthyThreshold": 4},
            Probe(None, HttpGet(81, "/up"), None, 0, 7, 2, failure_threshold=4),
        ),
    ],
)
def test_a_classic_load_balancer_is_a_service_with_its_health_check(check, probe):
    listeners = [{"LoadBalancerPort": "80", "InstancePort": 8000.0, "Protocol": "HTTP"}]
    front = aws("ElasticLoadBalancing::LoadBalancer", Listeners=listeners, HealthCheck=check)
    specs = t.specs(t.template(Front=front, Group=t.group(LoadBalancerNames=[ref("Front")])))
    service, group = specs["front"], specs["Group"]
    [port] = service.ports
    assert (port.port, port.target, port.app_protocol) == (80, 8000, "http")
    assert service.selector == group.pod_labels != {}
    assert (service.service_type, group.readiness_probe) == ("ClusterIP", probe)


def balanced(*actions):
    forward = {"Type": "forward", "TargetGroupArn": ref("Pool")}
    return t.template(
        {"Outputs": {"At": {"Value": {"Fn::GetAtt": ["Front", "DNSName"]}}}},
        Group=t.group(TargetGroupARNs=[ref("Pool")]),
        Front=aws("ElasticLoadBalancingV2::LoadBalancer"),
        Pool=aws(
            "ElasticLoadBalancingV2::TargetGroup", Port=80, Protocol="HTTP", HealthCheckPath="/up"
        ),
        Secure=aws(
            "ElasticLoadBalancingV2::Listener",
            LoadBalancerArn=ref("Front"),
            Port=443,
            Protocol="HTTPS",
            DefaultActions=[*actions, forward],
        ),
    )


def test_a_target_group_is_a_service_on_its_listeners_ports():
    specs = t.specs(balanced())
    assert [(port.port, port.target) for port in specs["pool"].ports] == [(443, 80)]
    assert specs["Group"].readiness_probe.http_get == HttpGet(80, "/up")
    assert specs["s"].outputs["At"].value == "{{Service/s-pool}}"
    assert "the router does not terminate or add TLS" in t.warnings(balanced())


def test_a_listener_that_authenticates_is_refused():
    assert "open to all" in t.error(balanced({"Type": "authenticate-oidc"}))


def test_an_alarm_on_a_trimmed_statistic_is_skipped():
    trimmed = t.template(Slow=t.alarm(Statistic=None, ExtendedStatistic="TM(10%:90%)"))
    assert "is skipped: Tidelog has no trimmed statistics" in t.warnings(trimmed)
    assert "Slow" not in t.specs(trimmed)
