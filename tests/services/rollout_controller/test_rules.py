from msgspec.structs import replace

from tests.support.documents import launch_configuration, replica_set
from tidelog.services.rollout_controller.rules import decide
from tidelog.shared.model.events.registry import Deleted
from tidelog.shared.model.log.inputs import Reconcile
from tidelog.shared.model.world import World


def test_a_replica_set_is_deleted_only_when_its_owner_is_gone_whatever_the_owners_kind(scene):
    scene.apply(replica_set(), launch_configuration())
    (group,), (owner,) = scene.all("rs"), scene.all("lc")
    world = World()
    world.put(replace(group, owner=owner.ref))
    assert [type(event) for event in decide(world, Reconcile(owner.uid), 0).events] == [Deleted]
    world.put(owner)
    assert not decide(world, Reconcile(owner.uid), 0).events
