"""How the gateway asks a host's agent which image a tag means, to pin it."""

from tidelog.shared.messages import pod_access
from tidelog.shared.model.base import Value
from tidelog.shared.model.compute.pod_template import PullPolicy

ANSWER_SECONDS = 20


def subject(host: str) -> str:
    """Below the subjects that a joined host may subscribe to. No host's name has a `_`."""
    return pod_access.subject(f"_images.{host}")


class Lookup(Value):
    image: str
    pull_policy: PullPolicy | None = None
    pull_secrets: tuple[str, ...] = ()
    """References into the vault, as the Secrets may be part of the same apply."""


class Found(Value):
    """Has an image or a problem."""

    image: str = ""
    """`REPOSITORY@sha256:...` if a registry has it, else its ID."""
    on_host: bool = False
    """It is the host's own tag that means this, and no registry was asked."""
    problem: str = ""
