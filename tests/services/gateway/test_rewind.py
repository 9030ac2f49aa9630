import pytest

from tests.services.gateway.test_api import WEB
from tests.support.waiting import eventually
from tidelog.services.replay import snapshot_schedule


@pytest.fixture
async def scaled(api):
    """The position at which a set of two pods was scaled to one."""
    await api.apply(WEB)
    await api.ready_pods(2)
    answer = await api.post("scale", resource="rs/web", replicas=1)
    await api.ready_pods(1)
    return answer["position"]


async def test_every_view_of_the_past_knows_nothing_of_what_came_later(api, scaled):
    at = scaled - 1
    assert len(await api.items("pods", at=at)) == 2
    [page] = await api.items("rs/web", at=at, view="detail")
    events = (await api.get("events", at=at))["items"]
    assert max(event["position"] for event in (*page["events"], *events)) <= at
    activities = (await api.get("activities", resource="rs/web", at=at))["items"]
    assert [each["action"] for each in activities] == ["Launch", "Launch"]
    assert (await api.get("why", resource="rs/web", at=at))["chain"][0]["type"] == "Created"
    assert await api.items("pods", at="1h") == []
    await api.get("resources", 404, resource="rs/web", at=0)


async def test_a_diff_names_what_came_went_and_changed_in_either_direction(api, scaled):
    gone, changed = (await api.get("diff", since=scaled - 1, resource=["po", "rs"]))["items"]
    assert (gone["change"], changed["resource"]) == ("removed", "ReplicaSet/web")
    assert {"field": "spec.replicas", "from": 2, "to": 1} in changed["fields"]
    [back] = (await api.get("diff", since="now", until=scaled - 1, resource="po"))["items"]
    assert (back["change"], back["uid"]) == ("added", gone["uid"])
    assert (await api.get("diff", since=scaled, until=scaled))["items"] == []
    assert "comes after" in str(await api.get("log", 400, since="1m", until="10m"))


async def test_a_commit_shows_its_input_and_steps_stop_at_the_ends(api, scaled):
    commit = await api.get("commit", at=scaled - 2, step=2)
    assert (commit["input"]["resize"], commit["events"][0]["type"]) == ({"desired": 1}, "Scaled")
    assert (await api.get("commit", step=-(10**9)))["position"] == 1
    assert (await api.get("commit", at=1, step=10**9))["position"] == commit["end"]


async def test_the_log_is_filtered_by_service_or_by_one_agent(api, scaled):
    for asked, found in (("agent", "agent.a"), ("agent.a", "agent.a"), ("registry", "registry")):
        assert {event["service"] for event in await api.get("log", service=asked)} == {found}
    assert await api.get("log", service="agent.b") == []


async def test_a_moment_that_cannot_be_is_refused_in_words(api, scaled):
    for route, query, status, words in (
        ("why", {"resource": "rs/web", "at": 10**6}, 400, "the log ends at"),
        ("resources", {"resource": "po", "at": "noon"}, 400, "RFC 3339"),
        ("resources", {"resource": "po", "at": 1, "watch": "true"}, 400, "of the present"),
        ("diff", {"since": 1, "resource": "rs/wbe"}, 404, "Did you mean web"),
        ("log", {"service": "polcy"}, 400, "They are"),
    ):
        assert words in (await api.get(route, status, **query))["detail"]


async def test_the_gateway_takes_snapshots_and_starts_from_one_with_its_history(api, monkeypatch):
    monkeypatch.setattr(snapshot_schedule, "EVENTS_APART", 1)
    monkeypatch.setattr(snapshot_schedule, "_EVENTS_APART_FOR_EACH_RESOURCE", 0)
    await api.apply(WEB)
    await api.ready_pods(2)
    before = await api.get("events")

    async def saved():
        names = (await api.backend.snapshots.listing()).names
        return any(name.startswith(f"{before['position']}-") for name in names)

    await eventually(saved)
    await api.stop("gateway")
    asked, follow = [], api.backend.log.follow
    monkeypatch.setattr(
        api.backend.log, "follow", lambda after: asked.append(after) or follow(after)
    )
    await api.start("gateway")
    assert (await api.get("events"))["items"] == before["items"]
    assert min(asked) >= before["position"]
