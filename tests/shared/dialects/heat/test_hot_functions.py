import json

import pytest

from tests.support.heat import group, hot, read, resource, scaled, server, spec_of

PARAMETERS = {
    "names": {"type": "comma_delimited_list", "default": "a, b"},
    "tree": {"type": "json", "default": '{"a": [{"b": 7}]}'},
    "on": {"type": "boolean", "default": "yes"},
    "unset": {"type": "string"},
}
CONDITIONS = {
    "is_on": {"get_param": "on"},
    "both": {"and": ["is_on", {"not": {"equals": [1, 2]}}]},
    "either": {"or": [{"equals": [{"get_param": "unset"}, ""]}, "is_on"]},
}


def output(value):
    resources = {"v": resource("OS::Heat::Value", value={"k": ["x"]})}
    outputs = {"o": {"value": value}}
    template = hot(resources, parameters=PARAMETERS, conditions=CONDITIONS, outputs=outputs)
    return spec_of(read(template), "Stack").outputs["o"]


@pytest.mark.parametrize(
    ("value", "result"),
    [
        ({"get_param": ["names", 1]}, "b"),
        ({"get_param": ["tree", "a", 0, "b"]}, "7"),
        ({"get_param": ["tree", "absent"]}, ""),
        ({"get_param": "OS::stack_name"}, "s"),
        ({"get_attr": ["v", "value", "k", 0]}, "x"),
        ({"list_join": ["-", ["a"], {"get_param": "names"}]}, "a-a-b"),
        ({"str_replace": {"template": "$a $ab", "params": {"$a": "$ab", "$ab": "x"}}}, "$ab x"),
        ({"str_split": [",", "a,b", 1]}, "b"),
        ({"list_concat_unique": [["a"], None, ["b", "a"]]}, "a,b"),
        ({"filter": [["a"], ["a", "b"]]}, "b"),
        ({"contains": ["b", {"get_param": "names"}]}, "true"),
        ({"map_merge": [{"a": "1"}, {"a": "2"}]}, json.dumps({"a": "2"})),
        ({"map_replace": [{"a": "1"}, {"keys": {"a": "b"}}]}, json.dumps({"b": "1"})),
        ({"repeat": {"for_each": {"X": [1, 2], "Y": ["a"]}, "template": "XY"}}, "1a,2a"),
        ({"digest": ["md5", ""]}, "d41d8cd98f00b204e9800998ecf8427e"),
        ({"make_url": {"scheme": "http", "host": "::1", "path": "a b"}}, "http://[::1]/a%20b"),
        ({"if": ["both", "yes", {"get_param": "unset"}]}, "yes"),
        ({"if": ["either", "yes", "no"]}, "yes"),
        ({"Fn::Join": ["", [{"Ref": "on"}, {"Fn::Select": ["k", {"k": "!"}]}]]}, "true!"),
        ({"and": ["a"]}, json.dumps({"and": ["a"]})),
    ],
)
def test_a_function_gives_what_heats_does(value, result):
    assert output(value).value == result


def test_an_output_that_cannot_be_worked_out_says_why():
    assert "unset" in output({"get_param": "unset"}).message
    assert "yaql" in output({"yaql": {"expression": "1"}}).message


def test_only_the_parameters_that_what_runs_depends_on_are_needed_and_all_are_named():
    member = server(image={"get_param": "image"}, key_name={"get_param": "key"})
    parameters = {name: {"type": "string"} for name in ("image", "key", "most")}
    template = hot({"web": group(member, max_size={"get_param": "most"})}, parameters=parameters)
    [error] = read(template).errors
    assert error.endswith("Add -p image=VALUE -p most=VALUE")
    assert spec_of(read(template, image="i", most="9"), "AutoScalingGroup").size.maximum == 9


@pytest.mark.parametrize(
    ("declared", "good", "bad"),
    [
        ({"type": "number"}, "1.5", "many"),
        ({"type": "json"}, "[1]", "{"),
        ({"type": "boolean"}, "on", "perhaps"),
        ({"type": "number", "constraints": [{"range": {"min": 1, "max": 3}}]}, "3", "4"),
        ({"type": "number", "constraints": [{"modulo": {"step": 2, "offset": 1}}]}, "3", "4"),
        ({"type": "string", "constraints": [{"length": {"min": 2}}]}, "ab", "a"),
        ({"type": "string", "constraints": [{"allowed_pattern": "[a-z]+"}]}, "a", "A1"),
        ({"type": "string", "constraints": [{"allowed_values": ["a"]}]}, "a", "zz"),
    ],
)
def test_a_value_must_suit_its_type_and_constraints(declared, good, bad):
    template = scaled({"parameters": {"p": declared}})
    assert read(template, p=good).errors == []
    [error] = read(template, p=bad).errors
    assert "parameters.p: its value" in error


def test_functions_that_multiply_without_end_are_refused():
    loops = {f"<{n}>": list(range(30)) for n in range(12)}
    template = hot(outputs={"o": {"value": {"repeat": {"for_each": loops, "template": []}}}})
    assert "over the limit" in read(template).errors[0]
