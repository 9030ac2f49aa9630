"""The latest attempt to get a certificate by ACME."""

from typing import Literal

from tidelog.shared.model.base import Instant, Value


class Order(Value):
    secret: str
    """The name of the Secret that the certificate goes into."""
    hosts: tuple[str, ...]
    router: str
    directory: str
    thumbprint: str
    """Of that router's account key. With it, any router can answer the authority's challenge."""
    state: Literal["Ordering", "Issued", "Failed"]
    time: Instant
    """When it entered that state."""
    attempts: int = 1
    """Since the last certificate, including this one."""
    refusals: int = 0
    """How many of those the authority may have counted against its rate limits."""
    error: str = ""
    retry_at: Instant = 0
    rate_limited: bool = False
    """Whether the authority sent Retry-After."""
