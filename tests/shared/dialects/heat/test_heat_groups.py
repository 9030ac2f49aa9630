import email
import json

import pytest
from click.testing import CliRunner

from tests.support.heat import (
    GROW,
    STACK_ID,
    group,
    hot,
    meter_alarm,
    policy,
    read,
    resource,
    scaled,
    server,
    spec_of,
)
from tidelog.cli.commands.check import check
from tidelog.cli.input_files import read_files
from tidelog.shared.model.alarms.alarm import Action

MEMBER = hot(
    {
        "vm": server(
            image={"get_param": "image"},
            metadata={"get_param": "tags"},
            user_data={"get_file": "boot.sh"},
        )
    },
    parameters={"image": {"type": "string"}, "tags": {"type": "json"}, "key": {"type": "string"}},
)
NESTED = {"lib/member.yaml": MEMBER, "lib/boot.sh": b"#!/bin/sh\r\necho {\r\n"}


def member(type_name="lib/member.yaml", **properties):
    return resource(
        type_name, **{"image": "app", "tags": {"metering.stack": STACK_ID}} | properties
    )


def test_a_group_has_no_cooldown_and_sheds_its_oldest_member():
    spec = spec_of(read(scaled()), "AutoScalingGroup")
    assert (spec.default_cooldown, spec.termination_policies) == (0, ("OldestInstance",))


def test_a_member_may_be_a_template_that_names_files_beside_itself():
    manifests = read(scaled(web=group(member()), high=meter_alarm()), NESTED)
    machine = spec_of(manifests, "LaunchConfiguration")
    assert (machine.image_id, machine.user_data) == ("app", b"#!/bin/sh\necho {\n")
    assert spec_of(manifests, "Alarm").dimensions == {"AutoScalingGroupName": "s-web"}
    assert (spec_of(manifests, "Stack").format, manifests.warnings) == ("Heat", [])


def test_an_environment_gives_values_and_types_and_p_wins_over_it():
    web = group(member("My::Server", image=None), max_size={"get_param": "most"})
    template = hot({"web": web}, parameters={"most": {"type": "number", "default": 2}})
    environment = {
        "parameters": {"most": 7},
        "parameter_defaults": {"image": "other"},
        "resource_registry": {"My::*": "Our::*", "Our::Server": "../lib/member.yaml"},
    }
    files = NESTED | {"env/a.yaml": environment}
    assert spec_of(read(template, files), "LaunchConfiguration").image_id == "other"
    assert spec_of(read(template, files), "AutoScalingGroup").size.maximum == 7
    assert spec_of(read(template, files, most="9"), "AutoScalingGroup").size.maximum == 9


@pytest.mark.parametrize(
    ("written", "advice"),
    [
        (member("absent.yaml"), "there is no file 'absent.yaml'"),
        (member("http://127.0.0.1:9/member.yaml"), "fetches none"),
        (member("My::Server"), "Add the environment file"),
        (member("OS::Nova::Server::Cirros"), "Add the environment file"),
        (member(imge="x"), "Did you mean 'image'?"),
    ],
)
def test_a_member_that_cannot_be_found_is_refused_with_the_reason(written, advice):
    files = {} if written["type"] != "lib/member.yaml" else NESTED
    assert advice in read(scaled(web=group(written)), files).errors[0]


def test_a_template_that_nests_itself_is_refused():
    assert "nested more than 5" in read(hot({"again": resource("s.yaml")})).errors[0]


def test_a_nested_template_may_hold_a_whole_group_whose_url_its_parent_uses():
    inner = scaled({"outputs": {"url": {"value": GROW}}})
    alarm = meter_alarm(matching_metadata=None, alarm_actions=[{"get_attr": ["tier", "url"]}])
    manifests = read(hot({"tier": resource("tier.yaml"), "high": alarm}), {"tier.yaml": inner})
    assert spec_of(manifests, "Alarm").alarm_actions == (Action("s-tier.grow"),)
    assert spec_of(manifests, "ScalingPolicy").target.name == "s-tier.web"


@pytest.mark.parametrize("secret", [{"get_param": "password"}, {"get_attr": ["random", "value"]}])
def test_a_secret_stays_one_through_a_nested_template(secret):
    parameters = {"password": {"type": "string", "hidden": True, "default": "sesame"}}
    inner = hot({"vm": server(user_data={"get_param": "p"})}, parameters={"p": {"type": "string"}})
    resources = {
        "web": group(resource("m.yaml", p=secret)),
        "random": resource("OS::Heat::RandomString"),
    }
    given = {"random.value": "sesame"} if "get_attr" in secret else {}
    manifests = read(hot(resources, parameters=parameters), {"m.yaml": inner}, **given)
    assert list(manifests.secrets.values()) == [{"user-data": b"sesame"}]
    assert "sesame" not in repr(manifests.documents)


def test_a_signal_url_that_is_given_for_user_data_is_kept_as_a_secret():
    template = scaled(web=group(server(user_data=GROW)))
    assert "add -p grow.alarm_url=VALUE" in read(template).warnings[0]
    manifests = read(template, **{"grow.alarm_url": "sesame"})
    assert list(manifests.secrets.values()) == [{"user-data": b"sesame"}]


def test_a_template_that_lacks_its_version_is_told_so():
    assert "add heat_template_version" in read({"resources": {"web": group()}}).errors[0]


