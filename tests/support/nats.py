import subprocess

from tests.support.waiting import wait_for
from tidelog.local.home.ports import LOOPBACK, pick_port
from tidelog.shared.backend.interface import MAX_MESSAGE_BYTES
from tidelog.shared.ports import listens


class NatsServer:
    """A real nats-server on loopback, which a test may kill and start again."""

    def __init__(self, program, directory, *flags):
        self.port = pick_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        config = directory / "nats.conf"
        config.write_text(
            f"listen: 127.0.0.1:{self.port}\nmax_payload: {MAX_MESSAGE_BYTES}\n"
            f'jetstream {{ store_dir: "{directory}", sync_interval: always }}\n'
        )
        self._command = [program, "-c", config, *flags]
        self.start()

    def start(self):
        self.process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)
        wait_for(lambda: listens(LOOPBACK, self.port))

    def kill(self):
        self.process.kill()
        self.process.wait()
