from tests.support.manifests import group, launch_configuration, workload


def rollout(version):
    container = {"image": None, "command": ["sh", "-c", f"exec sleep 600 # {version}"]}
    strategy = {"canary": {"steps": [{"setWeight": 50}, {"pause": {}}]}}
    return workload("Rollout", {"container": container}, strategy=strategy)


def test_a_deploy_script_learns_the_outcome_from_the_exit_status(cli):
    def status(*options):
        done = cli.run("rollout", "status", "ro/web", *options, check=False)
        return done.returncode, done.stdout.splitlines()[-1]

    cli.apply(rollout("v1"))
    assert status() == (0, "Healthy: revision 1 is rolled out")
    cli.apply(rollout("v2"))
    cli.run("wait", "ro/web", "--for", "jsonpath={.status.phase}=Paused")
    assert status("--timeout", "1s")[0] == 1
    assert cli.out("rollout", "abort", "ro/web") == "rollout/web aborted\n"
    code, line = status()
    assert (code, line.partition(":")[0]) == (1, "Degraded")
    shown = cli.run("rollout", "status", "ro/web", "--no-watch", check=False).stdout
    assert "✔ 1. give the new version 50% of the traffic\n✖ 2. pause until promoted\n" in shown
    cli.run("rollout", "promote", "--full", "ro/web")
    assert status() == (0, "Healthy: revision 2 is rolled out")
    assert status("--revision", "1")[0] == 1
    assert "Those that it keeps: 1, 2" in cli.error("rollout", "undo", "ro/web", "--to-revision=9")
    assert [each["role"] for each in cli.json("rollout", "history", "ro/web")["items"]] == [
        "old",
        "stable",
    ]


def test_status_does_not_wait_for_a_workload_that_is_scaled_to_zero(cli):
    cli.apply(workload("Deployment", replicas=0))
    said = cli.out("rollout", "status", "deploy/web", "--timeout", "20s").splitlines()[-1]
    assert said == "Paused: scaled to zero, so revision 1 waits to be scaled up"


def test_a_cancelled_refresh_fails_only_the_status_that_was_waiting_for_it(cli):
    container = {"image": None, "command": ["sleep", "600"]}
    cli.apply(launch_configuration(container=container), group(defaultInstanceWarmup=600))
    cli.run("rollout", "status", "asg/web")
    cli.run("rollout", "restart", "asg/web")
    with cli.following("rollout", "status", "asg/web") as (waiting, next_line):
        assert next_line().startswith("Progressing: refresh 1")
        cli.run("rollout", "abort", "asg/web")
        assert waiting.wait() == 1
        assert "cancelled" in waiting.stderr.read()
    assert cli.out("rollout", "status", "asg/web").splitlines()[-1].startswith("Healthy")
