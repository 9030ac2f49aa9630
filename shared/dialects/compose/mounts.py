"""A service's volumes, tmpfs, secrets and configs."""

from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from posixpath import join, normpath

from tidelog.shared.dialects.compose.nodes import (
    EXTENSION,
    check_fields,
    each_entry,
    each_item,
    node_of,
    part_of,
)
from tidelog.shared.dialects.compose.translation import Fields, Translation, given, resource_name
from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.values import any_text, boolean, choice, optional, read, refusal, text

_MODES = {"", "ro", "rw", "cached", "delegated", "consistent"}
_MOUNT_FIELDS = ("type", "source", "target", "read_only", "bind", "volume", "tmpfs", "consistency")
Mount = tuple[Place, Fields, Fields]
"""Where it is written, the volume's source (empty for an anonymous volume), and the volumeMount."""


def volumes_and_mounts(
    name: str, service: Place, into: Translation
) -> tuple[list[Fields], list[Fields]]:
    by_target = {
        normpath(mount["mountPath"]): (at, source, mount)
        for at, source, mount in _mounts(service, into)
    }
    volumes: dict[str, Fields] = {}
    mounts = []
    for target, (at, named, mount) in by_target.items():
        source = named or _anonymous_claim(name, service, target, at, into)
        identity = target if "emptyDir" in source else repr(source)
        volume = volumes.setdefault(identity, {"name": f"volume-{len(volumes) + 1}", **source})
        mounts.append({"name": volume["name"], **mount, "mountPath": part_of(at, target)})
    return list(volumes.values()), mounts


def _mounts(service: Place, into: Translation) -> Iterator[Mount]:
    for at in each_item(service["volumes"]):
        yield _long(at, into) if isinstance(at.node.value, dict) else _short(at, into)
    for at in each_item(service["tmpfs"]):
        yield at, _source("tmpfs", at, into), {"mountPath": read(at, text).partition(":")[0]}
    for section, folder in (("secrets", "/run/secrets"), ("configs", "/")):
        for at in each_item(service[section]):
            yield _file(section, folder, at, into)


def _short(at: Place, into: Translation) -> Mount:
    source, *rest = read(at, text).split(":")
    if not source or len(rest) > 2 or (rest and not rest[0].startswith("/")):
        raise refusal(at, "is not a mount. Write SOURCE:/PATH, or SOURCE:/PATH:ro")
    if not rest:
        return at, _source("volume", part_of(at, None), into), {"mountPath": source}
    modes = set(rest[1].split(",")) if rest[1:] else set()
    if others := modes - _MODES:
        at.warn(f"the option {quote(min(others))} is ignored: only ro and rw carry over")
    kind = "bind" if source.startswith((".", "/", "~")) else "volume"
    mount = {"mountPath": rest[0], "readOnly": "ro" in modes}
    return at, _source(kind, part_of(at, source), into), mount


def _long(at: Place, into: Translation) -> Mount:
    check_fields(at, (*_MOUNT_FIELDS, "image"))
    kind = read(at["type"], choice("volume", "bind", "tmpfs", unsupported=("image", "npipe")))
    for key, option in each_entry(at[kind]).items():
        if key not in {"subpath", "create_host_path"}:
            option.warn("is ignored: Docker's default is used")
    mount = given(
        mountPath=read(at["target"], text) or ".",
        readOnly=optional(at["read_only"], boolean),
        subPath=optional(at["volume"]["subpath"], text),
    )
    if optional(at["bind"]["create_host_path"], boolean) is False:
        at["bind"]["create_host_path"].warn("is ignored: a missing folder is created")
    return at, _source(kind, at["source"], into), mount


def _source(kind: str, at: Place, into: Translation) -> Fields:
    if kind == "bind":
        path = into.project.client.path(at)
        if not at.text.startswith("/") or "PWD" in node_of(at).written:
            into.client_paths[path] = at
        # With no type, a missing folder is created, as under Compose.
        return {"hostPath": {"path": path}}
    if kind == "volume":
        return {"persistentVolumeClaim": {"claimName": _claim(at, into)}} if at.given else {}
    at.warn("becomes an emptyDir, which is on disk and has no size limit")
    return {"emptyDir": {}}


