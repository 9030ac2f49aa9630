"""What a pinned revision fixes: the configuration that its pods read, and the images they run."""

from tidelog.shared.model.base import Target, Value
from tidelog.shared.model.config.resources import ConfigMapSpec, SecretSpec

PIN = "tidelog.io/pin"
"""An annotation on a workload. With "true", its template gets `Pins`."""


class PinnedConfig(Value):
    """A ConfigMap or a Secret as it was. An optional one that did not exist has no contents."""

    source: Target
    data: dict[str, str] = {}
    binary_data: dict[str, bytes] = {}
    secret_reference: str = ""
    """Where the vault has a Secret's values."""

    @classmethod
    def of(cls, source: Target, spec: object, keys: set[str] | None = None) -> "PinnedConfig":
        """With `keys`, the rest of a ConfigMap is left out. The vault holds a Secret whole."""
        if isinstance(spec, SecretSpec):
            return cls(source, secret_reference=spec.reference)
        if not isinstance(spec, ConfigMapSpec):
            return cls(source)
        return cls(
            source,
            {key: value for key, value in spec.data.items() if keys is None or key in keys},
            {key: value for key, value in spec.binary_data.items() if keys is None or key in keys},
        )


class Pins(Value):
    """Part of a pod template, and so of its hash."""

    config: tuple[PinnedConfig, ...] = ()
    """By kind and name."""
    images: dict[str, str] = {}
    """What each tag meant: `REPOSITORY@sha256:...` in a registry, or a local build's ID."""


def is_exact_image(image: str) -> bool:
    """Whether it is named by its digest or its ID, and so cannot change."""
    return "@" in image or is_local_image(image)


def is_local_image(image: str) -> bool:
    """Whether it is named by its ID, which says nothing of where to pull it from."""
    return image.startswith("sha256:")
