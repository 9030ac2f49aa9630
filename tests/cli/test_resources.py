import json
import re

import pytest
import yaml

from tests.support.manifests import resource
from tests.support.waiting import wait_for

GROUP = """\
apiVersion: tidelog/v1
kind: LaunchConfiguration
metadata: {name: lc}
spec: {template: {spec: {containers: [{name: app, command: [sleep, "600"]}]}}}
---
apiVersion: tidelog/v1
kind: AutoScalingGroup
metadata: {name: group}
spec: {launchConfigurationName: lc, minSize: 1, maxSize: 3, defaultCooldown: 300}
---
apiVersion: tidelog/v1
kind: ScalingPolicy
metadata: {name: up}
spec:
  target: {kind: AutoScalingGroup, name: group}
  adjustmentType: ChangeInCapacity
  scalingAdjustment: 1
"""


def config_map(name, **labels):
    return resource("ConfigMap", metadata={"name": name, "labels": labels}, data={"k": "1e3"})


def test_a_file_is_applied_whole_or_not_at_all_and_deleted_by_the_same_file(cli, tmp_path):
    file = tmp_path / "group.yaml"
    file.write_text(GROUP.replace("Name: lc", "Name: lcc"))
    error = cli.error("apply", "-f", file)
    assert f"{file}:9: spec.launchConfigurationName: " in error
    assert error.endswith("Nothing was applied.\n")
    file.write_text(GROUP)
    assert "autoscalinggroup/group created (dry run)\n" in cli.out("apply", "-f", file, "--dry-run")
    assert cli.json("get", "lc,asg")["items"] == []
    assert "autoscalinggroup/group created\n" in cli.out("apply", "-f", tmp_path)
    assert {each["result"] for each in cli.json("apply", "-f", file)["results"]} == {"unchanged"}
    cli.ready_pods(1)
    assert cli.error("delete", "-f", file).endswith("or use --force. Nothing was deleted.\n")
    assert cli.out("delete", "-f", file, "--force").count(" deleted\n") == 3


def test_get_prints_tables_names_and_data(cli):
    cli.apply(config_map("a", tier="web"), config_map("b"))
    table = re.sub(r"\d+s +", "AGE   ", cli.out("get", "cm", "--show-labels"))
    assert table.splitlines() == [
        "NAME   DATA   AGE   LABELS",
        "a      1      AGE   tier=web",
        "b      1      AGE   <none>",
    ]
    assert cli.out("get", "configmaps", "-l", "!tier", "-o=name") == "configmap/b\n"
    assert cli.json("get", "cm", "a") == yaml.safe_load(cli.out("get", "cm/a", "-o", "yaml"))
    assert len(cli.json("get", "cm", "-l", "tier")["items"]) == 1
    assert cli.out("get", "cm", "-A", "--no-headers", "-l", "tier").split()[:2] == [
        cli.namespace,
        "a",
    ]
    shown = cli.out("get", "cm", "-o", "yaml")
    assert cli.out("apply", "-f", "-", input=shown).count("unchanged") == 2
    empty = cli.run("get", "pods")
    assert (empty.stdout, empty.stderr) == (
        "",
        f"No resources found in {cli.namespace} namespace.\n",
    )


def test_wrong_usage_is_status_2_and_a_refusal_is_1(cli):
    for args in (["get"], ["scale", "rs", "web"], ["delete", "pods"], ["log", "--since", "noon"]):
        assert "Usage:" in cli.error(*args, status=2)
    assert 'replicaset "web" not found' in cli.error("scale", "rs/web", "--replicas", "1")


def test_deleting_takes_several_names_a_selector_or_all(cli):
    cli.apply(*map(config_map, "abc"), config_map("d", old="yes"))
    assert "Nothing was deleted" in cli.error("delete", "cm", "a", "x")
    deleted = cli.out("delete", "cm", "a", "b", "x", "--ignore-not-found")
    assert deleted == "configmap/a deleted\nconfigmap/b deleted\n"
    assert cli.out("delete", "cm", "-l", "old") == "configmap/d deleted\n"
    assert cli.out("delete", "cm", "--all") == "configmap/c deleted\n"


@pytest.mark.long
def test_a_label_releases_a_pod_and_an_orphaning_delete_leaves_the_rest(cli):
    cli.start_set()
    [pod] = cli.ready_pods(1)
    assert "--overwrite" in cli.error("label", "pod", pod, "app=debug")
    assert cli.out("label", f"pod/{pod}", "app-", "keep=yes") == f"pod/{pod} labeled\n"
    cli.ready_pods(2)
    cli.run("delete", "rs", "web", "--cascade=orphan")
    pods = [each["metadata"] for each in cli.json("get", "pods")["items"]]
    assert [each.keys() & {"ownerReferences", "deletionTimestamp"} for each in pods] == [set()] * 2


def test_users_text_cannot_drive_the_terminal_or_forge_a_line(cli):
    cli.apply(config_map("a"))
    cli.run("annotate", "cm", "a", "note=\x1b[2J\x9b\u202e\nForged: yes")
    for args in (["describe", "cm/a"], ["log", "cm/a"], ["get", "events"]):
        assert r"\x1b[2J\x9b\u202e\nForged: yes" in cli.out(*args)
    for form in ("json", "yaml"):
        assert cli.out("get", "cm/a", "-o", form).replace("\n", "").isprintable()


