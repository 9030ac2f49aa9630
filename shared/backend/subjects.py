"""NATS subjects. Only SAMPLES is public.

A writer is a service's name, `agent.<host>` or `router.<host>`. A host's name is a DNS name, so it
is safe here.
"""

SAMPLES = "tidelog.metrics"
"""Anyone may publish below this."""

HEARTBEAT = "tidelog.heartbeat"
"""Each agent publishes its host's name here, every HEARTBEAT_SECONDS."""

HEARTBEAT_SECONDS = 1.0

TRAFFIC = "tidelog.traffic"
"""Where there are several routers, each tells the others here what it has just carried."""

ASSESSMENTS = "tidelog.assessments"
"""Ask with a list of uids, and the policy service says what those autoscalers make of the load."""


def log(writer: str) -> str:
    return f"tidelog.log.{writer}"


def inbox(writer: str) -> str:
    """Where the acting copy takes commands and signals."""
    return f"tidelog.inbox.{writer}"


def health(writer: str) -> str:
    return f"tidelog.health.{writer}"


def agent(host: str) -> str:
    return f"agent.{host}"


def router(host: str) -> str:
    return f"router.{host}"
