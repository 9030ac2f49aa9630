"""A class that is left out of its union or of KINDS could be written to the log and not read."""

from importlib import import_module
from pkgutil import walk_packages
from typing import get_args, get_type_hints

import pytest

from tidelog.shared import config, model
from tidelog.shared.model.base import Resource
from tidelog.shared.model.document import AnySpec
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.base import Event
from tidelog.shared.model.events.groups import PodCreated
from tidelog.shared.model.kinds import KINDS, KINDS_IN_ALL, find_kind
from tidelog.shared.model.log.commit import AnyInput
from tidelog.shared.model.log.inputs import Input
from tidelog.shared.model.workloads.group import Group

each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=list(KINDS))


def concrete_subclasses(base):
    """Those in the model that nothing derives from, even in a file that nothing imports yet."""
    modules = walk_packages(model.__path__, f"{model.__name__}.")
    defined = (value for each in modules for value in vars(import_module(each.name)).values())
    found = {value for value in defined if isinstance(value, type) and issubclass(value, base)}
    return found - {parent for cls in found for parent in cls.__bases__}


def test_every_resource_class_is_in_kinds():
    assert concrete_subclasses(Resource) | {Group} == {kind.resource for kind in KINDS.values()}


def test_the_spec_of_every_kind_that_users_apply_is_in_any_spec():
    hints = [get_type_hints(kind.resource)["spec"] for kind in KINDS.values() if not kind.read_only]
    assert {spec for hint in hints for spec in get_args(hint) or [hint]} == set(get_args(AnySpec))


def test_every_event_is_in_any_event():
    assert concrete_subclasses(Event) | {PodCreated} == set(get_args(AnyEvent))


def test_every_input_is_in_any_input():
    assert concrete_subclasses(Input) == set(get_args(AnyInput))


@each_kind
def test_each_name_of_a_kind_finds_that_kind(kind):
    assert {find_kind(name) for name in (kind.name, kind.plural, *kind.short_names)} == {kind}


@each_kind
def test_a_workload_names_the_service_that_owns_its_size(kind):
    owners = {config.GROUP_MANAGER, config.ROLLOUT_CONTROLLER, config.POLICY}
    assert kind.size_owner in (owners if kind.is_workload else {*owners, None})


def test_get_all_lists_pods_and_services_first_as_kubectl_does():
    assert [kind.name for kind in KINDS_IN_ALL][:3] == ["Pod", "Service", "Deployment"]
