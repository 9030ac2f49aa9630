"""Tokens for the `api` fixture, and browsers that have signed in with them."""

import json


async def create(api, role, name=None, **options):
    return (await api.post("tokens", name=name or role, role=role, **options))["token"]


async def sign_in(api, token):
    """The headers that a browser would then send."""
    body = json.dumps({"ticket": (await api.post("tickets", token=token))["ticket"]})
    async with api.open("POST", "session", token=None, data=body) as response:
        [cookie] = response.cookies.values()
        proof = (await response.json())["proof"]
    return {"Cookie": f"{cookie.key}={cookie.value}", "Tidelog-Proof": proof}
