"""No template makes a reader crash or hang."""

import json
from random import Random

import pytest

from tests.support import heat, templates
from tests.support.heat import GROW, STACK_ID, resource
from tests.support.mutations import ROUNDS, Mutator
from tests.support.templates import aws, ref
from tidelog.shared.manifests.kinds.table import to_manifest
from tidelog.shared.model.document import Document
from tidelog.shared.model.log import codec

SECRET = "sesame"

SCRIPT = [
    {"Fn::Sub": ["${A} ${Size} ${Queue.Arn} ${!B}", {"A": ref("Password")}]},
    {"Fn::Select": [0, {"Fn::Split": [",", {"Fn::FindInMap": ["Map", "a", "b"]}]}]},
    {
        "Fn::If": [
            "Either",
            {"Fn::Length": {"Fn::Cidr": ["10.0.0.0/16", 2, 8]}},
            ref("AWS::NoValue"),
        ]
    },
    {"Fn::ToJsonString": {"zones": {"Fn::GetAZs": ""}}},
]
SERIES = {"MetricName": "m", "Namespace": "AWS/SQS", "Dimensions": [{"Name": "a", "Value": "b"}]}
LISTENER = {"LoadBalancerPort": 80, "InstancePort": 8080, "Protocol": "HTTP"}
CLOUDFORMATION = templates.template(
    {
        "Parameters": {
            "Size": {"Type": "Number", "Default": 2, "MinValue": 1, "AllowedValues": [1, 2]},
            "Names": {"Type": "CommaDelimitedList", "Default": "a,b", "AllowedPattern": "(a|b)+"},
            "Password": {"Type": "String", "NoEcho": True},
        },
        "Mappings": {"Map": {"a": {"b": "c,d"}}},
        "Conditions": {
            "Big": {"Fn::Not": [{"Fn::Equals": [ref("Size"), 1]}]},
            "Either": {"Fn::Or": [{"Condition": "Big"}, {"Fn::And": [{"Condition": "Big"}]}]},
        },
        "Outputs": {
            "Url": {"Value": {"Fn::GetAtt": "Classic.DNSName"}, "Condition": "Big"},
            "Name": {"Value": ref("Group"), "Export": {"Name": ref("AWS::StackName")}},
            "Other": {"Value": {"Fn::ImportValue": "elsewhere"}},
        },
    },
    Launch=templates.launch(UserData={"Fn::Base64": {"Fn::Join": ["", SCRIPT]}}),
    Newer=aws("EC2::LaunchTemplate", LaunchTemplateData={"ImageId": "ami-2"}),
    Group=templates.group(
        MaxSize=ref("Size"),
        LoadBalancerNames=[ref("Classic")],
        TargetGroupARNs=[ref("Targets")],
        Tags=[{"Key": "a", "Value": "b"}],
        TerminationPolicies=["OldestInstance"],
    ),
    Grow=templates.policy(),
    Steps=templates.policy(
        PolicyType="StepScaling",
        AdjustmentType="ChangeInCapacity",
        StepAdjustments=[{"MetricIntervalLowerBound": 0, "ScalingAdjustment": 1}],
    ),
    Track=templates.policy(
        TargetTrackingConfiguration={"TargetValue": 5, "CustomizedMetricSpecification": SERIES}
    ),
    High=templates.alarm(AlarmActions=[ref("Grow")], AlarmName="high", **SERIES),
    Both=aws("CloudWatch::CompositeAlarm", AlarmRule={"Fn::Sub": "ALARM(${High})"}),
    Night=aws(
        "AutoScaling::ScheduledAction",
        AutoScalingGroupName=ref("Group"),
        Recurrence="0 1 * * *",
        MinSize=0,
    ),
    Old=aws(
        "AutoScaling::Trigger",
        AutoScalingGroupName=ref("Group"),
        **SERIES | {"Statistic": "Average", "Period": 60, "BreachDuration": 120},
        UpperThreshold=9,
        LowerThreshold=1,
        UpperBreachScaleIncrement="10%",
    ),
    Classic=aws(
        "ElasticLoadBalancing::LoadBalancer",
        Listeners=[LISTENER],
        HealthCheck={"Target": "HTTP:8080/", "Interval": 5},
    ),
    Targets=aws("ElasticLoadBalancingV2::TargetGroup", Port=80, Protocol="HTTP"),
    Front=aws("ElasticLoadBalancingV2::LoadBalancer"),
    Ear=aws(
        "ElasticLoadBalancingV2::Listener",
        LoadBalancerArn=ref("Front"),
        Port=81,
        Protocol="HTTP",
        DefaultActions=[{"Type": "forward", "TargetGroupArn": ref("Targets")}],
    ),
    Queue=aws("SQS::Queue") | {"Condition": "Big", "DeletionPolicy": "Retain"},
    **{"Fn::ForEach::Each": ["N", ref("Names"), {"Low${N}": templates.alarm()}]},
)
DIALECT = templates.template(
    {
        "HeatTemplateFormatVersion": "2012-12-12",
        "Parameters": {"Password": {"Type": "String", "NoEcho": True}},
        "Outputs": {"Up": {"Value": {"Fn::GetAtt": ["Grow", "AlarmUrl"]}}},
    },
    Launch=templates.launch(UserData={"Fn::Replace": [{"P": ref("Password")}, "a P"]}),
    Group=templates.group(Tags=[{"Key": "metering.a", "Value": "b"}]),
    Grow=templates.policy(),
    High=templates.alarm(**SERIES | {"MetricName": "MemoryUtilization"}, AlarmActions=["Grow"]),
    Lite=templates.alarm(Statistic="Sum") | {"Type": "OS::Heat::CWLiteAlarm"},
)

