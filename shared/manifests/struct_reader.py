"""Reads any struct from a manifest's nodes, and writes it back as plain data.

A field is read according to its type, unless `rules` registers a reader for it. Reading continues
after an error, so that one run reports them all. A check across fields runs only if all of the
struct's fields could be read.
"""

from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

from msgspec import Struct, structs

from tidelog.shared.manifests import values
from tidelog.shared.manifests.diagnostics import Place, nearest
from tidelog.shared.manifests.values import AlreadyReported, Reader, read

S = TypeVar("S", bound=Struct)


@dataclass(frozen=True)
class _Rules:
    readers: dict[str, Reader[Any]]
    others: dict[str, Reader[None]]
    finish: Callable[[Any, Place], Any] | None
    secret: bool
    internal: tuple[str, ...]


_RULES: dict[type, _Rules] = {}


def rules(
    struct: type[S],
    readers: dict[str, Reader[Any]] | None = None,
    *,
    others: dict[str, Reader[None]] | None = None,
    finish: Callable[[S, Place], S | None] | None = None,
    secret: bool = False,
    internal: tuple[str, ...] = (),
) -> None:
    """Register how to read a struct, beyond its types. Subclasses inherit `readers` and `others`.

    `readers` replace the default reader of a field. `others` handle fields that Kubernetes, Argo or
    AWS has and the struct lacks. `finish` validates the whole struct, and may return a replacement.
    With `secret`, errors do not name unknown fields, which may be fragments of a secret value.
    `internal` fields are set by Tidelog, and neither read from a manifest nor written to one.
    """
    _RULES[struct] = _Rules(readers or {}, others or {}, finish, secret, internal)


def dropped(names: str) -> dict[str, Reader[None]]:
    """Fields dropped without a warning, because a server sets them or they have no effect."""
    return dict.fromkeys(names.split(), lambda _: None)


def ignored(names: str, why: str, *, unless: object = None) -> dict[str, Reader[None]]:
    """Fields dropped with a warning, unless they are empty or equal to `unless`."""

    def warn(at: Place) -> None:
        if _has_effect(at, unless):
            at.warn(f"is ignored: {why}. Remove it to silence this")

    return dict.fromkeys(names.split(), warn)


def refused(names: str, advice: str, *, unless: object = None) -> dict[str, Reader[None]]:
    """Fields that are an error, since dropping them risks data or isolation, or changes meaning."""

    def refuse(at: Place) -> None:
        if _has_effect(at, unless):
            raise ValueError(f"is not supported. {advice}")

    return dict.fromkeys(names.split(), refuse)


def _has_effect(at: Place, harmless_value: object) -> bool:
    if isinstance(harmless_value, bool) and at.text:
        return values.BOOLEANS.get(at.text.lower()) != harmless_value
    return bool(at.node.value) and (harmless_value is None or at.text != str(harmless_value))


def read_struct(struct: type[S], at: Place) -> S:
    fields, readers = _fields_and_readers(struct)
    own = _RULES.get(struct)
    keys = values.entries(at)
    found, failed = {}, set()
    for key in keys:
        name = key if key in readers else _report_unknown(at, key, struct)
        # A misspelt field is read as the intended one, to avoid a second "is required" error.
        if name is None or (name != key and name in keys):
            continue
        if _is_set(at[key], fields.get(name)) or at[key].node.repeats:
            try:
                found[name] = read(at[key], readers[name])
            except AlreadyReported:
                failed.add(name)
    # A refused field may be the user's alternative to a required one, so don't report both.
    if failed <= fields.keys():
        for name, field in fields.items():
            if field.required and name not in found and name not in failed:
                at[name].error("is required. Add it")
                failed.add(name)
    if failed:
        raise AlreadyReported
    value = struct(**{field.name: found[name] for name, field in fields.items() if name in found})
    finished: S | None = own.finish(value, at) if own and own.finish else None
    return value if finished is None else finished


def _is_set(at: Place, field: structs.FieldInfo | None) -> bool:
    """As in Kubernetes, "" leaves an optional enum unset. Charts write that for a missing value."""
    if at.node.value == "" and not at.node.tag and field and not field.required:
        return all(get_origin(each) is not Literal for each in (field.type, *get_args(field.type)))
    return at.given


def _report_unknown(at: Place, key: str, struct: type[Struct]) -> str | None:
    """Report an unknown field, and return the one that was probably meant."""
    fields, readers = _fields_and_readers(struct)
    if near := nearest(key, readers):
        place, hint = at[key], f"Did you mean {near}?"
    else:
        place = at.without_key_name(key) if struct in _RULES and _RULES[struct].secret else at[key]
        names = ", ".join(fields) or "none"
        hint = f"Check its indentation, or remove it. The fields here: {names}"
    place.error(f"unknown field. {hint}")
    return near if near in fields else None


@cache
def _fields_and_readers(
    struct: type[Struct],
) -> tuple[dict[str, structs.FieldInfo], dict[str, Reader[Any]]]:
    """A struct's fields, and a reader for each name that may appear in it."""
    readers: dict[str, Reader[Any]] = {}
    for base in reversed(struct.__mro__):
        with suppress(KeyError):
            readers |= _RULES[base].others | _RULES[base].readers
    internal = _RULES[struct].internal if struct in _RULES else ()
    fields = {f.encode_name: f for f in structs.fields(struct) if f.name not in internal}
    for name, field in fields.items():
        if name not in readers:
            readers[name] = reader_of(field.type)
    return fields, readers


_SCALARS: dict[type, Reader[Any]] = {
    str: values.text,
    bool: values.boolean,
    int: values.integer(),
    float: values.number,
}


def reader_of(kind: Any) -> Reader[Any]:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in {Union, UnionType}:
        (only,) = (argument for argument in arguments if argument is not NoneType)
        return reader_of(only)
    if origin is Literal:
        return values.choice(*arguments)
    if origin is tuple:
        return values.list_of(reader_of(arguments[0]))
    return _SCALARS.get(kind) or partial(read_struct, kind)


def write(value: Any) -> Any:
    """Convert to plain data, with defaults filled in. As in kubectl, empty ones are omitted."""
    match value:
        case Struct():
            fields, _ = _fields_and_readers(type(value))
            pairs = ((field, getattr(value, field.name)) for field in fields.values())
            return {f.encode_name: write(v) for f, v in pairs if not _is_empty_default(f, v)}
        case tuple():
            return [write(item) for item in value]
        case dict():
            return {key: write(item) for key, item in value.items()}
        case bytes():
            return b64encode(value).decode()
        case float() if value.is_integer() and abs(value) <= values.INT32:
            return int(value)
    return value


def _is_empty_default(field: structs.FieldInfo, value: object) -> bool:
    if value == {}:
        return field.default is not None
    return (value is False or value in (None, "", ())) and value == field.default
