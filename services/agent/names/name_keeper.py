"""Keeps a host's networks, forwarders and aliases in step with the world, and reports failures."""

import asyncio
import json
import re
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from aiodocker import DockerError

from tidelog.services.agent.docker.engine import Engine, Json, ignore_status
from tidelog.services.agent.docker.names import AGENT_LABEL, Names
from tidelog.services.agent.names import plan
from tidelog.services.agent.names.forwarders import KEY_LABEL, Forwarders
from tidelog.services.agent.names.networks import NamesError, Network, Networks
from tidelog.services.agent.names.plan import Forwarder
from tidelog.services.agent.store import PodDirectory, PodStore
from tidelog.shared.config import AgentConfig
from tidelog.shared.model.base import Resource, Uid
from tidelog.shared.model.compute.host import Host, NameProblem
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.model.log.host_reports import NamesReport
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.runtime.runtime import Runtime
from tidelog.shared.runtime.tasks import run_together, wait_at_most

RESYNC_SECONDS = 5.0
_PASS_BATCH_SECONDS = 0.1
_SWITCH_BATCH_SECONDS = 0.02
_START_WAIT_SECONDS = 60
_CONCURRENT_FORWARDERS = 4


class NameKeeper:
    def __init__(
        self, runtime: Runtime, engine: Engine, store: PodStore, config: AgentConfig
    ) -> None:
        assert config.router
        self._runtime = runtime
        self._world = runtime.world
        self._engine = engine
        self._store = store
        self._config = config
        self._directory = _directory(config)
        self._networks = Networks(engine, store.identity)
        self._forwarders = Forwarders(
            engine, self._networks, store.identity, self._directory, config.router
        )
        self._found: dict[str, Network] = {}
        self._addresses: dict[Uid, str] = {}
        self._hostnames: dict[str, str] = {}
        self._wanted: dict[str, Forwarder] = {}
        self._problems: list[NameProblem] = []
        self._unreported: asyncio.Queue[tuple[NameProblem, ...]] = asyncio.Queue()
        self._starting: list[asyncio.Event] = []
        self._needs_pass = asyncio.Event()
        self._needs_switch = asyncio.Event()

    def hostname(self, pod_dir: PodDirectory, wanted: str) -> str:
        """A trailing dot keeps Docker from resolving a hostname that is also a Service's name."""
        hides = plan.hides_service(self._world, pod_dir.record.ref.namespace, wanted)
        return f"{wanted}." if hides else wanted

    async def until_resolvable(self) -> None:
        """Wait until every running sandbox has its names, or a failure has been reported."""
        self._starting.append(done := asyncio.Event())
        self._needs_pass.set()
        await wait_at_most(done, _START_WAIT_SECONDS)

    async def run(self) -> None:
        with self._runtime.replica.listening(self._on_commit):
            await run_together(self._reconcile_forever(), self._switch_forever(), self._report())

    def _on_commit(self, _: Entry, __: list[Resource]) -> None:
        if self._found or self._problems:
            self._needs_pass.set()
            self._needs_switch.set()

    async def _reconcile_forever(self) -> None:
        applied, due, reported = None, 0.0, None
        while True:
            self._needs_pass.clear()
            starting, self._starting = self._starting, []
            if (state := self._desired_state()) != applied or starting or time.monotonic() >= due:
                self._problems = []
                with self._noting_failure():
                    await self._reconcile()
                applied, due = state, time.monotonic() + RESYNC_SECONDS
                self._forwarders.forget_switches()
                await self._switch_all()
                needed = self._wanted or self._world.all(Service)
                problems = tuple(sorted(set(self._problems), key=str)) if needed else ()
                if problems != reported:
                    self._unreported.put_nowait(reported := problems)
            for done in starting:
                done.set()
            await wait_at_most(self._needs_pass, due - time.monotonic())
            if not self._starting:
                await asyncio.sleep(_PASS_BATCH_SECONDS)

    async def _switch_forever(self) -> None:
        """Open and close forwarders' ports. A slow reconcile must not keep a Service closed."""
        while await self._needs_switch.wait():
            self._needs_switch.clear()
            await self._switch_all()
            await asyncio.sleep(_SWITCH_BATCH_SECONDS)

    async def _switch_all(self) -> None:
        for forwarder in self._wanted.values():
            await self._forwarders.switch(forwarder, accept=plan.accepts(self._world, forwarder))

    async def _report(self) -> None:
        while True:
            problems = await self._unreported.get()
            self._runtime.details["names"] = list(map(str, problems))
            while (host := self._world.host(self._config.host)) is None or (
                host.name_problems != problems and self._unreported.empty()
            ):
                await self._runtime.submit(NamesReport(self._config.host, problems))
                await asyncio.sleep(1)

    def _desired_state(self) -> object:
        """Equal between two calls if a pass would have nothing new to do."""
        return self._namespaces(), self._plan(), [self._aliases(p) for p in self._docker_pods()]

    def _docker_pods(self) -> list[PodDirectory]:
        return [each for each in self._store.present if each.spec.driver == "docker"]

    def _namespaces(self) -> set[str]:
        """A network outlasts its pods while a workload may start more, so that a wake is quick."""
        if not self._world.settings.docker_subnets:
            return set()
        idle = {each.namespace for each in self._world.all(Workload)} if self._found else set()
        return {each.record.ref.namespace for each in self._docker_pods()} | (idle & {*self._found})

    def _plan(self) -> dict[str, Forwarder]:
        wanted = plan.forwarders(self._world, self._config.host, self._found, self._addresses)
        return {each.key: each for each in wanted}

    def _aliases(self, pod_dir: PodDirectory) -> set[str] | None:
        pod = self._world.get(Pod, pod_dir.record.ref.uid)
        if pod is None:
            return None
        return plan.aliases(plan.pod_names(self._world, pod), pod.namespace, pod.namespace)

    async def _reconcile(self) -> None:
        # Without Docker, each pod already says that it is unavailable.
        if not self._engine.available or not (self._namespaces() or self._directory.exists()):
            return
        await self._require_local_engine()
        self._directory.mkdir(mode=0o700, exist_ok=True)
        await self._update_networks()
        containers = await _containers(self._engine, self._store)
        self._networks.forget_all_but({each["Id"] for each in containers})
        await self._attach_sandboxes(containers)
        self._wanted = self._plan()
        await self._forwarders.keep_only(self._wanted, containers)
        pending = iter(self._wanted.values())
        await run_together(*(self._ensure(pending) for _ in range(_CONCURRENT_FORWARDERS)))
        if not self._found and not self._problems:
            shutil.rmtree(self._directory)

    async def _require_local_engine(self) -> None:
        if self._found or await self._engine.own_container():
            return
        system = (await self._engine.client.system.info())["OperatingSystem"]
        if sys.platform != "linux" or "Docker Desktop" in system:
            raise NamesError(
                "Docker runs in a virtual machine, which cannot use the router's sockets. "
                "Run Tidelog under Compose, or set dockerSubnets to [] to do without names"
            )

    async def _update_networks(self) -> None:
        self._found = await self._networks.find()
        wanted = self._namespaces()
        for namespace in self._found.keys() - wanted:
            await self._networks.delete(self._found.pop(namespace))
        for namespace in sorted(wanted - self._found.keys()):
            ranges = self._world.settings.docker_subnets
            hosts = [host.spec.address for host in self._world.all(Host)]
            with self._noting_failure():
                self._found[namespace] = await self._networks.create(namespace, ranges, hosts)

    async def _attach_sandboxes(self, containers: list[Json]) -> None:
        """A sandbox that 0.1.0 started gets its names too, with no restart."""
        running = {c["Names"][0][1:]: c for c in containers if c["State"] == "running"}
        addresses, hostnames = {}, {}
        for pod_dir in self._docker_pods():
            ref, aliases = pod_dir.record.ref, self._aliases(pod_dir)
            sandbox = running.get(Names(self._store.identity, ref).sandbox)
            if sandbox is None or aliases is None or ref.namespace not in self._found:
                continue
            container, network = sandbox["Id"], self._found[ref.namespace]
            with self._noting_failure(stopping=pod_dir):
                addresses[ref.uid] = await self._networks.attach(sandbox, network, aliases)
                hostname = hostnames[container] = await self._hostname_of(container)
                if plan.hides_service(self._world, ref.namespace, hostname):
                    problem = f"it is also the hostname of {ref}, which is older. Recreate that pod"
                    self._problems.append(NameProblem(problem, ref.namespace, hostname))
        self._addresses, self._hostnames = addresses, hostnames

    async def _hostname_of(self, container: str) -> str:
        if container in self._hostnames:
            return self._hostnames[container]
        found = await self._engine.client.containers.container(container).show()
        return str(found["Config"]["Hostname"])

    async def _ensure(self, pending: Iterator[Forwarder]) -> None:
        for forwarder in pending:
            with self._noting_failure(forwarder):
                accept = plan.accepts(self._world, forwarder)
                await self._forwarders.ensure(forwarder, self._found, accept=accept)

    @contextmanager
    def _noting_failure(
        self, forwarder: Forwarder | None = None, stopping: PodDirectory | None = None
    ) -> Iterator[None]:
        """One name's failure must not stop the others. `stopping` is a pod that may vanish."""
        try:
            yield
        except Exception as error:  # noqa: BLE001 - it is reported, and pods must go on
            if stopping and (stopping.record.stopping_since or _has_ended(stopping)):
                return
            message = error.message if isinstance(error, DockerError) else str(error)
            message = message or type(error).__name__
            # An id would make each try a new problem, and so a new event.
            message = re.sub(r"[0-9a-f]{64}", "ID", message)
            name = (forwarder.ref.namespace, forwarder.names[0]) if forwarder else ()
            self._problems.append(NameProblem(" ".join(message.split()).rstrip("."), *name))


async def remove_names(engine: Engine, store: PodStore, config: AgentConfig) -> None:
    """Remove every forwarder and network of an agent that has stopped."""
    if not _directory(config).exists():
        return  # It made none, perhaps because there is no Docker. Do not call it.
    networks = Networks(engine, store.identity)
    forwarders = [c["Id"] for c in await _containers(engine, store) if KEY_LABEL in c["Labels"]]
    await run_together(*map(engine.delete, forwarders))
    for network in (await networks.find()).values():
        with ignore_status(404):
            await networks.delete(network)
    shutil.rmtree(_directory(config))


def _has_ended(pod_dir: PodDirectory) -> bool:
    return all(state.exited for state in pod_dir.record.states.values())


def _directory(config: AgentConfig) -> Path:
    """If it is missing, the agent has no network and no forwarder."""
    return config.directory.absolute() / "names"


async def _containers(engine: Engine, store: PodStore) -> list[Json]:
    filters = json.dumps({"label": [f"{AGENT_LABEL}={store.identity}"]})
    found = await engine.client.containers.list(all=1, filters=filters)
    fields = ("Id", "Names", "State", "Labels", "NetworkSettings")
    return [{field: each[field] for field in fields} for each in found]
