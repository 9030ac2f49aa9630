import json

from tests.support.manifests import resource


def config_maps(*names):
    return [resource("ConfigMap", name, data={}) for name in names]


def places(events):
    return [f"{event['position']}:{event['index']}" for event in events]


async def test_the_log_resumes_after_any_event_even_in_the_middle_of_a_commit(api):
    await api.apply(*config_maps("a", "b", "c"))
    await api.apply(*config_maps("d"))
    every = places(await api.get("log"))
    for done, place in enumerate(every, 1):
        assert places(await api.get("log", after=place)) == every[done:]
    assert places(await api.get("log", after=every[-3].split(":")[0])) == every[-1:]


async def test_a_reader_who_is_ahead_of_the_log_is_told(api):
    assert "the log ends at" in (await api.get("log", 400, after=999, follow="true"))["detail"]


async def test_a_stream_ends_when_its_time_is_up(api):
    await api.apply(*config_maps("a"))
    await api.get("log", follow="true", timeout="0.01")
    await api.get("resources", resource="cm", watch="true", timeout="0.01")


async def test_server_sent_events_resume_from_the_last_id(api):
    await api.apply(*config_maps("a", "b"))
    first, second = await api.get("log", resource="cm")
    headers = {"Accept": "text/event-stream", "Last-Event-ID": places([first])[0]}
    async with api.open("GET", "log", resource="cm", headers=headers) as response:
        assert response.content_type == "text/event-stream"
        name, data, *rest = (await response.text()).split("\n")
    assert name == f"id: {places([second])[0]}"
    assert (json.loads(data.removeprefix("data: ")), rest) == (second, ["", ""])
