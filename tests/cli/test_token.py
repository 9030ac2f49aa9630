import copy
import json
import subprocess

from tests.support.manifests import process_pod, resource


def test_a_token_is_created_used_named_by_why_and_revoked(cli):
    admin, ci, name = cli.tidelog, copy.copy(cli), f"ci-{cli.namespace}"
    token = cli.out("token", "create", name, "--role", "deploy", "--expires", "90d").strip()
    [row] = (line for line in admin.run("token", "list").stdout.splitlines() if name in line)
    assert row.split()[:4] == [name, "deploy", cli.namespace, "Active"]

    # With no TIDELOG_API_URL, it must not fall back to the home's token, or to the home's log.
    ci.tidelog = copy.copy(admin)
    ci.tidelog.environ = admin.environ | {"TIDELOG_TOKEN": token}
    assert "may not ask for a process" in ci.error(
        "apply", "-f", "-", input=json.dumps(process_pod())
    )
    ci.apply(resource("ConfigMap", "theirs", data={}))
    cli.apply(resource("ConfigMap", "ours", data={}))
    theirs = ci.run("why", "cm/theirs")
    assert (f"by token {name}, claiming to be " in theirs.stdout, theirs.stderr) == (True, "")
    assert "by the home's token, claiming to be " in ci.out("why", "cm/ours")

    assert "can only deploy and read" in ci.tidelog.run("status", check=False).stderr
    port = {"port": 80, "nodePort": int(admin.environ["TIDELOG_NATS_PORT"])}
    service = resource("Service", spec={"type": "NodePort", "ports": [port]})
    assert "Tidelog's own" in ci.error("apply", "-f", "-", input=json.dumps(service))

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with ci.tidelog.popen("get", "cm", "-w", "-n", cli.namespace, **pipes) as watch:
        try:
            assert "NAME" in watch.stdout.readline()
            assert admin.run("token", "revoke", name).stdout == f"token/{name} revoked\n"
            assert "has been revoked" in watch.communicate(timeout=30)[1]
            assert watch.returncode == 1
        finally:
            watch.kill()
