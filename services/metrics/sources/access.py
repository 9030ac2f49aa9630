"""A source's address and credentials. They are read at each poll, so a change counts at once."""

from base64 import b64encode
from dataclasses import dataclass, field
from urllib.parse import SplitResult, unquote, urlsplit

from tidelog.services.metrics.analysis.redacting import Redactor
from tidelog.services.metrics.http_client import FetchError, Server
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.model.alarms.metric_source import EnvRef, MetricSource, ValueFrom
from tidelog.shared.model.base import Resource, Target
from tidelog.shared.model.compute.env_vars import EnvSource, expand
from tidelog.shared.model.compute.pod_template import Container
from tidelog.shared.model.compute.template_lookup import template_of
from tidelog.shared.model.config.resources import ConfigMap, Secret
from tidelog.shared.runtime.runtime import Runtime

TIMEOUT_SECONDS = 10
_MAX_VARIABLE_LENGTH = 8192
"""Or variables that repeat each other could grow without end."""


@dataclass(frozen=True)
class Access:
    written_address: str
    values: dict[str, str] = field(repr=False)
    """What `secretName` and `valueFrom` give."""

    @property
    def address(self) -> str:
        if "host" in self.values:
            return ":".join(self.values[key] for key in ("host", "port") if key in self.values)
        return self.values.get("address", self.written_address)

    def url(self, *schemes: str) -> SplitResult:
        """The address, without credentials. The first scheme is the default."""
        url = self._split(schemes[0])
        if url.scheme not in schemes:
            raise FetchError(f"its address must start with {':// or '.join(schemes)}://")
        return url._replace(netloc=url.netloc.rpartition("@")[2])

    def _split(self, scheme: str) -> SplitResult:
        try:
            url = urlsplit(self.address if "://" in self.address else f"{scheme}://{self.address}")
            if url.hostname and url.port != 0:
                return url
        except ValueError:
            pass  # Its text would quote a part of the address.
        raise FetchError("its address is not valid")

    @property
    def login(self) -> tuple[str | None, str | None]:
        """The user name and password, given by themselves or else in the address."""
        url = self._split("any")
        return (
            self.values.get("username") or unquote(url.username or "") or None,
            self.values.get("password") or unquote(url.password or "") or None,
        )

    def server(self, url: str, *, insecure: bool = False) -> Server:
        headers = self._named("header.")
        if authorization := self._authorization():
            headers["Authorization"] = authorization
        return Server(url, TIMEOUT_SECONDS, headers, insecure, self._named("query."))

    def redact(self, text: str) -> str:
        secrets = (*self.values.values(), self.login[1] or "", self._authorization())
        return Redactor(secrets).text(text)

    def _named(self, prefix: str) -> dict[str, str]:
        return {k.removeprefix(prefix): v for k, v in self.values.items() if k.startswith(prefix)}

    def _authorization(self) -> str:
        if "token" in self.values:
            return f"Bearer {self.values['token']}"
        user, password = self.login
        if user or password:
            return "Basic " + b64encode(f"{user or ''}:{password or ''}".encode()).decode()
        return ""


async def look_up(runtime: Runtime, source: MetricSource) -> Access:
    spec, reader = source.spec, _Reader(runtime, source.namespace)
    values: dict[str, str] = {}
    if spec.secret_name:
        found = await reader.data(Target("Secret", spec.secret_name))
        values = {key: found[key] for key in ("token", "username", "password") if key in found}
        if spec.redis and "password" not in values:
            raise FetchError(f"Secret/{spec.secret_name} needs the key password")
        if not (spec.redis or "token" in values or values.keys() >= {"username", "password"}):
            raise FetchError(
                f"Secret/{spec.secret_name} needs the key token, or username and password"
            )
    for name, where in spec.value_from.items():
        if (value := await reader.value(where)) is not None:
            values[name] = value
    # A Secret made from a file often ends in a newline.
    return Access(spec.address, {name: value.strip() for name, value in values.items()})


@dataclass(frozen=True)
class _Reader:
    runtime: Runtime
    namespace: str

    async def value(self, where: ValueFrom) -> str | None:
        return await self._variable(where.env_ref) if where.env_ref else await self._key(where)

    async def data(self, target: Target, *, optional: bool = False) -> dict[str, str]:
        match self.runtime.world.find(Resource, self.namespace, target):
            case ConfigMap(spec=config):
                return config.data
            case Secret(spec=secret):
                try:
                    values = await self.runtime.backend.vault.get(secret.reference)
                except (KeyError, Unavailable):
                    raise FetchError(f"the values of {target} cannot be read") from None
                return {key: value.decode(errors="replace") for key, value in values.items()}
        if optional:
            return {}
        raise FetchError(f"there is no {target}")

    async def _key(self, where: ValueFrom | EnvSource, *, optional: bool = False) -> str | None:
        if not (ref := where.secret_key_ref or where.config_map_key_ref):
            return None
        target = Target("Secret" if where.secret_key_ref else "ConfigMap", ref.name)
        data = await self.data(target, optional=optional or ref.optional)
        if ref.key not in data and not (optional or ref.optional):
            raise FetchError(f"{target} has no key {ref.key}")
        return data.get(ref.key)

    async def _variable(self, ref: EnvRef) -> str:
        world = self.runtime.world
        workload = world.find(Resource, self.namespace, ref.workload)
        if not workload or not (template := template_of(world, workload)):
            raise FetchError(f"there is no {ref.workload} to read {ref.name} from")
        named = [each for each in template.spec.containers if ref.container in {"", each.name}]
        if not named:
            raise FetchError(f"{ref.workload} has no container {ref.container}")
        if (value := (await self._environment(named[0])).get(ref.name)) is None:
            raise FetchError(f"{ref.workload} has no value for the variable {ref.name}")
        return value

    async def _environment(self, container: Container) -> dict[str, str]:
        """The variables that are the same in every pod, and whose sources exist."""
        found: dict[str, str] = {}
        for each in container.env_from:
            for kind, source in (("ConfigMap", each.config_map_ref), ("Secret", each.secret_ref)):
                if source:
                    data = await self.data(Target(kind, source.name), optional=True)
                    found |= {each.prefix + key: value for key, value in data.items()}
        for variable in container.env:
            if not variable.value_from:
                expanded = expand(variable.value[:_MAX_VARIABLE_LENGTH], found)
                found[variable.name] = expanded[:_MAX_VARIABLE_LENGTH]
            elif (value := await self._key(variable.value_from, optional=True)) is not None:
                found[variable.name] = value
        return found
