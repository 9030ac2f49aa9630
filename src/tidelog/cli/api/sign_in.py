"""One-time links that sign a browser in to the dashboard."""

from tidelog.cli.client import Client, Json
from tidelog.local.home.access import ApiAccess


def sign_in_link(access: ApiAccess) -> Json:
    issued = Client(access=access).command("tickets", {})
    return {"url": f"{access.url}/sign-in#{issued['ticket']}", "seconds": issued["seconds"]}


def sign_in_message(link: Json) -> str:
    minutes = link["seconds"] // 60
    return f"The dashboard (this link signs in once, within {minutes} minutes):\n  {link['url']}"
