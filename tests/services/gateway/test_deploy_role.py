"""What a `deploy` token is refused: whatever reaches the host, or another namespace."""

import json
import re
from typing import get_args

import pytest
from msgspec import Struct, structs

from tests.support import compose_projects, heat, tokens
from tests.support.manifests import (
    alarm,
    group,
    launch_configuration,
    pod,
    process_pod,
    read,
    resource,
    workload,
)
from tests.support.paths import ROOT
from tests.support.waiting import eventually
from tidelog.services.gateway.access import fields
from tidelog.services.gateway.access.caller import Caller
from tidelog.services.gateway.access.commands import refusals
from tidelog.shared.model.base import Spec
from tidelog.shared.model.compute.launch_template import LaunchTemplateRef
from tidelog.shared.model.compute.pod_template import DOCKER_NETWORK, TemplateSpec
from tidelog.shared.model.config.token import Token, TokenSpec
from tidelog.shared.model.document import AnySpec, Document
from tidelog.shared.model.log.inputs import Apply, Command, StartRefresh

HOST_PATH = {"volumes": [{"name": "root", "hostPath": {"path": "/srv"}}]}
PROCESS = {"container": {"image": None, "command": ["serve"]}}
NETWORK = {"annotations": {DOCKER_NETWORK: "bank_default"}}
BACKEND = {"service": {"name": "web", "port": {"number": 80}}}
PATHS = {"paths": [{"path": "/", "pathType": "Prefix", "backend": BACKEND}]}
URL = "http://metrics.example"
WEBHOOK = [{"webhook": {"secretName": "chat", "url": "$(secret.url)"}}]
OWN_SERIES = {"dimensions": {"namespace": "shop"}}


def secured(**context):
    return pod({"securityContext": context})


def claim(volume):
    return resource("PersistentVolumeClaim", spec={"volumeName": volume})


def service(name="web", **port):
    return resource("Service", name, spec={"type": "NodePort", "ports": [{"port": 6379, **port}]})


def redis(address, **spec):
    return resource("MetricSource", spec={"redis": {"address": address, "list": "jobs"}, **spec})


def job_spec(of):
    return {"template": {"spec": of["spec"] | {"restartPolicy": "Never"}}}


def analysis(provider, kind="AnalysisTemplate"):
    metrics = [{"name": "m", "provider": provider}]
    return resource(kind, spec={"args": [{"name": "x"}], "metrics": metrics})


def rollout(**canary):
    return workload("Rollout", strategy={"canary": canary})


def analysed(**reference):
    request = {"templates": [{"templateName": "web", **reference}]}
    return rollout(steps=[{"analysis": request | {"args": [{"name": "x", "value": ""}]}}])


def hpa(**labels):
    metric = {"name": "cpu", "selector": {"matchLabels": labels}}
    external = {"metric": metric, "target": {"type": "Value", "value": 1}}
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "maxReplicas": 2}
    metrics = [{"type": "External", "external": external}]
    return resource("HorizontalPodAutoscaler", spec=spec | {"metrics": metrics})


def documents(*manifests):
    found = read({"apiVersion": "v1", "kind": "List", "items": manifests}, namespace="shop")
    assert found.errors == []
    return found.documents


@pytest.fixture
def refused(scene):
    """Why a deploy token of the namespace shop may not apply these documents, or send a command."""
    scene.apply(Document("Token", "", "ci", TokenSpec("deploy", "", "", "shop")))
    scene.apply(*documents(resource("Namespace", "bank"), resource("Namespace", "shop-old")))
    caller = Caller.holding(scene.world.all(Token)[0])

    def check(given):
        command = given if isinstance(given, Command) else Apply(tuple(given), id="", who="")
        found = refusals(scene.world, caller, command, frozenset({7420}))
        return "\n".join(f"{each.field}: {each.message}" for each in found)

    return check


