"""Holds replies to botocore's models. Botocore itself passes over most of what is wrong in one."""

import json
from datetime import datetime
from functools import cache
from xml.etree import ElementTree as ET

import botocore.session
import cbor2


@cache
def service_model(scope):
    """By the service's name in a signature."""
    name = {"monitoring": "cloudwatch"}.get(scope, scope)
    return botocore.session.get_session().get_service_model(name)


def parameter_name(name, shape):
    """A member's name in a request. Only EC2 has names that differ from the members'."""
    name = shape.serialization.get("queryName") or shape.serialization.get("name", name)
    return name[0].upper() + name[1:]


def check_answer(http_response, model, **_):
    if http_response.status_code != 200 or not model.output_shape:
        return
    shape, content = model.output_shape, http_response.content
    match http_response.headers["Content-Type"].partition(";")[0]:
        case "application/x-amz-json-1.0":
            check(shape, json.loads(content), timestamp=(int, float))
        case "application/cbor":
            check(shape, cbor2.loads(content))
        case _ if model.service_model.protocol == "ec2":
            root = ET.fromstring(content)
            root.remove(root.find("{*}requestId"))
            check(shape, _from_xml(shape, root))
        case _:
            result = ET.fromstring(content).find(f"{{*}}{model.name}Result")
            check(shape, _from_xml(shape, result))


_PARSERS = {
    "string": str,
    "integer": int,
    "long": int,
    "double": float,
    "float": float,
    "boolean": {"true": True, "false": False}.get,
    "timestamp": datetime.fromisoformat,
}
_TYPES = {
    "string": (str,),
    "integer": (int,),
    "long": (int,),
    "double": (float,),
    "float": (float,),
    "boolean": (bool,),
}


def _from_xml(shape, element):
    children = [(child.tag.rpartition("}")[2], child) for child in element]
    match shape.type_name:
        case "structure":
            names = {m.serialization.get("name", name): name for name, m in shape.members.items()}
            assert not {tag for tag, _ in children} - names.keys(), shape.name
            return {names[tag]: _from_xml(shape.members[names[tag]], el) for tag, el in children}
        case "list":
            item = shape.member.serialization.get("name", "member")
            assert {tag for tag, _ in children} <= {item}, shape.name
            return [_from_xml(shape.member, child) for child in element]
        case "map":
            return {key.text: _from_xml(shape.value, value) for key, value in element}
    assert not children, shape.name
    return _PARSERS[shape.type_name](element.text or "")


def check(shape, value, timestamp=(datetime,)):
    match shape.type_name:
        case "structure":
            assert not set(shape.required_members) - set(value), shape.name
            assert not set(value) - set(shape.members), shape.name
            for name, part in value.items():
                check(shape.members[name], part, timestamp)
        case "list":
            assert isinstance(value, list), shape.name
            for item in value:
                check(shape.member, item, timestamp)
        case "map":
            for item in value.values():
                check(shape.value, item, timestamp)
        case "timestamp":
            assert type(value) in timestamp, (shape.name, value)
        case kind:
            assert type(value) in _TYPES[kind], (shape.name, value)
            if kind == "string":
                assert not shape.enum or value in shape.enum, (shape.name, value)
                assert len(value) <= shape.metadata.get("max", len(value)), (shape.name, value)
