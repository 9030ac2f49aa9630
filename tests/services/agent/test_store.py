import json

from tests.services.agent.bench import pod_spec
from tidelog.services.agent.restart_policy import ContainerState
from tidelog.services.agent.store import PodStore
from tidelog.shared.model.base import Ref
from tidelog.shared.model.compute.pod_template import PodTemplate
from tidelog.shared.model.log import codec


def test_a_pods_record_keeps_the_field_names_that_earlier_versions_wrote(tmp_path):
    stored = {
        "ref": json.loads(codec.encode(Ref("Pod", "default", "web", "1"))),
        "template": json.loads(codec.encode(PodTemplate(spec=pod_spec({})))),
        "lives": {"app": {"run": 3, "over": True, "crashes": 2}},
    }
    path = tmp_path / "pods/1/record.json"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(stored))

    pod_dir = PodStore(tmp_path).pod_dirs["1"]
    assert pod_dir.record.states == {"app": ContainerState(attempt=3, exited=True, crashes=2)}
    pod_dir.save()
    assert json.loads(path.read_text()) == stored
