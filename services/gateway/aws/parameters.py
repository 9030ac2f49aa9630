"""Parses an operation's parameters. An unsupported one is refused, unless it has its default."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import cache
from itertools import count
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, dataclass_transform, get_args, get_origin

import msgspec
from msgspec import Meta, Struct, field, structs

from tidelog.services.gateway.aws.defaults import is_default
from tidelog.services.gateway.aws.errors import AwsError, ValidationError
from tidelog.services.gateway.aws.protocols import MAX_PARAMETERS, Data
from tidelog.shared.manifests.diagnostics import quote
from tidelog.shared.model.base import Instant, Labels

Name = Annotated[str, Meta(min_length=1, max_length=255)]
NameOrArn = Annotated[str, Meta(min_length=1, max_length=1600)]
Text = Annotated[str, Meta(max_length=2048)]
Texts = Annotated[tuple[Text, ...], Meta(max_length=50)]
Count = Annotated[int, Meta(ge=0, lt=2**31)]
Finite = Annotated[float, Meta(gt=-1e300, lt=1e300)]

_UNKNOWN = re.compile(r"Object contains unknown field `(.*?)`(?: - at .*)?", re.DOTALL)
_ALTERNATIVES = {
    "ActionsSuppressor": "Add `AND NOT ALARM(name)` to the rule.",
    "Expression": "Tidelog has no metric math. Ask for each series with MetricStat.",
    "InstanceId": "Use a launch configuration with an ImageId.",
    "LifecycleHookSpecificationList": "Only a container's preStop hook is run.",
    "MixedInstancesPolicy": "Use LaunchTemplate.",
    "PredictiveScalingConfiguration": "Track a target, or add a scheduled action.",
}


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Parameters(
    Struct, frozen=True, rename="pascal", omit_defaults=True, forbid_unknown_fields=True
):
    pass


P = TypeVar("P", bound=Parameters)


class Dimension(Parameters):
    name: Name
    value: Name


class Filter(Parameters):
    name: Name
    values: tuple[Text, ...] = ()


def parse_parameters(kind: type[P], given: Data, *, missing: str, wrong: str) -> P:
    """`missing` and `wrong` are the service's error codes for missing and invalid parameters."""
    try:
        return msgspec.convert(_normalized(given, kind, count(1)), kind, strict=False)
    except msgspec.ValidationError as error:
        message = str(error)
    if unknown := _UNKNOWN.fullmatch(message):
        instead = _ALTERNATIVES.get(unknown[1], "Leave it out.")
        raise AwsError(wrong, f"The parameter {quote(unknown[1])} is not supported. {instead}")
    code = missing if message.startswith("Object missing") else wrong
    raise AwsError(code, f"{message.replace('`$.', '`')[:400]}.")


def _normalized(value: Any, kind: Any, structures: Iterator[int]) -> Any:
    """Drops nulls and unsupported parameters that have their default, and restores empty lists.

    The Query protocol encodes an empty list as an empty string, so the type must decide.
    """
    kind = _base_type(kind)
    if get_origin(kind) is tuple and (value == "" or isinstance(value, list)):
        inner = get_args(kind)[0]
        return [_normalized(x, inner, structures) if isinstance(x, dict) else x for x in value]
    if isinstance(value, dict) and next(structures) > MAX_PARAMETERS:
        raise ValidationError(f"The request has over {MAX_PARAMETERS:,} structures.")
    if isinstance(value, dict) and isinstance(kind, type) and issubclass(kind, Struct):
        types = _types(kind)
        return {
            name: _normalized(part, types[name], structures) if name in types else part
            for name, part in value.items()
            if (name in types and part is not None) or not is_default(name, part)
        }
    return value


@cache
def _base_type(kind: Any) -> Any:
    """The type without its `Annotated` constraints, and without `| None`."""
    if get_origin(kind) in {Annotated, Union, UnionType}:
        return _base_type(next(each for each in get_args(kind) if each is not NoneType))
    return kind


@cache
def _types(kind: type[Struct]) -> dict[str, Any]:
    return {each.encode_name: each.type for each in structs.fields(kind)}


def given_fields(parameters: Parameters, kind: type[Parameters]) -> Data:
    """The parameters that were given, among the fields of the base class `kind`."""
    given: Data = msgspec.to_builtins(parameters)
    return {name: given[name] for name in kind.__struct_encode_fields__ if name in given}


def all_fields(
    parameters: Parameters, kind: type[Parameters], excluding: type[Parameters] = Parameters
) -> Data:
    """Like `given_fields`, but with None for omitted ones, since a Put resets them."""
    given, others = given_fields(parameters, kind), excluding.__struct_encode_fields__
    return {name: given.get(name) for name in kind.__struct_encode_fields__ if name not in others}


def as_labels(dimensions: Iterable[Dimension]) -> Labels:
    labels: Labels = {}
    for dimension in dimensions:
        if dimension.name in labels:
            raise ValidationError(f"The dimension {quote(dimension.name)} is given twice.")
        labels[dimension.name] = dimension.value
    return labels


def as_dimensions(labels: Labels) -> list[Data]:
    return [{"Name": name, "Value": value} for name, value in labels.items()]


def as_instant(time: datetime) -> Instant:
    """A time with no offset is in UTC."""
    if not 1970 <= time.year < 9000:
        raise ValidationError(f"The year {time.year} is too far off.")
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def as_time(instant: Instant) -> datetime:
    return datetime.fromtimestamp(instant, UTC)


def truncate(text: str, limit: int) -> str:
    """Shorten to AWS's length limit by cutting the middle, which says the least."""
    half = (limit - 3) // 2
    return text if len(text) <= limit else f"{text[:half]}...{text[-half:]}"
