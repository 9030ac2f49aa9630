"""A resource as a row of `get`. The CLI aligns the columns."""

from tidelog.services.gateway.views.kinds.table import view_of
from tidelog.services.gateway.views.outdated_config import outdated_pods
from tidelog.services.gateway.views.page import NONE
from tidelog.services.gateway.views.view import Cells, Json
from tidelog.shared.model.base import Instant, Resource
from tidelog.shared.model.common.formatting import age
from tidelog.shared.model.world import World


def as_row(world: World, resource: Resource, now: Instant) -> Json:
    """`cells` are its columns, in order, and `wide` those that `-o wide` adds."""
    view = view_of(world, resource, now)
    cells, wide = view.row()
    return {
        "kind": resource.kind,
        "namespace": resource.namespace,
        "name": resource.name,
        "uid": resource.uid,
        "labels": view.labels(resource),
        "cells": _as_text(cells | {"AGE": age(now - resource.created)}),
        "wide": _as_text(wide),
        "faults": list(map(str, resource.faults)),
        "outdated": outdated_pods(world, resource),
    }


def _as_text(cells: Cells) -> dict[str, str]:
    return {title: NONE if cell in (None, "") else str(cell) for title, cell in cells.items()}
