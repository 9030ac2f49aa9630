"""Generated clients depend on these names, so those that a release has published must stay."""

import json
import re
from pathlib import Path

from tidelog.services.gateway.http.openapi import document
from tidelog.services.gateway.routes.table import ROUTES

PUBLISHED = json.loads(Path(__file__).with_name("openapi_names.json").read_text())


def test_published_schemas_keep_their_names():
    missing = set(PUBLISHED["schemas"]) - document(ROUTES)["components"]["schemas"].keys()
    assert not missing, "map the new names to these in _PUBLIC_NAMES, in http/openapi.py"


def test_published_operations_keep_their_ids():
    ids = {
        f"{method.upper()} {path}": operation["operationId"]
        for path, operations in document(ROUTES)["paths"].items()
        for method, operation in operations.items()
    }
    assert {route: ids.get(route) for route in PUBLISHED["operationIds"]} == PUBLISHED[
        "operationIds"
    ]


def test_every_reference_names_a_schema():
    openapi = document(ROUTES)
    referenced = re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(openapi))
    assert set(referenced) == openapi["components"]["schemas"].keys()