PRIVILEGED = [
    (process_pod(), "spec.containers[0].image: the token ci may not ask for a process"),
    (workload("Deployment", PROCESS), "spec.template.spec.containers[0].image"),
    (workload("StatefulSet", HOST_PATH), "hostPath"),
    (launch_configuration(**HOST_PATH), "hostPath"),
    (
        resource(
            "LaunchTemplate", spec={"launchTemplateData": launch_configuration(**HOST_PATH)["spec"]}
        ),
        "hostPath",
    ),
    (resource("MachineImage", spec={"template": {"spec": process_pod()["spec"]}}), "a process"),
    (resource("Job", spec=job_spec(process_pod())), "a process"),
    (
        resource(
            "CronJob",
            spec={"schedule": "@daily", "jobTemplate": {"spec": job_spec(pod(**HOST_PATH))}},
        ),
        "hostPath",
    ),
    (secured(privileged=True), "a privileged container"),
    (
        pod(initContainers=[secured(privileged=True)["spec"]["containers"][0] | {"name": "i"}]),
        "init",
    ),
    (secured(capabilities={"add": ["SYS_ADMIN"]}), "the capability SYS_ADMIN"),
    (secured(seccompProfile={"type": "Unconfined"}), "no seccomp"),
    (pod(securityContext={"seccompProfile": {"type": "Unconfined"}}), "no seccomp"),
    (pod() | {"metadata": {"name": "web", **NETWORK}}, "another Docker network"),
    (rollout(canaryMetadata=NETWORK), "another Docker network"),
    (
        pod() | {"metadata": {"name": "web", "annotations": {"tidelog.io/later": ""}}},
        "only an admin",
    ),
    (pod({"readinessProbe": {"httpGet": {"port": 80, "host": "db.example"}}}), "from the host"),
    (pod({"livenessProbe": {"tcpSocket": {"port": 80, "host": "db.example"}}}), "from the host"),
    (
        pod({"lifecycle": {"preStop": {"httpGet": {"port": 80, "host": "db.example"}}}}),
        "from the host",
    ),
    *((claim(name), "Docker volume") for name in ("bank_data", "data", "shopping_data")),
    (claim("shop_old_data"), "Docker volume"),
    (service(nodePort=7420), "Tidelog's own"),
    (resource("Ingress", spec={"defaultBackend": BACKEND}), "every host"),
    (resource("Ingress", spec={"rules": [{"http": PATHS}]}), "every host"),
    (alarm(alarmActions=WEBHOOK), "from the host"),
    (resource("Notification", spec=WEBHOOK[0]), "from the host"),
    (
        alarm(namespace="tidelog", metricName="cpu", dimensions={"namespace": "bank"}),
        "namespace bank",
    ),
    (alarm(namespace="bank"), "namespace bank"),
    (hpa(namespace="bank"), "namespace bank"),
    (
        resource("MetricSource", spec={"prometheus": {"address": URL, "query": "up"}}),
        "from the host",
    ),
    (
        resource("MetricSource", spec={"jetStream": {"stream": "A", "consumer": "b"}}),
        "from the host",
    ),
    (redis("redis.bank:6379", **OWN_SERIES), "not SERVICE:PORT"),
    (redis("redis:6379", dimensions={"namespace": "bank"}), "without the dimension"),
    (analysis({"web": {"url": URL}}), "from the host"),
    (analysis({"job": {"spec": job_spec(process_pod())}}), "a process"),
    (analysis({"tidelog": {}}, "ClusterAnalysisTemplate"), "belongs to no namespace"),
    (resource("Settings", "tidelog", spec={}), "belongs to no namespace"),
    (resource("Namespace", "bank"), "belongs to no namespace"),
]


def test_what_reaches_the_host_or_another_namespace_is_refused(refused):
    for manifest, words in PRIVILEGED:
        assert words in refused(documents(manifest)), manifest
    named_as_the_host = documents(service("localhost"), redis("localhost:6379", **OWN_SERIES))
    assert "not SERVICE:PORT" in refused(named_as_the_host)


