"""Machines for tests: each has its own processes, host name and address, and shares the disk.

Their switch is a namespace too, so nothing is added to the real machine's network, and nothing
can reach it.
"""

import ctypes
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from itertools import count

import psutil
import pytest

from tests.support.tidelog import Tidelog

# It reaps orphans, and ends with its standard input, so a test that dies leaves nothing behind.
_INIT = """
import signal, socket, sys
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
socket.sethostname(sys.argv[1])
print(flush=True)
sys.stdin.read()
"""
_UNSHARE = ["unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc"]


class Machine(Tidelog):
    def __init__(self, name, address, home):
        super().__init__(home)
        self.name, self.address = name, address
        # The engine's containers would be on the real machine.
        self.environ["DOCKER_HOST"] = f"unix://{home}/no-docker.sock"
        self.boot()

    def boot(self):
        self._unshare = subprocess.Popen(
            [*_UNSHARE, sys.executable, "-IS", "-c", _INIT, self.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._unshare.stdout.readline()
        (self.init,) = psutil.Process(self._unshare.pid).children()
        self.prefix = ["nsenter", f"--target={self.init.pid}", "--net", "--uts", "--pid", "--mount"]
        self.ip("link set lo up")

    def output(self, *command):
        return subprocess.check_output([*self.prefix, *command], text=True, timeout=30)

    def ip(self, *commands):
        for command in commands:
            self.output("ip", *command.split())

    def enter(self):
        """From now on, the calling thread's connections start on this machine."""
        with open(f"/proc/{self.init.pid}/ns/net") as namespace:  # noqa: PTH123
            assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0

    def mount_small_disk(self):
        """For its home. Only this machine sees it, and it goes when the power does."""
        self.home.mkdir()
        self.output("mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", str(self.home))

    @contextmanager
    def disk_full(self):
        filler = str(self.home / "filler")
        assert self.output("stat", "-fc", "%T", str(self.home)) == "tmpfs\n"
        self.output("sh", "-c", '! head -c 33M /dev/zero >"$0" 2>/dev/null', filler)
        yield
        self.output("rm", filler)

    def processes(self):
        """The command line of all that it runs in the background."""
        commands = []
        for process in self.init.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                commands.append(process.cmdline())
        return commands

    def power_off(self):
        """The kernel kills every process in it."""
        if self._unshare.returncode is None:
            self._unshare.communicate(timeout=30)


class Network:
    def __init__(self, directory):
        self._directory = directory
        self._switch = Machine("switch", None, directory / "switch")
        self._switch.ip("link add name switch up type bridge")
        self.machines = []
        self._cables = count()

    def add(self, name):
        machine = Machine(name, f"10.77.0.{len(self.machines) + 1}", self._directory / name)
        self.machines.append(machine)
        self._plug_in(machine)
        return machine

    def crash(self, machine):
        """As in a power cut, nobody is told."""
        self.cut_off(machine)
        machine.power_off()

    def power_on(self, machine):
        machine.boot()
        self._plug_in(machine)

    def _plug_in(self, machine):
        machine.cable = f"cable{next(self._cables)}"
        mac = f"02:00:00:00:00:{self.machines.index(machine):02x}"
        peer = f"name eth0 address {mac} netns /proc/self/fd/0"
        veth = f"link add name {machine.cable} up type veth peer {peer}"
        with open(f"/proc/{machine.init.pid}/ns/net") as namespace:  # noqa: PTH123
            subprocess.run([*self._switch.prefix, "ip", *veth.split()], stdin=namespace, check=True)
        machine.ip(f"address add {machine.address}/24 dev eth0", "link set eth0 up")
        self.connect(machine)

    def connect(self, machine):
        self._switch.ip(f"link set dev {machine.cable} master switch")

    def cut_off(self, machine):
        """Its link stays up and its packets vanish, so neither side is told."""
        self._switch.ip(f"link set dev {machine.cable} nomaster")

    def close(self):
        for machine in (*self.machines, self._switch):
            machine.power_off()


def obstacle():
    """Why no network can be made here."""
    if sys.platform != "linux" or os.geteuid() or not all(map(shutil.which, ("ip", "nsenter"))):
        return "hosts in namespaces need Linux, root, iproute2 and util-linux"
    pair = ("ip link add name one type bridge", "ip link add name two type veth")
    trial = subprocess.run(
        [*_UNSHARE, "sh", "-ec", ";".join(pair)], capture_output=True, check=False
    )
    if trial.returncode:
        return f"hosts in namespaces cannot be made here: {trial.stderr.decode().strip()}"
    return ""


@pytest.fixture
def network(nats_program, tmp_path):
    if reason := obstacle():
        pytest.skip(reason)
    network = Network(tmp_path)
    yield network
    network.close()
    for log in (*tmp_path.glob("*/tidelog.log"), *tmp_path.glob("*/nats/nats.log")):
        print(log, log.read_text()[-8000:])  # pytest shows it if the test has failed.
