import json
import re
import stat
from hashlib import blake2b

from msgspec import Raw
from msgspec.json import encode
from msgspec.structs import replace

from tests.support.forgery import resealed
from tests.support.tidelog import Tidelog
from tests.support.waiting import wait_for
from tidelog.services.replay.exports import entries_of

FILES = """
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: web}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, command: [sleep, "600"]}]}
---
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {password: hunter2-hunter2}
"""


def contents(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path: blake2b(path.read_bytes()).digest() for path in files}


def test_the_same_questions_get_the_same_answers_running_stopped_and_exported(tidelog, tmp_path):
    tidelog.apply(FILES)
    tidelog.run("publish", "load", 7)
    scaled = tidelog.json("scale", "rs/web", "--replicas", 2)["position"]
    wait_for(lambda: tidelog.json("get", "rs/web")["status"].get("readyReplicas") == 2)
    script = f"goto {scaled - 1}; get rs\nuntil Scaled rs/web; input; why rs/web; b u Created"

    def answers(asked, *source):
        # A running log may grow meanwhile.
        return re.sub(r"(#\d+) of \d+", r"\1", asked.run("replay", *source, input=script).stdout)

    running = answers(tidelog)
    assert tidelog.json("get", "rs/web", "--at", scaled - 1)["spec"]["replicas"] == 1
    for said in ("spec.replicas: 1 -> 2", "the command Scale, by", "desired: 2", "+ Secret/db"):
        assert said in running

    tidelog.down()
    before, export = contents(tidelog.home), tmp_path / "incident.jsonl"
    counts = tidelog.json("export", export)
    stopped = answers(tidelog)
    assert contents(tidelog.home) == before
    laptop = Tidelog(tmp_path / "nowhere")
    assert running == stopped == answers(laptop, "--from", export)
    assert not laptop.home.exists()

    lines = export.read_bytes().splitlines()
    assert b"hunter2" not in b"".join(lines)
    assert stat.S_IMODE(export.stat().st_mode) == 0o600
    # If a minute has ended meanwhile, it has a rollup too, which has no one value.
    of_load = [line for line in map(json.loads, lines) if line.get("name") == "load"]
    assert [line["value"] for line in of_load if "value" in line] == [7]
    verified = laptop.json("verify", "--from", export)
    assert (verified["commits"], verified["mismatches"]) == (counts["commits"], [])

    entries = list(entries_of(lines))
    commit = entries[scaled - 1].commit
    event = replace(commit.events[0], new=replace(commit.events[0].new, desired=3))
    for entry in resealed(entries, {scaled: replace(commit, events=(event, *commit.events[1:]))}):
        forged = {"checksum": entry.checksum, "commit": Raw(entry.body)}
        lines[entry.position] = encode(json.loads(lines[entry.position]) | forged)
    checksum = blake2b(b"\n".join([*lines[:-1], b""]), digest_size=16).hexdigest()
    lines[-1] = encode(json.loads(lines[-1]) | {"checksum": checksum})
    export.write_bytes(b"\n".join(lines))
    failed = laptop.run("verify", "--from", export, check=False)
    assert (failed.returncode, "Damaged" in failed.stdout) == (1, False)
    assert f"Commit #{scaled} is the first that differs" in failed.stdout
    assert "events[0].new.desired: 3 -> 2" in failed.stdout
