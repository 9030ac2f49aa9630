"""Seeded damage to valid documents: to their structure, their size and their bytes."""

import json
import os
from copy import deepcopy

import yaml

ROUNDS = int(os.environ.get("TIDELOG_ROUNDS", "150"))
"""Of each search. Set it higher for a long one."""
ODD = (
    *(None, True, 0, -1, 0.5, 2**31, 10**400, 1e308, float("nan"), [], {}, [None], [[]], {"": ""}),
    *("", " ", "-", ".", "..", "/", "a,b", "null", "*", "%", "${", "$(", "{{", "\\", "(", "[", "{"),
    *(
        "\0",
        "\x1b[2J",
        "\n",
        "\u0663",
        "\u00b2",
        "\U0001f30a",
        "1e999",
        "9" * 5000,
        "http://[",
        "a:b",
    ),
)
NOISE = (
    *(bytes([mark]) for mark in b"[]{}:,-?|>'\"#%\t\n\\ \xff\0"),
    *(b"&a ", b"*a ", b"<<: ", b"!Ref ", b"!GetAtt ", b"!Sub ", b"!!set ", b"\n---\n", b"\\ud800"),
)


def slots(value):
    """Every place in a document, as a container and a key."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


class Mutator:
    """It grafts pieces of the samples onto one another, so most changes get past the surface."""

    def __init__(self, random, samples, swelling=300):
        self._random = random
        self._swelling = swelling
        places = [slot for sample in samples for slot in slots(sample)]
        self._pieces = [parent[key] for parent, key in places]
        self._keys = sorted({key for _, key in places if isinstance(key, str)})
        self._by_key = {}
        for parent, key in places:
            self._by_key.setdefault(key, []).append(parent[key])

    def damaged(self, sample):
        """A file's bytes."""
        random, document = self._random, deepcopy(sample)
        for _ in range(random.choice((1, 1, 1, 2, 3))):
            if places := list(slots(document)):
                self._change(document, *random.choice(places))
        if random.random() < 0.9:
            return json.dumps(document).encode()
        data = bytearray(yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False).encode())
        for _ in range(random.randrange(3)):
            start = random.randrange(len(data))
            data[start : start + random.randrange(8)] = random.choice(NOISE)
        return bytes(data)

    def _change(self, document, parent, key):
        pick, old = self._random.choice, parent[key]
        match self._random.randrange(9):
            case 0:
                del parent[key]
            case 1 if isinstance(parent, dict):
                parent[pick(self._keys)] = parent.pop(key)
            case 2 if isinstance(parent, dict):
                name = pick(self._keys)
                parent[name] = deepcopy(pick(self._by_key[name]))
            case 3:
                parent[key] = deepcopy(pick(self._by_key.get(key, self._pieces)))
            case 4:
                # Often a name, which makes a reference go round in a circle.
                other, name = pick(list(slots(document)))
                parent[key] = deepcopy(pick((name, other[name])))
            case 5:
                parent[key] = pick(([old], {pick(self._keys): old}, deepcopy(pick(self._pieces))))
            case 6 if isinstance(old, str) and len(old) < 1000:
                start = self._random.randrange(len(old) + 1)
                piece = old[start : start + pick((1, 2, 5))] * pick((0, 2, self._swelling))
                parent[key] = old[:start] + pick((piece, piece, str(pick(ODD)))) + old[start + 1 :]
            case _:
                parent[key] = deepcopy(pick(ODD))
