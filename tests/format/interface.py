"""What a version offers to scripts and programs, as lines that two versions can be compared by.

It describes whichever `tidelog` is first on the path, so it uses only what every release has.
A line is `THING`, `THING: what it offers`, or `THING! what it demands of the caller`.
"""

import json
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import msgspec
from click.testing import CliRunner

from tests.support.paths import ROOT
from tidelog.cli import main
from tidelog.services.gateway.aws.operations import SERVICES
from tidelog.shared.version import VERSION

FOLDER = Path(__file__).with_name("interfaces")
_LIMITS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "pattern"),
    *("minLength", "maxLength", "minItems", "maxItems"),
)


def declared():
    """Commands and flags, routes, and AWS operations, with their parameters and results."""
    return {*_command(main, "tidelog"), *_routes(), *_aws_operations()}


def printed(command):
    """A command's exit status, and the fields of its JSON. Many are in no schema."""
    with TemporaryDirectory() as home:
        words = [word.replace("$ROOT", str(ROOT)) for word in command.split()]
        nowhere = {"TIDELOG_HOME": home, "TIDELOG_API_URL": "http://127.0.0.1:1"}
        environ = nowhere | {"TIDELOG_TOKEN": "none", "TIDELOG_NAMESPACE": None}
        done = CliRunner().invoke(main, words, env=environ, catch_exceptions=False)
    values = []
    if "-o json" in command and done.stdout:
        lines = done.stdout.splitlines() if words[0] == "log" else [done.stdout]
        values = list(map(json.loads, lines))
    found = {line for value in values for line in fields(value, words[0])}
    return found | {f"{command}: exits with {done.exit_code}"}


def fields(value, path):
    """Each field's path and type. Objects are told apart by their `kind` or `type`."""
    if isinstance(value, dict):
        tag = value.get("kind") or value.get("type")
        path += f"({tag})" if isinstance(tag, str) else ""
        for key, each in value.items():
            yield from fields(each, f"{path}.{key}")
    elif isinstance(value, list):
        for each in value:
            yield from fields(each, f"{path}[]")
    yield path
    if value is not None:
        yield f"{path}: {'number' if type(value) in {int, float} else type(value).__name__}"


def breaks(before, now):
    """What is no longer offered, and what is newly demanded of a thing that was there."""
    gone = (line for line in before - now if "! " not in line)
    lost = {f"lost: {line}" for line in gone if _as_free_text(line) not in now}
    demands = (line for line in now - before if "! " in line)
    return sorted(lost | {f"new: {line}" for line in demands if line.split("! ")[0] in before})


def _as_free_text(line):
    """An option that was one of a few choices may come to take any text."""
    thing, is_choice, _ = line.partition(": may be ")
    return f"{thing}: may be any text" if is_choice else None


def _command(command, path):
    yield path
    context = click.Context(command)
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for param in command.params:
        names = [*param.opts, *param.secondary_opts]
        for name in [f"argument {arguments.index(param)}"] if param in arguments else names:
            yield from _parameter(param, f"{path} {name}")
            if param.required:
                yield f"{path}! needs {name}"
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            yield from _command(command.get_command(context, name), f"{path} {name}")


def _parameter(param, path):
    info = param.to_info_dict()
    yield path
    yield f"{path}: takes {0 if info.get('is_flag') else param.nargs} values"
    yield from (f"{path}: {key} {info[key]}" for key in ("multiple", "envvar") if info[key])
    if isinstance(info["default"], str | int | float):
        yield f"{path}: default {info['default']}"
    kind = info["type"]
    yield from (f"{path}: may be {choice}" for choice in kind.get("choices", ()))
    yield from (f"{path}! {end} {kind[end]}" for end in ("min", "max") if kind.get(end) is not None)
    if kind["param_type"] == "String":
        yield f"{path}: may be any text"
    else:
        yield f"{path}! is a {kind['param_type']}"


def _routes():
    moved = ("openapi", "table") if VERSION == "0.1.0" else ("http.openapi", "routes.table")
    openapi, table = (import_module(f"tidelog.services.gateway.{name}") for name in moved)
    document = openapi.document(table.ROUTES)
    named = document["components"]["schemas"]
    for route in table.ROUTES:
        if route.summary or route.method != "GET":  # The rest are the dashboard's own files.
            yield f"{route.method} {route.path}"
    for url, operations in document["paths"].items():
        for method, operation in operations.items():
            path = f"{method.upper()} {url}"
            yield from (f"{path}: takes {list(each)}" for each in operation["security"] or [{}])
            for each in operation.get("parameters", ()):
                name = f"{each['in']} {each['name']}"
                yield from _schema(each["schema"], f"{path} {name}", named, given=True)
                if each.get("required"):
                    yield f"{path}! needs {name}"
            parts = {"body": operation.get("requestBody", {}), **operation["responses"]}
            for part, described in parts.items():
                for media, content in described.get("content", {}).items():
                    where = f"{path} {part} {media} "
                    yield from _schema(content["schema"], where, named, given=part == "body")
    yield from _schema(named["ProblemDetails"], "an error ", named, given=False)


def _aws_operations():
    for service, offered in SERVICES.items():
        for name, operation in offered.operations.items():
            _, parameters, _ = operation.__annotations__.values()
            [schema], named = msgspec.json.schema_components([parameters])
            yield from _schema(schema, f"aws {service} {name}", named, given=True)


def _schema(schema, path, named, *, given, inside=()):
    """`given` is whether the caller sends it, rather than gets it."""
    if name := schema.get("$ref", "").rpartition("/")[2]:
        if name not in inside:
            yield from _schema(named[name], path, named, given=given, inside=(*inside, name))
        return
    yield path
    for value in schema.get("enum", ()):
        yield f"{path}: may be {value}"
    if "type" in schema:
        yield f"{path}: {schema['type']}"
    for field in schema.get("required", ()):
        yield f"{path}! needs {field}" if given else f"{path}: always has {field}"
    if given:
        yield from (f"{path}! {limit} {schema[limit]}" for limit in _LIMITS if limit in schema)
        if schema.get("default") is not None:
            yield f"{path}: default {schema['default']}"
    parts = [
        *((f"{path}.{field}", each) for field, each in schema.get("properties", {}).items()),
        *((path, each) for each in schema.get("anyOf", ())),
        *((f"{path}[]", each) for each in (schema.get("items"), *schema.get("prefixItems", ()))),
        (f"{path}.*", schema.get("additionalProperties")),
    ]
    for where, part in parts:
        if isinstance(part, dict):
            yield from _schema(part, where, named, given=given, inside=inside)
