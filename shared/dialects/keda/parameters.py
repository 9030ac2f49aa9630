"""A trigger's parameters, from its metadata, its authentication or its target's variables."""

from base64 import b64encode
from collections.abc import Iterable

from tidelog.shared.dialects.templates.stack import Fields
from tidelog.shared.manifests.diagnostics import Place, quote, suggest
from tidelog.shared.manifests.kinds.metric_source import has_credentials
from tidelog.shared.manifests.values import entries, items, read, refusal, text

_OTHER_PROVIDERS = """
    hashiCorpVault azureKeyVault gcpSecretManager awsSecretManager boundServiceAccountToken filePath
"""


def check_fields(at: Place, known: Iterable[str]) -> None:
    names = list(known)
    for key in read(at, entries) if at.given else ():
        if key not in names:
            at[key].error(f"unknown field. {suggest(key, names, 'Remove it')}")


def required(at: Place) -> Place:
    if not at.given or not read(at, text):
        raise refusal(at, "is required. Add it")
    return at


def read_authentication(spec: Place, variables: Fields) -> dict[str, Fields]:
    """A TriggerAuthentication's parameters, each as an entry of a MetricSource's `valueFrom`."""
    references = {"configMapTargetRef": "configMapKeyRef", "secretTargetRef": "secretKeyRef"}
    check_fields(spec, (*references, "env", "podIdentity", *_OTHER_PROVIDERS.split()))
    for key in ("podIdentity", *_OTHER_PROVIDERS.split()):
        if spec[key].node.value and spec[key]["provider"].text != "none":
            raise refusal(spec[key], "is not supported. Use a Secret, with secretTargetRef")
    found: dict[str, Fields] = {}
    for key in ("env", *references):
        for at in read(spec[key], items) if spec[key].given else ():
            check_fields(at, ("parameter", "name", "containerName" if key == "env" else "key"))
            name, parameter = required(at["name"]), required(at["parameter"]).text
            if key == "env":
                container = {"container": at["containerName"]} if at["containerName"].text else {}
                found[parameter] = {"envRef": variables | container | {"name": name}}
            else:
                found[parameter] = {references[key]: {"name": name, "key": required(at["key"])}}
    return found


class Parameters:
    """Notes which parameters are read, so that the others can be reported."""

    def __init__(
        self, at: Place, authentication: dict[str, Fields], variables: Fields, secret_name: str
    ) -> None:
        self.at = at
        self.authentication = authentication
        self.value_from: Fields = {}
        self.secret_data: dict[str, str] = {}
        """The credentials that the trigger spells out. They go into a Secret, and not the log."""
        self._variables = variables
        self._secret_name = secret_name
        self._known: set[str] = set()

    def __getitem__(self, name: str) -> Place:
        self._known.add(name)
        at = self.at[name]
        return at.with_value(None) if at.node.value == "" else at

    def required(self, name: str) -> Place:
        if not self[name].given and (variable := self[f"{name}FromEnv"]).given:
            raise refusal(variable, f"is not supported. Write the value as {name}")
        return required(self[name])

    def flag(self, name: str) -> bool:
        word = read(self[name], text).lower() if self[name].given else "false"
        if word not in {"true", "t", "1", "false", "f", "0"}:
            raise refusal(
                self[name], f"{quote(word)} is neither true nor false. Write one of those"
            )
        return word in {"true", "t", "1"}

    def accept(self, *names: str) -> None:
        """These make no difference here."""
        self._known.update(names)

    def hide(self, key: str, value: str) -> None:
        entry = f"value-{len(self.secret_data)}"
        self.secret_data[entry] = b64encode(value.encode()).decode()
        self.value_from[key] = {"secretKeyRef": {"name": self._secret_name, "key": entry}}

    def refer(self, name: str, key: str) -> bool:
        """Pass a parameter to the source as `key`, and say whether there is one."""
        written, variable = self[name], self[f"{name}FromEnv"]
        if written.given:
            self.hide(key, read(written, text))
        elif name in self.authentication:
            self.value_from[key] = self.authentication[name]
        elif variable.given:
            self.value_from[key] = {"envRef": self._variables | {"name": variable}}
        return key in self.value_from

    def credential(self, name: str, key: str) -> None:
        if not self.refer(name, key):
            raise refusal(self.at, f"needs {name}. Give it in a TriggerAuthentication")

    def address(self, name: str) -> Place | str:
        """The address for the source's own field, or "" if it is in `value_from`."""
        if self[name].text and not has_credentials(self[name].text):
            self.accept(f"{name}FromEnv")
            return self[name]
        if not self.refer(name, "address"):
            raise refusal(self[name], "is required. Add it")
        return ""

    def report_unread(self) -> None:
        for key in read(self.at, entries):
            if key not in self._known:
                hint = suggest(key, sorted(self._known), "Remove it to silence this", 0.8)
                self.at[key].warn(f"is ignored: it means nothing to this trigger here. {hint}")
        if self.authentication.keys() & {"cert", "key"}:
            self.at.error("uses a client certificate, which is not supported. Use a password")
        if "ca" in self.authentication:
            self.at.warn("its `ca` is ignored. Add the authority to the system's own")
