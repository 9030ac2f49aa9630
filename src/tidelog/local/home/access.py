"""Which Tidelog the CLI drives."""

import os
from dataclasses import dataclass, field

import click

from tidelog.local.home.folder import Home


@dataclass(frozen=True)
class ApiAccess:
    url: str
    token: str = field(repr=False)


def api_access() -> ApiAccess:
    """The one that TIDELOG_API_URL and TIDELOG_TOKEN name, or else the one in TIDELOG_HOME."""
    url = os.environ.get("TIDELOG_API_URL", "").strip()
    token = os.environ.get("TIDELOG_TOKEN", "").strip()
    if not url:
        home = Home.open().as_first_host()
        return ApiAccess(home.api_url, home.profile.token)
    if not url.startswith(("http://", "https://")):
        raise click.ClickException("TIDELOG_API_URL must start with http:// or https://.")
    # The home's token is never sent to an address that the home did not give.
    if not (token and token.isascii() and token.isprintable()):
        raise click.ClickException(
            "TIDELOG_API_URL is set, but TIDELOG_TOKEN holds no token. "
            "`tidelog env`, run where that Tidelog is, prints both."
        )
    return ApiAccess(url.rstrip("/"), token)
