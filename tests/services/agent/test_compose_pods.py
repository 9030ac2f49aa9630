"""What a pod needs in order to run as a Compose service does."""

import asyncio

import pytest

from tests.services.agent.bench import pod_spec, quick, shell
from tests.support.docker import docker, made_by, require_image
from tidelog.shared.model.compute.pod_template import (
    RESTART,
    USER,
    PodMetadata,
    PodTemplate,
    TemplateSpec,
)
from tidelog.shared.model.compute.probes import IMAGE_HEALTHCHECK

IMAGE = "tidelog-test-healthcheck:1"
DOCKERFILE = """
FROM {base}
RUN mkdir -p /etc && echo shop:x:70:71::/:/bin/sh >/etc/passwd && echo staff:x:72: >/etc/group
HEALTHCHECK CMD test -e /tmp/healthy
"""


async def run(bench, container, annotations):
    spec = pod_spec(container, terminationGracePeriodSeconds=1)
    template = PodTemplate(spec, PodMetadata(annotations=annotations))
    return await bench.apply("Pod", "pod", TemplateSpec(template))


def has_exited(pod):
    status = pod.status.containers.get("app")
    return status and status.last_exit and not status.running


async def test_a_container_that_has_done_its_work_is_ready_and_is_not_run_again(bench, tmp_path):
    script = f"test -e {tmp_path}/tried || {{ touch {tmp_path}/tried; exit 1; }}"
    pod = await run(bench, shell(script), {RESTART: "on-failure"})
    done = await bench.until(pod, lambda now: now.ready and now.restarts == 1 and has_exited(now))
    await bench.stop_agent()
    await bench.start_agent()
    await asyncio.sleep(0.3)
    assert bench.find("Pod", "pod").status == done.status
    await bench.delete(pod)
    await bench.gone(pod)


async def test_with_restart_no_a_failure_is_reported_and_not_repeated(bench):
    pod = await run(bench, shell("exit 3"), {RESTART: "no"})
    failed = await bench.until(pod, lambda now: now.status.unready == "app exited with status 3")
    assert (failed.ready, failed.restarts, failed.active) == (False, 0, True)


@pytest.mark.docker
@pytest.mark.long
async def test_the_image_gives_a_user_and_a_health_check_and_a_reboot_completes_nothing(bench):
    docker("build", "--tag", IMAGE, "-", data=DOCKERFILE.format(base=require_image()).encode())
    probe = quick(exec={"command": IMAGE_HEALTHCHECK})
    container = shell("trap 'exit 0' TERM; sleep 600 & wait", image=IMAGE, readinessProbe=probe)
    pod = await run(bench, container, {USER: "shop:staff", RESTART: "on-failure"})
    await bench.until(pod, lambda now: "exited with status 1" in now.status.unready)
    assert await bench.output(pod, "touch /tmp/healthy; id -u; id -g") == "70\n72"
    await bench.ready(pod)

    await bench.stop_agent()
    docker("stop", *made_by(bench.config.directory))
    await bench.start_agent()
    await bench.until(pod, lambda now: now.restarts == 1 and not has_exited(now))
