"""Small Heat templates, and one-line ways to read them."""

import json

from tidelog.shared.dialects.reader import ManifestFile, read_manifests
from tidelog.shared.model.config.resources import SettingsSpec

STACK_ID = {"get_param": "OS::stack_id"}
GROW = {"get_attr": ["grow", "alarm_url"]}


def resource(type_name, **properties):
    return {"type": type_name, "properties": properties}


def server(**properties):
    usual = {"image": "app", "metadata": {"metering.stack": STACK_ID}}
    return resource("OS::Nova::Server", **usual | properties)


def group(member=None, **properties):
    usual = {"min_size": 1, "max_size": 4, "resource": member or server()}
    return resource("OS::Heat::AutoScalingGroup", **usual | properties)


def policy(**properties):
    usual = {
        "auto_scaling_group_id": {"get_resource": "web"},
        "adjustment_type": "change_in_capacity",
        "scaling_adjustment": 1,
    }
    return resource("OS::Heat::ScalingPolicy", **usual | properties)


def meter_alarm(**properties):
    usual = {
        "meter_name": "cpu_util",
        "threshold": 50,
        "comparison_operator": "gt",
        "matching_metadata": {"metadata.user_metadata.stack": STACK_ID},
        "alarm_actions": [GROW],
    }
    return resource("OS::Ceilometer::Alarm", **usual | properties)


def gnocchi_alarm(**properties):
    usual = {
        "metric": "cpu_util",
        "aggregation_method": "mean",
        "threshold": 50,
        "comparison_operator": "gt",
        "resource_type": "instance",
        "query": {"list_join": ["", [{"=": {"stack": STACK_ID}}]]},
    }
    return resource("OS::Aodh::GnocchiAggregationByResourcesAlarm", **usual | properties)


def hot(resources=None, **sections):
    return {"heat_template_version": "2021-04-16", "resources": resources or {}, **sections}


def scaled(sections=None, **resources):
    return hot({"web": group(), "grow": policy(), **resources}, **sections or {})


def read(template, files=None, **parameters):
    """The stack is called `s`. Each file is bytes, or data to be written as JSON."""
    listed = [
        ManifestFile(name, data if isinstance(data, bytes) else json.dumps(data, indent=1).encode())
        for name, data in {"s.yaml": template, **(files or {})}.items()
    ]
    return read_manifests(listed, namespace=None, settings=SettingsSpec(), parameters=parameters)


def spec_of(manifests, kind, name=None):
    assert manifests.errors == []
    named = (d for d in manifests.documents if d.kind == kind and name in {None, d.name})
    (only,) = named
    return only.spec