def test_what_stays_in_the_namespace_is_allowed(refused):
    hardened = {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]}
    assert not refused(
        documents(
            resource("Namespace", "shop"),
            secured(capabilities=hardened, seccompProfile={"type": "RuntimeDefault"}),
            claim("shop_db_data"),
            service("redis", nodePort=8080),
            redis("redis:6379", **OWN_SERIES),
            alarm(namespace="MyApp/Queue"),
            hpa(namespace="shop"),
            analysis({"job": {"spec": job_spec(pod())}}),
            analysed(),
        )
    )


APP = """
name: my_shop
services:
  web:
    image: web:1
    ports: ["8080:80"]
    environment: {PASSWORD: "${PASSWORD}"}
    healthcheck: {test: [CMD, "true"]}
    depends_on: {migrate: {condition: service_completed_successfully}}
    x-tidelog: {hosts: [shop.example], canary: 25%, autoscale: {max: 3, cpu: 60%}}
  worker:
    image: web:1
    x-tidelog: {autoscale: {max: 3, redis: {address: "redis:6379", list: jobs}, perPod: 20}}
  migrate: {image: "web:1"}
  nightly: {image: "web:1", x-tidelog: {schedule: "0 3 * * *"}}
  redis: {image: redis, expose: [6379], volumes: ["queue_data:/data"]}
volumes: {queue_data: {}}
"""


async def test_an_ordinary_compose_app_is_allowed_again_and_again(api):
    token = await tokens.create(api, "deploy", namespace="my-shop")
    for password in ("one", "two"):
        app = compose_projects.read(APP, files={".env": f"PASSWORD={password}"})
        manifests = compose_projects.manifests(app).values()
        secret = resource("Secret", "web-env", stringData={"PASSWORD": password})
        listed = [secret if each["kind"] == "Secret" else each for each in manifests]
        await api.apply(*listed, token=token, namespace="my-shop", stack="my-shop")
    [volume] = await api.items("pvc", token=token, namespace="my-shop")
    assert volume["spec"]["volumeName"] == "my_shop_queue_data"


def test_a_kind_field_or_command_added_later_is_refused(refused):
    class Note(Spec):
        pass

    class Reboot(Command):
        pass

    grown = type(TemplateSpec)(
        "TemplateSpec", (TemplateSpec,), {"__annotations__": {"host_pid": bool}, "host_pid": False}
    )
    [plain] = documents(pod())
    assert not refused([structs.replace(plain, spec=grown(plain.spec.template))])
    assert "hostPid" in refused([structs.replace(plain, spec=grown(plain.spec.template, True))])
    assert "only an admin" in refused([structs.replace(plain, spec=Note())])
    assert "can only deploy" in refused(Reboot(id="", who=""))


def reachable(kind, seen):
    """Each `Struct.field` that a spec can have, through the fields that are allowed."""
    if not (isinstance(kind, type) and issubclass(kind, Struct)):
        for each in get_args(kind):
            yield from reachable(each, seen)
    elif kind not in seen and kind.__name__ not in fields.REFUSED:
        seen.add(kind)
        for field in structs.fields(kind):
            yield (name := f"{kind.__name__}.{field.name}")
            if name not in fields.REFUSED:
                yield from reachable(field.type, seen)


def test_every_field_and_annotation_is_allowed_or_refused_on_purpose():
    advice = "A deploy token is refused these. List each in services/gateway/access/fields.py."
    allowed = {f"{struct}.{name}" for struct, names in fields.ALLOWED.items() for name in names}
    assert set(reachable(AnySpec, set())) - fields.REFUSED.keys() == allowed, advice
    sources = (file for top in ("services", "shared") for file in (ROOT / top).rglob("*.py"))
    keys = {key for f in sources for key in re.findall(r'"(tidelog\.io/[-\w]+)"', f.read_text())}
    assert keys - fields.ALLOWED_ANNOTATIONS == {DOCKER_NETWORK}, advice


