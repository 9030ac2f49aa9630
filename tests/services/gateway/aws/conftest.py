import json
import secrets
from functools import cached_property
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.support.aws import CLOUDWATCH_PROTOCOLS, client
from tests.support.tidelog import kept_up
from tests.support.waiting import wait_for

IMAGE = """
apiVersion: tidelog/v1
kind: MachineImage
metadata: {name: default}
spec: {template: {spec: {containers: [{name: main, command: [sleep, "600"]}]}}}
"""


@pytest.fixture(scope="package")
def one_tidelog(nats_program, tmp_path_factory):
    with kept_up(tmp_path_factory.mktemp("home")) as tidelog:
        tidelog.exports = tidelog.json("env", "--aws")
        yield tidelog


class Account:
    """A namespace of its own, through AWS's clients and through the HTTP API."""

    def __init__(self, exports):
        self.exports = exports
        self.url, self.token = exports["AWS_ENDPOINT_URL"], exports["AWS_SECRET_ACCESS_KEY"]
        self.namespace = f"n{secrets.token_hex(4)}"
        self.key_id = f"tidelog.{self.namespace}"

    def client(self, service, **options):
        return client(service, self.url, self.key_id, self.token, **options)

    @cached_property
    def scaling(self):
        return self.client("autoscaling")

    @cached_property
    def watch(self):
        return self.client("cloudwatch")

    def send(self, path, data, headers):
        """The status and the text."""
        request = Request(f"{self.url}{path}", data, headers)
        try:
            response = build_opener(ProxyHandler({})).open(request)
        except HTTPError as error:
            response = error
        with response:
            return response.status, response.read().decode(errors="replace")

    def sign(self, body, path="/", service="autoscaling", **headers):
        request = AWSRequest("POST", f"{self.url}{path}", headers, body)
        credentials = Credentials(self.key_id, self.token, "a session")
        SigV4Auth(credentials, service, "eu-west-1").add_auth(request)
        return dict(request.headers)

    def api(self, route, data=None, **query):
        # A sample names its own namespace.
        scope = {} if (route, bool(data)) == ("metrics", True) else {"namespace": self.namespace}
        path = f"/api/v1/{route}?{urlencode(scope | query)}"
        status, text = self.send(path, data, {"Authorization": f"Bearer {self.token}"})
        assert status == 200, text
        return json.loads(text)

    def apply(self, *manifests):
        self.api("apply", "\n---\n".join(manifests).encode())

    def get(self, *terms):
        return [item for term in terms for item in self.api("resources", resource=term)["items"]]

    def create_group(self, name="web", *, image=True, **given):
        if image:
            self.apply(IMAGE)
        self.scaling.create_launch_configuration(LaunchConfigurationName=name, ImageId="ami-1")
        self.scaling.create_auto_scaling_group(
            AutoScalingGroupName=name,
            LaunchConfigurationName=name,
            **{"MinSize": 0, "MaxSize": 10} | given,
        )

    def group(self, name="web"):
        answer = self.scaling.describe_auto_scaling_groups(AutoScalingGroupNames=[name])
        (group,) = answer["AutoScalingGroups"]
        return group

    def in_service(self, number):
        def ids():
            instances = self.group()["Instances"]
            assert [each["LifecycleState"] for each in instances] == ["InService"] * number
            return ({each["InstanceId"] for each in instances},)

        return wait_for(ids)[0]

    def put_policy(self, name="up", group="web", **given):
        simple = {"AdjustmentType": "ChangeInCapacity", "ScalingAdjustment": 1}
        return self.scaling.put_scaling_policy(
            AutoScalingGroupName=group, PolicyName=name, **given or simple
        )["PolicyARN"]


@pytest.fixture
def aws(one_tidelog):
    account = Account(one_tidelog.exports)
    yield account
    account.api(
        "delete", b"", resource=f"ns/{account.namespace}", force="true", ignoreNotFound="true"
    )


@pytest.fixture(params=CLOUDWATCH_PROTOCOLS)
def protocol(request):
    return request.param


@pytest.fixture
def watch(aws, protocol):
    return aws.client("cloudwatch", protocol=protocol)
