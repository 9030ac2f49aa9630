"""The metrics service on a real NATS, polling the MetricSources that a test adds."""

import pytest

from tests.support.manifests import read, resource
from tests.support.metrics import running, surroundings
from tests.support.waiting import eventually
from tidelog.services.gateway.metric_queries import query_metrics
from tidelog.services.metrics.service import build
from tidelog.shared.messages.metric_queries import GetSource, GetStatistics, SourceState, Statistics
from tidelog.shared.model.base import Ref
from tidelog.shared.model.common.series import SeriesName
from tidelog.shared.model.config.resources import SecretSpec
from tidelog.shared.model.events.registry import Created


class Bench:
    def __init__(self, around, service):
        self.around, self.service, self.backend = around, service, around.backend

    async def add(self, name, spec, kind="MetricSource"):
        uid = name if kind == "MetricSource" else f"{kind}-{name}"
        await self.around.commit(Created(spec, resource=Ref(kind, "default", name, uid), cause="t"))

    async def add_secret(self, name, **values):
        reference = await self.backend.vault.put({k: v.encode() for k, v in values.items()})
        await self.add(name, SecretSpec(tuple(values), reference), "Secret")

    async def apply(self, *manifests):
        result = read(list(manifests))
        assert result.errors == []
        for index, each in enumerate(result.documents):
            if index in result.secrets:
                values = {key: value.decode() for key, value in result.secrets[index].items()}
                await self.add_secret(each.name, **values)
            else:
                await self.add(each.name, each.spec, each.kind)

    async def source(self, name, **spec):
        await self.apply(resource("MetricSource", name, spec=spec))

    async def trouble(self, name):
        """Of its first poll."""
        await eventually(lambda: name in self.service._polling.states)  # noqa: SLF001
        return (await query_metrics(self.backend.bus, GetSource(name), SourceState)).trouble

    async def value(self, name, **dimensions):
        assert not (trouble := await self.trouble(name)), trouble
        return await self.published(name, **dimensions)

    async def published(self, name, **dimensions):
        start, series = int(self.backend.clock()) - 100, SeriesName("default", name, dimensions)
        question = GetStatistics(series, start, start + 200, 200, ("Average",))
        periods = (await query_metrics(self.backend.bus, question, Statistics)).periods
        return periods[0].values["Average"] if periods else None


@pytest.fixture
async def bench(nats):
    async with surroundings(nats) as around, running(build(nats)) as service:
        yield Bench(around, service)


async def fill_queue(js):
    await js.add_stream(name="JOBS", subjects=["jobs"])
    worker = await js.pull_subscribe("jobs", "workers")
    for _ in range(7):
        await js.publish("jobs", b"")
    done, _in_hand = await worker.fetch(2)
    await done.ack_sync()