POOL = {"get_resource": "pool"}
WORDS = [
    {"str_replace": {"template": "a P", "params": {"P": {"get_param": "Password"}}}},
    {"repeat": {"for_each": {"X": {"get_param": "names"}}, "template": {"X": ["X"]}}},
    {"map_replace": [{"map_merge": [{"get_param": "tree"}]}, {"keys": {"a": "b"}}]},
    {"filter": [["a"], {"list_concat_unique": [{"str_split": [",", "a,b"]}]}]},
    {"if": ["big", {"digest": ["md5", {"get_param": ["tree", "a", 0]}]}, {"yaql": {}}]},
    {"make_url": {"host": {"get_attr": ["value", "value"]}, "query": {"a": "b"}}},
    {"get_resource": "config"},
]
RULE = {"type": "threshold", "meter_name": "memory.usage", "threshold": 1, "period": 90}
HOT = heat.scaled(
    {
        "parameters": {
            "Password": {"type": "string", "hidden": True, "constraints": [{"length": {"min": 1}}]},
            "names": {"type": "comma_delimited_list", "default": "a,b"},
            "tree": {"type": "json", "default": {"a": ["b"]}},
            "size": {
                "type": "number",
                "constraints": [
                    {"range": {"max": 9}},
                    {"modulo": {"step": 2, "offset": 1}},
                    {"allowed_values": [3]},
                    {"allowed_pattern": "[0-9]+"},
                ],
            },
        },
        "conditions": {"big": {"or": [{"not": {"equals": [{"get_param": "size"}, 1]}}, False]}},
        "outputs": {
            "up": {"value": GROW, "condition": "big"},
            "size": {"value": {"get_attr": ["web", "current_size"]}},
            "inner": {"value": {"get_attr": ["alone", "resource.vm.name"]}},
            "image": {"value": {"get_attr": ["alone", "image"]}},
            "address": {"value": {"get_attr": ["lb", "vip_address"]}},
        },
    },
    web=heat.group(
        resource("My::Server", pool=POOL, id=STACK_ID, data={"list_join": ["", WORDS]}),
        max_size={"get_param": "size"},
    ),
    alone=resource("member.yaml"),
    grow=heat.policy(adjustment_type="percent_change_in_capacity", min_adjustment_step=1),
    meter=heat.meter_alarm(
        ok_actions=["http://127.0.0.1:9/"], query=[{"field": "a", "value": "b"}]
    ),
    gnocchi=heat.gnocchi_alarm(metric="cpu", aggregation_method="rate:mean", granularity=300),
    either=resource("OS::Aodh::CombinationAlarm", alarm_ids=[{"get_resource": "meter"}]),
    both=resource("OS::Aodh::CompositeAlarm", composite_rule={"rules": [RULE, {"or": [RULE]}]}),
    lb=resource("OS::Octavia::LoadBalancer"),
    ear=resource("OS::Octavia::Listener", loadbalancer={"get_resource": "lb"}, protocol_port=80),
    pool=resource("OS::Octavia::Pool", listener={"get_resource": "ear"}, protocol="HTTP"),
    check=resource("OS::Octavia::HealthMonitor", pool=POOL, type="HTTP", delay=5),
    heal=resource("OS::Aodh::LBMemberHealthAlarm", autoscaling_group_id={"get_resource": "web"}),
    value=resource("OS::Heat::Value", value="a"),
    config=resource("OS::Heat::CloudConfig", cloud_config={"a": [1, {"get_file": "boot.sh"}]}),
)
MEMBER = heat.hot(
    {
        "vm": heat.server(
            image={"get_param": "image"},
            metadata={"metering.stack": {"get_param": "id"}},
            user_data={"get_param": "data"},
            block_device_mapping_v2=[{"image": "a", "delete_on_termination": True}],
            availability_zone="a",
        ),
        "in": resource("OS::Octavia::PoolMember", pool={"get_param": "pool"}, protocol_port=80),
    },
    parameters={name: {"type": "string"} for name in ("pool", "id", "data", "image")},
    outputs={"image": {"value": [{"get_param": "image"}, {"resource_facade": "metadata"}]}},
)
ENVIRONMENT = {
    "parameters": {"size": 3},
    "parameter_defaults": {"image": "app"},
    "resource_registry": {"My::*": "member.yaml"},
    "encrypted_param_names": ["data"],
}
STACKS = {
    "CloudFormation": {"s.yaml": CLOUDFORMATION},
    "dialect": {"s.yaml": DIALECT},
    "HOT": {"s.yaml": HOT, "member.yaml": MEMBER, "env.yaml": ENVIRONMENT, "boot.sh": ["true"]},
}


