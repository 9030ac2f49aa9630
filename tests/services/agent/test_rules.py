import pytest
from msgspec.structs import replace

from tests.services.agent.bench import pod_spec
from tidelog.services.agent.rules import decide
from tidelog.shared.model.base import THIS_COMMIT, EventId, Ref, Stamp
from tidelog.shared.model.compute.host import Host, HostSpec
from tidelog.shared.model.compute.pod import ContainerStatus, Exit, Pod, Stop, Waiting
from tidelog.shared.model.compute.pod_template import PodTemplate, TemplateSpec
from tidelog.shared.model.events.agent import ContainerExited, ContainerStarted
from tidelog.shared.model.log.host_reports import HostReport, ObservedPod, PodReport
from tidelog.shared.model.world import World

CREATED = EventId(1, 0)
CRASH = Exit("Error", 20, code=1)
FIRST = ContainerStatus(started=10, running=True, pid=7)
CRASHED = ContainerStatus(started=10, last_exit=CRASH)
SECOND = ContainerStatus(started=21, running=True, restarts=1, pid=8, last_exit=CRASH)


@pytest.fixture
def world():
    world = World()
    world.position = 1
    spec = TemplateSpec(PodTemplate(pod_spec({"command": ["true"]})))
    for name in "ab":
        ref = Ref("Pod", "default", name, name)
        world.put(Pod(ref=ref, created=0, spec=spec, applied=CREATED, because=CREATED, host="h"))
    return world


def seen(status, **fields):
    return ObservedPod(**{"phase": "Running", "containers": {"app": status}, **fields})


def commit(world, given):
    events = decide(world, given if isinstance(given, HostReport) else PodReport(given), 30).events
    world.position += 1
    for index, event in enumerate(events):
        event.fold(world, Stamp(EventId(world.position, index), 30))
    return events


def types(events):
    return " ".join(type(event).__name__ for event in events)


def test_a_host_joins_when_it_is_new_changed_or_deleted(world):
    report = HostReport("h", HostSpec("127.0.0.1", 2, 2**30, ("process",)))
    assert types(commit(world, report)) == "HostJoined"
    assert commit(world, report) == []
    assert commit(world, replace(report, spec=replace(report.spec, zone="z")))
    [host] = world.all(Host)
    world.drop(host)
    assert types(commit(world, report)) == "HostJoined"


def test_pods_share_a_commit_and_each_keeps_its_own_chain_of_causes(world):
    events = commit(world, dict.fromkeys("ab", seen(FIRST, ready=True)))
    assert types(events[3:]) == "ContainerStarted PodRunning PodReady"
    causes = [event.cause for event in events[3:]]
    assert causes == [CREATED, EventId(THIS_COMMIT, 3), EventId(THIS_COMMIT, 4)]


def test_a_repeated_or_late_report_writes_nothing(world):
    waiting = replace(CRASHED, waiting=Waiting("CrashLoopBackOff", "10s"))
    story = [seen(FIRST, ready=True), seen(waiting, unready="crashed"), seen(SECOND, ready=True)]
    for step, sighting in enumerate(story):
        assert commit(world, {"a": sighting})
        for earlier in story[: step + 1]:
            assert commit(world, {"a": earlier}) == []
    assert commit(world, {"gone": story[0]}) == []


def test_an_exit_is_recorded_even_if_the_clock_has_gone_back(world):
    commit(world, {"a": seen(SECOND, ready=True)})
    ended = replace(SECOND, running=False, last_exit=replace(SECOND.last_exit, time=-3600))
    assert types(commit(world, {"a": seen(ended)})) == "ContainerExited PodUnready"


def test_an_exit_is_observed_and_is_the_cause_of_the_restart(world):
    commit(world, {"a": seen(FIRST, ready=True)})
    exited, unready = commit(world, {"a": seen(CRASHED)})
    assert (exited.cause, unready.cause) == ("host h", EventId(THIS_COMMIT, 0))
    exit_id = EventId(world.position, 0)
    [restarted] = commit(world, {"a": seen(SECOND)})
    assert restarted.cause == exit_id


def test_a_restart_between_two_reports_shows_its_exit_and_breaks_readiness(world):
    commit(world, {"a": seen(FIRST, ready=True)})
    events = commit(world, {"a": seen(SECOND, ready=True)})
    assert types(events) == "ContainerExited ContainerStarted PodReady"
    assert [event.restarts for event in events[:2]] == [0, 1]


def test_a_whole_run_between_two_reports_starts_before_it_ends(world):
    started, exited, finished = commit(world, {"a": seen(CRASHED, phase="Failed")})
    assert (type(started), type(exited)) == (ContainerStarted, ContainerExited)
    assert finished.cause == EventId(THIS_COMMIT, 1)
    assert commit(world, {"a": seen(SECOND, ready=True)}) == []


def test_a_pod_that_was_never_ready_still_says_why_once(world):
    commit(world, {"a": seen(FIRST)})
    failing = {"a": seen(FIRST, unready="its readiness probe failed")}
    assert types(commit(world, failing)) == "PodUnready"
    assert commit(world, failing) == []


def test_a_stop_is_caused_by_its_request_and_is_final(world):
    commit(world, {"a": seen(FIRST, ready=True)})
    asked = EventId(9, 0)
    world.put(replace(world.get(Pod, "a"), stop=Stop(15, 30), because=asked))
    events = commit(world, {"a": seen(CRASHED, stopped=True)})
    assert types(events) == "ContainerExited PodStopped"
    assert {event.cause for event in events} == {asked}
    assert commit(world, {"a": seen(SECOND)}) == []
