import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.aws import refusal
from tests.support.waiting import wait_for
from tidelog.shared.model.scaling.policy import CustomizedMetric, Tracking

MINUTE = timedelta(minutes=1)
QUEUE = [{"Name": "queue", "Value": "a&b <c>"}]
TOPIC = "arn:aws:sns:us-east-1:123456789012:pager"
BY_FILE = """
apiVersion: tidelog/v1
kind: Alarm
metadata: {name: busy}
spec:
  metricName: Depth
  statistic: Sum
  period: 60
  evaluationPeriods: 1
  comparisonOperator: GreaterThanThreshold
  threshold: 1
  unit: Count
  evaluationRule: Aodh
  alarmActions: [{policy: up}, {webhook: {url: "http://127.0.0.1:9/hook", headers: {X-Key: a}}}]
"""


@pytest.fixture
def start():
    return datetime.now(UTC).replace(second=0, microsecond=0) - 10 * MINUTE


@pytest.fixture
def depth(aws):
    return {"Namespace": aws.namespace, "MetricName": "Depth"}


@pytest.fixture
def publish(aws, watch):
    def publish(*data):
        named = [{"MetricName": "Depth"} | datum for datum in data]
        watch.put_metric_data(Namespace=aws.namespace, MetricData=named)

    return publish


@pytest.fixture
def condition(aws):
    """Its metric resembles no other, so no evaluation has anything to say."""
    return {
        "Namespace": aws.namespace,
        "MetricName": aws.namespace,
        "Statistic": "Maximum",
        "Period": 3600,
        "EvaluationPeriods": 1,
        "ComparisonOperator": "GreaterThanThreshold",
        "Threshold": 80.5,
        "TreatMissingData": "ignore",
    }


def names(watch, **given):
    found = watch.describe_alarms(**given)
    return [alarm["AlarmName"] for alarm in (*found["MetricAlarms"], *found["CompositeAlarms"])]


def test_statistics_are_by_period_and_by_unit(aws, watch, publish, depth, start):
    common = {"Dimensions": QUEUE, "Timestamp": start, "Unit": "Count"}
    summed = {"SampleCount": 2, "Sum": 30, "Minimum": 10, "Maximum": 20}
    publish(
        common | {"Value": 0},
        common | {"Values": [3, 6], "Counts": [2, 1], "StorageResolution": 1},
        common | {"StatisticValues": summed, "Timestamp": start + MINUTE},
        common | {"Value": 7, "Unit": "Seconds"},
        common | {"Value": 99, "Timestamp": start + 2 * MINUTE},
        common | {"Value": 99, "Dimensions": []},
    )
    found = watch.get_metric_statistics(
        **depth,
        Dimensions=QUEUE,
        StartTime=start + MINUTE / 2,
        EndTime=start + 2 * MINUTE,
        Period=60,
        Statistics=["Average"],
        ExtendedStatistics=["p100"],
    )
    assert found["Datapoints"] == [
        {"Timestamp": start, "Average": 3, "Unit": "Count", "ExtendedStatistics": {"p100": 6}},
        {"Timestamp": start + MINUTE, "Average": 15, "Unit": "Count"},
        {"Timestamp": start, "Average": 7, "Unit": "Seconds", "ExtendedStatistics": {"p100": 7}},
    ]
    assert len(aws.api("metrics")["items"]) == 3
    listed = watch.list_metrics(Namespace=aws.namespace, Dimensions=[{"Name": "queue"}])
    assert listed["Metrics"] == [depth | {"Dimensions": QUEUE}]


def test_the_last_day_can_be_read_by_the_minute(aws, watch, depth, start):
    watch.put_metric_data(
        Namespace=aws.namespace,
        MetricData=[{"MetricName": "Depth", "Value": 3, "Timestamp": start}],
    )
    end = start + MINUTE / 2
    found = watch.get_metric_statistics(
        **depth, StartTime=end - timedelta(1), EndTime=end, Period=60, Statistics=["Sum"]
    )
    assert found["Datapoints"] == [{"Timestamp": start, "Sum": 3, "Unit": "None"}]


def test_an_alarm_with_a_misspelt_word_is_refused(aws, watch, condition):
    def put(**given):
        watch.put_metric_alarm(AlarmName="busy", **condition | given)

    assert "Percent" in refusal("InvalidParameterValue", put, Unit="percent")
    assert refusal("ValidationError", put, Statistic="avg").endswith("Did you mean Average?")


