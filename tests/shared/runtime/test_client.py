from typing import get_args

import pytest

from tidelog.shared.config import SERVICES
from tidelog.shared.model.base import Ref
from tidelog.shared.model.kinds import KINDS
from tidelog.shared.model.log.inputs import Command, Commands, Scale
from tidelog.shared.runtime.client import RECEIVERS, receiver


def scale(kind):
    return Scale(Ref(kind, "default", "web", ""), None, id="1", who="test")


def test_every_command_has_a_receiver_and_can_be_decoded_by_it():
    assert set(RECEIVERS) == set(Command.__subclasses__()) == set(get_args(Commands))


def test_every_receiver_is_a_service():
    fixed = {service for service in RECEIVERS.values() if isinstance(service, str)}
    assert fixed | {receiver(scale(kind)) for kind in KINDS} <= set(SERVICES)


@pytest.mark.parametrize(
    ("kind", "service"),
    [
        ("ReplicaSet", "group-manager"),
        ("AutoScalingGroup", "group-manager"),
        ("Deployment", "rollout-controller"),
        ("Rollout", "rollout-controller"),
        ("HorizontalPodAutoscaler", "policy"),
        ("ConfigMap", "group-manager"),
    ],
)
def test_scale_goes_to_the_owner_of_the_size(kind, service):
    assert receiver(scale(kind)) == service
