import pytest

from tests.support.heat import (
    GROW,
    STACK_ID,
    gnocchi_alarm,
    group,
    meter_alarm,
    policy,
    read,
    resource,
    scaled,
    server,
    spec_of,
)
from tidelog.shared.model.alarms.alarm import Action

CPU = "AWS/EC2/CPUUtilization{AutoScalingGroupName=s-web}"
OWN = "tidelog/{}{{workload=AutoScalingGroup/s-web}}"


def alarm_of(alarm):
    manifests = read(scaled(high=alarm))
    assert manifests.warnings == []
    return spec_of(manifests, "Alarm")


def query(text):
    return {"str_replace": {"template": text, "params": {"ID": STACK_ID}}}


@pytest.mark.parametrize(
    "alarm",
    [
        meter_alarm(),
        meter_alarm(meter_name=None, counter_name="cpu_util"),
        meter_alarm(matching_metadata={"metering.stack": STACK_ID}) | {"type": "OS::Aodh::Alarm"},
        meter_alarm(
            matching_metadata=None,
            query=[{"field": "metadata.metering.stack", "op": "eq", "value": STACK_ID}],
        ),
        gnocchi_alarm(),
        gnocchi_alarm(query=query('{"and": [{"=": {"stack": "ID"}}, {"=": {"ended_at": null}}]}')),
        gnocchi_alarm(query=query("stack='ID' and project_id=7")),
    ],
)
def test_a_cpu_meter_with_a_groups_tags_reads_that_groups_series(alarm):
    spec = alarm_of(alarm)
    assert (str(spec.series), spec.statistic, spec.evaluation_rule) == (CPU, "Average", "Aodh")


@pytest.mark.parametrize(
    ("alarm", "name", "threshold"),
    [
        (meter_alarm(meter_name="memory.usage", threshold=2), "memory", 2 * 2**20),
        (meter_alarm(meter_name="memory_util"), "memory_utilization", 50),
        (
            gnocchi_alarm(
                metric="cpu", aggregation_method="rate:mean", granularity=300, threshold=24e10
            ),
            "cpu",
            0.8,
        ),
    ],
)
def test_a_threshold_is_put_into_the_unit_of_the_built_in_series(alarm, name, threshold):
    spec = alarm_of(alarm)
    assert (str(spec.series), spec.threshold) == (OWN.format(name), threshold)


def test_tags_tell_two_groups_apart():
    other = group(server(metadata={"metering.tier": "db"}))
    manifests = read(scaled(db=other, high=meter_alarm(matching_metadata={"tier": "db"})))
    assert spec_of(manifests, "Alarm").dimensions == {"AutoScalingGroupName": "s-db"}


def test_of_a_servers_metadata_only_the_metering_tags_are_needed():
    def errors(key):
        web = group(server(metadata={"metering.stack": STACK_ID, key: {"get_param": "net"}}))
        return read(scaled({"parameters": {"net": {}}}, web=web, high=meter_alarm())).errors

    assert errors("network") == []
    assert errors("metering.network")[0].endswith("Add -p net=VALUE")


def test_of_two_groups_with_the_same_tags_an_alarm_reads_the_one_that_it_scales():
    grow = policy(auto_scaling_group_id={"get_resource": "db"})
    manifests = read(scaled(db=group(), grow=grow, high=meter_alarm()))
    assert spec_of(manifests, "Alarm").dimensions == {"AutoScalingGroupName": "s-db"}
    assert "alone" in manifests.warnings[0]


@pytest.mark.parametrize("meter", ["queue.depth", "cpu_util"])
def test_any_other_meter_or_tag_gets_the_command_that_feeds_it(meter):
    alarm = meter_alarm(meter_name=meter, matching_metadata={"metering.queue": "a b"})
    manifests = read(scaled(high=alarm))
    assert str(spec_of(manifests, "Alarm").series) == f"default/{meter}{{queue=a b}}"
    command = f"tidelog publish {meter} VALUE --metric-namespace default -d 'queue=a b'"
    assert command in manifests.warnings[0]


@pytest.mark.parametrize(
    "action",
    [
        GROW,
        "grow",
        {"get_resource": "grow"},
        {
            "str_replace": {
                "template": "trust+U",
                "params": {"U": {"get_attr": ["grow", "signal_url"]}},
            }
        },
    ],
)
def test_an_action_finds_its_policy_however_it_is_written(action):
    assert alarm_of(meter_alarm(alarm_actions=[action, "log://"])).alarm_actions == (
        Action("s-grow"),
    )