def test_a_groups_cpu_goes_by_the_name_that_aws_clients_know(aws, watch):
    aws.create_group("my web", image=False)
    stored = aws.get("asg")[0]["metadata"]["name"]
    samples = [
        {"namespace": "AWS/EC2", "name": "CPUUtilization", "value": 90, "dimensions": dimensions}
        | {"time": datetime.now(UTC).timestamp() - 5}
        for dimensions in (
            {"AutoScalingGroupName": stored, "namespace": aws.namespace},
            {"AutoScalingGroupName": "elsewhere"},
        )
    ]
    aws.api("metrics", json.dumps(samples).encode())
    own = [{"Name": "AutoScalingGroupName", "Value": "my web"}]
    cpu = {"Namespace": "AWS/EC2", "MetricName": "CPUUtilization", "Dimensions": own}
    for given in (cpu, {"Namespace": "AWS/EC2"}):
        assert watch.list_metrics(**given)["Metrics"] == [cpu]
    judging = {"Statistic": "Average", "Period": 1, "EvaluationPeriods": 60, "DatapointsToAlarm": 1}
    watch.put_metric_alarm(
        AlarmName="busy", **cpu, **judging, ComparisonOperator="GreaterThanThreshold", Threshold=80
    )
    wait_for(lambda: names(watch, StateValue="ALARM"))
    tracked = CustomizedMetric(
        "CPUUtilization", "AWS/EC2", dimensions={"AutoScalingGroupName": "my web"}
    )
    metric = Tracking(target_value=50, customized_metric_specification=tracked).metric
    assert metric.selector.matches(samples[0]["dimensions"])


def test_a_large_batch_comes_gzipped_and_is_listed_in_pages(aws, watch, publish):
    sent = []
    watch.meta.events.register("before-send", lambda request, **_: sent.append(request.headers))
    publish(*({"Value": 1, "Dimensions": [{"Name": "n", "Value": str(n)}]} for n in range(600)))
    assert sent[0]["Content-Encoding"] == b"gzip"
    pages = watch.get_paginator("list_metrics").paginate(Namespace=aws.namespace)
    assert [len(page["Metrics"]) for page in pages] == [500, 100]


def test_one_bad_datum_fails_them_all(aws, watch, publish, start):
    errors, summed = watch.exceptions, {"SampleCount": 1, "Sum": 1, "Minimum": 1, "Maximum": 1}
    for bad, error in [
        ({"Value": float("nan")}, errors.InvalidParameterValueException),
        ({"Value": 1, "Values": [1]}, errors.InvalidParameterValueException),
        ({"Values": [1], "Counts": [1, 2]}, errors.InvalidParameterValueException),
        ({"Value": 1, "Unit": "Furlongs"}, errors.InvalidParameterValueException),
        ({"Value": 1, "MetricName": "a\nb"}, errors.InvalidParameterValueException),
        ({"Value": 1, "Timestamp": start - timedelta(15)}, errors.InvalidParameterValueException),
        ({"Value": 1, "StatisticValues": summed}, errors.InvalidParameterCombinationException),
        ({}, errors.MissingRequiredParameterException),
    ]:
        with pytest.raises(error):
            publish({"Value": 1}, bad)
    assert "1,000" in refusal("InvalidParameterValue", lambda: publish(*[{"Value": 1}] * 1001))
    assert watch.list_metrics(Namespace=aws.namespace)["Metrics"] == []


def test_metric_data_is_paged_within_and_across_queries(aws, watch, depth, start):
    samples = [
        {
            "namespace": aws.namespace,
            "name": "Depth",
            "value": n,
            "time": start.timestamp() + 60 * n,
        }
        for n in range(3)
    ]
    aws.api("metrics", json.dumps(samples).encode())
    queries = [
        {
            "Id": name,
            "ReturnData": name != "b",
            "MetricStat": {"Metric": depth, "Period": 60, "Stat": stat},
        }
        for name, stat in [("a", "Sum"), ("b", "Sum"), ("c", "SampleCount")]
    ]
    given = {
        "MetricDataQueries": queries,
        "StartTime": start - timedelta(400),
        "EndTime": datetime.now(UTC),
    }
    pages = watch.get_paginator("get_metric_data").paginate(
        **given, PaginationConfig={"PageSize": 2}
    )
    assert [
        [(r["Id"], r["Values"], r["StatusCode"]) for r in p["MetricDataResults"]] for p in pages
    ] == [
        [("a", [2, 1], "PartialData")],
        [("a", [0], "Complete"), ("c", [1], "PartialData")],
        [("c", [1, 1], "Complete")],
    ]
    first = watch.get_metric_data(**given, ScanBy="TimestampAscending")["MetricDataResults"][0]
    assert first["Timestamps"] == [start + n * MINUTE for n in range(3)]
    given["MetricDataQueries"] = [{"Id": "e", "Expression": "a * 2"}]
    assert "metric math" in refusal("InvalidParameterValue", watch.get_metric_data, **given)
    del given["MetricDataQueries"]
    with pytest.raises(watch.exceptions.InvalidParameterCombinationException, match="1,440"):
        watch.get_metric_statistics(**depth, **given, Period=60, Statistics=["Sum"])


