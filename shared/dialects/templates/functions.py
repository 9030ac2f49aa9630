"""CloudFormation's intrinsic functions, under their long names."""

import json
import re
from base64 import b64encode
from ipaddress import ip_network
from itertools import islice

from tidelog.shared.dialects.templates.evaluation import (
    Caveat,
    Data,
    Function,
    arguments,
    as_list,
    as_text,
)
from tidelog.shared.dialects.templates.template import Template, not_found
from tidelog.shared.manifests.diagnostics import Place, quote

_VARIABLE = re.compile(r"\$\{([^${}]*)\}")


def _values(template: Template, at: Place, form: str, *counts: int) -> list[Data]:
    return template.each(template.value, arguments(at, form, *counts))


def _whole_number(data: Data) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", word := as_text(data)):
        raise ValueError(f"{quote(word)} is not a whole number")
    return int(word)


def _ref(template: Template, at: Place) -> Data:
    return template.ref(template.text(at))


def _get_att(template: Template, at: Place) -> Data:
    value = template.value(at)
    parts = value.split(".") if isinstance(value, str) else list(map(as_text, as_list(value)))
    if len(parts) < 2:
        raise ValueError("has the wrong arguments. Write Resource.Attribute")
    return template.resource(parts[0]).attribute(".".join(parts[1:]))


def _sub(template: Template, at: Place) -> Data:
    variables: dict[str, Place] = {}
    if isinstance(at.node.value, list) and not at.node.tag:
        at, *given = arguments(at, "[text, {Name: value}]", 1, 2)
        variables = template.section(given[0]) if given else {}

    def fill(name: str) -> str:
        if name.startswith("!"):
            return f"${{{name[1:]}}}"
        if (name := name.strip()) in variables:
            return template.text(variables[name])
        resource, dot, attribute = name.partition(".")
        return as_text(
            template.resource(resource).attribute(attribute) if dot else template.ref(name)
        )

    parts = _VARIABLE.split(template.text(at))
    parts[1::2] = template.each(fill, parts[1::2])
    return template.join(parts)


def _join(template: Template, at: Place) -> Data:
    separator, parts = _values(template, at, "[separator, [text, ...]]", 2)
    # A placeholder for a list, such as a skipped resource's attribute, is a single string.
    listed = [parts] if isinstance(parts, str) else as_list(parts or [])
    return template.join(list(map(as_text, listed)), as_text(separator))


def _split(template: Template, at: Place) -> Data:
    separator, whole = map(as_text, _values(template, at, "[separator, text]", 2))
    if not separator:
        raise ValueError("has an empty separator. Give one")
    return [*whole.split(separator)]


def _select(template: Template, at: Place) -> Data | Place:
    index_at, list_at = arguments(at, "[index, [item, ...]]", 2)
    if isinstance(list_at.node.value, list) and not list_at.node.tag:
        # The other items are not evaluated, so their parameters are not required.
        listed: list[Data] | list[Place] = [list_at[n] for n in range(len(list_at.node.value))]
        index = _whole_number(template.value(index_at))
    else:
        word, found = template.each(template.value, (index_at, list_at))
        if template.depends_on("placeholder") and (
            isinstance(found, str) or len(as_list(found)) == 1
        ):
            return found if isinstance(found, str) else as_list(found)[0]
        listed, index = as_list(found), _whole_number(word)
    if index >= len(listed):
        raise ValueError(f"has no item {index}: the list has {len(listed)}, counted from 0")
    return listed[index]


def _find_in_map(template: Template, at: Place) -> Place:
    places = arguments(at, "[map, key, second key]", 3, 4)
    found = template.at["Mappings"]
    for what, key in zip(
        ("mapping", "key", "key"), template.each(template.text, places[:3]), strict=True
    ):
        keys = found.node.value if isinstance(found.node.value, dict) else {}
        spelt = key.title() if key in {"true", "false"} and key not in keys else key
        if spelt not in keys:
            if len(places) == 4 and places[3]["DefaultValue"].given:
                return places[3]["DefaultValue"]
            error = not_found(what, key, list(keys))
            if key == template.ref("AWS::Region"):
                raise ValueError(f"{found.path} lacks {key}. Choose with -p AWS::Region=REGION")
            raise ValueError(f"in {found.path}, {error}")
        found = found[spelt]
    return found


