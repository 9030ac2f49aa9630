"""Collects the manifests that a project becomes."""

import re
from typing import Any

from tidelog.shared.dialects.compose.loading import Project
from tidelog.shared.dialects.templates.stack import template_node
from tidelog.shared.manifests.diagnostics import Place

Fields = dict[str, Any]


def resource_name(name: str) -> str:
    """Compose allows capitals, `_` and `.` in a name, and a DNS label does not."""
    return re.sub(r"[^a-z0-9]", "-", name.lower()).strip("-")


def given(**fields: Any) -> Fields:
    return {key: value for key, value in fields.items() if value not in (None, [], {}, "")}


class Translation:
    def __init__(self, project: Project, namespace: str) -> None:
        self.project = project
        self.namespace = namespace
        self.manifests: list[tuple[str, Place]] = []
        self.shared: set[tuple[str, str]] = set()
        """The top-level volumes, secrets and configs that have their manifest already."""
        self.client_paths: dict[str, Place] = {}
        self.aliases: dict[str, dict[str, Place]] = {}
        self.dependencies: dict[str, dict[str, str]] = {}

    def add(self, kind: str, name: str, at: Place, **body: Any) -> None:
        metadata = {"name": name, **body.pop("metadata", {})}
        node = template_node({**body, "metadata": metadata}, at)
        self.manifests.append((kind, Place(at.report, at.file, node, at.path)))
