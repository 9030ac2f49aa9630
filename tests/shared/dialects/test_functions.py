"""CloudFormation's functions and parameters."""

import json
from textwrap import indent

import pytest

from tests.support import templates as t
from tests.support.templates import ref
from tidelog.shared.dialects.reader import ManifestFile, read_manifests
from tidelog.shared.manifests.kinds.table import to_manifest
from tidelog.shared.model.config.resources import SettingsSpec
from tidelog.shared.model.log import codec

HEAD = """\
Parameters:
  Env: {Type: String, Default: prod}
  List: {Type: CommaDelimitedList, Default: "a, b,c"}
  Flag: {Type: String, Default: True, AllowedValues: [true, false]}
  Unset: {Type: String}
  Other: {Type: String}
  Password: {Type: String, NoEcho: true, Default: hunter2}
  Stored: {Type: "AWS::SSM::Parameter::Value<String>", Default: /app/key}
Mappings:
  Sizes: {prod: {Most: 9, Names: [x, y]}}
Conditions:
  Prod: !Equals [!Ref Env, prod]
  Test: !Not [!Condition Prod]
  Unknown: !Equals [!Ref Unset, ""]
  Either: !Or [!Condition Unknown, {Condition: Prod}]
  Both: !And [!Condition Unknown, !Condition Test]
  Flagged: !Equals [!Ref Flag, "true"]
  Guarded: !Not [!Equals [!Ref Password, ""]]
  Loop: !Not [!Condition Loop]
Resources:
  Queue: {Type: AWS::SQS::Queue}
  Launch:
    Type: AWS::AutoScaling::LaunchConfiguration
    Properties:
      ImageId:
"""


def image_from(expression):
    return HEAD + indent(expression, " " * 8)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("!Ref Env", "prod"),
        ("{Ref: 'AWS::Region'}", "us-east-1"),
        ("!Sub '${Env}-${AWS::StackName}-${!Kept}-$HOME'", "prod-s-${Kept}-$HOME"),
        ("!Sub ['${a}${Env}', {a: !Ref Env, unused: !Ref Unset}]", "prodprod"),
        ("!Join ['-', !Ref List]", "a-b-c"),
        ("!Join ['-', [a, !Ref 'AWS::NoValue', 1.10]]", "a-1.10"),
        ("!Select [1, !Split [',', 'a,b']]", "b"),
        ("!Select ['0', [a, !Ref Unset]]", "a"),
        ("!Select [1, !GetAZs '']", "us-east-1b"),
        ("!Select [0, {'Fn::GetAZs': eu-west-1}]", "eu-west-1a"),
        ("!Select [1, !Cidr [10.0.0.0/16, 4, 8]]", "10.0.1.0/24"),
        ("!FindInMap [Sizes, !Ref Env, Most]", "9"),
        ("!Select [1, !FindInMap [Sizes, prod, Names]]", "y"),
        ("!FindInMap [Sizes, test, Most, {DefaultValue: 2}]", "2"),
        ("!If [Prod, a, !Ref Unset]", "a"),
        ("!If [Test, a, b]", "b"),
        ("!If [Either, a, b]", "a"),
        ("!If [Both, a, b]", "b"),
        ("!If [Flagged, a, b]", "a"),
        ("!If [Guarded, a, b]", "a"),
        ("!Base64 hi", "aGk="),
        ("{'Fn::Length': !Ref List}", "3"),
        ("{'Fn::ToJsonString': {a: [!Ref Env]}}", '{"a":["prod"]}'),
        ("!ImportValue {'Fn::Sub': '${Env}-image'}", "ami-exported"),
    ],
)
def test_a_function_gives_what_it_does_on_aws(expression, value):
    specs = t.specs(image_from(expression), exports={"prod-image": "ami-exported"})
    assert specs["Launch"].image_id == value


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("!Ref Evn", "there is no parameter or resource 'Evn'"),
        ("!GetAtt Queue", "Write Resource.Attribute"),
        ("!Jion ['', [a]]", "there is no function 'Fn::Jion'. Did you mean 'Fn::Join'?"),
        ("!Join [a]", "has the wrong arguments"),
        ("!Select [2, [a, b]]", "has no item 2"),
        ("!Sub '${List}'", "gets a list where it needs a single value"),
        ("!FindInMap [Sizes, prod, Moost]", "Did you mean 'Most'?"),
        ("!FindInMap [Sizes, !Ref 'AWS::Region', Most]", "-p AWS::Region=REGION"),
        ("!If [Prood, a, b]", "there is no condition 'Prood'"),
        ("!Ref Password", "would put the secret value of Password into the log"),
        ("!FindInMap [Sizes, !Ref Password, Most]", "fails on a secret value"),
        ("!ImportValue {Ref: Password}", "fails on a secret value"),
    ],
)
def test_a_wrong_call_is_reported_at_its_own_line(expression, message):
    error = t.error(image_from(expression))
    assert error.startswith(("t.yaml:25: Resources.Launch.Properties.ImageId", "t.yaml:26: "))
    assert message in error
    assert "hunter2" not in error


def test_what_depends_on_itself_is_refused():
    assert "'Loop' depends on itself" in t.error(image_from("!If [Loop, a, b]"))
    named = t.launch(LaunchConfigurationName=ref("Launch"))
    assert "depends on itself" in t.read(t.template(Launch=named)).errors[0]


