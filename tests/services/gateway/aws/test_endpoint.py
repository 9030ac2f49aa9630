import gzip
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from unittest.mock import patch
from urllib.parse import urlencode, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import inspect

from tests.support.aws import client, refusal
from tests.support.aws_models import parameter_name, service_model
from tidelog.services.gateway.aws.errors import AwsError
from tidelog.services.gateway.aws.operations import SERVICES
from tidelog.services.gateway.aws.protocols.query import Query
from tidelog.shared.messages.samples import MAX_BYTES

DESCRIBE = b"Action=DescribePolicies"


def code(answer):
    status, text = answer
    return status, text.partition("<Code>")[2].partition("<")[0]


def test_only_env_aws_exports_what_aws_clients_read(one_tidelog):
    added = one_tidelog.exports.keys() - one_tidelog.env.keys()
    assert added == {
        "AWS_ENDPOINT_URL",
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_DEFAULT_REGION",
    }
    assert (
        "export AWS_ACCESS_KEY_ID=tidelog.shop\n"
        in one_tidelog.run("env", "--aws", "-n", "shop").stdout
    )


def test_a_call_needs_a_fresh_signature_of_all_that_it_says(aws):
    path = "/?MaxRecords=5&AutoScalingGroupName=a%20b%2B~"
    headers = aws.sign(DESCRIBE, path)
    assert "a b+~" in aws.send(path, DESCRIBE, headers)[1]
    for wrong in [("/", DESCRIBE), (path, DESCRIBE + b"&NextToken=")]:
        assert code(aws.send(*wrong, headers)) == (403, "SignatureDoesNotMatch")
    status, text = aws.send(path, DESCRIBE, headers | {"X-Amz-Target": "X.DeleteAlarms"})
    assert (status, "SignedHeaders" in text) == (400, True)
    assert code(aws.send("/", DESCRIBE, {})) == (403, "MissingAuthenticationToken")
    assert code(aws.send("/", DESCRIBE, {"Authorization": f"Bearer {aws.token}"})) == (
        400,
        "IncompleteSignature",
    )
    with patch(
        "botocore.auth.get_current_datetime", lambda: datetime.now(UTC) - timedelta(minutes=16)
    ):
        refusal("RequestExpired", aws.scaling.describe_policies)
    for key_id, secret, expected in [
        ("AKIDEXAMPLE", aws.token, "InvalidClientTokenId"),
        (aws.key_id, "wrong", "SignatureDoesNotMatch"),
    ]:
        stranger = client("cloudwatch", aws.url, key_id, secret)
        assert "tidelog env --aws" in refusal(expected, stranger.describe_alarms)


def test_the_metrics_credential_can_only_publish(aws):
    secret = urlsplit(aws.exports["TIDELOG_METRICS_URL"]).password
    watch = client("cloudwatch", aws.url, aws.key_id, secret)
    watch.put_metric_data(Namespace=aws.namespace, MetricData=[{"MetricName": "m", "Value": 1}])
    refusal("AccessDenied", watch.list_metrics)
    assert len(aws.watch.list_metrics(Namespace=aws.namespace)["Metrics"]) == 1


def test_what_tidelog_lacks_says_so(aws, watch):
    message = refusal(
        "InvalidAction", aws.scaling.describe_lifecycle_hooks, AutoScalingGroupName="a"
    )
    assert "does not have Auto Scaling's operation 'DescribeLifecycleHooks'" in message
    assert "ListDashboards" in refusal("InvalidAction", watch.list_dashboards)
    assert "EC2's operation 'RunInstances'" in refusal(
        "InvalidAction", aws.client("ec2").run_instances, MinCount=1, MaxCount=1
    )
    assert "'sts'" in refusal("InvalidAction", aws.client("sts").get_caller_identity)


def test_a_body_is_bounded_after_gzip_too(aws):
    for body, expected in [
        (gzip.compress(DESCRIBE), (200, "")),
        (gzip.compress(DESCRIBE)[:-4], (400, "ValidationError")),
        (gzip.compress(b"&" * (MAX_BYTES + 1), 1), (413, "RequestEntityTooLarge")),
    ]:
        assert code(aws.send("/", body, aws.sign(body, **{"Content-Encoding": "gzip"}))) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b"", "MissingAction"),
        (b"Action=%ff", "MalformedQueryString"),
        (DESCRIBE + b"&A=1&A.B=2", "MalformedQueryString"),
        (DESCRIBE + b"&A" + b".a" * 5000, "MalformedQueryString"),
        (DESCRIBE + b"&MaxRecords=many", "ValidationError"),
        (DESCRIBE + b"&PolicyNames.member.x=1", "ValidationError"),
    ],
    ids=range(6),
)
def test_a_malformed_query_is_the_senders_fault(aws, body, expected):
    assert code(aws.send("/", body, aws.sign(body))) == (400, expected)


_STEPS = [
    "MetricData",
    "Dimensions",
    "member",
    "1",
    "2",
    "Value",
    "MetricName",
    "Timestamp",
    "",
    "²",
]
_NAMES = st.lists(st.sampled_from(_STEPS), min_size=1, max_size=7).map(".".join)


@given(st.lists(st.tuples(_NAMES, st.sampled_from(["", "1", "NaN", "\0", "1e999"])), max_size=6))
def test_any_query_is_read_or_refused(pairs):
    body = urlencode([("Action", "PutMetricData"), ("Namespace", "n"), *pairs]).encode()
    with suppress(AwsError):
        name, parameters = _QUERY.read(body)
        assert SERVICES["monitoring"].prepare(name, parameters)[1].metric_data


_QUERY = Query("", "id")


@pytest.mark.parametrize("scope", SERVICES)
def test_operations_and_parameters_are_named_as_aws_names_them(scope):
    model = service_model(scope)

    def unknown(kind, shape):
        match kind:
            case inspect.StructType() if kind.fields:
                members = {parameter_name(*each): each[1] for each in shape.members.items()}
                for field in kind.fields:
                    if field.encode_name in members:
                        yield from unknown(field.type, members[field.encode_name])
                    else:
                        yield f"{shape.name}.{field.encode_name}"
            case inspect.UnionType():
                yield from unknown(kind.types[0], shape)
            case inspect.VarTupleType():
                yield from unknown(kind.item_type, shape.member)

    found = set()
    for operation, function in SERVICES[scope].operations.items():
        _, kind, _ = function.__annotations__.values()
        found.update(unknown(inspect.type_info(kind), model.operation_model(operation).input_shape))
    # Each pair of operations shares a struct.
    assert found <= {
        "UpdateAutoScalingGroupType.LoadBalancerNames",
        "UpdateAutoScalingGroupType.TargetGroupARNs",
        "ScheduledUpdateGroupActionRequest.Time",
    }