@pytest.mark.long
def test_a_group_explains_each_pod_that_it_launches_and_stops(cli):
    cli.run("apply", "-f", "-", input=GROUP)
    [first] = cli.ready_pods(1)
    assert cli.out("protect", first) == f"pod/{first} protected\n"
    assert "from 1 to 2" in cli.out("execute", "up")
    [second] = set(cli.ready_pods(2)) - {first}
    assert "did not scale" in cli.error("execute", "policy/up", "--honor-cooldown")
    assert "nan is not a finite number" in cli.error(
        "execute", "up", "--metric-value=nan", status=2
    )
    cli.run("set-health", second, "unhealthy")
    wait_for(lambda: second not in cli.ready_pods(2))
    lines = cli.out("why", "asg", "group").splitlines()
    assert lines[1].strip() == "Scaled from 1 to 2 pods."
    assert lines[2].startswith("because AutoScalingGroup/group ")
    assert re.fullmatch(r" +by \S.*@\S+", lines[lines.index("") - 1])
    assert "- Wants 2 pods, and has 2, with 2 ready." in lines
    assert cli.out("why", f"pod/{second}").startswith(f"Pod/{second} is gone.")
    done = cli.json("get", "activities", "group")["items"]
    [stop] = (each for each in done if each["action"] == "Terminate")
    assert (len(done), stop["pod"]) == (4, second)
    assert f"Pod/{second}: Marked unhealthy." in stop["cause"]
    assert f"Terminate {second}: Successful" in cli.out("describe", "asg")


def test_a_published_value_may_be_negative_and_reaches_an_alarm(cli):
    spec = {
        "namespace": cli.namespace,
        "metricName": "balance",
        "dimensions": {"shop": "a=b"},
        "statistic": "Minimum",
        "period": 1,
        "evaluationPeriods": 1,
        "comparisonOperator": "LessThanThreshold",
        "threshold": -1,
    }
    cli.apply(resource("Alarm", "low", spec=spec))

    def fired():
        where = ("--metric-namespace", cli.namespace, "-d", "shop=a=b")
        cli.tidelog.run("publish", "balance", "-2.5e1", *where)
        return "was -25" in cli.out("log", "alarm/low", "--type", "AlarmChanged")

    wait_for(fired)
    refused = cli.tidelog.run("publish", "balance", "nan", check=False)
    assert (refused.returncode, "finite" in refused.stderr) == (1, True)


def test_a_watch_prints_each_change(cli):
    cli.start_set()
    cli.ready_pods(1)
    with cli.following("get", "rs", "-w") as (_, line):
        assert line().split()[:4] == ["NAME", "DESIRED", "CURRENT", "READY"]
        assert line().split()[:4] == ["web", "1", "1", "1"]
        cli.run("scale", "rs", "web", "--replicas=2")
        wait_for(lambda: line().split()[:4] == ["web", "2", "2", "2"])
    with cli.following("get", "events", "rs/web", "-w", "-o", "json") as (_, line):
        assert json.loads(line())["type"] == "Created"
        cli.run("delete", "rs/web")
        wait_for(lambda: json.loads(line())["type"] == "Deleted")


@pytest.mark.long
def test_a_drain_warns_waits_and_times_out_with_nowhere_to_go(cli):
    cli.start_set()
    [pod], run = cli.ready_pods(1), cli.tidelog.run
    host = run("get", "hosts", "-o", "name").stdout.strip()
    try:
        waited = run("drain", host, "--timeout", "0.3s", check=False)
        assert waited.returncode == 1
        assert f"Warning: Pod/{pod} stays until another host can take it" in waited.stderr
        cli.run("delete", "rs/web")
        assert run("drain", host).stdout == f"{host} drained\n"
    finally:
        run("uncordon", host)
    assert "SchedulingDisabled" not in run("get", "hosts").stdout


def test_the_shell_completes_kinds_and_live_names(cli, monkeypatch):
    cli.apply(config_map("alpha"), config_map("beta"))
    assert "_TIDELOG_COMPLETE" in cli.tidelog.run("completion", "zsh").stdout

    def offers(line):
        words = f"tidelog {line}"
        asked = {"COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        with monkeypatch.context() as patch:
            environ = cli.tidelog.environ | asked | {"_TIDELOG_COMPLETE": "bash_complete"}
            patch.setattr(cli.tidelog, "environ", environ)
            return [offer.partition(",")[2] for offer in cli.tidelog.run().stdout.split()]

    assert offers("get dep") == ["deploy", "deployments"]
    assert offers(f"get -n {cli.namespace} cm ") == ["alpha", "beta"]
    assert offers(f"why -n {cli.namespace} cm/a") == ["cm/alpha"]


def test_get_all_lists_autoscalers(cli):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "maxReplicas": 2}
    hpa = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "spec": spec}
    cli.run("apply", "-f", "-", input=json.dumps(hpa | {"metadata": {"name": "web"}}))
    assert "horizontalpodautoscaler/web" in cli.out("get", "all")