def test_every_needed_parameter_is_listed_at_once_and_no_other():
    names = ("Image", "Most", "Key", "Type", "Script", "Topic", "Zones", "Limit", "Shown")
    source = t.template(
        {
            "Parameters": {name: {"Type": "String"} for name in names},
            "Outputs": {"Out": {"Value": ref("Shown")}},
        },
        Launch=t.launch(
            ImageId=ref("Image"),
            KeyName=ref("Key"),
            InstanceType=ref("Type"),
            UserData={"Fn::Base64": {"Fn::Sub": "${Script} ${Image}"}},
        ),
        Group=t.group(MaxSize=ref("Most"), AvailabilityZones=ref("Zones")),
        High=t.alarm(Threshold=ref("Limit"), AlarmActions=[ref("Topic")]),
    )
    assert "there is no value for Image, Most, Script, Limit, and" in t.error(source)
    specs = t.specs(source, Image="ami-2", Most="4", Script="run", Limit="5")
    assert (specs["Group"].size.maximum, specs["Launch"].user_data) == (4, b"run ami-2")
    assert specs["s"].outputs["Out"].message == "there is no value for Shown"


def test_an_import_or_a_skipped_resources_value_can_be_given():
    source = image_from("!Join ['', [!ImportValue base, !GetAtt Queue.Arn]]")
    assert "Add -p base=VALUE" in t.error(source)
    assert "has a placeholder for Queue.Arn" in t.warnings(source, base="a")
    assert t.specs(source, base="a", **{"Queue.Arn": "b"})["Launch"].image_id == "ab"


def test_a_key_of_the_parameter_store_is_not_taken_for_its_value_without_a_word():
    assert "has a placeholder for Stored" in t.warnings(image_from("!Ref Stored"))
    assert "placeholder" not in t.warnings(image_from("!Ref Stored"), Stored="a")


@pytest.mark.parametrize(
    ("declared", "given", "message"),
    [
        ({"AllowedValues": ["a", "b"]}, "c", "'c' is not one of its AllowedValues: 'a', 'b'"),
        ({"Type": "Number"}, "many", "is not a number"),
        ({"Type": "Number", "MaxValue": 3}, "4", "is above its MaxValue of 3"),
        ({"MinLength": "2", "ConstraintDescription": "two"}, "a", "The template says: 'two'"),
        ({"AllowedPattern": "(a+)+"}, "a" * 99 + "b", "does not match its AllowedPattern"),
        ({"NoEcho": "true", "MinLength": 9}, "hunter2", "Parameters.P: the value is below"),
    ],
)
def test_a_given_value_must_meet_its_constraints(declared, given, message):
    source = t.template({"Parameters": {"P": {"Type": "String"} | declared}})
    assert message in t.error(source, P=given)


def test_a_value_for_no_parameter_is_refused():
    assert "no parameter 'env' to give a value to. Did you mean 'Env'?" in t.error(
        image_from("a"), env="x"
    )


def test_parameters_can_come_from_a_file_as_the_aws_cli_takes():
    listed = [{"ParameterKey": key, "ParameterValue": "file"} for key in ("Unset", "Other")]
    files = [
        ManifestFile("p.json", json.dumps(listed).encode()),
        ManifestFile("dir/web app.yaml", image_from("!Sub ${Unset}-${Other}").encode()),
    ]
    launch, stack = read_manifests(
        files, namespace=None, settings=SettingsSpec(), parameters={"Other": "flag"}
    ).documents
    assert (launch.spec.image_id, stack.name) == ("file-flag", "web-app")


def test_a_no_echo_value_is_only_ever_in_a_secret():
    source = image_from("a") + (
        "\n      UserData: !Base64 {'Fn::Sub': 'login ${Password}'}"
        "\n      InstanceType: !Ref Password"
        "\nOutputs: {Out: {Value: !Sub 'x${Password}', Export: {Name: out}}}"
    )
    manifests = t.read(source)
    secret, launch, stack = manifests.documents
    assert manifests.secrets == {0: {"user-data": b"login hunter2"}}
    assert (launch.spec.user_data, launch.spec.user_data_secret_name) == (b"", secret.name)
    assert stack.spec.parameters["Password"] == stack.spec.outputs["Out"].value == "****"
    assert stack.spec.exports == {}
    shown = [codec.encode(manifests.documents), *map(to_manifest, manifests.documents)]
    assert "hunter2" not in repr([shown, manifests.warnings])


def test_a_faulty_output_is_only_a_warning():
    source = t.template({"Outputs": {"Out": {"Value": ref("Nothing")}}})
    assert "there is no parameter or resource 'Nothing'" in t.warnings(source)


def test_a_loop_writes_a_resource_for_each_item():
    body = {"Alarm&{Queue}": t.alarm(MetricName={"Fn::Sub": "${Queue}"}, Namespace=ref("Queue"))}
    specs = t.specs(t.template(**{"Fn::ForEach::Queues": ["Queue", ["a-1", "b"], body]}))
    assert (specs["Alarma1"].metric_name, specs["Alarmb"].namespace) == ("a-1", "b")


def test_text_that_doubles_without_end_is_refused():
    value = "x"
    for _ in range(30):
        value = {"Fn::Sub": ["${a}${a}" + "x" * 1000, {"a": value}]}
    assert "is over the limit" in t.error(t.template(Launch=t.launch(UserData=value)))


def test_a_chain_of_references_that_is_too_long_is_refused():
    chain = {f"C{n}": {"Fn::Not": [{"Condition": f"C{n + 1}"}]} for n in range(2000)}
    source = t.template({"Conditions": chain}, Group=t.group() | {"Condition": "C0"})
    assert "nested too deeply" in t.error(source)
