"""The format and validation of published metric samples, and the names of built-in series."""

import json
import re
from contextlib import suppress
from datetime import datetime
from difflib import get_close_matches
from itertools import islice
from typing import Annotated, Any

import msgspec
from msgspec.structs import force_setattr, replace

from tidelog.shared.messages import influx
from tidelog.shared.model.base import Instant
from tidelog.shared.model.common.series import SeriesName, stored_dimensions
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.config.resources import SettingsSpec
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World

OWN_NAMESPACE = "tidelog"
EC2_NAMESPACE = "AWS/EC2"
_HOST_NAMES = {"hosts_ready", "disk_free"}
ROUTER_NAMES = {"requests_per_second", "concurrency", "error_rate", "latency"}
AGENT_NAMES = {"cpu", "memory", "memory_utilization", "disk_free", "CPUUtilization"}
GAP_NAME = "samples_lost"
OWN_NAMES = {"cpu", "memory", "memory_utilization", "ready_pods", "restarts", GAP_NAME}
OWN_NAMES |= _HOST_NAMES | ROUTER_NAMES

MAX_BYTES = 4 * 2**20
MAX_TEXT = 255
MAX_VALUE = 2.0**360
"""Far enough below the largest float that no sum can overflow."""
MAX_VALUES = 1000
MAX_COUNT = 2**40
MAX_AGE = 14 * 86400
MAX_LEAD = 2 * 3600

_Text = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_TEXT)]


class _Published(
    msgspec.Struct,
    frozen=True,
    omit_defaults=True,
    forbid_unknown_fields=True,
    rename="camel",
    gc=False,
):
    pass


class StatisticSet(_Published, frozen=True):
    """Pre-aggregated measurements, as in CloudWatch. Percentiles need all to be equal."""

    sample_count: float
    sum: float
    minimum: float
    maximum: float


class Sample(_Published, frozen=True):
    """One published sample. Exactly one of `value`, `values` and `statistic_values` is set."""

    name: _Text
    value: float | None = None
    namespace: _Text = "default"
    dimensions: dict[_Text, _Text] = {}
    unit: _Text | None = None
    time: Instant | str | None = None
    """Epoch seconds or RFC 3339. The default is the time of arrival."""
    values: list[float] | None = None
    counts: list[float] | None = None
    """How many times each of `values` was measured, which may be 0. The default is once each."""
    statistic_values: StatisticSet | None = None


class Rejection(msgspec.Struct, frozen=True):
    index: int | None
    """The sample's place in its message, from 0. None if the whole message is refused."""
    reason: str
    """It never includes a value or time, so that repeats of one mistake can be counted together."""


def with_namespace(dimensions: dict[str, str], namespace: str) -> dict[str, str]:
    """Add a resource's namespace to a built-in series' dimensions, unless it is `default`.

    Workloads in two namespaces may have the same name, and must not share a series.
    """
    return dimensions if namespace == "default" else {"namespace": namespace, **dimensions}


def is_built_in(metric_namespace: str) -> bool:
    return metric_namespace in {OWN_NAMESPACE, EC2_NAMESPACE}


def series_in_namespace(namespace: str, series: SeriesName) -> SeriesName:
    """The stored series that a resource in `namespace` refers to. Host metrics are global."""
    if not is_built_in(series.namespace) or series.name in _HOST_NAMES:
        return series
    dimensions = stored_dimensions(series.namespace, series.name, series.dimensions)
    return replace(series, dimensions=with_namespace(dimensions, namespace))


def workload_dimensions(world: World, pod: Pod) -> dict[str, str] | None:
    """The dimensions of the workload's series, which include a pod once it has been ready.

    It stays in them if it turns unready, as that may be the overload that they are to show.
    """
    owner = pod.owner and world.get(Workload, pod.owner.uid)
    if not (owner and pod.status.was_ready and pod.active):
        return None
    return with_namespace({"workload": str(world.top_level(owner).ref)}, pod.namespace)


class _Invalid(Exception):
    pass


def read_samples(
    data: bytes, arrival: Instant, settings: SettingsSpec
) -> tuple[list[Sample], list[Rejection]]:
    """The valid samples, with times in epoch seconds, and the rejections. It never raises."""
    try:
        items = _parse(data, settings.max_samples_per_message)
    except _Invalid as error:
        return [], [Rejection(None, str(error))]
    good, rejections = [], []
    for index, item in enumerate(items):
        try:
            sample = item if type(item) is Sample else _to_sample(item, settings)
            good.append(_checked(sample, arrival, settings))
        except _Invalid as error:
            rejections.append(Rejection(index, f"{_label(item)}{error}"))
    return good, rejections


