"""Which ConfigMaps and Secrets a pod reads, through env, envFrom and volumes."""

from collections.abc import Iterator
from typing import NamedTuple

from tidelog.shared.model.base import Target
from tidelog.shared.model.compute.env_vars import KeyRef, NameRef
from tidelog.shared.model.compute.pod_template import PodSpec
from tidelog.shared.model.compute.volumes import KeysProjection


class ConfigRead(NamedTuple):
    keys: set[str] | None
    """None for all of them."""
    optional: bool


def config_reads(spec: PodSpec) -> dict[Target, ConfigRead]:
    """By kind and name. imagePullSecrets are not among them: only the agent reads those."""
    reads: dict[Target, ConfigRead] = {}
    for config_map, secret in _references(spec):
        for kind, ref in (("ConfigMap", config_map), ("Secret", secret)):
            if ref:
                source, keys = Target(kind, ref.name), _keys(ref)
                known = reads.get(source, ConfigRead(set(), optional=True))
                keys = None if keys is None or known.keys is None else keys | known.keys
                reads[source] = ConfigRead(keys, known.optional and ref.optional)
    return {source: reads[source] for source in sorted(reads, key=str)}


_Reference = NameRef | KeyRef | KeysProjection


def _references(spec: PodSpec) -> Iterator[tuple[_Reference | None, _Reference | None]]:
    for volume in spec.volumes:
        if projection := volume.projection:
            yield from ((part.config_map, part.secret) for part in projection.sources)
    for container in spec.all_containers:
        yield from ((each.config_map_ref, each.secret_ref) for each in container.env_from)
        origins = filter(None, (each.value_from for each in container.env))
        yield from ((each.config_map_key_ref, each.secret_key_ref) for each in origins)


def _keys(ref: _Reference) -> set[str] | None:
    if isinstance(ref, KeyRef):
        return {ref.key}
    return {item.key for item in ref.items} or None if isinstance(ref, KeysProjection) else None
