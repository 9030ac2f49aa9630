import pytest

from tests.support.tidelog import is_alive, kept_up
from tests.support.waiting import wait_for

SLEEPERS = """
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: sleepers}
spec:
  replicas: 2
  selector: {matchLabels: {app: sleeper}}
  template:
    metadata: {labels: {app: sleeper}}
    spec:
      containers: [{name: sleeper, command: [sleep, "600"]}]
"""


@pytest.fixture(scope="module")
def lasting_tidelog(nats_program, tmp_path_factory):
    """One for all of a module's tests that leave it in working order."""
    with kept_up(tmp_path_factory.mktemp("home")) as tidelog:
        yield tidelog


@pytest.fixture
def start_pods():
    """Apply two pods, or find them there already, and return their pids once they run."""

    def start(tidelog):
        tidelog.apply(SLEEPERS)

        def pids():
            pods = [pod["status"] for pod in tidelog.json("get", "pods")["items"]]
            found = {pod.get("pid") for pod in pods if pod["ready"]}
            return len(pods) == len(found) == 2 and all(map(is_alive, found)) and found

        return wait_for(pids)

    return start
