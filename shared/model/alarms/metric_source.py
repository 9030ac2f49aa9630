"""A metric that Tidelog fetches from outside."""

from typing import Literal

from tidelog.shared.model.base import Instant, Labels, Resource, Seconds, Spec, Target, Value
from tidelog.shared.model.common import cron
from tidelog.shared.model.common.series import SeriesName
from tidelog.shared.model.compute.env_vars import KeyRef

Count = Literal["all", "waiting", "unacknowledged"]
"""Which of a queue's unfinished messages make up its depth."""


class PromQuery(Value):
    address: str
    query: str
    insecure: bool = False
    """Accept any certificate."""


class ConsumerDepth(Value):
    stream: str
    consumer: str
    url: str | None = None
    """An HTTP URL is a server's monitoring port. With none, Tidelog's own NATS."""
    account: str | None = None
    """For the monitoring port, which shows every account."""
    count: Count = "all"


class RedisQueue(Value):
    address: str = ""
    list: str | None = None
    stream: str | None = None
    group: str | None = None
    count: Count = "all"
    database: int | None = None
    tls: bool = False
    insecure: bool = False


class JsonNumber(Value):
    json_path: str
    url: str = ""
    insecure: bool = False


class RabbitQueue(Value):
    queue: str
    url: str = ""
    """Of the management API. Its path is the virtual host, unless `vhost` is given."""
    vhost: str | None = None
    count: Literal["all", "waiting", "publishRate"] = "all"
    combine: Literal["sum", "max", "avg"] | None = None
    """If set, `queue` is a regular expression."""
    insecure: bool = False


class CronWindow(Value):
    """`value` from each start until the next end, and otherwise 0."""

    start: str
    end: str
    value: float
    time_zone: str = "UTC"

    def value_at(self, now: Instant) -> tuple[float, Instant]:
        """Its value, and until when that holds. It is open while it will end before it starts."""
        start, end = (
            next(cron.times_after(each, self.time_zone, now)) for each in (self.start, self.end)
        )
        return self.value if end <= start else 0, min(start, end)


class EnvRef(Value):
    """A variable of a workload's container, by default its first."""

    workload: Target
    name: str
    container: str = ""


class ValueFrom(Value):
    secret_key_ref: KeyRef | None = None
    config_map_key_ref: KeyRef | None = None
    env_ref: EnvRef | None = None


class Fallback(Value):
    failure_threshold: int
    value: float


Query = PromQuery | ConsumerDepth | RedisQueue | JsonNumber | RabbitQueue | CronWindow


class MetricSourceSpec(Spec):
    """It has just one of `queries`."""

    prometheus: PromQuery | None = None
    jet_stream: ConsumerDepth | None = None
    secret_name: str | None = None
    interval: Seconds = 5
    metric_name: str | None = None
    """With none, the resource's own name."""
    namespace: str = "default"
    """The metric's namespace, not the resource's."""
    dimensions: Labels = {}
    unit: str | None = None
    redis: RedisQueue | None = None
    http: JsonNumber | None = None
    rabbitmq: RabbitQueue | None = None
    cron: CronWindow | None = None
    value_from: dict[str, ValueFrom] = {}
    """Where to find the address and the credentials, which are looked up at each poll."""
    fallback: Fallback | None = None

    @property
    def queries(self) -> list[Query]:
        each = (self.prometheus, self.jet_stream, self.redis, self.http, self.rabbitmq, self.cron)
        return [query for query in each if query]

    def series(self, source_name: str) -> SeriesName:
        """A query's labels add dimensions to it."""
        name = self.metric_name or source_name
        return SeriesName(self.namespace, name, self.dimensions, self.unit)

    @property
    def address(self) -> str:
        """As the manifest has it. Empty if it has none."""
        match self.queries[0]:
            case PromQuery(address=address) | RedisQueue(address=address):
                return address
            case ConsumerDepth(url=url) | JsonNumber(url=url) | RabbitQueue(url=url):
                return url or ""
        return ""


class MetricSource(Resource, kw_only=True):
    spec: MetricSourceSpec

    @property
    def series(self) -> SeriesName:
        return self.spec.series(self.name)

    def uses(self) -> tuple[Target, ...]:
        used = [Target("Secret", self.spec.secret_name)] if self.spec.secret_name else []
        for each in self.spec.value_from.values():
            if each.secret_key_ref:
                used.append(Target("Secret", each.secret_key_ref.name))
            if each.config_map_key_ref:
                used.append(Target("ConfigMap", each.config_map_key_ref.name))
        return tuple(dict.fromkeys(used))
