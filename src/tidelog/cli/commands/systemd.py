import os
import pwd

import click

from tidelog.cli.hosting.program_name import program_name
from tidelog.cli.terminal import note
from tidelog.local.home.folder import Home
from tidelog.local.supervision.systemd import unit

_AS_SYSTEM = """\
{tidelog} systemd | sudo tee /etc/systemd/system/tidelog.service
sudo systemctl daemon-reload
sudo systemctl enable --now tidelog"""
_AS_USER = """\
mkdir -p ~/.config/systemd/user
{tidelog} systemd --user >~/.config/systemd/user/tidelog.service
systemctl --user daemon-reload
systemctl --user enable --now tidelog
loginctl enable-linger    # or it runs only while you are logged in"""


@click.command()
@click.option("--user", is_flag=True, help="Print a user unit, which needs no root.")
def systemd(user: bool) -> None:
    """Print a systemd unit that starts Tidelog at boot.

    The unit runs `tidelog up` as your user and with your PATH, so run this without sudo. Stopping
    or restarting the unit leaves the pods running.

    \b
    Example:
      tidelog systemd | sudo tee /etc/systemd/system/tidelog.service
    """
    click.echo(unit(Home.open(), None if user else _user_name()), nl=False)
    note("To install it:")
    for line in (_AS_USER if user else _AS_SYSTEM).format(tidelog=program_name()).splitlines():
        note(f"  {line}")


def _user_name() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return str(os.geteuid())