def test_a_refresh_may_not_move_a_group_to_a_privileged_launch_template(scene, refused):
    def launch_template(name, **spec):
        data = launch_configuration(**spec)["spec"]
        return resource("LaunchTemplate", name, spec={"launchTemplateData": data})

    own, admins = launch_template("own"), launch_template("admins", **HOST_PATH)
    scene.apply(*documents(own, admins, launch_configuration(), group()))

    def errors(name):
        ref, to = scene.get("asg/web").ref, LaunchTemplateRef(name)
        return refused(StartRefresh(ref, None, to, id="", who=""))

    assert "through LaunchTemplate/admins" in errors("admins")
    assert not errors("own")


def test_a_spec_may_not_borrow_an_admins_privileges(scene, refused):
    image = resource("MachineImage", "default", spec={"template": {"spec": process_pod()["spec"]}})
    mount = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "web"}}]}
    privileged = {"container": {"securityContext": {"privileged": True}}}
    scene.apply(
        *documents(
            image,
            launch_configuration(**HOST_PATH),
            claim("shop_web"),
            workload("Deployment", mount | privileged, replicas=0),
            analysis({"web": {"url": "http://{{args.x}}/"}}),
            analysis(
                {"prometheus": {"address": URL, "query": "{{args.x}}"}}, "ClusterAnalysisTemplate"
            ),
        )
    )
    reference = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    for manifest, words in [
        (resource("LaunchConfiguration", "new", spec={"imageId": "a"}), "MachineImage/default"),
        (group(), "through LaunchConfiguration/web"),
        (
            resource("Rollout", spec={"workloadRef": reference, "strategy": {"canary": {}}}),
            "through",
        ),
        (hpa(a="b"), "through Deployment/web"),
        (analysed(), "through AnalysisTemplate/web"),
        (pod(**mount), "which the privileged Deployment/web also mounts"),
        (workload("Deployment"), "Deployment/web has a privileged container"),
    ]:
        assert words in refused(documents(manifest)), manifest
    assert not refused(documents(analysed(clusterScope=True)))


async def test_an_admins_privileged_workload_and_its_configuration_stay_as_they_are(api):
    token, web = await tokens.create(api, "deploy"), {"resource": "deploy/web"}
    reads = [{"configMapRef": {"name": "web"}}, {"secretRef": {"name": "later", "optional": True}}]
    config = resource("ConfigMap", data={"PATH": "/bin"})
    await api.apply(
        config, workload("Deployment", {"container": {"envFrom": reads}} | HOST_PATH), stack="s"
    )
    [running] = await eventually(lambda: api.items("pods"))
    for route, options in [
        ("set-image", web | {"data": '{"images": {"app": "mine"}}'}),
        ("rollout", web | {"action": "restart"}),
        ("scale", web | {"replicas": 2}),
        ("delete", web),
        ("delete", {"resource": "stack/s"}),
        ("delete", {"resource": "cm/web"}),
        ("delete", {"resource": f"pod/{running['metadata']['name']}"}),
    ]:
        assert "has a hostPath" in (await api.post(route, 403, token=token, **options))["detail"]
    await api.apply(config | {"data": {"PATH": "/mine"}}, token=token, status=403)
    await api.apply(resource("Secret", "later", stringData={"A": "b"}), token=token, status=403)
    await api.apply(resource("ConfigMap", "other", data={}), stack="s", token=token, status=403)
    await api.apply(config, resource("ConfigMap", "other", data={}), token=token)


async def test_undo_does_not_go_back_to_an_admins_privileged_revision(api):
    token, undo = await tokens.create(api, "deploy"), {"resource": "deploy/web", "action": "undo"}

    async def release(pod_spec, **credentials):
        await api.apply(workload("Deployment", pod_spec), **credentials)

        async def is_done():
            assert (await api.get("rollout", resource="deploy/web"))["phase"] == "Healthy"
            return len(await api.items("pods")) == 1

        await eventually(is_done)

    await release(HOST_PATH)
    await release({})
    await release({"container": {"image": "nginx:2"}}, token=token)
    for number in ({}, {"toRevision": 1}):
        answer = await api.post("rollout", 403, token=token, **undo | number)
        assert "revision 1 has a hostPath" in answer["detail"]
    await api.post("rollout", token=token, toRevision=2, **undo)


