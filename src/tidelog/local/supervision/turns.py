"""Letting whoever serves a request run first.

Every commit wakes every service. On a small host they would all stand in line with the gateway,
NATS, HAProxy and the pods, for which somebody is waiting. Since 6.12, Linux runs a process later if
it has asked for longer turns, and gives it no smaller a share. So unlike `nice`, this cannot starve
the services when the host is busy, which is when they are needed. Older kernels ignore it.
"""

import ctypes
import os
import struct
import sys

_TURN_NANOSECONDS = 5_000_000
_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
"""Python has no name for this system call, and nor have most C libraries."""
_NOT_FOR_CHILDREN = 1
_ATTRIBUTES = struct.Struct("IIQiIQQQ")


def give_way() -> None:
    """If the system refuses, nothing changes."""
    if sys.platform == "linux" and sys.maxsize > 2**32:
        call = _SCHED_SETATTR.get(os.uname().machine)
        if call and os.sched_getscheduler(0) == os.SCHED_OTHER:
            policy = (os.SCHED_OTHER, _NOT_FOR_CHILDREN, os.nice(0), 0)
            attributes = _ATTRIBUTES.pack(_ATTRIBUTES.size, *policy, _TURN_NANOSECONDS, 0, 0)
            ctypes.CDLL(None).syscall(call, 0, attributes, 0)
