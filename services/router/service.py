"""Wires the router to the runtime, and to a real HAProxy."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from tidelog.services.router.haproxy.holding import answer_holds
from tidelog.services.router.haproxy.proxy import HAProxy
from tidelog.services.router.haproxy.traffic import TrafficLog
from tidelog.services.router.meter import Meter
from tidelog.services.router.router import ProxyAway, Router
from tidelog.services.router.rules import RULES
from tidelog.services.router.totals import Totals
from tidelog.shared.backend import subjects
from tidelog.shared.backend.interface import Backend, Unavailable
from tidelog.shared.config import RouterConfig
from tidelog.shared.model.log import codec
from tidelog.shared.model.network.service import Service
from tidelog.shared.runtime.runtime import Runtime
from tidelog.shared.runtime.tasks import run_together

MEASURE_SECONDS = 1.0
_BACKLOG_SECONDS = 2.0
_SAMPLES_A_MESSAGE = 200


def build(backend: Backend, config: RouterConfig) -> Runtime:
    return Runtime(subjects.router(config.host), RULES, backend, partial(_work, config))


async def _work(config: RouterConfig, runtime: Runtime) -> None:
    proxy, log = HAProxy(config), TrafficLog(config.directory)
    router, totals = Router(runtime, config.host, proxy), Totals(runtime)
    await run_together(
        log.listen(),
        answer_holds(runtime, config.directory),
        router.run(),
        totals.listen(),
        _measure(runtime, router, proxy, log, totals),
    )


async def _measure(
    runtime: Runtime, router: Router, proxy: HAProxy, log: TrafficLog, totals: Totals
) -> None:
    meter, last = Meter(runtime.world), time.monotonic()
    # HAProxy hands over what it logged while no router listened, which would read as a burst.
    trusted_from = last + _BACKLOG_SECONDS if runtime.world.all(Service) else last
    while True:
        # Mid-period, so that each one-second period gets just one sample.
        await asyncio.sleep(MEASURE_SECONDS - (time.time() - 0.5) % MEASURE_SECONDS)
        survey = None
        with suppress(ProxyAway):
            survey = await proxy.master.survey()
            haproxy = survey and {"pid": survey.pid, "version": survey.current.version}
            runtime.details["haproxy"] = haproxy
        began, last = last, time.monotonic()
        traffic = log.take(survey)
        if began < trusted_from:
            continue
        samples = meter.samples(router.routes, traffic, last - began, runtime.now())
        samples = await totals.share(samples)
        size = min(_SAMPLES_A_MESSAGE, runtime.world.settings.max_samples_per_message)
        for first in range(0, len(samples), size):
            with suppress(Unavailable):
                batch = codec.encode(samples[first : first + size])
                await runtime.backend.bus.publish(f"{subjects.SAMPLES}.router", batch)
