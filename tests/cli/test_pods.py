import os
import pty
import signal
import subprocess

import psutil
import pytest

from tests.support.manifests import resource
from tests.support.tidelog import is_alive
from tests.support.waiting import wait_for


def read_terminal(terminal, until):
    seen = b""
    while until not in seen:
        seen += os.read(terminal, 4096)
    return seen


def test_logs_are_there_for_a_pod_a_workload_and_a_pod_that_is_gone(cli):
    cli.start_set("echo one; echo two; exec sleep 600", replicas=2)
    first, second = cli.ready_pods(2)
    expected = f"[pod/{first}/app] two\n[pod/{second}/app] two\n"
    wait_for(lambda: cli.out("logs", "rs/web", "--tail", "1") == expected)
    assert cli.out("logs", "-l", "app=web", "--tail=1") == expected
    assert "It has app." in cli.error("logs", first, "-c", "db")
    cli.run("scale", "rs/web", "--replicas", "0")
    cli.ready_pods(0)
    assert cli.out("logs", first) == "one\ntwo\n"


@pytest.mark.long
def test_previous_gives_the_run_before_a_restart(cli):
    cli.start_set("echo pid $$$$; exec sleep 600")
    [pod] = cli.ready_pods(1)
    before = wait_for(lambda: cli.out("logs", pod))
    os.kill(cli.json("get", "pod", pod)["status"]["pid"], signal.SIGKILL)
    wait_for(lambda: cli.out("logs", pod) not in {"", before})
    assert cli.out("logs", pod, "--previous") == before


@pytest.mark.long
def test_following_a_workload_takes_in_new_pods_and_ends_with_it(cli):
    cli.start_set("echo hello; exec sleep 600")
    with cli.following("logs", "-f", "rs/web") as (process, line):
        lines = {line()}
        cli.run("scale", "rs/web", "--replicas", "2")
        lines.add(line())
        assert lines == {f"[pod/{pod}/app] hello" for pod in cli.ready_pods(2)}
        cli.run("delete", "rs/web")
        assert process.wait(30) == 0


def test_logs_say_why_a_pod_has_none(cli):
    spec = {"nodeSelector": {"a": "b"}, "containers": [{"name": "app", "command": ["true"]}]}
    cli.apply(resource("Pod", "p", spec=spec))
    wait_for(lambda: "not matching the nodeSelector" in cli.error("logs", "p"))


def test_on_a_terminal_logs_keep_their_colours_and_no_other_control_sequence(cli):
    cli.start_set(r"printf '\033[31mred\033[0m \033]0;title\007 end\n'; exec sleep 600")
    wait_for(lambda: "\x1b]0;title\x07" in cli.out("logs", "rs/web"))
    terminal, screen = pty.openpty()
    with cli.tidelog.popen("logs", "-n", cli.namespace, "rs/web", stdout=screen):
        assert b"\x1b[31mred\x1b[0m \\x1b]0;title\\x07 end" in read_terminal(terminal, b"end")
    os.close(terminal)
    os.close(screen)


def test_exec_passes_on_input_output_and_the_exit_status(cli):
    cli.start_set()
    [pod], text = cli.ready_pods(1), "0123456789\n" * 30_000
    done = cli.run(
        "exec", "-i", pod, "--", "sh", "-c", "cat; echo e >&2; exit 7", input=text, check=False
    )
    assert (done.returncode, done.stdout == text, done.stderr) == (7, True, "e\n")
    assert cli.out("exec", "rs", "web", "--", "echo", "-n=x", "--") == "-n=x --\n"
    assert "no-such-command" in cli.error("exec", pod, "--", "no-such-command")


def test_exec_gives_a_terminal(cli):
    cli.start_set()
    cli.ready_pods(1)
    terminal, screen = pty.openpty()
    script = "test -t 0 && echo ready; read word; echo got $word; exit 3"
    args = ("exec", "-it", "-n", cli.namespace, "rs/web", "--", "sh", "-c", script)
    with cli.tidelog.popen(*args, stdin=screen, stdout=screen) as process:
        read_terminal(terminal, b"ready")
        os.write(terminal, b"this\r")
        read_terminal(terminal, b"got this")
        assert process.wait(30) == 3
    os.close(terminal)
    os.close(screen)


def test_interrupting_exec_ends_the_command(cli):
    cli.start_set()
    cli.ready_pods(1)
    with cli.following("exec", "rs/web", "--", "sh", "-c", "echo $$; sleep 600") as (process, line):
        command = psutil.Process(int(line()))
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), process.stderr.read()) == (130, "")
    wait_for(lambda: not is_alive(command.pid))


def test_a_closed_pipe_prints_no_traceback(cli):
    cli.start_set("while echo more; do sleep 0.05; done")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    for args in (["logs", "-f", "rs/web"], ["log", "-f"], ["get", "rs", "-o", "json"]):
        with cli.tidelog.popen("-n", cli.namespace, *args, **pipes) as process:
            process.stdout.close()
            assert process.stderr.read() == ""