def _anonymous_claim(
    name: str, service: Place, target: str, at: Place, into: Translation
) -> Fields:
    """Compose fills such a volume from the image, and hands it on to the container's successor."""
    counts = {service["scale"].text, service["deploy"]["replicas"].text}
    if counts - {"", "0", "1"} or any(
        service[EXTENSION][key].given for key in ("autoscale", "canary")
    ):
        raise refusal(
            at,
            "has no name, and the service has several pods, which cannot each keep one. "
            "Name it if they may share it, or else remove it or use `tmpfs`",
        )
    at.warn("has no name, so it starts with what the image has there, not with Compose's data")
    claim = f"{resource_name(name)}-{sha256(target.encode()).hexdigest()[:8]}"
    into.add("PersistentVolumeClaim", claim, at, spec={})
    return {"persistentVolumeClaim": {"claimName": claim}}


def _definition(section: str, name: Place, into: Translation) -> tuple[Place, bool]:
    """The top-level entry that a service names, and whether this is its first use."""
    defined = into.project.root[section]
    if not isinstance(defined.node.value, dict) or read(name, text) not in defined.node.value:
        raise refusal(name, f"{quote(name.text)} is not defined. Add it to the top-level {section}")
    is_first = (section, name.text) not in into.shared
    into.shared.add((section, name.text))
    return defined[name.text], is_first


def _claim(name: Place, into: Translation) -> str:
    at, is_first = _definition("volumes", name, into)
    if is_first:
        check_fields(at, ("name", "external", "driver", "driver_opts", "labels"))
        external = at["external"]
        is_external = isinstance(external.node.value, dict) or optional(external, boolean)
        if is_external:
            external.warn("if this volume does not exist, it is created, where Compose would stop")
        elif at["driver_opts"].node.value or at["driver"].text not in {"", "local"}:
            at["driver_opts" if at["driver_opts"].given else "driver"].error(
                "is not supported, so the data would be somewhere else. "
                "Create the volume with Docker, then give its `name` and `external: true`"
            )
        default = name.text if is_external else f"{into.project.name}_{name.text}"
        volume = optional(at["name"], text) or external["name"].text or default
        into.add("PersistentVolumeClaim", resource_name(name.text), at, spec={"volumeName": volume})
    return resource_name(name.text)


def _file(section: str, folder: str, at: Place, into: Translation) -> Mount:
    """A config becomes a Secret too, since its content may be interpolated."""
    source = at
    if isinstance(at.node.value, dict):
        check_fields(at, ("source", "target", "uid", "gid", "mode"))
        source = at["source"]
        for key in ("uid", "gid", "mode"):
            if at[key].given:
                at[key].warn("is ignored: every user in the container can read the file")
    definition, is_first = _definition(section, source, into)
    name = f"{resource_name(source.text)}-{section.removesuffix('s')}"
    if is_first:
        content = _content(definition, into)
        into.project.budget.spend(len(content), definition)
        into.add("Secret", name, definition, data={"content": b64encode(content).decode()})
    target = join(folder, optional(at["target"], text) or source.text)
    mount = {"mountPath": target, "subPath": "content", "readOnly": True}
    return at, {"secret": {"secretName": name}}, mount


def _content(at: Place, into: Translation) -> bytes:
    project = into.project
    if at["file"].given:
        return project.read_file(project.client.path(at["file"]), at["file"])
    if at["content"].given:
        return read(at["content"], any_text).encode()
    if not (variable := optional(at["environment"], text)):
        raise refusal(at, "has no value that Tidelog can read. Give it `file` or `environment`")
    if variable not in project.variables:
        raise refusal(at["environment"], "this variable is not set. Set it, such as in .env")
    return project.variables[variable].encode()
