"""The providers of an analysis's metrics."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import astuple

from tidelog.shared.analysis import jsonpath, range_query
from tidelog.shared.analysis.arguments import PLACEHOLDER
from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.kinds.pod import spec as pods  # noqa: F401 (for its rules)
from tidelog.shared.manifests.struct_reader import dropped, ignored, read_struct, refused, rules
from tidelog.shared.manifests.values import (
    Reader,
    duration,
    entries,
    integer,
    list_of,
    map_of,
    number,
    text,
)
from tidelog.shared.model.analysis.providers import (
    Authentication,
    BasicAuth,
    Builtin,
    Job,
    JobSpec,
    LowTraffic,
    OAuth2,
    Prometheus,
    Provider,
    RangeQuery,
    Web,
)

_OTHER_PROVIDERS = (
    "datadog wavefront newRelic kayenta cloudWatch graphite influxdb skywalking plugin"
)
_MAX_COMPARISON_SECONDS = 6 * 3600


def checked(check: Callable[[str], object]) -> Reader[str]:
    """A reader that validates text, unless an `{{args.NAME}}` in it postpones that to the run."""

    def reader(at: Place) -> str:
        if text(at) and not PLACEHOLDER.search(at.text):
            check(at.text)
        return at.text

    return reader


def _check_url(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme not in {"http", "https"} or not parts.hostname:
        raise ValueError(f"{quote(url)} is not a URL. Start it with http:// or https://")


def _json(at: Place) -> Any:
    match at.node.value:
        case dict():
            return map_of(lambda _, place: _json(place))(at)
        case list():
            return list(list_of(_json)(at))
        case str(word) if not at.node.quoted:
            try:
                return msgspec.json.decode(word, type=bool | int | float)
            except msgspec.DecodeError:
                return word
    return at.node.value


def _between(minimum: float, maximum: float, reader: Reader[float] = number) -> Reader[float]:
    def read_between(at: Place) -> float:
        if not minimum <= (value := reader(at)) <= maximum:
            raise ValueError(
                f"{quote(at.text)} is not allowed. Write from {minimum:g} to {maximum:g}"
            )
        return value

    return read_between


def _unless_empty(struct: type[BasicAuth | OAuth2]) -> Reader[BasicAuth | OAuth2 | None]:
    """Argo writes `{}` for each way to authenticate that is not used."""
    return lambda at: read_struct(struct, at) if entries(at) else None


def _check_provider(provider: Provider, _: Place) -> None:
    if sum(each is not None for each in astuple(provider)) != 1:
        raise ValueError("needs exactly one of prometheus, web, job and tidelog")


def _check_web(web: Web, at: Place) -> None:
    if web.body and web.json_body is not None:
        at["jsonBody"].error("does not go with body. Remove one of them")
    elif web.method == "GET" and (web.body or web.json_body is not None):
        at["method"].error("is GET, which has no body. Write POST or PUT")


def _check_low_traffic(rule: Builtin, at: Place) -> None:
    if rule.low_traffic and rule.low_traffic.after > rule.timeout:
        at["lowTraffic"].error("would begin after the timeout. Lower its `after`, or raise that")


def _check_job(spec: JobSpec, at: Place) -> None:
    if spec.template.spec.restart_policy == "Always":
        at["template"]["spec"]["restartPolicy"].error("a job has to end. Write Never or OnFailure")


def _other_provider(_: Place) -> None:
    raise ValueError(
        "is a provider that Tidelog does not have. Use prometheus, web, job or tidelog: "
        "web can ask any HTTP API, and job can run any client"
    )


rules(
    Provider,
    others=dict.fromkeys(_OTHER_PROVIDERS.split(), _other_provider),
    finish=_check_provider,
)
rules(
    Authentication,
    {"basicAuth": _unless_empty(BasicAuth), "oauth2": _unless_empty(OAuth2)},
    others=refused("sigv4", "Put a signing proxy in front, and give its address"),
)
rules(OAuth2, {"tokenUrl": checked(_check_url)})
rules(
    RangeQuery,
    {
        "start": checked(range_query.parse_time),
        "end": checked(range_query.parse_time),
        "step": checked(range_query.parse_step),
    },
)
rules(Prometheus, {"address": checked(_check_url), "timeout": integer(1, 3600)})
rules(
    Web,
    {
        "url": checked(_check_url),
        "jsonBody": _json,
        "jsonPath": checked(jsonpath.parse),
        "timeoutSeconds": lambda at: integer(0, 3600)(at) or Web(url="").timeout_seconds,
    },
    finish=_check_web,
)
rules(Job, others=ignored("metadata", "there is only a pod. Give its template the metadata"))
rules(
    JobSpec,
    {"activeDeadlineSeconds": integer(1)},
    others=dropped("ttlSecondsAfterFinished")
    | refused("completions parallelism", "A job is one pod. Give each its own metric", unless=1)
    | refused("suspend", "Remove it, or the job would never end", unless=False)
    | refused("podFailurePolicy successPolicy", "Let the exit status decide")
    | ignored("completionMode", "a job is one pod", unless="NonIndexed")
    | ignored(
        "selector manualSelector backoffLimitPerIndex maxFailedIndexes podReplacementPolicy "
        "managedBy",
        "a job is one pod",
        unless=False,
    ),
    finish=_check_job,
)
rules(
    Builtin,
    {
        "errorTolerance": _between(0.0001, 1),
        "latencyPercentile": _between(1, 99.9),
        "latencyFactor": _between(1, 1000),
        "latencySlack": duration,
        "timeout": _between(1, _MAX_COMPARISON_SECONDS, duration),
    },
    finish=_check_low_traffic,
)
rules(
    LowTraffic,
    {
        "after": _between(1, _MAX_COMPARISON_SECONDS, duration),
        "errorTolerance": _between(0.0001, 0.5),
    },
)
