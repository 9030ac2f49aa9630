"""Computes an alarm's datapoints from its window. Pure: the caller supplies the time."""

from math import gcd

from tidelog.services.metrics.storage.gaps import are_negligible
from tidelog.services.metrics.storage.windows import GRACE_SECONDS, Cadence, Watch, Window
from tidelog.shared.messages.samples import series_in_namespace
from tidelog.shared.model.alarms.alarm import Alarm, Datapoint
from tidelog.shared.model.base import Number
from tidelog.shared.model.common.gaps import Gap
from tidelog.shared.model.log.inputs import AlarmReading


def cadence_of(alarm: Alarm) -> Cadence:
    return Cadence(alarm.spec.interval, GRACE_SECONDS)


def watch_of(alarm: Alarm) -> Watch:
    spec = alarm.spec
    series = series_in_namespace(alarm.namespace, spec.series)
    return Watch.exactly(
        series.namespace,
        series.name,
        series.dimensions,
        series.unit,
        width=gcd(spec.period, spec.interval),
        # The range ends at the latest boundary, up to an interval plus the grace period ago.
        span=spec.range_periods * spec.period + spec.interval + 1,
        percentiles=spec.extended_statistic is not None,
    )


def read_alarm(alarm: Alarm, window: Window, time: int, unread: Gap | None = None) -> AlarmReading:
    spec = alarm.spec
    since = time - spec.range_periods * spec.period
    gaps = window.gaps(since, time) + ([unread] if unread else [])
    starts = range(since, time, spec.period) if gaps else ()
    lost = {start for start in starts if not are_negligible(gaps, start, spec.period)}
    # The reason names the latest gap in the latest such period.
    gaps = [gap for gap in gaps if lost and gap.since < max(lost) + spec.period]
    datapoints = tuple(
        Datapoint(start, Number(value), bucket.count)
        for start, bucket in window.periods(since, time, spec.period).items()
        if start not in lost and (value := bucket.statistic(spec.any_statistic)) is not None
    )
    return AlarmReading(
        datapoints,
        lost=tuple(sorted(lost)),
        gap=gaps[-1] if gaps else None,
        uid=alarm.uid,
        generation=alarm.generation,
        time=time,
    )
