"""NATS subjects. Only SAMPLES is public.

A writer is a service's name, `agent.<host>` or `router.<host>`. A host's name is a DNS name, so it
is safe here.
"""

SAMPLES = "tidelog.metrics"
"""Anyone may publish below this."""

OWN_SAMPLES = "tidelog.samples"
"""Agents, routers and the metrics service publish below this, apart from any flood of the above."""

HEARTBEAT = "tidelog.heartbeat"
"""Each agent publishes its host's name here, every HEARTBEAT_SECONDS."""

HEARTBEAT_SECONDS = 1.0

TRAFFIC = "tidelog.traffic"
"""With several routers, each publishes its recent request counts here for the others."""

ASSESSMENTS = "tidelog.assessments"
"""Request with autoscalers' uids. The policy service replies with their current assessments."""


def log(writer: str) -> str:
    return f"tidelog.log.{writer}"


def inbox(writer: str) -> str:
    """The subject on which a service's leader receives commands and signals."""
    return f"tidelog.inbox.{writer}"


def health(writer: str) -> str:
    return f"tidelog.health.{writer}"


def agent(host: str) -> str:
    return f"agent.{host}"


def router(host: str) -> str:
    return f"router.{host}"
