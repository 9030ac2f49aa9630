"""Docker names and labels. They are deterministic, so a retry cannot create a duplicate."""

from typing import NamedTuple

from tidelog.services.agent.store import Attempt
from tidelog.shared.model.base import Ref

AGENT_LABEL = "io.tidelog.agent"


class Names(NamedTuple):
    agent: str
    pod: Ref

    @property
    def sandbox(self) -> str:
        return self._name("POD")

    def container(self, attempt: Attempt) -> str:
        return self._name(f"{attempt.container.name}.{attempt.number}")

    def volume(self, name: str) -> str:
        return self._name(name)

    @property
    def labels(self) -> dict[str, str]:
        pod = f"{self.pod.namespace}/{self.pod.name}"
        return {AGENT_LABEL: self.agent, "io.tidelog.uid": self.pod.uid, "io.tidelog.pod": pod}

    @property
    def filters(self) -> dict[str, list[str]]:
        """Matches exactly the Docker objects that this agent created for this pod."""
        return {"label": [f"{key}={value}" for key, value in self.labels.items()]}

    def _name(self, part: str) -> str:
        return f"tidelog_{self.pod.name[:63]}_{part}_{self.pod.uid}_{self.agent}"
