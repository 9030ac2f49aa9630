"""HOT's intrinsic functions. All are accepted, whatever the heat_template_version."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable
from itertools import product
from urllib.parse import quote as percent_encode
from urllib.parse import urlencode

from tidelog.shared.decoding import NotUnicode, decode_unicode
from tidelog.shared.dialects.heat.template import Heat
from tidelog.shared.dialects.templates import functions as cloudformation
from tidelog.shared.dialects.templates.evaluation import (
    Caveat,
    Data,
    Function,
    arguments,
    as_list,
    as_text,
)
from tidelog.shared.manifests.diagnostics import Place, quote

_DIGESTS = ("md5", "sha1", "sha224", "sha256", "sha384", "sha512")


def within(data: Data, path: Iterable[Data]) -> Data:
    """The part at the end of a path of keys and indexes, or None."""
    for step in map(as_text, path):
        if isinstance(data, list) and re.fullmatch(r"-?[0-9]{1,9}", step):
            data = data[int(step)] if -len(data) <= int(step) < len(data) else None
        else:
            data = data.get(step) if isinstance(data, dict) else None
    return data


def _of_values(compute: Callable[[Heat, Data], Data]) -> Function:
    """Wrap a function so that it is called with its argument fully evaluated."""

    def function(template: Heat, at: Place) -> Data:
        argument = template.value(at)
        try:
            return compute(template, argument)
        except ValueError:
            # A placeholder is always a string, even if the real value is a list or a map.
            if template.depends_on("placeholder"):
                return template.stack.name
            raise

    return function


def _parts(data: Data, form: str, *counts: int) -> list[Data]:
    if not isinstance(data, list) or len(data) not in counts:
        raise ValueError(f"has the wrong arguments. Write {form}")
    return data


def _as_map(data: Data) -> dict[str, Data]:
    if data and not isinstance(data, dict):
        raise ValueError("needs a map, and gets something else")
    return data if isinstance(data, dict) else {}


def _as_json(data: Data) -> str:
    return json.dumps(data, sort_keys=True) if isinstance(data, list | dict) else data or ""


def _get_param(template: Heat, data: Data) -> Data:
    name, *path = data if isinstance(data, list) and data else [data]
    value = within(template.parameter(as_text(name)), path)
    return "" if value is None else value


def _get_resource(template: Heat, data: Data) -> Data:
    return template.resource(as_text(data)).ref()


def _get_attr(template: Heat, at: Place) -> Data:
    name, *rest = _parts(template.value(at), "[resource, attribute]", *range(1, 100))
    attribute, *path = rest or ["show"]
    value = template.resource(as_text(name)).attribute(as_text(attribute))
    return value if isinstance(value, str) else within(value, path)


def _get_file(template: Heat, at: Place) -> Data:
    data = template.file(at)[1]
    try:
        return decode_unicode(data).replace("\r\n", "\n")
    except NotUnicode:
        raise ValueError(f"{quote(at.text)} is not UTF-8 text. Save it as UTF-8") from None


def _list_join(template: Heat, data: Data) -> Data:
    separator, *lists = _parts(data, "[separator, [text, ...]]", *range(1, 100))
    parts = [_as_json(item) for each in lists for item in as_list(each or [])]
    return template.join(parts, as_text(separator))


def _replaced(template: Heat, text: str, values: dict[str, Data]) -> str:
    """Replace the longest names first. Substituted text is not searched again."""
    pieces = [text]  # Pieces at odd indexes are substituted values.
    for name in sorted(values.keys() - {""}, key=lambda name: (-len(name), name)):
        template.budget.spend(len(text) // 100 + 16 * len(pieces))
        value, before, pieces = _as_json(values[name]), pieces, []
        for index, piece in enumerate(before):
            first, *rest = [piece] if index % 2 else piece.split(name)
            pieces += [first, *(part for after in rest for part in (value, after))]
    return template.join(pieces)


def _str_replace(template: Heat, data: Data) -> Data:
    given = _as_map(data)
    if "template" not in given:
        raise ValueError("has the wrong arguments. Write {template: text, params: {name: value}}")
    return _replaced(template, as_text(given["template"]), _as_map(given.get("params")))


def _replace(template: Heat, data: Data) -> Data:
    values, text = _parts(data, "[{name: value}, text]", 2)
    return _replaced(template, as_text(text), _as_map(values))


def _str_split(_: Heat, data: Data) -> Data:
    separator, text, *index = _parts(data, "[separator, text], or add an index", 2, 3)
    part = within([*as_text(text).split(as_text(separator) or None)], index)
    if part is None:
        raise ValueError("has no part at that index")
    return part


def _select(_: Heat, data: Data) -> Data:
    key, whole = _parts(data, "[index or key, list or map]", 2)
    return whole if isinstance(whole, str) else within(whole, [key]) or ""


def _member_list_to_map(_: Heat, data: Data) -> Data:
    key, value, listed = _parts(data, "[key's name, value's name, [.member.0.Name=..., ...]]", 3)
    members: dict[str, dict[str, str]] = {}
    for item in as_list(listed):
        if match := re.fullmatch(r"\.member\.([0-9]+)\.([^=]*)=(.*)", as_text(item), re.DOTALL):
            members.setdefault(match[1], {})[match[2]] = match[3]
    return {each.get(as_text(key), ""): each.get(as_text(value)) for each in members.values()}


def _map_merge(_: Heat, data: Data) -> Data:
    return {key: value for each in as_list(data) for key, value in _as_map(each).items()}


def _map_replace(_: Heat, data: Data) -> Data:
    whole, changes = map(_as_map, _parts(data, "[map, {keys: map, values: map}]", 2))
    keys, values = _as_map(changes.get("keys")), _as_map(changes.get("values"))
    return {
        as_text(keys.get(key, key)): values.get(value, value) if isinstance(value, str) else value
        for key, value in whole.items()
    }


def _list_concat(_: Heat, data: Data) -> Data:
    return [item for each in as_list(data) for item in as_list(each or [])]


def _list_concat_unique(template: Heat, data: Data) -> Data:
    return list({repr(item): item for item in as_list(_list_concat(template, data))}.values())


def _filter(_: Heat, data: Data) -> Data:
    unwanted, listed = (as_list(each or []) for each in _parts(data, "[[value, ...], list]", 2))
    dropped = set(map(repr, unwanted))
    return [item for item in listed if repr(item) not in dropped]


def _contains(_: Heat, data: Data) -> Data:
    value, listed = _parts(data, "[value, list]", 2)
    found = as_text(value) in listed if isinstance(listed, str) else value in as_list(listed)
    return str(found).lower()


def _repeat(template: Heat, data: Data) -> Data:
    given = _as_map(data)
    loops = _as_map(given.get("for_each"))
    lists = [[*each] if isinstance(each, dict) else as_list(each or []) for each in loops.values()]
    in_step = given.get("permutations") == "false"

    def filled(part: Data, values: dict[str, Data]) -> Data:
        template.budget.spend(0)
        if isinstance(part, dict):
            return {_replaced(template, k, values): filled(v, values) for k, v in part.items()}
        if isinstance(part, list):
            return [filled(item, values) for item in part]
        return _replaced(template, part, values) if part else part

    rounds = zip(*lists, strict=False) if in_step else product(*lists)
    results = []
    for values in rounds:
        template.budget.spend(16 * len(values))
        results.append(filled(given.get("template"), dict(zip(loops, values, strict=True))))
    return results


def _digest(_: Heat, data: Data) -> Data:
    name, text = map(as_text, _parts(data, "[algorithm, text]", 2))
    if name.lower() not in _DIGESTS:
        raise ValueError(f"{quote(name)} is not a known algorithm. Use {', '.join(_DIGESTS)}")
    return hashlib.new(name.lower(), text.encode(errors="replace")).hexdigest()


def _make_url(_: Heat, data: Data) -> Data:
    given = _as_map(data)
    scheme, host, port, path = (as_text(given.get(k)) for k in ("scheme", "host", "port", "path"))
    user, password, fragment = (
        percent_encode(as_text(given.get(key)), safe="")
        for key in ("username", "password", "fragment")
    )
    query = urlencode({key: as_text(value) for key, value in _as_map(given.get("query")).items()})

    def marked(before: str, part: str, after: str = "") -> str:
        return f"{before}{part}{after}" if part else ""

    return "".join(
        (
            f"{marked('', scheme, ':')}//",
            marked("", user + marked(":", password), "@"),
            f"[{host.strip('[]')}]" if ":" in host else host,
            marked(":", port),
            percent_encode(path if path.startswith("/") else marked("/", path)),
            marked("?", query),
            marked("#", fragment),
        )
    )


def _if(template: Heat, at: Place) -> Place | None:
    condition, yes, *no = arguments(at, "[condition, if true, if false]", 2, 3)
    return yes if template.truth(condition) else next(iter(no), None)


def _yaql(template: Heat, at: Place) -> Data:
    """Tidelog has no YAQL, so where its result is needed, the user gives it."""
    name, stack = f"yaql.line{at.node.line}", template.stack
    stack.accepts.add(name)
    if name not in stack.given:
        template.note(Caveat("missing", name, at))
    return stack.given[name]


def _resource_facade(template: Heat, at: Place) -> Data:
    parent, word = template.parent, template.text(at)
    if parent is None:
        return None
    word = re.sub(r"(?:^|_)(\w)", lambda match: match[1].upper(), word)
    return template.import_value(parent.template.evaluate(parent.at[parent.template.key(word)]))


IN_BOTH_DIALECTS: dict[str, Function] = {
    "Fn::MemberListToMap": _of_values(_member_list_to_map),
    "Fn::Replace": _of_values(_replace),
    "Fn::ResourceFacade": _resource_facade,
    "Fn::Select": _of_values(_select),
}
FUNCTIONS: dict[str, Function] = {
    "contains": _of_values(_contains),
    "digest": _of_values(_digest),
    "filter": _of_values(_filter),
    "get_attr": _get_attr,
    "get_file": _get_file,
    "get_param": _of_values(_get_param),
    "get_resource": _of_values(_get_resource),
    "if": _if,
    "list_concat": _of_values(_list_concat),
    "list_concat_unique": _of_values(_list_concat_unique),
    "list_join": _of_values(_list_join),
    "make_url": _of_values(_make_url),
    "map_merge": _of_values(_map_merge),
    "map_replace": _of_values(_map_replace),
    "repeat": _of_values(_repeat),
    "resource_facade": _resource_facade,
    "str_replace": _of_values(_str_replace),
    "str_replace_strict": _of_values(_str_replace),
    "str_replace_vstrict": _of_values(_str_replace),
    "str_split": _of_values(_str_split),
    "yaql": _yaql,
    # The first version had these of CloudFormation's. Heat's Fn::Base64 encodes nothing.
    **{name: cloudformation.FUNCTIONS[name] for name in ("Ref", "Fn::Join", "Fn::Split")},
    "Fn::Base64": lambda _, at: at,
    "Fn::GetAZs": lambda _, __: [],
    **IN_BOTH_DIALECTS,
}
CONDITIONS: dict[str, Function] = {
    name: cloudformation.FUNCTIONS[f"Fn::{name.title()}"] for name in ("and", "or", "equals")
}
"""These are functions only inside a condition. Elsewhere, as in a Gnocchi query, they are keys."""