async def test_files_may_keep_a_webhook_that_an_admin_has_applied(api):
    token, hooked = await tokens.create(api, "deploy"), alarm(alarmActions=WEBHOOK)
    chat = resource("Secret", "chat", stringData={"url": "https://chat.example"})
    notification = resource("Notification", spec=WEBHOOK[0])

    async def deploy(version, **credentials):
        files = (hooked, notification, chat, resource("ConfigMap", data={"version": version}))
        await api.post(
            "deploy", stack="s", data="\n---\n".join(map(json.dumps, files)), **credentials
        )

        async def has_succeeded():
            return (await api.get("releases"))["items"][-1]["phase"] == "Succeeded"

        await eventually(has_succeeded)

    await deploy("1")
    await deploy("2", token=token)
    await api.apply(hooked, chat, workload("Deployment"), token=token)
    await api.post("execute", 403, token=token, resource="notification/web")
    await api.apply(chat | {"stringData": {"url": "https://else.example"}}, token=token, status=403)


async def test_a_refusal_says_where_and_applies_nothing(api):
    token = await tokens.create(api, "deploy", "ci")
    files = (resource("ConfigMap", data={}), workload("Deployment", HOST_PATH))
    assert (await api.apply(*files, token=token, status=403))["detail"] == (
        "body:3: spec.template.spec.volumes[0].hostPath: "
        "the token ci may not ask for a hostPath. Remove it, or ask an admin"
    )
    assert await api.items("cm") == []


async def test_no_other_way_in_gets_round_the_checks(api):
    token = await tokens.create(api, "deploy")
    await api.apply(pod(), token=token)
    annotate = {"resource": "pod/web", "data": f'{{"annotations": {{"{DOCKER_NETWORK}": "x"}}}}'}
    await api.post("label", 403, token=token, **annotate)
    await api.post("delete", 403, token=token, resource="ns/default")
    elsewhere = resource("ConfigMap", data={}) | {"metadata": {"name": "c", "namespace": "bank"}}
    await api.apply(elsewhere, token=token, status=403)
    template = {"template": {"spec": process_pod()["spec"]}}
    await api.apply(resource("MachineImage", "default", spec=template))
    assert (
        "a process"
        in (await api.apply(heat.scaled({}), stack="s", token=token, status=403))["detail"]
    )


async def test_deploy_releases_and_rolls_back_but_not_to_an_admins_privileged_release(api):
    token = await tokens.create(api, "deploy")

    def nightly(image, **pod_spec):
        # An image that is named by its digest needs no host to pin it.
        job = job_spec(pod({"image": f"{image}@sha256:{'0' * 64}"}, **pod_spec))
        spec = {"schedule": "@yearly", "jobTemplate": {"spec": job}}
        return json.dumps(resource("CronJob", spec=spec))

    async def release(route, **options):
        number = (await api.post(route, stack="shop", **options))["release"]

        async def succeeded():
            [found] = (await api.get("releases", token=token, number=number))["items"]
            return found["phase"] == "Succeeded" and found

        return await eventually(succeeded)

    await api.post("deploy", 403, token=token, stack="shop", data=nightly("a", **HOST_PATH))
    await release("deploy", data=nightly("a", **HOST_PATH))
    # With the CronJob gone, a release that failed would still bring it back.
    await api.post("delete", resource="cronjob/web")
    answer = await api.post("deploy", 403, token=token, stack="shop", data=nightly("b"))
    assert "may restore release 1" in answer["detail"]
    await release("deploy", data=nightly("b"))
    answer = await api.post("rollback", 403, token=token, stack="shop")
    assert "may not go back to release 1" in answer["detail"]
    await release("deploy", token=token, data=nightly("c"))
    back = await release("rollback", token=token)
    assert (back["rollbackTo"], back["who"].partition(",")[0]) == (2, "token deploy")
