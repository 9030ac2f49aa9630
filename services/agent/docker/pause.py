"""An image whose one program sleeps for ever. It is made here, so that nothing has to be pulled."""

import hashlib
import io
import json
import struct
import tarfile
from collections.abc import Iterable

from tidelog.services.agent.docker.engine import Engine, unless
from tidelog.services.agent.launch import Blocked

IMAGE = "tidelog-pause:1"

# For each architecture: its number in ELF, and a loop round one system call that never returns.
_PROGRAMS = {
    "amd64": (62, bytes.fromhex("b822000000 0f05 ebf7")),  # eax = pause; syscall; again
    "arm64": (
        183,
        # x0..x3 = 0; x8 = ppoll; svc; again
        struct.pack("<7I", *range(0xD2800000, 0xD2800004), 0xD2800928, 0xD4000001, 0x17FFFFFA),
    ),
}


async def ensure(engine: Engine) -> None:
    with unless(404):
        await engine.client.images.inspect(IMAGE)
        return
    architecture = (await engine.client.version())["Arch"]
    if architecture not in _PROGRAMS:
        problem = f"Docker pods need an amd64 or arm64 engine, and this one is {architecture}"
        raise Blocked(problem, "CreateContainerError")
    await engine.client.images.import_image(_image(architecture))


def executable(architecture: str) -> bytes:
    """A 64-bit ELF file with one segment, which is the whole file."""
    machine, code = _PROGRAMS[architecture]
    base, header_size, segment_size = 0x400000, 64, 56
    start = header_size + segment_size
    size = start + len(code)
    header = b"\x7fELF\x02\x01\x01".ljust(16, b"\0") + struct.pack(
        "<HHIQQQI6H", 2, machine, 1, base + start, header_size, 0, 0, header_size, segment_size,
        1, 0, 0, 0,
    )  # fmt: skip
    return header + struct.pack("<II6Q", 1, 0b101, 0, base, base, size, size, 0x10000) + code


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
