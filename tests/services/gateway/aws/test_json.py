"""What only the JSON protocol can get wrong. test_cloudwatch.py runs over it too."""

import json

import msgspec
import pytest

from tidelog.services.gateway.aws.errors import AwsError
from tidelog.services.gateway.aws.protocols.rpc import Json

JSON = Json("PutMetricData")


@pytest.mark.parametrize("text", ["", '"', "\\", '\\"'])
def test_too_many_lists_are_refused_before_any_is_decoded(text, monkeypatch):
    body = json.dumps({"Namespace": text, "MetricData": [[]] * 100_000}).encode()
    monkeypatch.delattr(msgspec.json, "decode")
    with pytest.raises(AwsError, match="over 100,000 lists"):
        JSON.read(body)


def test_a_bracket_in_a_string_is_not_a_list():
    call = {"Namespace": "\\", "Text": '"' + "[" * 200_000}
    assert JSON.read(json.dumps(call).encode()) == ("PutMetricData", call)
