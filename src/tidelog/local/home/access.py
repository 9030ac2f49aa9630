"""The API address and token that the CLI uses."""

import os
from contextlib import suppress
from dataclasses import dataclass, field

import click

from tidelog.local.home.folder import Home, NoHome
from tidelog.shared.access_keys import TOKEN_PREFIX


@dataclass(frozen=True)
class ApiAccess:
    url: str
    token: str = field(repr=False)


def api_access() -> ApiAccess:
    """From TIDELOG_API_URL and TIDELOG_TOKEN if they are set, and otherwise from TIDELOG_HOME."""
    url = os.environ.get("TIDELOG_API_URL", "").strip()
    token = os.environ.get("TIDELOG_TOKEN", "").strip()
    if not url:
        home = Home.open().as_first_host()
        if not token.startswith(TOKEN_PREFIX):
            return ApiAccess(home.api_url, home.profile.token)
        # Whoever sets a token with a role does not mean to act as the admin.
        url = home.api_url
    if not url.startswith(("http://", "https://")):
        raise click.ClickException("TIDELOG_API_URL must start with http:// or https://.")
    # Do not fall back to the home's token: it must not be sent to another address.
    if not (token and token.isascii() and token.isprintable()):
        raise click.ClickException(
            "TIDELOG_API_URL is set, but TIDELOG_TOKEN holds no token. "
            "`tidelog env`, run where that Tidelog is, prints both."
        )
    return ApiAccess(url.rstrip("/"), token)


def local_home(access: ApiAccess) -> Home | None:
    """The home on this machine, if that is the Tidelog that `access` reaches."""
    with suppress(NoHome):
        home = Home.open()
        if (home.api_url, home.profile.token) == (access.url, access.token):
            return home
    return None
