"""One group of real processes, scaled in every way that there is."""

import json
import time
from itertools import count

import pytest

from tests.support.receiver import receiving
from tests.support.waiting import wait_for
from tidelog.shared.model.common.formatting import timestamp

pytestmark = pytest.mark.long

GROUP = """
apiVersion: tidelog/v1
kind: LaunchConfiguration
metadata: {name: lc}
spec: {template: {spec: {containers: [{name: app, command: [sleep, "600"]}]}}}
---
apiVersion: tidelog/v1
kind: AutoScalingGroup
metadata: {name: work}
spec: {launchConfigurationName: lc, minSize: 1, maxSize: 5}
---
apiVersion: tidelog/v1
kind: ScalingPolicy
metadata: {name: grow}
spec:
  target: {kind: AutoScalingGroup, name: work}
  adjustmentType: ChangeInCapacity
  scalingAdjustment: 1
---
apiVersion: tidelog/v1
kind: Alarm
metadata: {name: deep}
spec:
  metricName: depth
  statistic: Maximum
  period: 2
  evaluationPeriods: 1
  comparisonOperator: GreaterThanThreshold
  threshold: 80
  treatMissingData: ignore
  alarmActions: [{policy: grow}]
---
apiVersion: tidelog/v1
kind: CompositeAlarm
metadata: {name: trouble}
spec:
  alarmRule: ALARM(deep)
  alarmActions: [{webhook: {url: $(secret.url), secretName: pager}}]
"""
SCHEDULE = """
---
apiVersion: tidelog/v1
kind: ScheduledAction
metadata: {name: soon}
spec: {target: {kind: AutoScalingGroup, name: work}, startTime: "%s", desiredCapacity: 3}
"""


def scaled_to(tidelog, size):
    """Wait for the pods, and return the resources that explain them."""
    wait_for(lambda: tidelog.json("get", "asg/work")["status"]["readyReplicas"] == size)
    return [event["resource"] for event in tidelog.json("why", "asg/work")["chain"]]


def test_on_a_metric_on_a_schedule_by_hand_and_by_executing_a_policy(tidelog):
    with receiving() as pager:
        tidelog.run(
            "create", "secret", "generic", "pager", f"--from-literal=url={pager.url}/hidden"
        )
        tidelog.apply(GROUP)
        tidelog.run("publish", "depth", 95)
        assert "Alarm/deep" in scaled_to(tidelog, 2)
        wait_for(lambda: "WebhookDelivered" in tidelog.run("log", "alarm/trouble").stdout)
        tidelog.run("set-alarm-state", "trouble", "ok", "--reason", "seen to")
        [request] = pager.requests
    assert (request.path, json.loads(request.body)["state"]) == ("/hidden", "ALARM")
    assert (
        "Went from ALARM to OK: it was set by hand (seen to)"
        in (
            tidelog.run("describe", "alarm", "trouble")
            .stdout.partition("Events:")[0]
            .partition("History:")[2]
        )
    )
    assert len(tidelog.json("get", "alarms")["items"]) == 2

    leads = count(3)

    def schedule():
        """On a busy machine, the near future may be past by the time that it is applied."""
        text = GROUP + SCHEDULE % timestamp(time.time() + next(leads))
        tidelog.apply(text)
        return text

    text = wait_for(schedule)
    assert "ScheduledAction/soon" in scaled_to(tidelog, 3)
    assert "keeps its live count of 3" in tidelog.apply(text).stdout

    tidelog.run("scale", "asg/work", "--replicas", 1)
    assert scaled_to(tidelog, 1) == ["AutoScalingGroup/work"]
    tidelog.run("execute", "grow")
    scaled_to(tidelog, 2)

    log = tidelog.run("log", "-o", "json").stdout
    events = [json.loads(line) for line in log.splitlines()]
    assert [event["new"]["desired"] for event in events if event["type"] == "Scaled"] == [
        2,
        3,
        1,
        2,
    ]
    assert "hidden" not in log + (tidelog.home / "tidelog.log").read_text()
    assert tidelog.json("verify")["mismatches"] == []
