"""The example template, on real processes behind the real router."""

from urllib.request import urlopen

import pytest

from tests.support.paths import ROOT
from tests.support.waiting import wait_for

EXAMPLES = ROOT / "examples"


@pytest.mark.long
def test_a_stack_serves_its_secret_user_data_which_the_log_never_sees(
    stopped_tidelog, haproxy_program, tmp_path
):
    tidelog, template = stopped_tidelog, tmp_path / "shop.yaml"
    text = (EXAMPLES / "cloudformation.yaml").read_text()
    template.write_text(text.replace("{Type: String}", "{Type: String, NoEcho: true}"))
    tidelog.up("--one-process")
    files = ("-f", template, "-f", EXAMPLES / "machine-image.yaml")
    said = tidelog.run("apply", *files, "-p", "Greeting=hunter2").stdout

    def served():
        url = tidelog.json("get", "stack", "shop")["status"]["outputs"]["URL"]
        try:
            with urlopen(url, timeout=5) as response:
                return response.read()
        except (OSError, ValueError):
            return None

    assert wait_for(served) == b"hunter2 from shop"
    said += (
        tidelog.run("describe", "stack", "shop").stdout + tidelog.run("log", "-o", "json").stdout
    )
    assert "hunter2" not in said
    assert "aHVudGVyMi" not in said, "nor in base64"
    tidelog.run("delete", "stack", "shop")
    wait_for(lambda: tidelog.json("get", "pods,asg,lc,svc,alarms,secrets")["items"] == [])
