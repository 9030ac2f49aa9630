"""JSON for everything that is stored or sent."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, overload

import msgspec

from tidelog.shared.model.base import Number

T = TypeVar("T")

UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)


def _write_number(value: object) -> float | str:
    if not isinstance(value, Number):
        raise NotImplementedError(type(value))
    # JSON has no NaN or infinity, and msgspec would write null.
    return float(value) if math.isfinite(value) else repr(float(value))


def _read_number(kind: type, value: Any) -> Number:
    if kind is not Number:
        raise NotImplementedError(kind)
    return Number(value)


encode = msgspec.json.Encoder(enc_hook=_write_number).encode


@overload
def decoder(kind: type[T]) -> Callable[[bytes], T]: ...
@overload
def decoder(kind: Any) -> Callable[[bytes], Any]: ...
def decoder(kind: Any) -> Callable[[bytes], Any]:
    """A function that reads one type, and raises one of UNREADABLE for anything else."""
    return msgspec.json.Decoder(kind, dec_hook=_read_number).decode


def plain(value: object) -> Any:
    """The dicts and lists that `encode` would write."""
    return msgspec.json.decode(encode(value))


def canonical(value: object) -> bytes:
    """Equal values give equal bytes, so these can be hashed.

    msgspec leaves a field out only if it is the very object that is its default. Whether it is
    depends on where the value came from: a file, the log or a snapshot.
    """
    return msgspec.json.encode(_with_own_defaults(value), order="sorted")


def _with_own_defaults(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        given = {
            name: _with_own_defaults(each)
            for name, default in _defaults(type(value))
            if (each := getattr(value, name)) is not default and each != default
        }
        return type(value)(**given)
    return tuple(map(_with_own_defaults, value)) if isinstance(value, tuple) else value


@cache
def _defaults(kind: type[msgspec.Struct]) -> list[tuple[str, Any]]:
    return [(field.name, field.default) for field in msgspec.structs.fields(kind)]