def test_a_cloud_config_becomes_the_user_data_with_its_types():
    config = resource("OS::Heat::CloudConfig", cloud_config={"package_update": True, "a": "1"})
    template = scaled(web=group(server(user_data={"get_resource": "c"})), c=config)
    head, _, body = spec_of(read(template), "LaunchConfiguration").user_data.partition(b"\n")
    assert (head, json.loads(body)) == (b"#cloud-config", {"package_update": True, "a": "1"})


def test_a_multipart_config_becomes_one_message_with_each_part():
    script = resource("OS::Heat::SoftwareConfig", config="#!/bin/sh\necho é\n")
    parts = [{"config": {"get_resource": "a"}, "filename": "a.sh"}, {"config": "b", "subtype": "x"}]
    whole = resource("OS::Heat::MultipartMime", parts=parts)
    template = scaled(web=group(server(user_data={"get_resource": "m"})), a=script, m=whole)
    message = email.message_from_bytes(spec_of(read(template), "LaunchConfiguration").user_data)
    assert [
        (part.get_content_type(), part.get_filename(), part.get_payload(decode=True).decode())
        for part in message.get_payload()
    ] == [("text/plain", "a.sh", "#!/bin/sh\necho é\n"), ("text/x", None, "b")]


def test_a_pool_that_members_join_becomes_a_service_with_its_monitor():
    pool = {"get_resource": "pool"}
    joining = resource("OS::Octavia::PoolMember", pool={"get_param": "p"}, protocol_port=8080)
    inner = hot({"vm": server(), "in": joining}, parameters={"p": {"type": "string"}})
    template = scaled(
        {"outputs": {"address": {"value": {"get_attr": ["lb", "vip_address"]}}}},
        web=group(resource("m.yaml", p=pool)),
        lb=resource("OS::Octavia::LoadBalancer"),
        ear=resource(
            "OS::Octavia::Listener", loadbalancer={"get_resource": "lb"}, protocol_port=80
        ),
        pool=resource("OS::Octavia::Pool", listener={"get_resource": "ear"}, protocol="HTTP"),
        check=resource("OS::Octavia::HealthMonitor", pool=pool, type="HTTP", url_path="/up"),
        heal=resource(
            "OS::Aodh::LBMemberHealthAlarm", autoscaling_group_id={"get_resource": "web"}
        ),
    )
    manifests = read(template, {"m.yaml": inner})
    service, web = spec_of(manifests, "Service"), spec_of(manifests, "AutoScalingGroup")
    assert [(port.port, port.target) for port in service.ports] == [(80, 8080)]
    assert service.selector.items() < web.pod_labels.items()
    assert (web.readiness_probe.http_get.path, web.health_check.readiness) == ("/up", True)
    assert spec_of(manifests, "Stack").outputs["address"].value == "{{Service/s-pool}}"


def test_a_misspelt_type_is_an_error_and_never_skipped():
    misspelt = scaled(web=group() | {"type": "OS::Heat::AutoscalingGroup"})
    assert "Did you mean OS::Heat::AutoScalingGroup?" in read(misspelt).errors[0]


def test_a_misspelt_property_is_an_error_at_its_line():
    [error] = read(scaled(grow=policy(cooldwon=5))).errors
    assert "resources.grow.properties.cooldwon: unknown property. Did you mean cooldown?" in error


def test_cloudformation_with_anything_of_heats_has_heats_defaults():
    def template(attribute):
        web = {"MinSize": 1, "MaxSize": 3, "LaunchConfigurationName": "lc"}
        grow = {"AutoScalingGroupName": {"Ref": "Web"}, "AdjustmentType": "ExactCapacity"}
        return {
            "Resources": {
                "Web": {"Type": "AWS::AutoScaling::AutoScalingGroup", "Properties": web},
                "Grow": {
                    "Type": "AWS::AutoScaling::ScalingPolicy",
                    "Properties": grow | {"ScalingAdjustment": 2},
                },
            },
            "Outputs": {"Up": {"Value": {"Fn::GetAtt": ["Grow", attribute]}}},
        }

    heats, amazons = read(template("AlarmUrl")), read(template("Arn"))
    assert spec_of(heats, "Stack").outputs["Up"].value == "{{ScalingPolicy/s-Grow}}"
    assert spec_of(heats, "AutoScalingGroup").default_cooldown == 0
    assert spec_of(amazons, "AutoScalingGroup").default_cooldown == 300


@pytest.mark.parametrize("given", ["s.yaml", "."])
def test_the_cli_sends_the_files_that_a_template_names_and_no_others(tmp_path, given):
    (tmp_path / "lib").mkdir()
    (tmp_path / "s.yaml").write_text(json.dumps(scaled(web=group(member()))), "utf-16")
    (tmp_path / "lib/member.yaml").write_text(json.dumps(MEMBER))
    for name in ("lib/boot.sh", "lib/other.sh"):
        (tmp_path / name).write_text("true")
    sent = [file.name.removeprefix(f"{tmp_path}/") for file in read_files([str(tmp_path / given)])]
    assert sent == ["s.yaml", "lib/member.yaml", "lib/boot.sh"]
    result = CliRunner().invoke(check, ["-f", str(tmp_path / given)])
    assert (result.exit_code, result.output.count("stack/")) == (0, 1)


def test_a_function_may_give_a_members_type():
    web = group(server() | {"type": {"get_param": "kind"}})
    template = hot({"web": web}, parameters={"kind": {"type": "string"}})
    assert spec_of(read(template, kind="OS::Nova::Server"), "LaunchConfiguration").image_id == "app"
    [error] = read(template).errors
    assert "Add -p kind=VALUE" in error