def test_an_alarm_is_described_as_it_was_put(aws, watch, condition):
    aws.create_group("my web", image=False)
    arn = aws.put_policy("scale up", "my web")
    given = condition | {
        "AlarmName": "High CPU / web",
        "AlarmDescription": "Ünïcode & <tags> 🌊",
        "Dimensions": QUEUE,
        "AlarmActions": [arn, TOPIC],
        "OKActions": [],
        "InsufficientDataActions": [TOPIC],
        "DatapointsToAlarm": 1,
    }
    watch.put_metric_alarm(**given, Tags=[{"Key": "team", "Value": "shop"}])
    (alarm,) = watch.describe_alarms(AlarmNames=["High CPU / web", "nope"])["MetricAlarms"]
    assert alarm.items() >= given.items()
    assert watch.describe_alarms_for_metric(
        Namespace=aws.namespace, MetricName=aws.namespace, Dimensions=QUEUE
    )["MetricAlarms"] == [alarm]
    assert names(watch, ActionPrefix="arn:aws:sns") == names(watch, AlarmNamePrefix="High C")
    assert names(watch, AlarmNamePrefix="Low") == names(watch, StateValue="OK") == []
    (policy,) = aws.scaling.describe_policies()["ScalingPolicies"]
    assert policy["Alarms"] == [{"AlarmName": alarm["AlarmName"], "AlarmARN": alarm["AlarmArn"]}]

    own = {"ResourceARN": alarm["AlarmArn"]}
    watch.tag_resource(**own, Tags=[{"Key": "cost center", "Value": "7"}])
    watch.untag_resource(**own, TagKeys=["team"])
    assert watch.list_tags_for_resource(**own)["Tags"] == [{"Key": "cost center", "Value": "7"}]

    aws.scaling.delete_policy(PolicyName=arn)
    watch.disable_alarm_actions(AlarmNames=[alarm["AlarmName"]])
    (alarm,) = watch.describe_alarms()["MetricAlarms"]
    assert (alarm["AlarmActions"], alarm["ActionsEnabled"]) == ([TOPIC], False)
    watch.enable_alarm_actions(AlarmNames=[alarm["AlarmName"]])
    assert aws.get("alarms")[0]["spec"]["actionsEnabled"]


def test_a_deleted_group_takes_only_the_alarms_that_have_no_other_action(aws, watch, condition):
    aws.create_group(image=False)
    arn = aws.put_policy()
    watch.put_metric_alarm(AlarmName="scales", AlarmActions=[arn], **condition)
    watch.put_metric_alarm(AlarmName="pages", AlarmActions=[arn, TOPIC], **condition)
    aws.scaling.delete_auto_scaling_group(AutoScalingGroupName="web")
    (alarm,) = watch.describe_alarms()["MetricAlarms"]
    assert (alarm["AlarmName"], alarm["AlarmActions"]) == ("pages", [TOPIC])


def test_an_alarm_that_is_put_again_keeps_what_only_a_manifest_can_set(aws, watch, condition):
    aws.create_group(image=False)
    arn = aws.put_policy()
    aws.apply(BY_FILE)
    assert watch.describe_alarms()["MetricAlarms"][0]["AlarmActions"] == [arn]
    before = aws.get("alarm/busy")[0]["spec"]
    watch.put_metric_alarm(AlarmName="busy", **condition | {"TreatMissingData": "missing"})
    after = aws.get("alarm/busy")[0]["spec"]
    assert (after["alarmActions"], after["evaluationRule"]) == (before["alarmActions"][1:], "Aodh")
    assert (after["threshold"], after.get("unit")) == (80.5, None)


def test_a_state_that_is_set_runs_the_actions_and_enters_the_history(aws, watch, condition):
    aws.create_group(image=False)
    watch.put_metric_alarm(AlarmName="busy", AlarmActions=[aws.put_policy()], **condition)
    state = {"AlarmName": "busy", "StateValue": "ALARM", "StateReason": "a drill"}
    with pytest.raises(watch.exceptions.InvalidFormatFault):
        watch.set_alarm_state(**state, StateReasonData="{")
    watch.set_alarm_state(**state, StateReasonData='{"by": "me"}')
    wait_for(lambda: aws.group()["DesiredCapacity"] == 1)
    (alarm,) = watch.describe_alarms(StateValue="ALARM")["MetricAlarms"]
    assert (alarm["StateReason"], alarm["StateReasonData"]) == ("a drill", '{"by": "me"}')
    watch.delete_alarms(AlarmNames=["nope", "busy"])
    with pytest.raises(watch.exceptions.ResourceNotFound):
        watch.set_alarm_state(**state)

    paginator = watch.get_paginator("describe_alarm_history")
    pages = paginator.paginate(AlarmName="busy", PaginationConfig={"PageSize": 3})
    items = [item for page in pages for item in page["AlarmHistoryItems"]]
    kinds = [item["HistoryItemType"] for item in items]
    assert kinds == ["ConfigurationUpdate", "Action", "StateUpdate", "ConfigurationUpdate"]
    assert json.loads(items[2]["HistoryData"])["newState"]["stateValue"] == "ALARM"
    assert watch.describe_alarm_history(HistoryItemType="Action")["AlarmHistoryItems"] == [items[1]]