def _checked(sample: Sample, arrival: Instant, settings: SettingsSpec) -> Sample:
    _check_dimensions(sample.dimensions, settings)
    _check_measurements(sample)
    if sample.name == GAP_NAME and sample.namespace == OWN_NAMESPACE:
        raise _Invalid("name: Tidelog records its gaps under it; use another name or namespace")
    time = arrival if sample.time is None else _to_instant(sample.time, arrival)
    force_setattr(sample, "time", time)  # Not shared yet, and copying is slow.
    return sample


def _check_dimensions(dimensions: dict[str, str], settings: SettingsSpec) -> None:
    if len(dimensions) > settings.max_dimensions:
        raise _Invalid(f"dimensions: over the limit of {settings.max_dimensions} (maxDimensions)")


def _check_measurements(sample: Sample) -> None:
    value, values, statistic_set = sample.value, sample.values, sample.statistic_values
    if sum(each is not None for each in (value, values, statistic_set)) > 1:
        raise _Invalid("give only one of value, values and statisticValues")
    if sample.counts is not None and (values is None or len(sample.counts) != len(values)):
        raise _Invalid("counts: must have one entry for each of values")
    if value is not None:
        _check_values("value", value)
    elif values is not None:
        if not 1 <= len(values) <= MAX_VALUES:
            raise _Invalid(f"values: must have 1 to {MAX_VALUES:,} entries")
        _check_values("values", *values)
        _check_counts("counts", 0, *sample.counts or ())
    elif statistic_set is not None:
        _check_values(
            "statisticValues", statistic_set.sum, statistic_set.minimum, statistic_set.maximum
        )
        _check_counts("statisticValues.sampleCount", 1, statistic_set.sample_count)
        if statistic_set.minimum > statistic_set.maximum:
            raise _Invalid("statisticValues: the minimum is above the maximum")
    else:
        raise _Invalid(f"value: is missing or null; the least to send is {_EXAMPLE}")


def _check_values(field: str, *values: float) -> None:
    for value in values:
        if not -MAX_VALUE <= value <= MAX_VALUE:
            raise _Invalid(f"{field}: must be a finite number within ±2^360, not NaN or Infinity")


def _check_counts(field: str, minimum: int, *counts: float) -> None:
    if not all(minimum <= count <= MAX_COUNT and count % 1 == 0 for count in counts):
        raise _Invalid(f"{field}: must be a whole number from {minimum} to 2^40")


_decode_well_formed = msgspec.json.Decoder(Sample | list[Sample]).decode
# Unlike msgspec, this tolerates NaN, huge numbers and bad bytes, so the other samples survive.
_decode_anything = json.JSONDecoder(parse_int=float, strict=False).decode


def _parse(data: bytes, limit: int) -> list[Any]:
    if len(data) > MAX_BYTES:
        raise _Invalid(f"the message is over {MAX_BYTES >> 20} MiB; split it")
    if influx.is_line_protocol(data):
        lines = influx.read_lines(data.decode("utf-8-sig", "surrogateescape"))
        parsed = list(islice(lines, limit + 1))
    else:
        parsed = _decode(data)
    items = parsed if isinstance(parsed, list) else [parsed]
    if len(items) > limit:
        raise _Invalid(f"the message has over {limit:,} samples (maxSamplesPerMessage); split it")
    return items


def _decode(data: bytes) -> Any:
    """Decode straight to Samples if all are well formed, or else to plain JSON to validate."""
    # Such bytes cannot encode a control character, so the struct's types are enough validation.
    if data.isascii() and b"\\" not in data and b"\x7f" not in data:
        with suppress(msgspec.DecodeError):
            return _decode_well_formed(data)
    try:
        return _decode_anything(data.decode("utf-8-sig", "surrogateescape"))
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at").lower()
    except RecursionError:
        problem = "nested too deeply"
    raise _Invalid(
        f"the message is not JSON ({problem}); send {_EXAMPLE}, or an array of such objects"
    )


