"""EC2's variant of the Query protocol, against botocore's own writer and reader."""

from datetime import UTC, datetime
from urllib.parse import urlencode

from botocore.parsers import create_parser
from botocore.serialize import create_serializer

from tests.support.aws import client, refusal
from tests.support.aws_models import service_model
from tidelog.services.gateway.aws.protocols.query import Ec2Query

EC2 = Ec2Query("", "id")


def test_lists_are_numbered_without_member():
    ids = [f"ami-{number}" for number in range(12)]
    given = {"ImageIds": ids, "Filters": [{"Name": "name", "Values": ["a", "b"]}]}
    operation = service_model("ec2").operation_model("DescribeImages")
    form = create_serializer("ec2").serialize_to_request(given, operation)["body"]
    assert EC2.read(urlencode(sorted(form.items())).encode()) == (
        "DescribeImages",
        {"ImageId": ids, "Filter": [{"Name": "name", "Value": ["a", "b"]}]},
    )


def test_a_reply_has_items_and_lower_case_names():
    template = {"LaunchTemplateName": "<a>", "CreateTime": datetime(2030, 1, 2, tzinfo=UTC)}
    tags = [{"Key": "team", "Value": "shop"}]
    result = {"LaunchTemplates": [template | {"TagSet": tags}], "NextToken": None}
    body = EC2.answer("DescribeLaunchTemplates", result, "schema").body
    shape = service_model("ec2").operation_model("DescribeLaunchTemplates").output_shape
    read = create_parser("ec2").parse({"body": body, "headers": {}, "status_code": 200}, shape)
    assert read["LaunchTemplates"] == [template | {"Tags": tags}]
    assert read["ResponseMetadata"]["RequestId"] == "id"


def test_a_bad_signature_is_refused_in_ec2s_form(aws):
    stranger = client("ec2", aws.url, aws.key_id, "wrong")
    assert "tidelog env --aws" in refusal("SignatureDoesNotMatch", stranger.describe_images)
