"""The chapter of the story in which a stack is released."""

from tests.support.jobs import FAILS, RUNS
from tests.support.stack_releases import config, deploy, fates, hook, roll_back, workload


def releases(scene):
    def app(version):
        return [config(VERSION=version), hook(version), workload("worker", version, reads="env")]

    fates(scene, migrate_v3=FAILS)
    deploy(scene, app("v1"), wait=12)
    deploy(scene, app("v2"), wait=2)
    scene.jump(-60)
    scene.run_for(12)
    scene.jump(60)
    deploy(scene, app("v3"), wait=2)
    roll_back(scene, wait=2)
    scene.delete("stack/shop")
    scene.set_fate(lambda _: RUNS)
