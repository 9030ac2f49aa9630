"""The ConfigMaps and Secrets that pods are started with."""

import asyncio

from tidelog.services.agent.launch import Contents, StartBlocked, sources
from tidelog.services.agent.names.variables import ServiceVariables
from tidelog.shared.backend.interface import Unavailable, Vault
from tidelog.shared.model.base import Resource, Seconds, Target, Uid
from tidelog.shared.model.compute.host import HostSpec
from tidelog.shared.model.compute.pins import PinnedConfig
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.config.resources import ConfigMap, ConfigMapSpec, Secret
from tidelog.shared.model.world import World
from tidelog.shared.runtime.tasks import wait_at_most


class ConfigSources:
    """Caches Secrets' values, in memory only, so that pods can restart while NATS is down."""

    def __init__(self, world: World, vault: Vault) -> None:
        self._world = world
        self._vault = vault
        self.service_variables = ServiceVariables(world)
        self._secrets: dict[Uid, tuple[str, dict[str, bytes]]] = {}
        self._pinned: dict[Uid, dict[str, dict[str, bytes]]] = {}
        """By pod, and then by reference."""
        self._changed = asyncio.Event()

    async def of(self, pod: Pod) -> Contents:
        contents: dict[Target, dict[str, bytes]] = {}
        pinned = (
            {each.source: each for each in pod.template.pins.config} if pod.template.pins else {}
        )
        for target in sources(pod.template.spec):
            if target in pinned:
                contents[target] = await self._read_pinned(pod, pinned[target])
                continue
            match self._world.find(Resource, pod.namespace, target):
                case ConfigMap(spec=spec):
                    contents[target] = _as_bytes(spec)
                case Secret() as secret:
                    contents[target] = await self._read_secret(secret)
        return contents

    def host_of(self, pod: Pod) -> HostSpec | None:
        host = self._world.host(pod.host or "")
        return host.spec if host else None

    def on_change(self, source: ConfigMap | Secret) -> None:
        if source.uid not in self._world.resources:
            self._secrets.pop(source.uid, None)
        self._changed.set()
        self._changed.clear()

    async def until_changed(self, seconds: Seconds) -> None:
        await wait_at_most(self._changed, seconds)

    async def _read_secret(self, secret: Secret) -> dict[str, bytes]:
        reference, known = secret.spec.reference, self._secrets.get(secret.uid)
        if known is None or known[0] != reference:
            try:
                known = self._secrets[secret.uid] = (reference, await self._vault.get(reference))
            except KeyError:
                raise StartBlocked(f"the values of {secret.ref} are gone; apply it again") from None
            except Unavailable:
                if known is None:
                    raise StartBlocked(
                        f"{secret.ref} cannot be read while NATS is unavailable"
                    ) from None
        return known[1]

    async def _read_pinned(self, pod: Pod, config: PinnedConfig) -> dict[str, bytes]:
        if not (reference := config.secret_reference):
            return _as_bytes(config)
        known = self._pinned.setdefault(pod.uid, {})
        if reference not in known:
            try:
                known[reference] = await self._vault.get(reference)
            except KeyError:
                problem = f"the pinned values of {config.source} are gone; apply them again"
                raise StartBlocked(problem) from None
            except Unavailable:
                problem = f"{config.source} cannot be read while NATS is unavailable"
                raise StartBlocked(problem) from None
        return known[reference]

    def forget(self, pod: Uid) -> None:
        self._pinned.pop(pod, None)


def _as_bytes(config: ConfigMapSpec | PinnedConfig) -> dict[str, bytes]:
    return {key: value.encode() for key, value in config.data.items()} | config.binary_data
