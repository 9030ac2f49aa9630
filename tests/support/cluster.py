"""Three machines of a test's network, made one Tidelog by the commands in the guide."""

import shlex
from concurrent.futures import ThreadPoolExecutor

from tests.support.waiting import wait_for
from tidelog.shared.backend.jetstream import LOG_STREAM


class Cluster:
    def __init__(self, network, file, *flags):
        """`flags` are for each `up`."""
        self.network, self._flags = network, flags
        self.nodes = [network.add(f"node-{number}") for number in (1, 2, 3)]
        printed = self.nodes[0].run("cluster", file, *(node.address for node in self.nodes)).stdout
        commands = (shlex.split(line)[1:] for line in printed.splitlines())
        self._commands = {
            node: [file if word == file.name else word for word in command]
            for node, command in zip(self.nodes, commands, strict=True)
        }

    def start(self, node):
        return node.run(*self._commands[node], *self._flags).stdout

    def start_all(self):
        with ThreadPoolExecutor() as threads:
            list(threads.map(self.start, self.nodes))
        self.until_whole()

    def until_whole(self):
        """Every service acts, and every node has all of every stream."""
        return wait_for(lambda: self.nodes[0].json("status"), 120)

    def leader(self):
        nodes = self.until_whole()["nodes"]
        return next(node for node in self.nodes if LOG_STREAM in nodes[node.name]["leads"])

    def others(self, node):
        return [other for other in self.nodes if other is not node]