def test_a_url_of_elsewhere_is_a_webhook_that_is_kept_out_of_the_log():
    url = "http://127.0.0.1:9/policies/1/sesame/signal"
    alarm = meter_alarm(ok_actions=[{"get_param": "hook"}])
    manifests = read(scaled({"parameters": {"hook": {"type": "string"}}}, high=alarm), hook=url)
    assert spec_of(manifests, "Alarm").ok_actions[0].webhook.url == "$(secret.url)"
    assert list(manifests.secrets.values()) == [{"url": url.encode()}]
    assert "sesame" not in repr(manifests.documents)


def test_a_combination_joins_the_alarms_that_it_names():
    ids = [{"get_resource": "a"}, {"get_resource": "b"}]
    both = resource("OS::Ceilometer::CombinationAlarm", alarm_ids=ids, operator="or")
    manifests = read(scaled(a=meter_alarm(), b=gnocchi_alarm(), both=both))
    assert spec_of(manifests, "CompositeAlarm").alarm_rule == "ALARM(s-a) OR ALARM(s-b)"


def test_each_threshold_of_a_composite_becomes_an_alarm():
    cpu = {"type": "threshold", "meter_name": "cpu_util", "threshold": 1}
    gnocchi = {
        "type": "gnocchi_resources_threshold",
        "metric": "m",
        "resource_id": "r",
        "threshold": 2,
    }
    rule = {"operator": "or", "rules": [cpu, {"and": [cpu, gnocchi]}]}
    whole = resource("OS::Aodh::CompositeAlarm", composite_rule=rule, alarm_actions=[GROW])
    manifests = read(scaled(c=whole))
    spec = spec_of(manifests, "CompositeAlarm")
    assert spec.alarm_rule == "ALARM(s-c-1) OR (ALARM(s-c-2) AND ALARM(s-c-3))"
    assert spec.alarm_actions == (Action("s-grow"),)
    assert str(spec_of(manifests, "Alarm", "s-c-3").series) == "default/m{resource_id=r}"


@pytest.mark.parametrize(
    ("sign", "missing"),
    [("LessThanThreshold", "breaching"), ("GreaterThanThreshold", "notBreaching")],
)
def test_a_lite_alarm_judges_one_period_and_sums_no_samples_to_zero(sign, missing):
    lite = resource(
        "OS::Heat::CWLiteAlarm",
        MetricName="Failures",
        Statistic="Sum",
        Period="60",
        Threshold="2",
        EvaluationPeriods="3",
        ComparisonOperator=sign,
        Units="Count",
    )
    spec = spec_of(read(scaled(lite=lite)), "Alarm")
    assert (spec.evaluation_periods, spec.treat_missing_data, spec.unit) == (1, missing, "Count")


def test_an_alarm_that_is_limited_to_certain_hours_is_refused():
    alarm = meter_alarm(time_constraints=[{"start": "0 9 * * *", "duration": 60}])
    assert "would act at all hours" in read(scaled(high=alarm)).errors[0]


def test_a_query_that_is_more_than_equal_tags_skips_its_alarm_and_any_that_combines_it():
    both = resource("OS::Aodh::CombinationAlarm", alarm_ids=[{"get_resource": "a"}])
    manifests = read(scaled(a=gnocchi_alarm(query='{"like": {"name": "w%"}}'), both=both))
    assert list(spec_of(manifests, "Stack").skipped) == ["a", "both"]
    assert all("its actions never run" in warning for warning in manifests.warnings)


def test_a_stack_scales_by_aodhs_rule_with_no_cooldown(scene):
    alarm = meter_alarm(meter_name="load", matching_metadata=None, period=1, evaluation_periods=2)
    image = {"apiVersion": "tidelog/v1", "kind": "MachineImage", "metadata": {"name": "app"}}
    image["spec"] = {"template": {"spec": {"containers": [{"name": "a", "command": ["a"]}]}}}
    scene.apply(*read(scaled(high=alarm), {"image.yaml": image}).documents)
    scene.load(95, seconds=20)
    assert (scene.sizes, len(scene.pods)) == ([2, 3, 4], 4)


def test_an_alarm_on_a_standard_deviation_is_skipped():
    manifests = read(scaled(high=gnocchi_alarm(aggregation_method="std")))
    assert spec_of(manifests, "Stack").skipped["high"].endswith("its actions never run")
