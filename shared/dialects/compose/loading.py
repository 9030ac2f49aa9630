"""Makes one tree of a project's files: interpolated, with `extends` resolved, and merged."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from posixpath import basename, dirname, join, normpath

from tidelog.shared.dialects.compose import merging
from tidelog.shared.dialects.compose.dotenv import read_dotenv
from tidelog.shared.dialects.compose.interpolation import Interpolation
from tidelog.shared.dialects.compose.nodes import Budget, Client, ComposeNode, check_fields
from tidelog.shared.dialects.reader import ManifestFile
from tidelog.shared.manifests.diagnostics import Place, Report, quote
from tidelog.shared.manifests.syntax import Node, Unreadable, parse
from tidelog.shared.manifests.values import AlreadyReported, optional, read, refusal, text
from tidelog.shared.model.config.resources import SettingsSpec


class Project:
    """`root` is the merged tree. Creating one raises AlreadyReported if it cannot be read."""

    def __init__(
        self,
        files: Sequence[ManifestFile],
        client: Client,
        report: Report,
        settings: SettingsSpec,
        name: str | None,
    ) -> None:
        self.client, self.budget, self._report = client, Budget(settings), report
        self.folder = dirname(normpath(join(client.folder, files[0].name)))
        self.variables = {"PWD": client.folder} | client.environment
        self._bases: dict[str, Place] = {}
        start = self._start_of(files[0].name)
        if client.exists(dotenv := join(self.folder, ".env")):
            self.variables = self.env_file(dotenv, start, self.variables) | self.variables
        if "COMPOSE_FILE" in self.variables:
            start.warn("COMPOSE_FILE is ignored. Name each of its files with -f")
        documents = [at for file in files for at in self._documents(file)]
        self.name = self.variables["COMPOSE_PROJECT_NAME"] = self._name(name, documents)
        root: Node | None = None
        for document in documents:
            at = self._tree(document, self.folder)
            services = _services(at)
            for service in services:
                services[service] = self._extended(at, service, chain=())
            root = merging.merged(root, at.node)
        assert root
        self.root = merging.place_of(merging.without_tags(root), start)
        if report.errors:
            raise AlreadyReported

    def read_file(self, path: str, at: Place) -> bytes:
        try:
            return self.client.read(path)
        except OSError as error:
            reason = f"cannot read {self._shown(path)!r}: {error.strerror}"
            raise refusal(at, f"{reason}. Create it, or correct the path") from None

    def env_file(
        self, path: str, at: Place, outer: Mapping[str, str], *, raw: bool = False
    ) -> dict[str, str]:
        file = self._start_of(self._shown(path))
        return read_dotenv(file, self.read_file(path, at), outer, self.budget, raw=raw)

    def _shown(self, path: str) -> str:
        return path.removeprefix(f"{self.client.folder}/")

    def _start_of(self, file: str, line: int = 1) -> Place:
        return Place(self._report, file, Node(None, line))

    def _documents(self, file: ManifestFile) -> list[Place]:
        try:
            nodes = parse(file.data, self.budget.settings) or [Node({}, 1)]
        except Unreadable as error:
            raise refusal(self._start_of(file.name, error.line), str(error)) from None
        documents = [Place(self._report, file.name, node) for node in nodes]
        for at in documents:
            if not isinstance(at.node.value, dict) or at["kind"].given:
                problem = "this is not a Compose file, which is a map with `services`"
                raise refusal(at, f"{problem}. Correct it, or give it a command of its own")
        return documents

    def _name(self, given: str | None, documents: list[Place]) -> str:
        name = given or self.variables.get("COMPOSE_PROJECT_NAME")
        if not name and (named := [at["name"] for at in documents if at["name"].text]):
            name = Interpolation(named[-1], self.variables, self.budget).expand(named[-1].text)
        name = re.sub(r"[^-_a-z0-9]", "", (name or basename(self.folder)).lower()).lstrip("-_")
        if not name:
            raise refusal(documents[0], "the project has no usable name. Add one, as `name: shop`")
        return name

    def _tree(self, document: Place, folder: str) -> Place:
        at = replace(document, node=self._interpolated(document, folder))
        for service in _services(at):
            merging.normalize(at["services"][service])
        return at

    def _interpolated(self, at: Place, folder: str) -> ComposeNode:
        old = at.node
        new = ComposeNode(None, old.line, old.quoted, file=at.file, path=at.path, folder=folder)
        self.budget.spend(len(at.text) + 1, at)
        if old.repeats:
            at.error(f"is also given on line {old.repeats}. Remove one")
        if old.tag in {merging.RESET, merging.OVERRIDE}:
            new.tag = old.tag
        elif old.tag:
            at.error("has a tag other than !reset or !override. Quote text that starts with !")
        if isinstance(old.value, dict):
            new.value = {key: self._interpolated(at[key], folder) for key in old.value}
        elif isinstance(old.value, list):
            new.value = [self._interpolated(at[i], folder) for i in range(len(old.value))]
        elif old.value is not None:
            interpolation = Interpolation(at, self.variables, self.budget)
            with suppress(AlreadyReported):
                new.value = interpolation.expand(old.value)
            new.written, new.secret = old.value, interpolation.used_variable
        return new

    def _extended(self, file: Place, name: str, chain: tuple[Node, ...]) -> Node:
        service = file["services"][name]
        at = service["extends"]
        if not at.given or at.node.tag == merging.RESET:
            return service.node
        if any(service.node is earlier for earlier in chain):
            raise refusal(at, "leads back to this service. Break the cycle")
        if len(chain) >= (limit := self.budget.settings.max_file_depth):
            raise refusal(at, f"is over the limit of {limit} levels of `extends`. Flatten it")
        check_fields(at, ("service", "file"))
        if optional(at["file"], text):
            file = self._base_file(at["file"])
        if (base_name := read(at["service"], text)) not in _services(file):
            raise refusal(at, f"{file.file} has no service {quote(base_name)}. Correct the name")
        base = self._extended(file, base_name, (*chain, service.node))
        self.budget.spend(merging.size_of(base), at)
        assert isinstance(service.node.value, dict)
        own = {key: node for key, node in service.node.value.items() if key != "extends"}
        return merging.merged(base, replace(service.node, value=own))

    def _base_file(self, at: Place) -> Place:
        if (path := self.client.path(at)) not in self._bases:
            file = ManifestFile(self._shown(path), self.read_file(path, at))
            self._bases[path] = self._tree(self._documents(file)[0], dirname(path))
        return self._bases[path]


def _services(file: Place) -> dict[str, Node]:
    """Any shape but a map is reported later, from the merged tree."""
    services = file["services"].node.value
    return services if isinstance(services, dict) else {}
