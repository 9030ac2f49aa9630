"""Analysis templates, written as users write them."""

from tests.support.manifests import document, resource


def metric(name="check", provider=None, **fields):
    return {"name": name, "provider": provider or {"tidelog": {}}, **fields}


def template(*metrics, name="checks", cluster=False, **spec):
    kind = "ClusterAnalysisTemplate" if cluster else "AnalysisTemplate"
    return document(resource(kind, name, spec={"metrics": metrics, **spec}))


def service(name="web"):
    ports = [{"name": "http", "port": 80}]
    return document(resource("Service", name, spec={"selector": {"app": "web"}, "ports": ports}))


def rollout(version, strategy):
    container = {"name": "app", "command": ["app", version], "ports": [{"containerPort": 80}]}
    pods = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}}
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": pods}
    metadata = {"name": "web", "labels": {"team": "shop"}}
    return document(resource("Rollout", spec=spec | {"strategy": strategy}, metadata=metadata))


def release(scene, *documents, strategy=None, wait=1, **analysis):
    """Roll from v1 to v2, through one analysis step unless told otherwise."""
    if any("Template" in each.kind for each in documents):
        analysis.setdefault("templates", [{"templateName": "checks"}])
    strategy = strategy or {"canary": {"steps": [{"setWeight": 50}, {"analysis": analysis}]}}
    scene.apply(*documents, rollout("v1", strategy))
    scene.apply(rollout("v2", strategy), wait=wait)


def the_run(scene):
    [run] = scene.all("AnalysisRun")
    return run
