"""YAML and JSON in, Documents out, and the way back. Nothing here does I/O.

`syntax` turns bytes into nodes that know their lines. `walk` reads nodes into structs, by their
types and by the `rules` given for them. A kind is one `Body` struct, listed in `kinds.BODIES`.
"""

from tidelog.shared.manifests.kinds import to_manifest
from tidelog.shared.manifests.reader import ManifestFile, Manifests, read_manifests

__all__ = ["ManifestFile", "Manifests", "read_manifests", "to_manifest"]
