"""One-line builders for claims, and for the workloads that write to them."""

from msgspec.structs import replace

from tests.support.documents import WEB, document, template
from tidelog.shared.model.common.selector import Selector
from tidelog.shared.model.compute.volumes import ClaimVolume, Volume
from tidelog.shared.model.storage.claim import ClaimSpec
from tidelog.shared.model.workloads.group import Resize
from tidelog.shared.model.workloads.stateful_set import ClaimTemplate, StatefulSetSpec


def claim(name="data", **spec):
    return document("PersistentVolumeClaim", name, ClaimSpec(**spec))


def writer(version="v1", claim_name="data", **options):
    """A template that mounts the volume `data`. With no claim's name, it leaves the volume out."""
    made = template(version, host_path=True, **options)
    volumes = (Volume("data", persistent_volume_claim=ClaimVolume(claim_name)),) * bool(claim_name)
    return replace(made, spec=replace(made.spec, volumes=volumes))


def stateful_set(replicas=3, version="v1", name="db", runs=None, **spec):
    """It has a claim template, unless `runs` is given."""
    usual = {"service_name": name, "claim_templates": () if runs else (ClaimTemplate("data"),)}
    made = StatefulSetSpec(
        template=runs or writer(version, claim_name=""),
        selector=Selector(WEB),
        size=Resize(replicas),
        **usual | spec,
    )
    return document("StatefulSet", name, made)


def running_on(host):
    """The uids of the pods that are really running on a fake host."""
    return [
        uid
        for uid, seen in host.pods.items()
        if not seen.stopped and any(each.running for each in seen.containers.values())
    ]


def most_at_once(scene, seconds):
    """Run for a while, and count the most pods that were running together."""
    most = 0
    for _ in range(seconds * 20):
        most = max(most, sum(len(running_on(host)) for host in scene.hosts.values()))
        scene.run_for(0.05)
    return most
