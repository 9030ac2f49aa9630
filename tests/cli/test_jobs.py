import pytest

from tests.support.jobs import cron_job_manifest, job_manifest


def running(script):
    return {"containers": [{"name": "app", "command": ["sh", "-c", script]}]}


def test_a_cron_job_is_run_by_hand_waited_for_and_read(cli):
    cli.apply(cron_job_manifest("@yearly", job={"pod": running("echo saved")}))
    assert cli.out("create", "job", "now", "--from=cronjob/tick") == "job/now created\n"
    assert cli.out("wait", "job/now", "--for", "condition=complete") == "job/now condition met\n"
    assert cli.out("logs", "job/now", "-f") == "saved\n"
    assert cli.out("logs", "cronjob/tick").endswith("/app] saved\n")
    assert "it is Complete" in cli.error("wait", "job/now", "--for", "condition=Failed")
    assert "takes a CronJob" in cli.error("create", "job", "x", "--from=job/now", status=2)
    cli.run("delete", "cronjob/tick")
    cli.run("wait", "pods", "-l", "job-name=now", "--for", "delete")
    assert cli.json("get", "jobs,pods")["items"] == []


@pytest.mark.long
def test_wait_fails_as_soon_as_a_job_has_and_its_logs_outlive_its_pod(cli):
    cli.apply(job_manifest(pod=running("echo stuck; exec sleep 600"), activeDeadlineSeconds=4))
    failure = cli.error("wait", "job/work", "--for", "condition=Complete", "--timeout", "0")
    assert "it has failed (DeadlineExceeded: it was still active after 4s" in failure
    cli.run("wait", "job/work", "--for", "condition=Failed")
    assert (cli.json("get", "pods")["items"], cli.out("logs", "job/work")) == ([], "stuck\n")


@pytest.mark.long
def test_wait_sees_the_end_of_a_job_that_is_deleted_at_once(cli):
    fields = {"pod": running("true"), "ttlSecondsAfterFinished": 0}
    cli.apply(job_manifest(**fields, suspend=True), job_manifest("first", pod=running("true")))
    with cli.following("wait", "job/first", "job/work", "--for=condition=Complete") as (_, line):
        assert line() == "job/first condition met"
        cli.apply(job_manifest(**fields))
        assert line() == "job/work condition met"


@pytest.mark.long
def test_wait_works_for_other_kinds_and_says_what_it_saw_at_the_timeout(cli):
    cli.start_set()
    [pod] = cli.ready_pods(1)
    cli.run("wait", "pod", pod, "--for", "condition=Ready")
    late = cli.error("wait", f"pod/{pod}", "--for", "condition=Ready=False", "--timeout", "1s")
    assert "does not have Ready=False. It has " in late
    assert "still exists" in cli.error("wait", "rs/web", "--for=delete", "--timeout=100ms")
    assert "condition=NAME" in cli.error("wait", "rs/web", "--for", "ready", status=2)
    assert "absent" in cli.error("wait", "job/absent", "--for", "condition=Complete")


def test_wait_refuses_at_once_what_can_never_hold(cli):
    cli.apply(job_manifest(suspend=True), cron_job_manifest("@yearly"))
    for resource, condition, reason in (
        ("job/work", "Completed", "its conditions are Complete, Failed, "),
        ("job/work", "Failed=False", "listed only while it is true"),
        ("cronjob/tick", "Complete", "its kind has no conditions"),
    ):
        assert reason in cli.error("wait", resource, f"--for=condition={condition}", "--timeout=0")
