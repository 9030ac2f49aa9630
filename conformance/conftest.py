"""Checks Tidelog against upstream's behaviour, as recorded in a folder of reference material.

The folder is TIDELOG_REFERENCE, or `shared` beside the checkout. It is not part of the project,
and without it these checks are skipped.
"""

import json
import os
from pathlib import Path

import pytest

from tests.support.scene import Scene
from tests.support.tidelog import stopped_tidelog, tidelog  # noqa: F401 - fixtures
from tidelog.local.programs.lookup import find_nats_server
from tidelog.shared.runtime.logs import configure_logging

REFERENCE = Path(os.environ.get("TIDELOG_REFERENCE", Path(__file__).parents[2] / "shared"))


def pytest_generate_tests(metafunc):
    """A test marked `vectors(file, kind...)` runs once for each vector of those kinds."""
    if mark := metafunc.definition.get_closest_marker("vectors"):
        file, *kinds = mark.args
        path = REFERENCE / "rules" / f"{file}-vectors.json"
        cases = json.loads(path.read_text())["cases"] if path.exists() else []
        if not kinds:
            covered = {
                kind
                for test in vars(metafunc.module).values()
                for other in getattr(test, "pytestmark", ())
                for kind in other.args[1:]
            }
            kinds = {case["kind"] for case in cases} - covered
        chosen = [case for case in cases if case["kind"] in kinds]
        pairs = [(case["input"], case["expected"]) for case in chosen]
        metafunc.parametrize(("given", "expected"), pairs, ids=[case["id"] for case in chosen])


@pytest.fixture(autouse=True)
def _quiet_logs():
    configure_logging("text", level=40)


@pytest.fixture
def reference():
    if not REFERENCE.is_dir():
        pytest.skip("no reference material")
    return REFERENCE


@pytest.fixture
def scene():
    with Scene() as scene:
        scene.add_host("a")
        yield scene


@pytest.fixture(scope="session")
def nats_program():
    return find_nats_server()
