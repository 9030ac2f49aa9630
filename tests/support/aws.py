"""boto3's clients, pointed at a Tidelog, with every answer held to botocore's model of it."""

import json
import os
from datetime import datetime
from functools import cache
from unittest.mock import patch
from xml.etree import ElementTree as ET

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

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


def client(service, url, key_id, secret, *, protocol=None):
    """`protocol` overrides the one that botocore prefers."""
    with patch.dict(os.environ, isolated(os.environ), clear=True):
        preferred = (protocol,) if protocol else ("json", "query")
        with patch("botocore.model.PRIORITY_ORDERED_SUPPORTED_PROTOCOLS", preferred):
            made = _session().client(
                service,
                "us-east-1",
                endpoint_url=url,
                aws_access_key_id=key_id,
                aws_secret_access_key=secret,
                config=Config(retries={"total_max_attempts": 1}),
            )
    made.meta.events.register("after-call", _check_answer)
    return made


def refusal(code, call, **parameters):
    """The error's message."""
    with pytest.raises(ClientError) as caught:
        call(**parameters)
    error = caught.value.response["Error"]
    assert error["Code"] == code, error
    return error["Message"]


def _check_answer(http_response, model, **_):
    """Botocore itself passes over a member that is unknown or missing, and any value."""
    if http_response.status_code != 200 or not model.output_shape:
        return
    if "json" in http_response.headers["Content-Type"]:
        _check(model.output_shape, json.loads(http_response.content))
    else:
        result = ET.fromstring(http_response.content).find(f"{{*}}{model.name}Result")
        _check(model.output_shape, _from_xml(model.output_shape, result))


_PARSERS = {
    "string": str,
    "integer": int,
    "double": float,
    "boolean": {"true": True, "false": False}.get,
    "timestamp": lambda text: datetime.fromisoformat(text).timestamp(),
}
_TYPES = {"string": (str,), "integer": (int,), "boolean": (bool,)}


def _from_xml(shape, element):
    children = [(child.tag.rpartition("}")[2], child) for child in element]
    match shape.type_name:
        case "structure":
            return {name: _from_xml(shape.members[name], child) for name, child in children}
        case "list":
            assert {name for name, _ in children} <= {"member"}
            return [_from_xml(shape.member, child) for child in element]
        case "map":
            return {key.text: _from_xml(shape.value, value) for key, value in element}
    return _PARSERS[shape.type_name](element.text or "")


def _check(shape, value):
    match shape.type_name:
        case "structure":
            assert set(shape.required_members) <= set(value) <= set(shape.members), shape.name
            for name, part in value.items():
                _check(shape.members[name], part)
        case "list":
            assert isinstance(value, list), shape.name
            for item in value:
                _check(shape.member, item)
        case "map":
            for item in value.values():
                _check(shape.value, item)
        case kind:
            assert type(value) in _TYPES.get(kind, (int, float)), (shape.name, value)
            if kind == "string":
                assert not shape.enum or value in shape.enum, (shape.name, value)
                assert len(value) <= shape.metadata.get("max", len(value)), (shape.name, value)
