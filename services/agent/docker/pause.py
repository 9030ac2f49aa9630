"""The sandbox's pause image. It is built here, so that nothing has to be pulled."""

import hashlib
import io
import json
import struct
import tarfile
from collections.abc import Iterable

from tidelog.services.agent.docker.engine import Engine, ignore_status
from tidelog.services.agent.launch import StartBlocked

IMAGE = "tidelog-pause:1"

# The whole program: a loop round one system call that never returns. It is assembled by hand,
# as a host need have no compiler.
_AMD64 = (
    "b8 22 00 00 00",  # start: mov eax, 34   the number of pause()
    "0f 05",           #        syscall
    "eb f7",           #        jmp start
)  # fmt: skip
_ARM64 = (
    "00 00 80 d2",  # start: mov x0, #0   no files,
    "01 00 80 d2",  #        mov x1, #0
    "02 00 80 d2",  #        mov x2, #0   no timeout,
    "03 00 80 d2",  #        mov x3, #0   no signal mask
    "28 09 80 d2",  #        mov x8, #73  the number of ppoll(), as arm64 has no pause()
    "01 00 00 d4",  #        svc #0
    "fa ff ff 17",  #        b start
)
_PROGRAMS = {"amd64": (62, _AMD64), "arm64": (183, _ARM64)}
"""For each architecture, its number in ELF and its instructions."""


async def ensure(engine: Engine) -> None:
    with ignore_status(404):
        await engine.client.images.inspect(IMAGE)
        return
    architecture = (await engine.client.version())["Arch"]
    if architecture not in _PROGRAMS:
        problem = f"Docker pods need an amd64 or arm64 engine, and this one is {architecture}"
        raise StartBlocked(problem, "CreateContainerError")
    await engine.client.images.import_image(_image(architecture))


def executable(architecture: str) -> bytes:
    """A 64-bit ELF file with one segment, which is the whole file."""
    machine, instructions = _PROGRAMS[architecture]
    code = bytes.fromhex("".join(instructions))
    base, header_size, segment_size = 0x400000, 64, 56
    start = header_size + segment_size
    size = start + len(code)
    fields = (
        b"\x7fELF\x02\x01\x01".ljust(16, b"\0"),  # 64 bits, little-endian, version 1
        struct.pack("<HHI", 2, machine, 1),  # an executable for that machine, version 1
        struct.pack("<QQQI", base + start, header_size, 0, 0),  # its entry, and its segments' place
        struct.pack("<6H", header_size, segment_size, 1, 0, 0, 0),  # one segment, and no section
        struct.pack("<II", 1, 0b101),  # the segment is loaded, to be read and executed
        struct.pack("<6Q", 0, base, base, size, size, 0x10000),  # from where, to where, how much
    )
    return b"".join(fields) + code


def _image(architecture: str) -> bytes:
    """In the form that `docker save` writes."""
    layer = archive([(entry("pause", 0o755), executable(architecture))])
    config = {
        "architecture": architecture,
        "os": "linux",
        "config": {"Entrypoint": ["/pause"], "StopSignal": "SIGKILL", "User": "65535:65535"},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]
    files = {
        "layer.tar": layer,
        "config.json": json.dumps(config).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }
    return archive((entry(name, 0o644), data) for name, data in files.items())


def entry(name: str, mode: int, group: int = 0) -> tarfile.TarInfo:
    """A name that ends in a slash is a directory."""
    info = tarfile.TarInfo(name)
    info.type = tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE
    info.mode, info.gid = mode, group
    return info


def archive(entries: Iterable[tuple[tarfile.TarInfo, bytes]]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for info, data in entries:
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return buffer.getvalue()
