import math
import random

import msgspec
import pytest
from msgspec.structs import replace

from tests.support.documents import replica_set, template
from tidelog.shared.model.alarms.alarm import Datapoint
from tidelog.shared.model.base import EventId, Number, Ref, Stamp
from tidelog.shared.model.compute.pod import Pod, Source
from tidelog.shared.model.events.agent import ContainerStarted, PodReady, PodUnready
from tidelog.shared.model.events.groups import PodCreated, PodRemoved
from tidelog.shared.model.events.registry import Created, Deleted, Updated
from tidelog.shared.model.events.sizes import Scaled
from tidelog.shared.model.fold import fold
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.commit import Commit, Damaged, seal, unseal
from tidelog.shared.model.log.inputs import Reconcile
from tidelog.shared.model.workloads.group import Size
from tidelog.shared.model.world import Head, World

WEB = Ref("ReplicaSet", "default", "web", "1")
SPEC = replica_set().spec


def sealed(world, *events, previous=None):
    head = world.heads.get("writer", Head())
    previous = head.position if previous is None else previous
    return seal(Commit("id", "0", "writer", previous, 0, 0, Reconcile("1"), events), head.checksum)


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


@pytest.mark.parametrize("seed", range(20))
def test_events_in_one_commit_give_the_same_world_as_one_by_one(seed):
    chance, other, gone = random.Random(seed), *(replace(WEB, name=n, uid=n) for n in "ab")
    with_data = replica_set(runs=template(host_path=True)).spec
    groups = [created(), Created(with_data, resource=other, cause="user")]
    pods = [Ref("Pod", "default", f"web-{number % 5}", f"pod-{number}") for number in range(7)]

    def any_event(serial):
        about = {"resource": chance.choice(pods), "cause": "user"}
        owner, generation = chance.choice([WEB, other, other, gone]), chance.choice([1, 1, 1, 2])
        launched = PodCreated(Source(owner, generation), serial, f"h{serial}", owner=owner, **about)
        seen = [
            ContainerStarted("app", serial, **about),
            PodReady(**about),
            PodUnready("", **about),
        ]
        return chance.choices([launched, PodRemoved(**about), *seen], [8, 1, 3, 3, 3])[0]

    events = list(map(any_event, range(200)))
    together, one_by_one = given(*groups), given(*groups)
    changed = fold(together, unseal(3, sealed(together, *events)))
    for index, event in enumerate(events):
        event.fold(one_by_one, Stamp(EventId(3, index), 0))
    assert list(together.resources.items()) == list(one_by_one.resources.items())
    assert {each.uid for each in changed} == {each.uid for each in one_by_one.take_changed()}
