"""What only the CBOR protocol can get wrong. test_cloudwatch.py runs over it too."""

import gzip
from datetime import UTC, datetime

import cbor2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tidelog.services.gateway.aws import CBOR_PATH
from tidelog.services.gateway.aws.errors import AwsError
from tidelog.services.gateway.aws.operations import SERVICES
from tidelog.services.gateway.aws.protocols.cbor import Cbor
from tidelog.shared.messages.samples import MAX_BYTES

CBOR = Cbor("PutMetricData")
DATUM = {
    "MetricName": "m",
    "Dimensions": [{"Name": "a", "Value": "b"}],
    "Timestamp": datetime(2030, 1, 2, 3, 4, 5, 250_000, UTC),
    "Values": [1.5, 2],
}
CALL = {"Namespace": "n", "MetricData": [DATUM]}


def encode(value, **options):
    return cbor2.dumps(value, datetime_as_timestamp=True, **options)


def parse(body):
    return SERVICES["monitoring"].prepare(*CBOR.read(body))[1]


@pytest.mark.parametrize("option", ["canonical", "indefinite_containers"])
def test_short_floats_and_indefinite_lengths_mean_the_same(option):
    assert encode(CALL, **{option: True}) != encode(CALL)
    (datum,) = parse(encode(CALL, **{option: True})).metric_data
    assert (datum.values, datum.dimensions[0].value) == ((1.5, 2), "b")
    assert CBOR.read(encode(CALL, indefinite_containers=True))[1] == CALL


def test_null_is_the_same_as_left_out():
    (datum,) = parse(encode(CALL | {"MetricData": [DATUM | {"Dimensions": None}]})).metric_data
    assert datum.dimensions == ()


def test_a_call_has_no_more_structures_than_a_query_can():
    with pytest.raises(AwsError, match="over 100,000 structures"):
        parse(encode(CALL | {"MetricData": [{}] * 100_000}))


@pytest.mark.parametrize("item", [b"\x80", b"\xa0", b"\x9f\xff", b"\x7f\xff", b"\x58\x01\x5b"])
def test_too_many_items_are_refused_before_any_is_decoded(item, monkeypatch):
    monkeypatch.delattr(cbor2, "CBORDecoder")
    with pytest.raises(AwsError, match="over 500,000 CBOR items"):
        CBOR.read(b"\x9f" + item * (MAX_BYTES // len(item) - 1))


def test_the_largest_call_that_aws_takes_is_read():
    dimensions = [{"Name": f"d{number}", "Value": "v" * 30} for number in range(30)]
    datum = DATUM | {"Dimensions": dimensions, "Values": [0.5] * 150, "Counts": [300] * 150}
    assert len(parse(encode(CALL | {"MetricData": [datum] * 1000})).metric_data) == 1000


REFUSED = {
    "nested arrays": b"\x81" * 100_000 + b"\x00",
    "nested indefinite arrays": b"\x9f" * 100_000,
    "nested maps": b"\xa1\x61a" * 100_000 + b"\x00",
    "nested tags": b"\xc1" * 100_000 + b"\x00",
    "nested indefinite text": b"\x7f" * 100_000,
    "huge array": b"\x9b" + b"\xff" * 8,
    "huge map": b"\xbb" + b"\xff" * 8,
    "huge text": b"\x7b\x00\x00\xff" + b"\xff" * 5,
    "huge bytes": b"\x5b" + b"\xff" * 8,
    "cycle": b"\xd8\x1c\x81\xd8\x1d\x00",
    "string reference": b"\xd9\x01\x00\x82\x63abc\xd8\x19\x00",
    "bignum": encode(2**9999),
    "decimal": encode(cbor2.CBORTag(4, [2**62, 1])),
    "regex": encode(cbor2.CBORTag(35, "(a+)+")),
    "unknown tag": encode(cbor2.CBORTag(4242, 1)),
    "time that is NaN": encode(cbor2.CBORTag(1, float("nan"))),
    "time too far off": encode(cbor2.CBORTag(1, 2**63)),
    "time that is text": encode(cbor2.CBORTag(1, "now")),
    "stray break": b"\xff",
    "not UTF-8": b"\x61\xff",
    "repeated key": b"\xa2\x61a\x00\x61a\x00",
    "number as key": b"\xa1\x00\x00",
    "more after the end": b"\x00\x00",
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_no_sdk_sends_is_refused(name):
    with pytest.raises(AwsError) as caught:
        CBOR.read(b"\xa1\x69Namespace" + REFUSED[name])
    assert caught.value.code == "SerializationException"


def read_or_refuse(body):
    """Any other exception fails the test, and so does an error that cannot be sent."""
    try:
        assert parse(body).metric_data
    except AwsError as error:
        response = CBOR.error_response(error)
        assert response.status == 400
        assert len(cbor2.loads(response.body)["message"]) < 500


_HEADS = [bytes([major << 5 | size]) for major in range(8) for size in (0, 1, 24, 25, 27, 31)]
_PIECES = st.sampled_from([*_HEADS, b"\xd8\x1c", b"\xd8\x1d\x00", b"\xff" * 8]) | st.binary()


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 130), st.integers(0, 3), _PIECES), max_size=3))
def test_any_damage_is_read_or_refused(edits):
    body = bytearray(encode(CALL))
    for at, length, piece in edits:
        body[at : at + length] = piece
    read_or_refuse(bytes(body))


_KEYS = st.sampled_from([*DATUM, "Name", "Value", "StatisticValues", "LabelOptions", b"Unit"])
_VALUES = st.recursive(
    st.sampled_from([None, True, cbor2.undefined, cbor2.CBORSimpleValue(9), DATUM["Timestamp"]])
    | st.integers()
    | st.floats()
    | st.text(max_size=3)
    | st.binary(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(_KEYS, inner, max_size=3)
        | st.builds(cbor2.CBORTag, st.integers(0, 300), inner)
    ),
    max_leaves=6,
)


@given(_KEYS, _VALUES, st.booleans(), st.booleans())
def test_any_value_is_read_or_refused(key, value, sharing, indefinite):
    call = CALL | {"MetricData": [DATUM | {key: value}] * 2}
    read_or_refuse(encode(call, value_sharing=sharing, indefinite_containers=indefinite))


def test_its_size_limit_and_signature_are_the_other_protocols(aws):
    def send(body, operation="ListMetrics", signed_for=None, **headers):
        path, signed = (CBOR_PATH.format(operation=o) for o in (operation, signed_for or operation))
        return aws.send(path, body, aws.sign(body, signed, "monitoring", **headers))

    def of_size(size):
        """A call that is valid at any size: a null parameter is ignored, whatever its name."""
        return encode({"n" * (size - 7): None})

    zipped = {"Content-Encoding": "gzip"}
    assert send(gzip.compress(of_size(MAX_BYTES), 1), **zipped)[0] == 200
    status, text = send(gzip.compress(of_size(MAX_BYTES + 1), 1), **zipped)
    assert (status, "#RequestEntityTooLarge" in text) == (413, True)
    assert send(of_size(MAX_BYTES + 1))[0] == 413
    assert send(b"")[0] == 200
    assert "#SerializationException" in send(b"\x80")[1]
    assert "#InvalidAction" in send(b"", "Nothing")[1]
    assert "#SignatureDoesNotMatch" in send(b"", "DeleteAlarms", signed_for="ListMetrics")[1]
