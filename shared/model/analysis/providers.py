"""Where an analysis gets its measurements. Any text here may hold `{{args.NAME}}`."""

from typing import Any, Literal

from tidelog.shared.model.base import Seconds, Value
from tidelog.shared.model.compute.pod_template import PodTemplate


class HttpHeader(Value):
    key: str
    value: str


class BasicAuth(Value):
    username: str
    password: str


class OAuth2(Value):
    token_url: str
    client_id: str
    client_secret: str
    scopes: tuple[str, ...] = ()


class Authentication(Value):
    basic_auth: BasicAuth | None = None
    oauth2: OAuth2 | None = None


class Endpoint(Value, kw_only=True):
    headers: tuple[HttpHeader, ...] = ()
    insecure: bool = False
    authentication: Authentication = Authentication()


class RangeQuery(Value):
    start: str
    end: str
    step: str


class Prometheus(Endpoint):
    address: str
    query: str
    timeout: int = 30
    range_query: RangeQuery | None = None


class Web(Endpoint):
    url: str
    method: Literal["GET", "POST", "PUT"] = "GET"
    body: str = ""
    json_body: Any = None
    json_path: str = "{$}"
    timeout_seconds: int = 10


class JobSpec(Value):
    template: PodTemplate
    backoff_limit: int = 6
    active_deadline_seconds: int | None = None


class Job(Value):
    spec: JobSpec


class LowTraffic(Value):
    """A second way to pass, for a site that has too few requests to prove the tolerances."""

    after: Seconds = 120
    error_tolerance: float = 0.1
    """What must be ruled out. The figures that were seen must be within the usual tolerances."""


class Builtin(Value):
    """Compares the canary with the stable version, by the router's errors and latencies."""

    service: str = ""
    """By default, the one that users' traffic comes in by."""
    canary_service: str = ""
    """Where the new version's requests are counted, if that is another Service."""
    error_tolerance: float = 0.01
    """What the canary may add to the stable version's share of errors."""
    latency_percentile: float = 95
    latency_factor: float = 1.5
    latency_slack: Seconds = 0.05
    """The canary may take the stable version's time, times the factor, plus the slack."""
    timeout: Seconds = 600
    """How long to wait for enough requests."""
    low_traffic: LowTraffic | None = None


class Provider(Value):
    """Exactly one of these."""

    prometheus: Prometheus | None = None
    web: Web | None = None
    job: Job | None = None
    tidelog: Builtin | None = None
