"""A whole Tidelog in virtual time: the real services, on the memory backend.

Only the hosts and HAProxy are fakes. Time passes only inside `run_for`: an hour takes a moment.
"""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any, Self

from tidelog.services.alarms import service as alarms
from tidelog.services.alarms.webhook_sender import Send
from tidelog.services.group_manager import service as group_manager
from tidelog.services.metrics import service as metrics
from tidelog.services.metrics.analysis.http_providers import Ask, ask_nobody
from tidelog.services.policy import service as policy
from tidelog.services.registry import service as registry
from tidelog.services.replay.virtual.fake_host import FakeHost
from tidelog.services.replay.virtual.fake_router import FakeRouter
from tidelog.services.replay.virtual.system import VirtualSystem
from tidelog.services.rollout_controller import service as rollout_controller
from tidelog.shared import config
from tidelog.shared.backend import subjects
from tidelog.shared.messages.samples import Sample
from tidelog.shared.model.alarms.webhook import Post
from tidelog.shared.model.base import Instant
from tidelog.shared.model.compute.host import HostSpec
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.answers import Answer
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.model.log.inputs import Command
from tidelog.shared.runtime.client import send_command
from tidelog.shared.runtime.replica import Replica
from tidelog.shared.runtime.runtime import Runtime

ROOMY_HOST = HostSpec("127.0.0.1", cpus=1024, memory_bytes=2**44, drivers=("process", "docker"))
_SETTLE_SECONDS = 1e-4


async def accept_webhook(_: Post) -> int:
    """Report success without sending anything."""
    return 200


class Harness(VirtualSystem):
    def __init__(
        self,
        start: Instant,
        ask: Ask = ask_nobody,
        send: Send = accept_webhook,
        *,
        problems: bool = False,
    ) -> None:
        super().__init__(start)
        self.hosts: dict[str, FakeHost] = {}
        self.routers: dict[str, FakeRouter] = {}
        self.runtimes: dict[str, Runtime] = {}
        self.entries: list[Entry] = []
        self._replica = Replica(self.backend.log)
        self.world = self._replica.world
        self._ids = count(1)
        self._builders: dict[str, Callable[[], Runtime]] = {
            config.REGISTRY: partial(registry.build, self.backend),
            config.METRICS: partial(metrics.build_in_memory, self.backend, self.store, ask),
            config.ALARMS: partial(
                alarms.build, self.backend, send, problems=problems, other_parts=()
            ),
            config.POLICY: partial(policy.build, self.backend),
            config.ROLLOUT_CONTROLLER: partial(rollout_controller.build, self.backend),
            config.GROUP_MANAGER: partial(group_manager.build, self.backend),
        }

    def __enter__(self) -> Self:
        self.add_task("observer", self._observe())
        for service in self._builders:
            self.start(service)
        self.add_router("edge")
        return self

    def command(self, kind: type[Command], *fields: Any, **named: Any) -> Answer:
        """Send a command, and run until its immediate effects are done."""
        command = kind(
            *fields, **named, id=f"command-{next(self._ids)}", who="user", after=self.world.position
        )
        answer = self.run(send_command(self.backend.bus, command))
        self.run_for(_SETTLE_SECONDS)
        return answer

    def publish(self, *samples: Sample) -> None:
        self.run(self.backend.bus.publish(f"{subjects.SAMPLES}.harness", codec.encode(samples)))

    def add_host(self, name: str, spec: HostSpec = ROOMY_HOST) -> FakeHost:
        host = self.hosts[name] = FakeHost(name, spec, self.backend)
        self._builders[subjects.agent(name)] = host.build
        self.start(subjects.agent(name))
        return host

    def add_router(self, name: str) -> FakeRouter:
        router = self.routers[name] = FakeRouter(name, self.backend)
        self._builders[subjects.router(name)] = router.build
        self.start(subjects.router(name))
        return router

    def start(self, service: str) -> None:
        """Start a new instance of a service, which knows only what is in the log."""
        runtime = self.runtimes[service] = self._builders[service]()
        self.add_task(service, runtime.run())
        self.run_for(_SETTLE_SECONDS)

    def act(self, action: Callable[[], object]) -> None:
        """Call `action` inside the event loop, and run until its immediate effects are done."""
        self._loop.call_soon(action)
        self.run_for(_SETTLE_SECONDS)

    async def _observe(self) -> None:
        with self._replica.listening(lambda entry, _: self.entries.append(entry)):
            await self._replica.follow()