_EXAMPLE = '{"name": "QueueDepth", "value": 91}'
_JSON_TYPES = {
    str: "a string",
    float: "a number",
    bool: "a boolean",
    list: "an array",
    dict: "an object",
    type(None): "null",
}
# Control characters, those that break or reorder a line, and bytes that were not UTF-8.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def _to_sample(item: Any, settings: SettingsSpec) -> Sample:
    if isinstance(item, ValueError):
        raise _Invalid(item)
    fields = _fields("a sample", item, Sample)
    if "name" not in fields:
        raise _Invalid(f"name: is missing or null; the least to send is {_EXAMPLE}")
    for field in ("name", "namespace", "unit"):
        if field in fields:
            _expect_text(field, fields[field])
    _expect("value", fields.get("value", 0.0), float)
    _expect("time", fields.get("time", 0.0), float, str)
    _expect("dimensions", fields.get("dimensions", {}), dict)
    # Check the count first: each field of an Influx line repeats all of the line's tags.
    _check_dimensions(fields.get("dimensions", {}), settings)
    for name, value in fields.get("dimensions", {}).items():
        _expect_text("a dimension's name", name)
        _expect_text(f"dimensions.{name}", value)
    for field in ("values", "counts"):
        _expect(field, fields.get(field, []), list)
        for number in fields.get(field, ()):
            _expect(f"each of {field}", number, float)
    if "statisticValues" in fields:
        fields["statistic_values"] = _to_statistic_set(fields.pop("statisticValues"))
    return Sample(**fields)


def _to_statistic_set(item: Any) -> StatisticSet:
    fields = _fields("statisticValues", item, StatisticSet)
    for field in StatisticSet.__struct_encode_fields__:
        _expect(f"statisticValues.{field}", fields.get(field), float)
    return StatisticSet(*map(fields.__getitem__, StatisticSet.__struct_encode_fields__))


def _fields(what: str, item: Any, kind: type[_Published]) -> dict[str, Any]:
    """The fields of a JSON object that are not null. An unknown field is an error."""
    _expect(what, item, dict)
    known = kind.__struct_encode_fields__
    for field in item:
        if field not in known:
            near = get_close_matches(field[:40].lower(), known, n=1)
            hint = f"did you mean {near[0]}?" if near else f"the fields are {', '.join(known)}"
            raise _Invalid(f"{_quoted(field)}: unknown field; {hint}")
    return {field: value for field, value in item.items() if value is not None}


def _expect(field: str, value: object, *types: type) -> None:
    if type(value) not in types:
        wanted = " or ".join(_JSON_TYPES[kind] for kind in types)
        raise _Invalid(f"{field}: must be {wanted}, not {_JSON_TYPES[type(value)]}")


def _expect_text(field: str, text: Any) -> None:
    _expect(field, text, str)
    if not 1 <= len(text) <= MAX_TEXT:
        problem = "too long" if text else "empty"
        raise _Invalid(f"{field}: is {problem}; use 1 to {MAX_TEXT} characters")
    if _UNSAFE.search(text):
        raise _Invalid(f"{field}: has a control character, or is not UTF-8; use plain text")


def _to_instant(time: Instant | str, arrival: Instant) -> Instant:
    if isinstance(time, str):
        time = _from_rfc_3339(time)
    if arrival - MAX_AGE <= time <= arrival + MAX_LEAD:
        return time
    for unit, scale in (("milliseconds", 10**3), ("microseconds", 10**6), ("nanoseconds", 10**9)):
        if arrival / 2 < time / scale < arrival * 2:
            raise _Invalid(f"time: looks like epoch {unit}; divide it by {scale:,} to give seconds")
    problem = "over 14 days old" if time < arrival else "not within the next 2 hours"
    raise _Invalid(f"time: is {problem}; check the sender's clock, or leave the time out")


def _from_rfc_3339(text: str) -> Instant:
    with suppress(ValueError):
        moment = datetime.fromisoformat(text.upper())
        if moment.tzinfo:
            return moment.timestamp()
    raise _Invalid(
        "time: must be epoch seconds as a number, or RFC 3339 with a time zone, "
        'such as "2026-12-25T04:00:00Z"'
    )


def _label(item: object) -> str:
    name = item.get("name") if isinstance(item, dict) else getattr(item, "name", None)
    return f"{_quoted(name)}: " if name and isinstance(name, str) else ""


def _quoted(text: str) -> str:
    """Quote text for a message, shortened and with control characters escaped."""
    return repr(text if len(text) <= 60 else f"{text[:60]}…")
