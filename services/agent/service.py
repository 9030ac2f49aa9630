"""Wires the agent to the runtime."""

import asyncio
import os
import resource
import sys
from contextlib import aclosing, suppress
from functools import partial

import psutil
import structlog

from tidelog.services.agent.agent import Agent
from tidelog.services.agent.docker.driver import DockerDriver
from tidelog.services.agent.docker.engine import Engine
from tidelog.services.agent.driver import Driver
from tidelog.services.agent.logs_and_exec import Access
from tidelog.services.agent.pod_runner import PodKeeper
from tidelog.services.agent.process.driver import ProcessDriver
from tidelog.services.agent.rules import RULES
from tidelog.services.agent.store import Home, Store
from tidelog.shared.backend import subjects
from tidelog.shared.backend.interface import Backend
from tidelog.shared.config import AgentConfig
from tidelog.shared.model.base import Labels, Target
from tidelog.shared.model.compute.host import Host, HostSpec
from tidelog.shared.model.world import World
from tidelog.shared.runtime.runtime import Runtime
from tidelog.shared.runtime.tasks import run_together

_OPEN_FILES = 10240
_SLACK_SECONDS = 120
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}

logger = structlog.get_logger()


def build(backend: Backend, config: AgentConfig) -> Runtime:
    runtime = Runtime(subjects.agent(config.host), RULES, backend, partial(_work, config))
    runtime.problem = "its host has not joined yet"
    runtime.details["machine"] = config.machine
    runtime.objection = partial(_namesake, config, runtime.world)
    return runtime


async def stop_all_pods(config: AgentConfig) -> list[str]:
    """End every pod gracefully, with no NATS. The agent itself must have been stopped.

    Returns the names of any that could not be stopped.
    """
    store = Store(config.directory)

    async def halt(home: Home) -> None:
        async with asyncio.timeout(home.spec.termination_grace_period_seconds + _SLACK_SECONDS):
            await PodKeeper(home, drivers[home.spec.driver], None, lambda: None).halt()

    async with aclosing(Engine()) as engine:
        drivers, homes = _drivers(engine, store, config), store.present
        outcomes = await asyncio.gather(*map(halt, homes), return_exceptions=True)
    for home, error in zip(homes, outcomes, strict=True):
        if error:
            logger.error("could not stop a pod", pod=home.record.ref.name, error=repr(error))
    return [home.record.ref.name for home, error in zip(homes, outcomes, strict=True) if error]


def _namesake(config: AgentConfig, world: World) -> str:
    """Two machines that join at once may both find a name free. The log gives it to one."""
    host = world.find(Host, "", Target("Host", config.host))
    return host.objection_to(config.machine) if host else ""


async def _work(config: AgentConfig, runtime: Runtime) -> None:
    _allow_open_files()
    store = Store(config.directory)
    async with aclosing(Engine()) as engine:
        await engine.check()
        drivers = _drivers(engine, store, config)
        agent = Agent(runtime, config.host, store, drivers, partial(_declare, config, engine))
        await run_together(
            agent.run(),
            engine.watch(agent.host_changed),
            Access(store, drivers, agent.keepers).serve(runtime.backend.bus, config.host),
        )


def _drivers(engine: Engine, store: Store, config: AgentConfig) -> dict[str, Driver]:
    return {
        "process": ProcessDriver(store, config.address),
        "docker": DockerDriver(engine, store, config.address),
    }


def _declare(config: AgentConfig, engine: Engine) -> HostSpec:
    return HostSpec(
        address=config.address,
        cpus=float(os.cpu_count() or 1),
        memory_bytes=psutil.virtual_memory().total,
        drivers=("process", "docker") if engine.answers else ("process",),
        zone=config.zone,
        labels=_platform_labels(engine) | config.labels,
        machine=config.machine,
    )


def _platform_labels(engine: Engine) -> Labels:
    """Kubernetes gives every node these, and many manifests select on them."""
    system = "linux" if engine.answers else sys.platform  # Docker runs Linux, also on a Mac.
    machine = os.uname().machine
    values = {"os": system, "arch": _ARCHITECTURES.get(machine, machine)}
    prefixes = ("kubernetes.io", "beta.kubernetes.io")
    return {f"{prefix}/{key}": value for prefix in prefixes for key, value in values.items()}


def _allow_open_files() -> None:
    """Each container takes a few, and macOS starts a process with 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        with suppress(ValueError, OSError):
            wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
