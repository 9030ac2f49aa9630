"""Tidelog beside a real Kubernetes control plane, up to a pod being recorded.

The peer is etcd, kube-apiserver and kube-controller-manager on loopback, with the controller's rate
limits raised. It has no kubelet, so on both sides the pods wait for a host. Both sync each write.
They run alternately, each from an empty folder, and serve HTTPS with the same kind of certificate.
A time runs from the client's request to its watch seeing the pods. Kubernetes' watch carries whole
Pods, and Tidelog's carries PodCreated events. Memory is the PSS of every process, once idle.
"""

import tempfile
import time
from functools import partial
from statistics import median

from benchmarks.common import Figure
from benchmarks.planes import KubernetesPlane, TidelogPlane, kubernetes_programs

ROUNDS = 3
SCALES = 50
MANY = 1000
REST_SECONDS = 5


def one_round(make):
    with tempfile.TemporaryDirectory(prefix="tidelog-bench-") as directory:
        plane, start = make(directory), time.perf_counter()
        with plane:
            plane.seconds_to_record(1, partial(plane.scale, "first", 1))
            cold = time.perf_counter() - start
            time.sleep(REST_SECONDS)
            memory, scales = plane.memory_mib(), []
            for size in range(2, 2 + SCALES):
                scales.append(plane.seconds_to_record(1, partial(plane.scale, "first", size)))
                time.sleep(0.05)
            plane.create("many", 0)
            time.sleep(0.5)
            many = plane.seconds_to_record(MANY, partial(plane.scale, "many", MANY))
    return 1000 * median(scales), many, cold, memory


def measure():
    makers = (
        partial(KubernetesPlane, programs=kubernetes_programs()),
        TidelogPlane,
        lambda directory: TidelogPlane(directory, "--one-process"),
    )
    rounds = [[one_round(make) for make in makers] for _ in range(ROUNDS)]
    peer, ours, single = (
        [median(figures) for figures in zip(*runs, strict=True)]
        for runs in zip(*rounds, strict=True)
    )
    works = (
        ("Scale request to pod recorded, p50", "ms", 0.9),
        (f"0 to {MANY:,} pods recorded", "s", 0.1),
        ("Cold start to first pod", "s", 0.5),
        ("Idle memory", "MiB", 0.5),
    )
    for (what, unit, target), theirs, own in zip(works, peer, ours, strict=True):
        yield Figure(f"{what}: Kubernetes", theirs, unit)
        yield Figure(f"{what}: Tidelog", own, unit)
        yield Figure(f"{what}: ratio", own / theirs, "x", at_most=target)
    yield Figure("Idle memory: Tidelog, --one-process", single[-1], "MiB")
    yield Figure("Idle memory: ratio, --one-process", single[-1] / peer[-1], "x", at_most=0.3)
