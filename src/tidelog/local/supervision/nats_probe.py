"""The liveness probe of a NATS server."""

from tidelog.local.home import disk
from tidelog.local.home.folder import Home
from tidelog.local.programs.nats_server import answers
from tidelog.local.supervision.watchdog import Stuck


class NatsProbe:
    """After a failed write, a current server stores nothing more in that stream until it restarts.

    It still answers, so the probe also fails once a full disk has room again.
    """

    def __init__(self, home: Home, address: str) -> None:
        self._home, self._address = home, address
        self._was_full = False

    def __call__(self) -> bool:
        was_full, self._was_full = self._was_full, bool(disk.full_message(self._home))
        if was_full and not self._was_full:
            raise Stuck
        return answers(self._home, self._address)
