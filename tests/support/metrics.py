"""A metrics service under test, with a registry to give it alarms and an ear for its readings."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress

from tests.support.waiting import eventually
from tidelog.shared.backend import subjects
from tidelog.shared.config import ALARMS
from tidelog.shared.model.alarms.alarm import Alarm, AlarmSpec
from tidelog.shared.model.base import EventId, Ref
from tidelog.shared.model.events.registry import Created, Deleted, Updated
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.inputs import AlarmReading, Reconcile
from tidelog.shared.rules.decision import Decision
from tidelog.shared.runtime.replica import Replica
from tidelog.shared.runtime.writer import Writer

SUBJECT = f"{subjects.SAMPLES}.test"


def alarm_spec(**fields):
    defaults = {
        "metric_name": "Depth",
        "statistic": "Sum",
        "period": 1,
        "evaluation_periods": 3,
        "comparison_operator": "GreaterThanThreshold",
        "threshold": 1.0,
    }
    return AlarmSpec(**defaults | fields)


def alarm(in_namespace="default", **fields):
    ref, event = Ref("Alarm", in_namespace, "high", "high"), EventId(1, 0)
    return Alarm(ref=ref, created=0, spec=alarm_spec(**fields), applied=event, because=event)


def message(value=1, name="Depth", **fields):
    return json.dumps({"name": name, "value": value, **fields}).encode()


@asynccontextmanager
async def in_background(coroutine):
    """Leaving cancels it wherever it is, much as `kill -9` would."""
    task = asyncio.create_task(coroutine)
    try:
        yield
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


@asynccontextmanager
async def running(service):
    async with in_background(service.run()):
        await eventually(lambda: service.health().ready)
        yield service


class Surroundings:
    """What the registry and the alarms service are to the metrics service."""

    def __init__(self, backend):
        self.backend = backend
        self.replica = Replica(backend.log)
        self.readings = []
        self._writer = Writer("registry", backend.log, self.replica)

    async def hear(self, data):
        self.readings.append(codec.decoder(AlarmReading)(data))

    async def commit(self, event):
        await self._writer.commit(Reconcile(""), Decision([event]), self.backend.clock())

    async def add_alarm(self, uid, **fields):
        await self.commit(Created(alarm_spec(**fields), resource=_ref(uid), cause="test"))

    async def change_alarm(self, uid, **fields):
        spec = alarm_spec(**fields)
        await self.commit(Updated(spec, tuple(fields), resource=_ref(uid), cause="test"))

    async def delete_alarm(self, uid):
        await self.commit(Deleted(resource=_ref(uid), cause="test"))

    async def next_reading(self, uid, since=0):
        """The first to come from now on whose time is `since` or later."""
        seen = len(self.readings)

        def found():
            return [r for r in self.readings[seen:] if r.uid == uid and r.time >= since]

        return (await eventually(found, timeout=90))[0]


def _ref(uid):
    return Ref("Alarm", "default", uid, uid)


@asynccontextmanager
async def surroundings(backend):
    around = Surroundings(backend)
    async with (
        in_background(around.replica.follow()),
        backend.bus.serve(subjects.inbox(ALARMS), around.hear),
    ):
        yield around


def total(reading):
    return sum(point.value for point in reading.datapoints)


def counts(service):
    return service.health().details["samples"]
