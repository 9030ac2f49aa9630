"""What the agent does beside running pods: measuring them, and ending a drain that is stuck."""

import asyncio

from tests.services.agent.bench import FOREVER, HOST, cancel, pod_spec, shell
from tests.support.documents import WEB, service
from tests.support.waiting import eventually
from tidelog.services.router.rules import RULES
from tidelog.shared.backend import subjects
from tidelog.shared.messages.pod_access import ReadUsage
from tidelog.shared.model.compute.pod_template import PodTemplate, TemplateSpec
from tidelog.shared.model.events.agent import DrainTimedOut
from tidelog.shared.model.log.host_reports import RouterReport
from tidelog.shared.model.workloads.group import DRAIN_TIMEOUT
from tidelog.shared.runtime.runtime import Runtime


async def test_the_usage_of_pods_the_host_and_its_disk_is_reported(bench):
    pod = await bench.ready(await bench.run(shell(FOREVER)))

    async def measured():
        usage = await bench.ask(ReadUsage())
        assert pod.uid in usage.pods
        return usage

    usage = await eventually(measured)
    assert 0 < usage.pods[pod.uid]["app"].memory_bytes < usage.capacity.memory_bytes
    assert bench.agent.health().details["disk"]["free"] > 0
    await eventually(lambda: bench.agent.health().details.get("pods") == 1)


async def test_a_pod_that_its_router_never_drains_is_stopped_after_the_timeout(bench):
    web = await bench.apply("Service", "web", service().spec)
    template = TemplateSpec(PodTemplate(pod_spec(shell(FOREVER))))
    pod = await bench.apply("Pod", "pod", template, labels=WEB, annotations={DRAIN_TIMEOUT: "1s"})
    await bench.ready(pod)
    router = Runtime(subjects.router(HOST), RULES, bench.backend)
    routing = asyncio.create_task(router.run())
    await eventually(lambda: router.is_leader)
    await router.submit(RouterReport(HOST, to_attach=((web.uid, pod.uid),)))
    await cancel(routing)

    await bench.delete(pod)
    await bench.gone(pod)
    assert [event.waited for event in await bench.events(pod, DrainTimedOut)] == [1]
