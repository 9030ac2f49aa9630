"""boto3's clients, pointed at a Tidelog, with every answer held to botocore's model of it."""

import os
from functools import cache
from unittest.mock import patch

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

from tests.support.aws_models import check_answer

CLOUDWATCH_PROTOCOLS = ("json", "query", "smithy-rpc-v2-cbor")
ISOLATED = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "NO_PROXY": "127.0.0.1",
}


def isolated(environ):
    """An environment in which no client can find the user's own AWS account."""
    return {k: v for k, v in environ.items() if not k.startswith("AWS_")} | ISOLATED


@cache
def _session():
    return boto3.Session()


def client(service, url, key_id, secret, *, protocol=None, region="us-east-1"):
    """`protocol` overrides the one that botocore prefers."""
    with patch.dict(os.environ, isolated(os.environ), clear=True):
        preferred = (protocol,) if protocol else ("json", "query", "ec2")
        with patch("botocore.model.PRIORITY_ORDERED_SUPPORTED_PROTOCOLS", preferred):
            made = _session().client(
                service,
                region,
                endpoint_url=url,
                aws_access_key_id=key_id,
                aws_secret_access_key=secret,
                config=Config(retries={"total_max_attempts": 1}),
            )
    assert protocol in {None, made.meta.service_model.resolved_protocol}
    made.meta.events.register("after-call", check_answer)
    return made


def refusal(code, call, **parameters):
    """The error's message."""
    with pytest.raises(ClientError) as caught:
        call(**parameters)
    error = caught.value.response["Error"]
    assert error["Code"] == code, error
    return error["Message"]
