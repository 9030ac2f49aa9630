"""A container's variables. A value from outside the Compose file goes into the service's Secret."""

from base64 import b64encode
from collections import ChainMap

from tidelog.shared.dialects.compose.loading import Project
from tidelog.shared.dialects.compose.nodes import check_fields, each_entry, each_item, node_of
from tidelog.shared.dialects.compose.short_syntax import variable_text
from tidelog.shared.dialects.compose.translation import Fields
from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.kinds.config_map import KEY_PATTERN
from tidelog.shared.manifests.values import boolean, choice, optional, read


def literal(text: str) -> str:
    """Escape a text for the fields in which a pod expands `$(NAME)` and `$$`."""
    return text.replace("$", "$$")


class Environment:
    def __init__(self, service: Place, secret_name: str, project: Project) -> None:
        self.secret_name = secret_name
        self._literals: dict[str, str] = {}
        self._secrets: dict[str, str] = {}
        for at in each_item(service["env_file"]):
            self._read_file(at, project)
        for name, at in each_entry(service["environment"]).items():
            self._secrets.pop(name, None)
            if at.given:
                values = self._secrets if node_of(at).secret else self._literals
                values[name] = read(at, variable_text)
            elif name in project.variables:
                project.budget.spend(len(project.variables[name]), at)
                self._secrets[name] = project.variables[name]

    def _read_file(self, at: Place, project: Project) -> None:
        is_long = isinstance(at.node.value, dict)
        if is_long:
            check_fields(at, ("path", "required", "format"))
        path = project.client.path(at["path"] if is_long else at)
        if optional(at["required"], boolean) is not False or project.client.exists(path):
            raw = bool(optional(at["format"], choice("raw")))
            known = ChainMap(project.variables, self._secrets)
            self._secrets |= project.env_file(path, at, known, raw=raw)

    def hide(self, value: str) -> str:
        """Put a value in the Secret, and return the name of the variable that has it."""
        name = f"TIDELOG_VALUE_{len(self._secrets) + 1}"
        while name in self._secrets or name in self._literals:
            name += "_"
        self._secrets[name] = value
        return name

    def values(self) -> list[str]:
        return [*self._literals.values(), *self._secrets.values()]

    def variables(self) -> list[Fields]:
        plain = [{"name": name, "value": literal(value)} for name, value in self._literals.items()]
        hidden = [
            {"name": name, "valueFrom": {"secretKeyRef": {"name": self.secret_name, "key": key}}}
            for name, key in self._keys().items()
        ]
        return sorted([*plain, *hidden], key=lambda variable: str(variable["name"]))

    def secret_data(self) -> dict[str, str]:
        return {k: b64encode(self._secrets[n].encode()).decode() for n, k in self._keys().items()}

    def _keys(self) -> dict[str, str]:
        """A Secret's keys allow fewer characters than the names of variables do."""
        return {n: n if KEY_PATTERN.fullmatch(n) else n.encode().hex() for n in self._secrets}
