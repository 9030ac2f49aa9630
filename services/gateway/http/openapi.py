"""The OpenAPI document, made from the table of routes and their handlers' types."""

import ast
import inspect
import re
from collections.abc import AsyncGenerator, Iterator, Sequence
from itertools import pairwise
from textwrap import dedent
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec

from tidelog.services.gateway.api_types import Break, Outcome, ProblemDetails
from tidelog.services.gateway.http.errors import ERROR_MEDIA_TYPE
from tidelog.services.gateway.http.idempotency import KEY_PATTERN
from tidelog.services.gateway.http.request import JSON
from tidelog.services.gateway.http.route import Access, Route
from tidelog.services.gateway.http.streaming import JSON_LINES
from tidelog.shared.model.base import Number
from tidelog.shared.version import VERSION

Json = dict[str, Any]

_ABOUT = (
    "Autoscaling and safe rollouts on your own hosts, with a log that says why. "
    "A stream of JSON lines is described as an array of its lines."
)
_COMMAND_HEADERS = {
    "Idempotency-Key": (
        "A repeat with the same key gets the first answer.",
        {"type": "string", "pattern": f"^{KEY_PATTERN}$"},
    ),
    "Tidelog-User": ("A name that `why` shows as claimed, percent-encoded.", {"type": "string"}),
}
_SECURITY: dict[Access, list[Json]] = {
    Access.PUBLISH: [{"token": []}, {"metricsToken": []}],
    Access.ANYONE: [],
}
_CREDENTIALS = {
    "token": "TIDELOG_TOKEN, from `tidelog env` or `tidelog token create`.",
    "metricsToken": "The password in TIDELOG_METRICS_URL. It can only publish.",
}
_PUBLIC_NAMES = {
    f"{Outcome.__module__}.Outcome": "tidelog.services.gateway.shapes.Outcome",
}
"""Published schema names, by the name that msgspec would now give.

msgspec uses the class's name, and adds its module if two classes share one. Generated clients
depend on these names, so a class that is renamed or moved gets a line here.
"""
_SCHEMAS = "#/components/schemas/"


def document(routes: Sequence[Route]) -> Json:
    schemas, paths = _Schemas(), dict[str, Json]()
    for route in routes:
        if route.summary:
            paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    error_response = {
        "description": "An error",
        "content": {ERROR_MEDIA_TYPE: {"schema": schemas(ProblemDetails)}},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Tidelog", "version": VERSION, "description": _ABOUT},
        "paths": paths,
        "components": {
            "schemas": schemas.fill_in(),
            "responses": {"Problem": error_response},
            "securitySchemes": {
                name: {"type": "http", "scheme": "bearer", "description": about}
                for name, about in _CREDENTIALS.items()
            },
        },
    }


class _Schemas:
    """Collects types, and fills in their schemas at the end.

    msgspec makes schema names unique only when it is given all types in one call.
    """

    def __init__(self) -> None:
        self._wanted: list[tuple[Any, Json]] = []

    def __call__(self, kind: Any) -> Json:
        self._wanted.append((kind, {}))
        return self._wanted[-1][1]

    def fill_in(self) -> Json:
        made, components = msgspec.json.schema_components(
            [kind for kind, _ in self._wanted],
            schema_hook=_number_schema,
            ref_template=_SCHEMAS + "{name}",
        )
        for (_, empty), schema in zip(self._wanted, made, strict=True):
            empty.update(_with_public_refs(schema))
        return {
            _PUBLIC_NAMES.get(name, name): _with_public_refs(schema)
            for name, schema in components.items()
        }


def _with_public_refs(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_public_refs(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_public_refs(each) for each in value]
    if isinstance(value, str) and value.startswith(_SCHEMAS):
        name = value.removeprefix(_SCHEMAS)
        return _SCHEMAS + _PUBLIC_NAMES.get(name, name)
    return value


def _number_schema(kind: type) -> Json:
    if kind is not Number:
        raise NotImplementedError
    return {"anyOf": [{"type": "number"}, {"enum": ["nan", "inf", "-inf"]}]}


def _operation(route: Route, schemas: _Schemas) -> Json:
    group, error_response = (
        route.handler.__module__.rpartition(".")[2],
        "#/components/responses/Problem",
    )
    results = list(_results(route.types["return"]))
    operation = {
        "operationId": f"{group}_{route.handler.__name__}",
        "tags": [group],
        "summary": route.summary,
        "description": inspect.getdoc(route.handler),
        "security": _SECURITY.get(route.access, [{"token": []}]),
        "parameters": list(_parameters(route, schemas, is_command=(JSON, Outcome) in results)),
        "requestBody": _body(route, schemas),
        "responses": {
            "200": {"description": "Done", "content": _content(results, schemas)},
            "4XX": {"$ref": error_response},
            "5XX": {"$ref": error_response},
        },
    }
    return {key: value for key, value in operation.items() if value is not None}


def _parameters(route: Route, schemas: _Schemas, *, is_command: bool) -> Iterator[Json]:
    for name in re.findall(r"{(\w+)}", route.path):
        yield {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
    if query := route.types.get("query"):
        notes = _field_docstrings(query)
        for field in msgspec.structs.fields(query):
            # None only means that the parameter is optional.
            [kind] = (each for each in _union_members(field.type) if each is not type(None))
            schema = schemas(kind)
            if field.default and not field.required:
                schema["default"] = field.default
            note = {"description": notes[field.name]} if field.name in notes else {}
            place = {"name": field.encode_name, "in": "query", "required": field.required}
            yield place | note | {"schema": schema}
    if is_command:
        for name, (about, schema) in _COMMAND_HEADERS.items():
            yield {"name": name, "in": "header", "description": about, "schema": schema}


def _field_docstrings(struct: type) -> dict[str, str]:
    """Each field's docstring. Python discards these, so they are parsed from the source."""
    notes = {}
    for base in reversed(struct.__mro__[: struct.__mro__.index(msgspec.Struct)]):
        [definition] = ast.parse(dedent(inspect.getsource(base))).body
        for pair in pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(note))):
                    notes[name] = inspect.cleandoc(note)
    return notes


def _body(route: Route, schemas: _Schemas) -> Json | None:
    typed = "body" in route.types
    takes = {JSON: route.types["body"]} if typed else route.takes
    content = _content(
        [(media, s) for media, kind in takes.items() for s in _shapes(kind)], schemas
    )
    return {"required": typed, "content": content} if content else None


def _results(annotation: Any) -> Iterator[tuple[str, Any]]:
    """The (media type, Python type) pairs that a handler can return."""
    for member in _union_members(annotation):
        if get_origin(member) is AsyncGenerator:
            yield from ((JSON_LINES, line) for line in (*_shapes(get_args(member)[0]), Break))
        else:
            # A string in the annotation, such as "text/plain", is a media type.
            yield from ((s, str) if isinstance(s, str) else (JSON, s) for s in _shapes(member))


def _union_members(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in {Union, UnionType} else (kind,)


def _shapes(kind: Any) -> tuple[Any, ...]:
    if get_origin(kind) is Annotated:
        return get_args(kind)[1:]
    return (Any if kind is object else kind,)


def _content(kinds: list[tuple[str, Any]], schemas: _Schemas) -> Json:
    content = {}
    for media in dict(kinds):
        options = [schemas(kind) for each, kind in kinds if each == media]
        schema = options[0] if len(options) == 1 else {"anyOf": options}
        content[media] = {
            "schema": {"type": "array", "items": schema} if media == JSON_LINES else schema
        }
    return content
