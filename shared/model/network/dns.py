"""The DNS names of a Service or a pod, as in Kubernetes."""

_SUFFIXES = ("", ".svc", ".svc.cluster.local")


def dns_names(name: str, namespace: str, *, seen_from: str) -> list[str]:
    """The bare name works only within its own namespace."""
    qualified = [f"{name}.{namespace}{suffix}" for suffix in _SUFFIXES]
    return [name, *qualified] if seen_from == namespace else qualified
