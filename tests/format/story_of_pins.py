"""The chapter of the story in which a workload is pinned."""

from msgspec.structs import replace

from tests.support import manifests
from tests.support.documents import document
from tidelog.shared.model.compute.pins import Pins
from tidelog.shared.model.config.resources import ConfigMapSpec, SecretSpec
from tidelog.shared.model.log.inputs import SetImage
from tidelog.shared.rules.pinning import pinned, with_pins


def pins(scene):
    def config(mode):
        return document("ConfigMap", "pinned", ConfigMapSpec({"MODE": mode}, {"logo": b"\xff"}))

    reads = [{"configMapRef": {"name": "pinned"}}, {"secretRef": {"name": "pinned"}}]
    steps = [{"analysis": {"tidelog": {"lowTraffic": {"after": "1m"}}}}]
    manifest = manifests.workload(
        "Rollout", {"container": {"envFrom": reads}}, strategy={"canary": {"steps": steps}}
    )
    manifest["spec"]["selector"]["matchLabels"] = {"app": "pinned"}
    manifest["spec"]["template"]["metadata"]["labels"] = {"app": "pinned"}
    web = pinned(manifests.document(manifest))
    spec = with_pins(web.spec, Pins(images={"nginx": "sha256:aa"}))
    secret = document("Secret", "pinned", SecretSpec(("WORD",), "reference"))
    scene.apply(config("a"), secret, replace(web, name="pinned", spec=spec))
    scene.apply(config("b"))
    scene.do(SetImage, scene.get("ro/pinned").ref, {"*": "nginx:2"}, {"nginx:2": "nginx@sha256:bb"})
    scene.delete("ro/pinned", "configmap/pinned", "secret/pinned")
