import shutil
from pathlib import Path

import pytest

from tests.services.gateway.aws.conftest import IMAGE
from tests.support.opentofu import opentofu
from tests.support.waiting import wait_for


@pytest.mark.long
@pytest.mark.timeout(600)
def test_opentofu_creates_resizes_refreshes_and_destroys_a_group(aws, tmp_path):
    aws.apply(IMAGE)
    shutil.copy(Path(__file__).with_name("shop.tf"), tmp_path)

    def refreshes():
        found = aws.scaling.describe_instance_refreshes(AutoScalingGroupName="web")
        return [each["Status"] for each in found["InstanceRefreshes"]]

    with opentofu(tmp_path, aws.exports | {"AWS_ACCESS_KEY_ID": aws.key_id}) as tofu:

        def run(*command, size, image):
            return tofu(*command, f"-var=size={size}", f"-var=image={image}")

        assert "4 added" in run("apply", "-auto-approve", size=1, image="ami-1")
        first = aws.in_service(1)

        assert "0 added, 1 changed" in run("apply", "-auto-approve", size=2, image="ami-1")
        before = aws.in_service(2)
        assert first < before
        assert refreshes() == []

        assert "0 added, 2 changed" in run("apply", "-auto-approve", size=2, image="ami-2")
        wait_for(lambda: refreshes() == ["Successful"])
        assert aws.in_service(2).isdisjoint(before)
        assert {each["LaunchTemplate"]["Version"] for each in aws.group()["Instances"]} == {"2"}

        assert "No changes." in run("plan", "-detailed-exitcode", size=2, image="ami-2")

        assert "4 destroyed" in run("destroy", "-auto-approve", size=2, image="ami-2")
    assert aws.get("asg", "launchtemplates", "policies", "alarms") == []
