"""Wires the agent to the runtime."""

import asyncio
import os
from functools import partial

import psutil

from tidelog.services.agent.agent import Agent
from tidelog.services.agent.keeper import PodKeeper
from tidelog.services.agent.process.driver import ProcessDriver
from tidelog.services.agent.rules import RULES
from tidelog.services.agent.store import Store
from tidelog.shared.backend import subjects
from tidelog.shared.backend.interface import Backend
from tidelog.shared.config import AgentConfig
from tidelog.shared.model.hosts import HostSpec
from tidelog.shared.runtime.runtime import Runtime


def build(backend: Backend, config: AgentConfig) -> Runtime:
    runtime = Runtime(subjects.agent(config.host), RULES, backend, partial(_work, config))
    runtime.problem = "its host has not joined yet"
    return runtime


async def stop_all_pods(config: AgentConfig) -> None:
    """End every pod gracefully, with no NATS. The agent itself must have been stopped."""
    store = Store(config.directory)
    driver = ProcessDriver(store, config.address)
    await asyncio.gather(
        *(PodKeeper(home, driver, None, lambda: None).halt() for home in store.present)
    )


async def _work(config: AgentConfig, runtime: Runtime) -> None:
    store = Store(config.directory)
    cpus, memory = float(os.cpu_count() or 1), psutil.virtual_memory().total
    spec = HostSpec(config.address, cpus, memory, ("process",), config.zone, config.labels)
    drivers = {"process": ProcessDriver(store, config.address)}
    await Agent(runtime, config.host, store, drivers, lambda: spec).run()
