import pytest

from tests.support import heat
from tidelog.services.gateway.http.sessions import SESSION_SECONDS, TICKET_SECONDS, Sessions


async def sign_in(api, **headers):
    """The headers that a browser would then send with a command, and the cookie."""
    ticket = (await api.post("tickets"))["ticket"]
    body = f'{{"ticket": "{ticket}"}}'
    async with api.open("POST", "session", token=None, data=body, headers=headers) as response:
        [cookie] = response.cookies.values()
        proof = (await response.json())["proof"]
    return {"Cookie": f"{cookie.key}={cookie.value}", "Tidelog-Proof": proof}, cookie


async def test_a_cookie_reads_and_only_with_its_proof_commands(api):
    headers, _ = await sign_in(api)
    other, _ = await sign_in(api)
    alone, nothing = {"Cookie": headers["Cookie"]}, {"resource": "cm", "all": "true", "token": None}
    await api.get("status", token=None, headers=alone)
    await api.post("delete", 401, headers=alone, **nothing)
    await api.post("delete", 401, headers=other | alone, **nothing)
    await api.post("delete", headers=headers, **nothing)
    await api.post("tickets", 403, token=None, headers=headers)


async def test_a_cookie_alone_is_shown_no_signal_url(api):
    await api.apply(heat.scaled({"outputs": {"up": {"value": heat.GROW}}}), stack="s")
    headers, _ = await sign_in(api)
    for given, is_shown in [(headers, True), ({"Cookie": headers["Cookie"]}, False)]:
        [stack] = await api.items("stack/s", token=None, headers=given)
        assert stack["status"]["outputs"]["up"].endswith("/signal") == is_shown


async def test_a_cookie_is_hidden_from_scripts_and_other_sites(api):
    _, cookie = await sign_in(api)
    assert (cookie["httponly"], cookie["samesite"], cookie["secure"]) == (True, "Strict", "")
    _, cookie = await sign_in(api, Origin=f"https://127.0.0.1:{api.port}")
    assert cookie["secure"]


async def test_a_session_is_no_use_from_another_origin_or_under_another_name(api):
    headers, _ = await sign_in(api)
    for foreign, status in [
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Host": f"rebound.example:{api.port}"}, 401),
    ]:
        await api.get("status", status, token=None, headers=headers | foreign)


async def test_the_page_that_signs_in_is_public_and_loads_nothing_from_outside(api):
    async with api.open("GET", "/sign-in", token=None) as page:
        assert (page.status, page.content_type) == (200, "text/html")
        assert "default-src 'none'; script-src 'self';" in page.headers["Content-Security-Policy"]


def test_a_ticket_works_once_and_not_for_long():
    now = 1e9
    sessions = Sessions("token", lambda: now)
    used, late = sessions.ticket(), sessions.ticket()
    cookie = sessions.redeem(used, "host")
    assert not sessions.redeem(used, "host")
    assert not sessions.is_open(late, "host")
    assert not sessions.redeem(cookie, "host")
    now += TICKET_SECONDS
    assert not sessions.redeem(late, "host")
    assert Sessions("token", lambda: now).is_open(cookie, "host")
    now += SESSION_SECONDS
    assert not sessions.is_open(cookie, "host")


@pytest.mark.parametrize("forged", ["", "-", "ffffffffff-0-0", "é\udc80-x"])
def test_only_the_token_can_make_a_ticket(forged):
    ours, theirs = (Sessions(token, lambda: 1e9) for token in ("ours", "theirs"))
    assert not ours.redeem(forged, "host")
    assert not ours.redeem(theirs.ticket(), "host")
    assert ours.cookie_name != theirs.cookie_name
