"""A host to try things on: a real agent, with the registry and the group manager to feed it."""

import asyncio
import secrets
import sys
from contextlib import suppress

import aiohttp
import msgspec
import psutil

from tests.support.waiting import eventually
from tidelog.services.agent import service
from tidelog.services.group_manager.service import build as build_group_manager
from tidelog.services.registry.service import build as build_registry
from tidelog.shared.config import AgentConfig
from tidelog.shared.messages import pod_access
from tidelog.shared.model.base import Resource, Target
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import PodSpec, PodTemplate, TemplateSpec
from tidelog.shared.model.config.resources import ConfigMapSpec, SecretSpec
from tidelog.shared.model.document import Document
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.commit import unseal
from tidelog.shared.model.log.inputs import Apply, Delete, HeartbeatReport
from tidelog.shared.runtime.client import send_command

HOST = "here"


def pod_spec(*containers, **fields):
    """From a manifest's own field names."""
    named = [{"name": "app", **container} for container in containers]
    return msgspec.convert({"containers": named, **fields}, PodSpec)


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


async def cancel(task):
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task


class Bench:
    def __init__(self, backend, directory):
        self.backend = backend
        self.config = AgentConfig(HOST, directory)
        registry = build_registry(backend)
        self.replica, self.world = registry.replica, registry.world
        self._manager = build_group_manager(backend)
        self._services = [asyncio.create_task(each.run()) for each in (registry, self._manager)]
        self._agent = None

    async def start_agent(self):
        self.agent = service.build(self.backend, self.config)
        self._agent = asyncio.create_task(self.agent.run())
        await eventually(lambda: self.agent.health().ready and self.world.all(Host))

    async def stop_agent(self):
        if self._agent:
            await cancel(self._agent)

    async def lose_host(self):
        """Its agent falls silent, and a roll call finds it so, without the wait."""
        await self.stop_agent()
        answer = await self._manager.submit(HeartbeatReport({HOST: 3600}, heard=("elsewhere",)))
        await self.replica.reach(answer.position)
        assert self.world.host(HOST).lost

    async def close(self):
        await self.stop_agent()
        for task in self._services:
            await cancel(task)
        await service.stop_all_pods(self.config)

    async def send(self, command, *arguments, **options):
        given = command(*arguments, id=secrets.token_hex(8), who="test", **options)
        answer = await send_command(self.backend.bus, given, timeout=20)
        assert not answer.errors
        await self.replica.reach(answer.position)

    async def apply(self, kind, name, spec, **metadata):
        await self.send(Apply, (Document(kind, "default", name, spec, **metadata),))
        return self.find(kind, name)

    async def run(self, *containers, name="pod", annotations=None, **fields):
        spec = pod_spec(*containers, **{"terminationGracePeriodSeconds": 1, **fields})
        template = TemplateSpec(PodTemplate(spec))
        return await self.apply("Pod", name, template, annotations=annotations or {})

    async def secret(self, name, values):
        reference = await self.backend.vault.put(values)
        return await self.apply("Secret", name, SecretSpec(tuple(values), reference))

    async def config_map(self, name, data):
        return await self.apply("ConfigMap", name, ConfigMapSpec(data))

    async def delete(self, resource, **options):
        await self.send(Delete, (resource.ref,), **options)

    def find(self, kind, name):
        return self.world.find(Resource, "default", Target(kind, name))

    async def until(self, pod, condition):
        """The pod as it is once the condition holds."""

        def check():
            now = self.world.get(Pod, pod.uid)
            assert now
            assert condition(now), now.status
            return now

        return await eventually(check)

    async def ready(self, pod, restarts=0):
        return await self.until(pod, lambda p: p.ready and p.restarts == restarts)

    async def waiting(self, pod, reason, container="app"):
        def is_waiting(now):
            status = now.status.containers.get(container)
            return status and status.waiting and status.waiting.reason == reason

        return (await self.until(pod, is_waiting)).status.containers[container]

    async def gone(self, pod):
        await eventually(lambda: pod.uid not in self.world.resources)

    async def records(self):
        log = self.backend.log
        return [await log.read(position + 1) for position in range(await log.end())]

    async def events(self, pod, kind=object):
        commits = [unseal(0, record).commit for record in await self.records()]
        events = [event for commit in commits for event in commit.events]
        return [e for e in events if e.resource.uid == pod.uid and isinstance(e, kind)]

    async def ask(self, request):
        reply = await self.backend.bus.request(pod_access.subject(HOST), codec.encode(request), 30)
        return codec.decoder(pod_access.Reply)(reply)

    async def logs(self, pod, container="app", **options):
        reply = await self.ask(pod_access.ReadLogs(pod.uid, container, **options))
        assert isinstance(reply, pod_access.Logs), reply
        return reply.data.decode()

    async def logged(self, pod, text, **options):
        async def check():
            logs = await self.logs(pod, **options)
            assert text in logs
            return logs

        return await eventually(check)

    async def execute(self, pod, *command, container="app", stdin=None, tty=None):
        """Its output, its errors and its exit status."""
        started = await self.ask(
            pod_access.StartExec(pod.uid, container, command, stdin is not None, tty)
        )
        assert isinstance(started, pod_access.ExecStarted), started
        if stdin is not None:
            await self.ask(pod_access.WriteExec(started.session, stdin, close_stdin=not tty))
        stdout = stderr = b""
        while True:
            output = await self.ask(pod_access.ReadExec(started.session, wait=5))
            stdout, stderr = stdout + output.stdout, stderr + output.stderr
            if output.exit_code is not None:
                return stdout.decode(), stderr.decode(), output.exit_code

    async def output(self, pod, script, container="app"):
        stdout, stderr, code = await self.execute(pod, "sh", "-c", script, container=container)
        assert code == 0, stderr
        return stdout.strip()


async def fetch(address, path="/"):
    async with aiohttp.ClientSession() as client, client.get(f"http://{address}{path}") as answer:
        return await answer.text()


FOREVER = "trap exit TERM; while :; do sleep 1 & wait; done"
SERVE = f'exec {sys.executable} -m http.server "$PORT" --bind "$HOST"'


def shell(script, **fields):
    """A container that runs the script just as it is written."""
    return {"command": ["sh", "-c", script.replace("$", "$$")], **fields}


def quick(**probe):
    return {"periodSeconds": 1, "timeoutSeconds": 10, "failureThreshold": 1, **probe}
