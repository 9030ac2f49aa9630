import math

import msgspec
import pytest

from tests.support.documents import replica_set
from tidelog.shared.model import codec
from tidelog.shared.model.alarms import Datapoint
from tidelog.shared.model.base import EventId, Number, Ref
from tidelog.shared.model.commit import Commit, Damaged, seal, unseal
from tidelog.shared.model.events.groups import PodCreated
from tidelog.shared.model.events.registry import Created, Deleted, Updated
from tidelog.shared.model.events.sizes import Scaled
from tidelog.shared.model.fold import fold
from tidelog.shared.model.inputs import Look
from tidelog.shared.model.pods import Pod, Source
from tidelog.shared.model.workloads import Size
from tidelog.shared.model.world import Head, World

WEB = Ref("ReplicaSet", "default", "web", "1")
SPEC = replica_set().spec


def sealed(world, *events, previous=None):
    head = world.heads.get("writer", Head())
    previous = head.position if previous is None else previous
    return seal(Commit("id", "0", "writer", previous, 0, 0, Look("1"), events), head.checksum)


def given(*events):
    world = World()
    for event in events:
        fold(world, unseal(world.position + 1, sealed(world, event)))
    return world


def created(ref=WEB):
    return Created(SPEC, resource=ref, cause="user")


def pod_created(name="web-a", uid="2"):
    pod = Ref("Pod", "default", name, uid)
    return PodCreated(Source(WEB, generation=1), 1, resource=pod, owner=WEB, cause=EventId(1, 0))


def test_an_altered_commit_is_noticed():
    world = given(created())
    data = sealed(world, Scaled(Size(3), Size(4), resource=WEB, cause="user"))
    with pytest.raises(Damaged, match="position 2: its checksum does not match"):
        fold(world, unseal(2, data.replace(b'"desired":4', b'"desired":5')))
    assert world.position == 1


def test_a_gap_is_noticed():
    world = given(created())
    with pytest.raises(Damaged, match="position 2: it is missing"):
        fold(world, unseal(3, sealed(world)))


def test_a_fork_is_noticed():
    world = given(created())
    with pytest.raises(Damaged, match="writer forked"):
        fold(world, unseal(2, sealed(world, previous=0)))


def test_a_newer_format_is_refused_by_name():
    with pytest.raises(Damaged, match="it is in format 2"):
        unseal(1, msgspec.json.encode({"format": 2, "checksum": "", "commit": ["anything"]}))


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf, 0.1])
def test_a_measurement_is_stored_as_it_is(value):
    stored = codec.encode(Datapoint(0, Number(value), 1))
    assert repr(float(codec.decoder(Datapoint)(stored).value)) == repr(value)


def test_an_event_about_a_uid_that_is_gone_changes_nothing():
    namesake = Ref("ReplicaSet", "default", "web", "other")
    history = [created(), Deleted(resource=WEB, cause="user"), created(namesake)]
    late = [Scaled(Size(3), Size(9), resource=WEB, cause="user"), pod_created()]
    assert given(*history, *late).resources == given(*history).resources


def test_a_pod_refers_to_its_template_and_does_not_copy_it():
    assert b"containers" not in sealed(given(created()), pod_created())
    [pod] = given(created(), pod_created()).all(Pod)
    assert pod.template == SPEC.template


def test_a_pod_is_not_made_from_a_template_that_changed_a_moment_before():
    updated = Updated(SPEC, ("template",), resource=WEB, cause="user")
    assert given(created(), updated, pod_created()).all(Pod) == []


def test_of_two_pods_with_one_name_the_first_gets_it():
    world = given(created(), pod_created(uid="2"), pod_created(uid="3"))
    assert [pod.uid for pod in world.all(Pod)] == ["2"]
