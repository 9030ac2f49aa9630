"""Makes a Compose app ready for a release: builds its images, and gets them to the hosts."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from posixpath import normpath

from tidelog.cli.client import Json, Refusal
from tidelog.cli.compose_files import as_files, translated
from tidelog.cli.deploying import docker
from tidelog.cli.terminal import Failure, note, warn
from tidelog.shared.dialects.compose.builds import Build
from tidelog.shared.dialects.compose.reader import ComposeApp
from tidelog.shared.dialects.reader import ManifestFile
from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.model.compute.pod_template import CLAIM

_WORKLOADS = ("Deployment", "Rollout", "Job", "CronJob")


@dataclass(frozen=True)
class Destination:
    this_host: str | None
    """The name of this machine as a host. None if the Tidelog is on another machine."""
    has_other_hosts: bool


@dataclass(frozen=True)
class _Image:
    name: str
    """Named after its ID, so that a host never takes an older image for it."""
    is_local: bool


@contextmanager
def prepared(app: ComposeApp, to: Destination, *, dry_run: bool) -> Iterator[list[ManifestFile]]:
    """Yield the files to upload. Local images stay tagged until then, when the hosts pin them."""
    manifests = translated(app)
    if not to.this_host and app.client_paths:
        raise Failure(*map(_unreachable_path, app.client_paths.values()))
    with ExitStack() as tags:
        images = _build_all(app, to, tags, dry_run=dry_run)
        for at, workload in ((at, each) for at, each in manifests if each["kind"] in _WORKLOADS):
            [container] = _pod_of(workload)["containers"]
            if image := images.get(container["image"]):
                container["image"] = image.name
                container["imagePullPolicy"] = "Never" if image.is_local else "IfNotPresent"
            if workload["kind"] == "Deployment":
                warn(_unmounted_volume_warnings(container, at))
        if to.this_host and to.has_other_hosts:
            local_images = {image.name for image in images.values() if image.is_local}
            for pod in _tied_to_this_host(app, [each for _, each in manifests], local_images):
                pod["nodeName"] = to.this_host
        try:
            yield as_files(manifests)
        except Refusal as refusal:
            local = [image.name for image in images.values() if image.is_local]
            if not to.this_host and any(name in refusal.message for name in local):
                raise Failure(*_unreachable_builds(app)) from None
            raise


def _build_all(
    app: ComposeApp, to: Destination, tags: ExitStack, *, dry_run: bool
) -> dict[str, _Image]:
    """The images, by their names in the Compose file. Identical builds run only once."""
    ids: dict[object, str] = {}
    images = {}
    for build in {each.image: each for each in app.builds.values()}.values():
        same = (build.context, build.options, build.dockerfile_inline)
        try:
            if same not in ids:
                note(f"Building {build.image}")
                ids[same] = docker.build(build)
            images[build.image] = _tag_and_push(build, ids[same], to, tags, dry_run=dry_run)
        except Failure as failure:
            raise Failure(build.at.format_message(failure.message)) from None
    return images


def _tag_and_push(
    build: Build, image_id: str, to: Destination, tags: ExitStack, *, dry_run: bool
) -> _Image:
    repository = docker.repository(build.image)
    name = f"{repository}:{image_id.removeprefix('sha256:')[:12]}"
    is_local = not (to.has_other_hosts and docker.names_a_registry(repository))
    if dry_run and not is_local:
        digests = docker.inspect("image", image_id).get("RepoDigests") or ()
        # The hosts look up a tag, but take a digest on trust.
        was_pushed = repository in map(docker.repository, digests)
        return _Image(name if was_pushed else f"{repository}@{image_id}", is_local)
    if not dry_run:
        docker.run("tag", "--", image_id, build.image)
    docker.run("tag", "--", image_id, name)
    if is_local:
        tags.callback(docker.untag, name)
        return _Image(name, is_local)
    note(f"Pushing {name}")
    try:
        docker.run("push", "--", name)
        docker.run("push", "--quiet", "--", build.image)
    finally:
        docker.untag(name)
    return _Image(name, is_local)


def _pod_of(workload: Json) -> Json:
    pod: Json = workload["spec"].get("jobTemplate", workload)["spec"]["template"]["spec"]
    return pod


def _tied_to_this_host(app: ComposeApp, manifests: list[Json], images: set[str]) -> Iterator[Json]:
    """The pods that need a local image or local data, or reach each other only within one host."""

    def specs(kind: str) -> dict[str, Json]:
        return {m["metadata"]["name"]: m["spec"] for m in manifests if m["kind"] == kind}

    volumes = {name: spec.get("volumeName") for name, spec in specs(CLAIM).items()}
    headless = {name for name, spec in specs("Service").items() if not spec.get("ports")}
    headless &= {name for needs in app.dependencies.values() for name in needs}

    def is_here(volume: Json) -> bool:
        name = volumes.get(volume.get("persistentVolumeClaim", {}).get("claimName"))
        is_client_path = volume.get("hostPath", {}).get("path") in app.client_paths
        return is_client_path or bool(name and docker.inspect("volume", name))

    for workload in (each for each in manifests if each["kind"] in _WORKLOADS):
        name, pod = workload["metadata"]["name"], _pod_of(workload)
        if (
            pod["containers"][0]["image"] in images
            or headless & {name, *app.dependencies[name]}
            or any(map(is_here, pod.get("volumes", ())))
        ):
            yield pod


def _unmounted_volume_warnings(container: Json, at: Place) -> Iterator[str]:
    """Compose keeps an image's anonymous VOLUME when it replaces a container. A pod does not."""
    declared = (docker.inspect("image", container["image"]).get("Config") or {}).get("Volumes")
    mounted = {mount["mountPath"] for mount in container.get("volumeMounts", ())}
    for path in sorted(set(map(normpath, declared or ())) - mounted):
        yield at.format_message(
            f"its image keeps data in {path}, which is lost whenever the container is replaced. "
            "To keep it, mount a volume there"
        )


def _unreachable_path(at: Place) -> str:
    return at.format_message(
        "is on this machine, and the Tidelog is on another. Copy it into the image, "
        "use `configs` for a file, or write the absolute path that it has on the host"
    )


def _unreachable_builds(app: ComposeApp) -> list[str]:
    return [
        build.at.format_message(
            "was built on this machine, and the Tidelog is on another. Give the service an "
            "`image` to push it to, such as registry.example.com/team/app"
        )
        for build in app.builds.values()
        if not docker.names_a_registry(build.image)
    ]
