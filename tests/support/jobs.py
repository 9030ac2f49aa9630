"""Jobs and CronJobs, as manifests and as the documents that those are read into."""

from tests.support import manifests
from tidelog.services.replay.virtual.fake_host import PodBehavior

SUCCEEDS, FAILS, RUNS = PodBehavior(completes=True), PodBehavior(crashes=True), PodBehavior()
WRITES = {
    "containers": [
        {"name": "app", "command": ["work"], "volumeMounts": [{"name": "d", "mountPath": "data"}]}
    ],
    "volumes": [{"name": "d", "hostPath": {"path": "/srv/data"}}],
}


def job_spec(pod=None, **fields):
    usual = {"restartPolicy": "Never", "containers": [{"name": "app", "command": ["work"]}]}
    return {"template": {"spec": usual | (pod or {})}, **fields}


def _manifest(kind, name, spec):
    return {"apiVersion": "batch/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def job_manifest(name="work", **fields):
    return _manifest("Job", name, job_spec(**fields))


def cron_job_manifest(schedule="* * * * *", name="tick", job=None, **fields):
    spec = {"schedule": schedule, "jobTemplate": {"spec": job_spec(**job or {})}, **fields}
    return _manifest("CronJob", name, spec)


def job(*given, **fields):
    return manifests.document(job_manifest(*given, **fields))


def cron_job(*given, **fields):
    return manifests.document(cron_job_manifest(*given, **fields))
