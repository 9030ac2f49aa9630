"""Analysis templates, written as users write them."""

from tests.support.manifests import document, resource


def metric(name="check", provider=None, **fields):
    return {"name": name, "provider": provider or {"tidelog": {}}, **fields}


def template(*metrics, name="checks", cluster=False, **spec):
    kind = "ClusterAnalysisTemplate" if cluster else "AnalysisTemplate"
    return document(resource(kind, name, spec={"metrics": metrics, **spec}))
