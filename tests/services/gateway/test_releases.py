"""Deploying, rolling back and reading releases, over HTTP."""

import json

from tests.support.api import serving
from tests.support.jobs import FAILS, SUCCEEDS, job_manifest
from tests.support.manifests import resource
from tests.support.waiting import eventually
from tidelog.services.replay.virtual.fake_host import FakeHost
from tidelog.services.replay.virtual.harness import ROOMY_HOST

HOOK = {"name": "migrate", "annotations": {"helm.sh/hook": "pre-install,pre-upgrade"}}


def app(password, command="works"):
    secret = resource("Secret", "env", stringData={"PASSWORD": password, "USER": "ana"})
    pod = {"containers": [{"name": "app", "command": [command]}]}
    return "\n---\n".join(
        map(json.dumps, (secret, job_manifest(pod=pod, backoffLimit=0) | {"metadata": HOOK}))
    )


def with_hooks(api):
    host = FakeHost("a", ROOMY_HOST, api.backend)
    host.pod_behavior = lambda pod: (
        SUCCEEDS if pod.template.spec.containers[0].command == ("works",) else FAILS
    )
    api.builders["agent"] = host.build


async def released(api, route, **options):
    number = (await api.post(route, stack="shop", headers={"Tidelog-User": "ana"}, **options))[
        "release"
    ]

    async def finished():
        [release] = (await api.get("releases", stack="shop", number=number))["items"]
        return release["finished"] and release

    return await eventually(finished)


async def test_a_stacks_story_names_who_and_which_keys_and_never_a_value():
    async with serving(with_hooks) as api:
        await released(api, "deploy", data=app("first-password"))
        trial = await api.post("deploy", stack="shop", dryRun="true", data=app("second-password"))
        assert [(r["name"], r["result"], r.get("note")) for r in trial["results"]] == [
            ("shop.v2", "created", None),
            ("env", "configured", "key PASSWORD"),
        ]
        await released(api, "deploy", data=app("second-password"))
        back = await released(api, "rollback")
        assert (back["rollbackTo"], back["changes"][0]["detail"]) == (1, "key PASSWORD")
        failed = await released(api, "deploy", data=app("first-password", "fails"))
        assert (failed["failedResource"], failed["returnedTo"]) == ("Job/migrate", 3)

        rows = [row["cells"] for row in await api.items("releases/shop", view="row")]
        ana = "the home's token, claiming to be ana"
        assert failed["who"] == ana
        assert [(r["NUMBER"], r["WHO"], r["OUTCOME"], r["CHANGES"]) for r in rows] == [
            ("1", ana, "Succeeded", "first release"),
            ("2", ana, "Succeeded", "Secret/env (key PASSWORD)"),
            ("3", ana, "Succeeded (current)", "rollback to 1"),
            ("4", ana, "Failed", "Job/migrate (command)"),
        ]
        refusal = await api.get("why", 400, resource="release/shop")
        assert refusal["errors"] == ["name one release, as release/shop.v1, or say stack/shop."]
        for name in ("stack/shop", "release/shop.v4"):
            why = await api.get("why", resource=name)
            assert [link["type"] for link in why["chain"][:2]] == ["ReleaseEnded", "ReleaseAborted"]
            assert "exited with status 1" in why["standing"][0]["message"]
            assert f"tidelog logs {failed['failedPod']['name']}" in why["standing"][1]["message"]
            assert "the hook Job/migrate failed" in str(await api.items(name, view="detail"))
        assert "-password" not in str(await api.get("log"))


async def test_mistakes_get_a_clear_refusal(api):
    assert "stack" in (await api.post("deploy", 400, data=app("x")))["detail"]
    assert 'stack "shop" not found' in (await api.post("rollback", 404, stack="shop"))["detail"]
    await api.post("deploy", 400, stack="shop", timeout="0", data=app("x"))
    await api.post("deploy", stack="shop", data=json.dumps(resource("ConfigMap")))
    assert "no earlier good release" in (await api.post("rollback", 422, stack="shop"))["detail"]
    assert (
        "no release 7 of shop" in (await api.get("releases", 404, stack="shop", number=7))["detail"]
    )