def _if(template: Template, at: Place) -> Place:
    condition, yes, no = arguments(at, "[condition, if true, if false]", 3)
    return yes if template.truth(condition) else no


def _equals(template: Template, at: Place) -> Data:
    one, other = _values(template, at, "[value, value]", 2)
    return _boolean(holds=(one or "") == (other or ""))


def _and_or(decisive: bool) -> Function:
    def function(template: Template, at: Place) -> Data:
        conditions = arguments(at, "[condition, ...], with at most 10", *range(1, 11))
        # Short-circuit, so that the other conditions' parameters are not required.
        if any(template.holds(each).at.text == _boolean(holds=decisive) for each in conditions):
            return _boolean(holds=decisive)
        template.each(template.truth, conditions)
        return _boolean(holds=not decisive)

    return function


def _not(template: Template, at: Place) -> Data:
    (condition,) = arguments(at, "[condition]", 1)
    return _boolean(holds=not template.truth(condition))


def _condition(template: Template, at: Place) -> Data:
    return _boolean(holds=template.condition(at.text))


def _boolean(*, holds: bool) -> str:
    return "true" if holds else "false"


def _base64(template: Template, at: Place) -> Data:
    return b64encode(template.text(at).encode(errors="replace")).decode()


def _get_azs(template: Template, at: Place) -> Data:
    region = template.text(at) or template.ref("AWS::Region")
    return [f"{region}{letter}" for letter in "abcdef"]


def _import_value(template: Template, at: Place) -> Data:
    name, stack = template.text(at), template.stack
    stack.accepts.add(name)
    if template.depends_on("secret"):
        raise ValueError("its name would be shown")
    if name not in stack.given and name not in stack.exports:
        template.note(Caveat("missing", name, at))
    return stack.given[name] if name in stack.given else stack.exports[name]


def _cidr(template: Template, at: Place) -> Data:
    block, count, bits = _values(template, at, "[block, count, bits]", 3)
    if template.depends_on("placeholder"):
        return [block]
    try:
        network = ip_network(as_text(block), strict=False)
        subnets = network.subnets(new_prefix=network.max_prefixlen - _whole_number(bits))
        return [str(subnet) for subnet in islice(subnets, min(_whole_number(count), 256))]
    except ValueError:
        raise ValueError("cannot divide that block. Write it like [10.0.0.0/16, 4, 8]") from None


def _length(template: Template, at: Place) -> Data:
    return str(len(as_list(template.value(at))))


def _to_json_string(template: Template, at: Place) -> Data:
    return json.dumps(template.value(at), separators=(",", ":"))


def _transform(_: Template, __: Place) -> Data:
    raise ValueError("calls a macro, which only AWS can run. Write its result in its place")


FUNCTIONS: dict[str, Function] = {
    "Ref": _ref,
    "Condition": _condition,
    "Fn::And": _and_or(decisive=False),
    "Fn::Base64": _base64,
    "Fn::Cidr": _cidr,
    "Fn::Equals": _equals,
    "Fn::FindInMap": _find_in_map,
    "Fn::GetAtt": _get_att,
    "Fn::GetAZs": _get_azs,
    "Fn::If": _if,
    "Fn::ImportValue": _import_value,
    "Fn::Join": _join,
    "Fn::Length": _length,
    "Fn::Not": _not,
    "Fn::Or": _and_or(decisive=True),
    "Fn::Select": _select,
    "Fn::Split": _split,
    "Fn::Sub": _sub,
    "Fn::ToJsonString": _to_json_string,
    "Fn::Transform": _transform,
}
