"""Wires the agent to the runtime."""

import asyncio
import os
import resource
import sys
from contextlib import aclosing, suppress
from functools import partial

import aiohttp
import psutil
import structlog
from aiodocker import DockerError

from tidelog.services.agent.agent import Agent
from tidelog.services.agent.claims import ClaimKeeper, Folders, Storage
from tidelog.services.agent.docker.claims import DockerVolumes
from tidelog.services.agent.docker.driver import DockerDriver
from tidelog.services.agent.docker.engine import Engine
from tidelog.services.agent.docker.pinned_images import PinnedImages
from tidelog.services.agent.driver import Driver
from tidelog.services.agent.logs_and_exec import LogsAndExec
from tidelog.services.agent.names.name_keeper import NameKeeper, remove_names
from tidelog.services.agent.pod_runner import PodRunner
from tidelog.services.agent.process.driver import ProcessDriver
from tidelog.services.agent.rules import RULES
from tidelog.services.agent.store import PodDirectory, PodStore
from tidelog.services.agent.usage_monitor import UsageMonitor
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
    runtime.leadership_veto = partial(_name_conflict, config, runtime.world)
    return runtime


async def stop_all_pods(config: AgentConfig) -> list[str]:
    """Stop every pod gracefully, without NATS. The agent itself must already be stopped.

    Returns the names of any that could not be stopped.
    """
    store = PodStore(config.directory)

    async def halt(pod_dir: PodDirectory) -> None:
        async with asyncio.timeout(pod_dir.spec.termination_grace_period_seconds + _SLACK_SECONDS):
            await PodRunner(pod_dir, drivers[pod_dir.spec.driver], None, lambda: None).halt()

    left = []
    async with aclosing(Engine()) as engine:
        drivers, pod_dirs = _drivers(engine, store, config), store.present
        outcomes = await asyncio.gather(*map(halt, pod_dirs), return_exceptions=True)
        try:
            await remove_names(engine, store, config)
        except (DockerError, aiohttp.ClientError) as failure:
            logger.error("could not remove the forwarders", error=repr(failure))  # noqa: TRY400
            left.append("the forwarders")
    for pod_dir, error in zip(pod_dirs, outcomes, strict=True):
        if error:
            logger.error("could not stop a pod", pod=pod_dir.record.ref.name, error=repr(error))
            left.append(pod_dir.record.ref.name)
    return left


def _name_conflict(config: AgentConfig, world: World) -> str:
    """Why this machine may not use its host name, if another machine joined with it first."""
    host = world.find(Host, "", Target("Host", config.host))
    return host.name_conflict(config.machine) if host else ""


async def _work(config: AgentConfig, runtime: Runtime) -> None:
    _raise_open_file_limit()
    store = PodStore(config.directory)
    async with aclosing(Engine()) as engine:
        await engine.check()
        names = NameKeeper(runtime, engine, store, config) if config.router else None
        drivers = _drivers(engine, store, config, names)
        agent = Agent(runtime, config.host, store, drivers, partial(_host_spec, config, engine))
        usage = UsageMonitor(runtime, config.host, config.directory, drivers)
        storage: dict[str, Storage] = {
            "process": Folders(config.directory),
            "docker": DockerVolumes(engine),
        }
        await run_together(
            agent.run(),
            ClaimKeeper(runtime, config.host, storage, agent.admission.running).run(),
            *([names.run()] if names else ()),
            usage.run(),
            engine.watch(agent.host_changed),
            PinnedImages(runtime, engine, store).run(config.host),
            LogsAndExec(store, drivers, agent.runners, usage).serve(
                runtime.backend.bus, config.host
            ),
        )


def _drivers(
    engine: Engine, store: PodStore, config: AgentConfig, names: NameKeeper | None = None
) -> dict[str, Driver]:
    return {
        "process": ProcessDriver(store, config.address),
        "docker": DockerDriver(engine, store, config.address, names),
    }


def _host_spec(config: AgentConfig, engine: Engine) -> HostSpec:
    return HostSpec(
        address=config.address,
        cpus=float(os.cpu_count() or 1),
        memory_bytes=psutil.virtual_memory().total,
        drivers=("process", "docker") if engine.available else ("process",),
        zone=config.zone,
        labels=_platform_labels(engine) | config.labels,
        machine=config.machine,
        docker_advice="" if engine.available else os.environ.get("TIDELOG_DOCKER_ADVICE", ""),
        public_ingress=bool(config.router and config.router.ingress.is_public),
    )


def _platform_labels(engine: Engine) -> Labels:
    """Kubernetes gives every node these, and many manifests select on them."""
    system = "linux" if engine.available else sys.platform  # Docker runs Linux, also on a Mac.
    machine = os.uname().machine
    values = {"os": system, "arch": _ARCHITECTURES.get(machine, machine)}
    prefixes = ("kubernetes.io", "beta.kubernetes.io")
    return {f"{prefix}/{key}": value for prefix in prefixes for key, value in values.items()}


def _raise_open_file_limit() -> None:
    """Raise the limit on open files: each container needs a few, and macOS's default is 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        with suppress(ValueError, OSError):
            wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
