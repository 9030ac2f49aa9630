"""Wires the router to the runtime, and to a real HAProxy."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from tidelog.services.router.cluster_totals import Totals
from tidelog.services.router.haproxy.held_requests import serve_hold_socket
from tidelog.services.router.haproxy.proxy import HAProxy
from tidelog.services.router.haproxy.request_log import RequestLog
from tidelog.services.router.ingress.controller import IngressController
from tidelog.services.router.recent_failures import RecentFailures
from tidelog.services.router.request_metrics import RequestMetrics
from tidelog.services.router.router import ProxyUnavailable, Router
from tidelog.services.router.rules import RULES
from tidelog.shared.backend import subjects
from tidelog.shared.backend.interface import Backend
from tidelog.shared.config import Acme, RouterConfig
from tidelog.shared.model.network.service import Service
from tidelog.shared.runtime.own_samples import publish_samples
from tidelog.shared.runtime.runtime import Runtime
from tidelog.shared.runtime.tasks import run_together

MEASURE_SECONDS = 1.0
_ACCOUNT_KEY = "acme-account.key"
_STARTING = "setting up HAProxy"
_BACKLOG_SECONDS = 2.0


def build(backend: Backend, config: RouterConfig) -> Runtime:
    runtime = Runtime(subjects.router(config.host), RULES, backend, partial(_work, config))
    runtime.problem = _STARTING  # Until the first pass has opened the ports.
    runtime.leadership_veto = lambda: (
        host.name_conflict(config.machine) if (host := runtime.world.host(config.host)) else ""
    )
    return runtime


async def _work(config: RouterConfig, runtime: Runtime) -> None:
    proxy, log = HAProxy(config), RequestLog(config.directory)
    ingresses = IngressController(runtime, config, proxy)
    router, totals = Router(runtime, config.host, ingresses), Totals(runtime)
    ingresses.wake = router.wake
    await run_together(
        # An HAProxy in a container of its own may restart in another network namespace.
        *([proxy.sockets.serve()] if config.start_haproxy else ()),
        log.listen(),
        serve_hold_socket(runtime, config.directory),
        ingresses.run(),
        router.run(),
        totals.listen(),
        *([_order_certificates(runtime, config, config.acme)] if config.acme else ()),
        _measure(runtime, router, proxy, log, totals),
    )


async def _order_certificates(runtime: Runtime, config: RouterConfig, acme: Acme) -> None:
    # Imported here, as cryptography and aiohttp would cost every router time and memory.
    from tidelog.services.router.acme.client import AcmeAuthority  # noqa: PLC0415
    from tidelog.services.router.acme.orderer import Orderer  # noqa: PLC0415

    authority = AcmeAuthority(acme, config.directory / _ACCOUNT_KEY)
    await Orderer(runtime, config.host, authority).run()


async def _measure(
    runtime: Runtime, router: Router, proxy: HAProxy, log: RequestLog, totals: Totals
) -> None:
    metrics, last = RequestMetrics(runtime.world), time.monotonic()
    failures = RecentFailures()
    # HAProxy first delivers what it logged while the router was down. Skip that false burst.
    trusted_from = last + _BACKLOG_SECONDS if runtime.world.all(Service) else last
    while True:
        # Mid-period, so that each one-second period gets just one sample.
        await asyncio.sleep(MEASURE_SECONDS - (time.time() - 0.5) % MEASURE_SECONDS)
        status = None
        with suppress(ProxyUnavailable):
            status = await proxy.master.status()
            haproxy = status and {"pid": status.pid, "version": status.current.version}
            if haproxy or runtime.problem != _STARTING:
                runtime.details["haproxy"] = haproxy
        began, last = last, time.monotonic()
        traffic = log.take(status)
        if began < trusted_from:
            continue
        failures.add(traffic)
        runtime.details["failures"] = failures.by_service
        samples = metrics.samples(router.routes, traffic, last - began, runtime.now())
        await publish_samples(runtime, "router", await totals.share(samples))
