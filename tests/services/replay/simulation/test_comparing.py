"""Several proposals at once: each gives what it gives alone."""

import json
import os
import signal
import time

import psutil
import pytest
from msgspec.structs import asdict

from tests.services.replay.simulation.test_simulate import EXAMPLES, command
from tests.services.replay.simulation.test_what_if import ask, hpa, past  # noqa: F401
from tests.support import documents as d
from tidelog.services.replay.simulation import parallel
from tidelog.services.replay.simulation.simulator import CannotSimulate

LOAD = ("--demand", "deploy/web", "--pod-capacity", 10)


@pytest.fixture
def files(tmp_path, monkeypatch):
    """The workload, and its autoscaler with three targets."""
    monkeypatch.chdir(tmp_path)
    *workload, autoscaler = (EXAMPLES / "busy-web.yaml").read_text().split("---\n")
    (tmp_path / "web.yaml").write_text("---\n".join(workload))
    names = {"low.yaml": "30", "<b>.yaml": "90", "stuck.yaml": "30"}
    for name, target in names.items():
        (tmp_path / name).write_text(autoscaler.replace("60", target))
    return ("-f", "web.yaml", *(word for name in names for word in ("--proposal", name)))


def test_each_simulated_proposal_gives_what_it_gives_alone(files):
    compared = json.loads(command(*files, *LOAD, "-o", "json").stdout)["proposals"]
    assert [each["name"] for each in compared] == ["low.yaml", "<b>.yaml", "stuck.yaml"]
    assert compared[0]["summary"] != compared[1]["summary"]
    for each in compared:
        alone = command("-f", "web.yaml", "-f", each.pop("name"), *LOAD, "-o", "json")
        assert each == json.loads(alone.stdout)


def test_the_table_says_which_are_beaten_and_the_chart_has_every_mark(files, tmp_path):
    waste = (tmp_path / "low.yaml").read_text().replace("minReplicas: 1", "minReplicas: 9")
    (tmp_path / "stuck.yaml").write_text(waste)
    text = command(*files, *LOAD, "--report", "r.html", trace="0,5\n600,5").stdout
    rows = {line.split()[1]: line for line in text.splitlines() if ".yaml" in line}
    assert rows["stuck.yaml"].endswith("A, B")
    assert rows["low.yaml"].endswith("B")
    [never_short] = [line for line in text.splitlines() if line.startswith("0.00% ┤")]
    assert never_short.split("┤")[1].split() == ["B", "A", "C"]
    page = (tmp_path / "r.html").read_text()
    assert page.count("<circle") == 3
    assert "&lt;b&gt;.yaml" in page
    assert "<b>" not in page


def test_with_no_known_demand_there_is_a_table_and_a_hint(files):
    text = command(*files, "--metric", "queue").stdout
    assert "low.yaml" in text
    assert "Give --pod-capacity" in text
    assert "┤" not in text


def test_a_refusal_names_the_proposal_and_the_line(files, tmp_path):
    stray = (tmp_path / "low.yaml").read_text().replace("Deployment, name: web", "Pod, name: web")
    (tmp_path / "stuck.yaml").write_text(stray)
    assert "stuck.yaml:5" in command(*files, *LOAD, status=1).stderr
    refused = command(
        "--proposal", "web.yaml", "--proposal", EXAMPLES / "cloudformation.yaml", *LOAD, status=1
    )
    assert "cloudformation.yaml" in refused.stderr
    assert "--proposal" in command(*LOAD, status=2).stderr


def test_each_proposal_of_a_what_if_gives_what_it_gives_alone(past):  # noqa: F811
    documents = [hpa(30), hpa(85)]
    compared = ask(past, *documents, proposals={"low": range(1), "high": range(1, 2)}, live=False)
    assert compared.proposals[0].summary.pod_hours > compared.proposals[1].summary.pod_hours
    for named, document in zip(compared.proposals, documents, strict=True):
        alone = ask(past, document, live=False)
        assert asdict(named) == asdict(alone.proposed) | {"name": named.name}
        assert (alone.actual, alone.proposals) == (compared.actual, [])


def test_a_what_if_s_refusal_points_to_its_own_document(past):  # noqa: F811
    with pytest.raises(CannotSimulate) as refusal:
        ask(
            past,
            hpa(30),
            d.policy("grow", 1),
            proposals={"a": range(1), "b": range(1, 2)},
            live=False,
        )
    assert [error.document for error in refusal.value.errors] == [1]


def test_runs_that_are_not_waited_for_are_ended(monkeypatch):
    monkeypatch.setattr(parallel, "_CORES", 2)
    before = set(psutil.Process().children())
    results = parallel.on_all_cores([lambda _: "first", lambda _: time.sleep(600)], lambda _: None)
    assert next(results) == "first"
    assert len(set(psutil.Process().children()) - before) == 1
    results.close()
    assert not set(psutil.Process().children()) - before


def test_a_run_that_is_killed_is_told_and_the_others_finish():
    runs = [lambda _: os.kill(os.getpid(), signal.SIGKILL), lambda _: "second"]
    killed, second = parallel.on_all_cores(runs, lambda _: None)
    assert ("ended with no result" in str(killed), second) == (True, "second")