def test_a_composite_alarm_follows_its_members_and_holds_them(watch, condition):
    for name in ("too (very) busy", "deploying"):
        watch.put_metric_alarm(AlarmName=name, **condition)
    rule = 'ALARM("too (very) busy") AND NOT ALARM(arn:aws:cloudwatch:eu-west-1:1:alarm:deploying)'
    watch.put_composite_alarm(AlarmName="page", AlarmRule=rule)
    assert (
        names(watch) == names(watch, ChildrenOfAlarmName="page") == ["deploying", "too (very) busy"]
    )
    assert names(watch, ParentsOfAlarmName="too (very) busy") == ["page"]
    watch.set_alarm_state(AlarmName="too (very) busy", StateValue="ALARM", StateReason="a drill")
    wanted = {"AlarmTypes": ["CompositeAlarm"], "StateValue": "ALARM"}
    (composite,) = wait_for(lambda: watch.describe_alarms(**wanted)["CompositeAlarms"])
    assert composite["AlarmRule"] == rule
    message = refusal("ValidationError", watch.delete_alarms, AlarmNames=["deploying"])
    assert message.endswith("rule of CompositeAlarm/page. First change or delete that.")
    watch.delete_alarms(AlarmNames=[])
    assert "AlarmRule" in refusal(
        "ValidationError", watch.put_composite_alarm, AlarmName="x", AlarmRule="OK("
    )
    assert len(names(watch, AlarmTypes=["MetricAlarm", "CompositeAlarm"])) == 3


def test_a_state_that_is_set_brings_the_datapoints_that_pick_a_step(aws, watch, condition):
    aws.create_group(image=False)
    steps = [
        {"MetricIntervalUpperBound": 10, "ScalingAdjustment": 1},
        {"MetricIntervalLowerBound": 10, "ScalingAdjustment": 4},
    ]
    arn = aws.put_policy(
        PolicyType="StepScaling", AdjustmentType="ExactCapacity", StepAdjustments=steps
    )
    watch.put_metric_alarm(AlarmName="busy", AlarmActions=[arn], **condition)
    data = json.dumps({"version": "1.0", "recentDatapoints": [85, 99], "threshold": 80})
    watch.set_alarm_state(
        AlarmName="busy", StateValue="ALARM", StateReason="", StateReasonData=data
    )
    wait_for(lambda: aws.group()["DesiredCapacity"] == 4)


@pytest.mark.parametrize(("stat", "field"), [("Sum", "statistic"), ("p99", "extendedStatistic")])
def test_an_alarm_may_give_its_one_series_under_metrics(aws, watch, condition, stat, field):
    metric = {"Namespace": aws.namespace, "MetricName": "Depth", "Dimensions": QUEUE}
    query = {"Id": "m1", "Label": "depth", "ReturnData": True}
    query["MetricStat"] = {"Metric": metric, "Period": 300, "Stat": stat, "Unit": "Count"}
    given = {"AlarmName": "busy", "AlarmActions": [TOPIC], "EvaluationPeriods": 1}
    given |= {"ComparisonOperator": "GreaterThanThreshold", "Threshold": 80}
    put = watch.put_metric_alarm
    put(**given, Metrics=[query])
    (alarm,) = watch.describe_alarms()["MetricAlarms"]
    assert alarm.items() >= (given | {"Metrics": [query]}).items()
    assert "MetricName" not in alarm
    spec = aws.get("alarm/busy")[0]["spec"]
    assert (spec["metricName"], spec["period"], spec[field]) == ("Depth", 300, stat)

    assert "metric math" in refusal("ValidationError", put, **given, Metrics=[query, query])
    math = [query, {"Id": "e1", "Expression": "m1 * 2"}]
    assert "metric math" in refusal("InvalidParameterValue", put, **given, Metrics=math)
    assert "Period" in refusal("ValidationError", put, **given, Metrics=[query], Period=60)
    refusal("MissingParameter", put, **given)
    put(AlarmName="busy", **condition)
    assert "Metrics" not in watch.describe_alarms()["MetricAlarms"][0]
