"""The walk through Auto Scaling's guide, with the real aws CLI on real processes."""

import json
import os
import shlex
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import mkdtemp

import pytest

from tests.support.aws import isolated
from tests.support.paths import ROOT
from tests.support.tidelog import is_alive
from tests.support.waiting import wait_for
from tidelog.local.programs.lookup import cache_path

IMAGE = ROOT / "examples/machine-image.yaml"
OLD = ("awscli==1.43.12", "botocore==1.42.6")
"""The last that speaks Query to CloudWatch."""
GROUP = "--auto-scaling-group-name my-test-asg"


def old_cli():
    folder = cache_path() / f"{'-'.join(OLD)}-{sys.implementation.cache_tag}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = mkdtemp(dir=folder.parent)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", draft, *OLD]
        subprocess.run(pip, check=True)
        Path(draft).rename(folder)
    return folder


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize("protocol", ["json", "query"])
def test_the_aws_cli_builds_a_group_sees_it_scale_and_deletes_it_in_order(tidelog, protocol):  # noqa: PLR0915
    environ = isolated(os.environ) | ({"PYTHONPATH": str(old_cli())} if protocol == "query" else {})
    exports = tidelog.run("env", "--aws").stdout

    def run(line):
        script = f'{exports}\nexec "$@"'
        command = ["sh", "-c", script, "sh", sys.executable, "-m", "awscli", *shlex.split(line)]
        return subprocess.run(command, env=environ, capture_output=True, text=True, check=False)

    def aws(line):
        done = run(line)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout or "null")

    def running(number):
        def pids():
            found = [pod["status"].get("pid") for pod in tidelog.json("get", "pods")["items"]]
            assert len(found) == number
            assert all(pid and is_alive(pid) for pid in found)
            return set(found)

        return wait_for(pids, 60)

    def publish(value):
        """A sample for each of the next periods, so that no timing matters."""
        times = (datetime.now(UTC) + timedelta(seconds=ahead) for ahead in range(90))
        data = [
            {"MetricName": f"Load{value}", "Value": value, "Timestamp": t.isoformat()}
            for t in times
        ]
        sent = run(
            f"--debug cloudwatch put-metric-data --namespace s --metric-data '{json.dumps(data)}'"
        )
        assert sent.returncode == 0, sent.stderr
        assert ("x-amz-json" in sent.stderr) == (protocol == "json")

    tidelog.run("apply", "-f", IMAGE)
    aws(
        "autoscaling create-launch-configuration --launch-configuration-name my-test-lc "
        "--image-id ami-0078da69 --instance-type m1.small"
    )
    aws(
        f"autoscaling create-auto-scaling-group {GROUP} --launch-configuration-name my-test-lc "
        "--availability-zones us-east-1a --min-size 1 --max-size 5 --desired-capacity 4"
    )
    for name, kind, adjustment, comparison, value in [
        ("scale-out", "PercentChangeInCapacity", 30, "GreaterThanOrEqualToThreshold", 90),
        ("scale-in", "ChangeInCapacity", -2, "LessThanOrEqualToThreshold", 10),
    ]:
        arn = aws(
            f"autoscaling put-scaling-policy {GROUP} --policy-name {name} --cooldown 0 "
            f"--adjustment-type {kind} --scaling-adjustment {adjustment}"
        )["PolicyARN"]
        aws(
            f"cloudwatch put-metric-alarm --alarm-name {name} --alarm-actions {arn} "
            f"--namespace s --metric-name Load{value} --statistic Average --period 1 "
            f"--evaluation-periods 2 --comparison-operator {comparison} --threshold 50"
        )
    schedule = f"autoscaling put-scheduled-update-group-action {GROUP} --scheduled-action-name"
    aws(f"{schedule} leap-day --recurrence '30 0 29 2 *' --desired-capacity 3")

    first = running(4)
    publish(90)
    grown = running(5)
    assert first < grown
    aws("cloudwatch disable-alarm-actions --alarm-names scale-out")
    publish(10)
    assert sum(map(is_alive, grown - running(1))) == 0
    causes = aws(f"autoscaling describe-scaling-activities {GROUP} --query Activities[].Cause")
    assert ["Alarm/scale-in" in cause for cause in causes[:4]] == [True] * 4
    assert "Alarm/scale-out" in causes[4]
    aws("cloudwatch delete-alarms --alarm-names scale-out scale-in")

    def soon():
        """A slow start of the CLI makes it the past, which is refused."""
        start = datetime.now(UTC) + timedelta(seconds=next(leads))
        return aws(f"{schedule} once --start-time {start.isoformat()} --desired-capacity 2") is None

    leads = iter(range(3, 60, 3))
    wait_for(soon, 60)
    last = running(2)

    delete_configuration = (
        "autoscaling delete-launch-configuration --launch-configuration-name my-test-lc"
    )
    for too_soon in (delete_configuration, f"autoscaling delete-auto-scaling-group {GROUP}"):
        assert "(ResourceInUse)" in run(too_soon).stderr
    aws(f"autoscaling update-auto-scaling-group {GROUP} --min-size 0 --max-size 0")
    wait_for(lambda: not any(map(is_alive, last)))
    aws(f"autoscaling delete-auto-scaling-group {GROUP}")
    aws(delete_configuration)
    assert tidelog.json("get", "asg,lc,policy,schedule,alarm")["items"] == []