def assert_sound(files):
    """It is refused in words that are safe to print, or it is fit for the log."""
    manifests = heat.read(None, files, Password=SECRET)
    assert manifests.errors or manifests.documents
    for message in manifests.errors + manifests.warnings:
        assert message.isprintable()
    for document in [] if manifests.errors else manifests.documents:
        assert codec.decoder(Document)(codec.encode(document)) == document
        json.dumps(to_manifest(document), allow_nan=False)
    return manifests


@pytest.mark.parametrize("name", STACKS)
def test_the_samples_are_valid(name):
    assert assert_sound(STACKS[name]).errors == []


@pytest.mark.timeout(120 + ROUNDS)
@pytest.mark.parametrize("name", STACKS)
@pytest.mark.long
def test_no_damage_to_a_template_crashes_the_reader(name):
    random, files = Random(name), STACKS[name]
    mutator = Mutator(random, [each for stack in STACKS.values() for each in stack.values()])
    accepted = 0
    for _ in range(ROUNDS):
        file = random.choice(["s.yaml", *files])
        accepted += not assert_sound(files | {file: mutator.damaged(files[file])}).errors
    # Damage that is always refused at the door would test little.
    assert ROUNDS / 10 < accepted < ROUNDS


ALIASES = ", ".join(f"&l{n + 1} [{', '.join([f'*l{n}'] * 10)}]" for n in range(5))
MANY_CHECKS = {"type": "json", "constraints": [{"allowed_values": ["a"]}] * 300}
MANY_WORDS = {"Type": "CommaDelimitedList", "Default": "a," * 999, "AllowedValues": ["a"] * 999}


@pytest.mark.parametrize(
    "files",
    [
        {"s.yaml": heat.hot({f"r{n}": resource("s.yaml") for n in range(40)})}
        | {"env.yaml": {"resource_registry": {"s.yaml": "inner.yaml"}}}
        | {"inner.yaml": heat.hot({f"r{n}": resource("A::B") for n in range(40)})},
        {"s.yaml": heat.hot(parameters={"p": MANY_CHECKS})}
        | {"env.yaml": {"parameters": {"p": ["a"] * 40_000}}},
        {"s.yaml": templates.template({"Parameters": {"p": MANY_WORDS}})},
    ],
    ids=["nesting", "constraints", "allowed values"],
)
def test_work_that_multiplies_is_refused_at_a_limit(files):
    assert "the limit of" in assert_sound(files).errors[0]


def test_text_that_is_read_as_json_cannot_swell_by_aliases():
    template = heat.hot(parameters={"p": {"type": "json"}})
    assert "not a JSON" in heat.read(template, p=f"[&l0 [1], {ALIASES}]").errors[0]


def test_a_name_with_a_control_character_is_escaped_in_a_warning():
    web = heat.group(heat.server(user_data={"get_attr": ["db", "\x1b[2J"]}))
    manifests = assert_sound({"s.yaml": heat.hot({"web": web, "db": heat.server()})})
    assert "db.\\x1b[2J" in manifests.warnings[0]
