"""Secrets' values in a fault run, and what the registry's sweep must do with them."""

from msgspec.structs import replace

from tests.faults.invariants import require
from tests.support import documents as d
from tidelog.shared.config import REGISTRY
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import EnvFrom, NameRef
from tidelog.shared.model.config.release import Release
from tidelog.shared.model.config.resources import Secret, SecretSpec
from tidelog.shared.model.workloads.group import Group

VALUES_KEPT = "a Secret's values are kept while something can go back to them, and no longer"


def secret(harness, password):
    """As the gateway does, it stores the values before the command is sent."""
    reference = harness.run(harness.backend.vault.put({"PASSWORD": password.encode()}))
    return d.document("Secret", "login", SecretSpec(("PASSWORD",), reference))


def reading_both(workload):
    """It reads the ConfigMap `env` and the Secret."""
    template = workload.spec.template
    [container] = template.spec.containers
    sources = (EnvFrom(config_map_ref=NameRef("env")), EnvFrom(secret_ref=NameRef("login")))
    pod = replace(template.spec, containers=(replace(container, env_from=sources),))
    return replace(workload, spec=replace(workload.spec, template=replace(template, spec=pod)))


def check_sweep(harness):
    """Once everything has settled, the values grow old, and a new registry sweeps them."""
    vault, world = harness.backend.vault, harness.world
    if not (stored := set(vault._entries)):
        return
    needed = stored.intersection(_needed(world))
    named = repr([r.spec if isinstance(r, Secret) else r for r in world.resources.values()])
    vault._clock = lambda: harness.now + 10**6
    for instance in harness.instances_of(REGISTRY):
        harness.crash(instance)
    harness.run_for(0.001)
    harness.start(REGISTRY)
    harness.run_for(0.001)
    kept = stored.intersection(vault._entries)
    require(needed <= kept, VALUES_KEPT, f"{sorted(needed - kept)} are erased")
    unused = sorted(each for each in kept if repr(each) not in named)
    require(not unused, VALUES_KEPT, f"{unused} are not erased")


def _needed(world):
    documents = (each for release in world.all(Release) for each in release.spec.documents)
    for each in (*world.all(Secret), *documents):
        if each.kind == "Secret":
            yield each.spec.reference
    templates = [pod.template for pod in world.all(Pod)]
    templates += [group.spec.template for group in world.all(Group)]
    for template in templates:
        if template and template.pins:
            yield from (each.secret_reference for each in template.pins.config)
