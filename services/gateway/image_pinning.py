"""Pins images: asks the hosts what each tag means, before a command goes to the registry.

The hosts are asked, because they have the local builds, the credentials and the route to the
image's registry. The client and the gateway may have none of these.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from http import HTTPStatus

from msgspec.structs import replace

from tidelog.services.gateway.http.errors import ApiError
from tidelog.shared.backend.interface import Bus, NoResponder
from tidelog.shared.messages import image_lookup
from tidelog.shared.messages.image_lookup import Found, Lookup
from tidelog.shared.model.base import Target
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pins import Pins, is_local_image
from tidelog.shared.model.compute.pod_template import PodSpec, PodTemplate
from tidelog.shared.model.config.resources import Secret, SecretSpec
from tidelog.shared.model.document import Document
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.answers import Remark
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.stateful_set import StatefulSet
from tidelog.shared.model.world import World
from tidelog.shared.rules.pinning import (
    asks_for_pins,
    own_template,
    tagged_containers,
    with_images,
    with_pins,
)

_decode_found = codec.decoder(Found)


class Unresolvable(Exception):
    """No one image can be found for a tag."""


class ImageResolver:
    """For one command. A host is asked about a tag only once, so its workloads get one image."""

    def __init__(self, bus: Bus, world: World, documents: Iterable[Document] = ()) -> None:
        self._bus = bus
        self._world = world
        self._secrets = {
            (each.namespace, each.name): each.spec
            for each in documents
            if isinstance(each.spec, SecretSpec)
        }
        self._asked: dict[tuple[str, Lookup], asyncio.Task[Found]] = {}

    async def resolve(
        self, namespace: str, template: PodTemplate, only: Iterable[str] | None = None
    ) -> tuple[dict[str, str], list[str]]:
        """The image for each tag of a template, or `only` some, and warnings."""
        hosts, logins = self._hosts_for(template.spec), self._pull_secrets(namespace, template.spec)
        images, warnings = {}, []
        for container in tagged_containers(template):
            tag = container.image
            if tag in images or (only is not None and tag not in only):
                continue
            lookup = Lookup(tag, container.image_pull_policy, logins)
            found = await asyncio.gather(*(self._ask_once(host, lookup) for host in hosts))
            answers = dict(zip(hosts, found, strict=True))
            images[tag] = choose_image(tag, answers)
            lacking = [host for host, each in answers.items() if not each.on_host]
            if lacking and is_local_image(images[tag]):
                warnings.append(
                    f"{tag} is pinned to a local image, which is not on {', '.join(lacking)}. "
                    "Push it to a registry, or keep its pods away with a nodeSelector"
                )
        return images, warnings

    def _hosts_for(self, pod: PodSpec) -> list[str]:
        return sorted(
            host.name
            for host in self._world.all(Host)
            if "docker" in host.spec.drivers
            and not host.lost
            and pod.node_name in {"", host.name}
            and pod.node_selector.items() <= host.all_labels.items()
        )

    def _pull_secrets(self, namespace: str, pod: PodSpec) -> tuple[str, ...]:
        references = []
        for each in pod.image_pull_secrets:
            live = self._world.find(Secret, namespace, Target("Secret", each.name))
            if spec := self._secrets.get((namespace, each.name), live.spec if live else None):
                references.append(spec.reference)
        return tuple(references)

    def _ask_once(self, host: str, lookup: Lookup) -> asyncio.Task[Found]:
        if (host, lookup) not in self._asked:
            self._asked[host, lookup] = asyncio.create_task(self._ask(host, lookup))
        return self._asked[host, lookup]

    async def _ask(self, host: str, lookup: Lookup) -> Found:
        subject, seconds = image_lookup.subject(host), image_lookup.ANSWER_SECONDS
        try:
            return _decode_found(await self._bus.request(subject, codec.encode(lookup), seconds))
        except (NoResponder, TimeoutError):
            return Found(problem="its agent does not answer. See `tidelog status`")


def choose_image(tag: str, answers: dict[str, Found]) -> str:
    """A host's own image comes before a registry's. Hosts must not disagree."""
    if not answers:
        raise Unresolvable(
            f"cannot pin the image {tag}: no host with Docker can run it. See `tidelog get hosts`"
        )
    found = {host: each for host, each in answers.items() if each.image}
    found = {host: each for host, each in found.items() if each.on_host} or found
    if not found:
        host, answer = next(iter(answers.items()))
        raise Unresolvable(f"cannot pin the image {tag} on {host}: {answer.problem}")
    digests = {each.image.rpartition(":")[2][:12]: host for host, each in found.items()}
    if len(digests) > 1:
        where = ", ".join(f"{digest} on {host}" for digest, host in digests.items())
        raise Unresolvable(
            f"cannot pin the image {tag}: it means {where}. "
            "Give the hosts the same image, or push it to a registry and pull it always"
        )
    return min((each.image for each in found.values()), key=is_local_image)


async def pin_images(
    bus: Bus, world: World, documents: Sequence[Document], locate: Callable[[Remark], str]
) -> tuple[list[Document], list[str]]:
    """The documents with the images of pinned workloads filled in, and warnings."""
    resolver = ImageResolver(bus, world, documents)
    errors: list[str] = []
    warnings: list[str] = []

    async def pin(index: int, document: Document) -> Document:
        template = own_template(document.spec)
        if not (template and asks_for_pins(world, document)):
            return document
        try:
            images, notes = await resolver.resolve(document.namespace, template)
        except Unresolvable as error:
            errors.append(locate(Remark(str(error), index)))
            return document
        warnings.extend(locate(Remark(note, index)) for note in notes)
        return replace(document, spec=with_pins(document.spec, Pins(images=images)))

    pinned = await asyncio.gather(*(pin(index, each) for index, each in enumerate(documents)))
    if errors:
        raise ApiError(HTTPStatus.UNPROCESSABLE_ENTITY, *errors)
    return pinned, warnings


async def pin_new_images(
    bus: Bus, world: World, workload: Deployment | StatefulSet, images: dict[str, str]
) -> tuple[dict[str, str], list[str]]:
    """For `set image`: what the new tags mean, if the workload is pinned, and warnings."""
    template = workload.spec.template
    if template.pins is None or template.spec.driver == "process":
        return {}, []
    resolver, template = ImageResolver(bus, world), with_images(template, images)
    try:
        return await resolver.resolve(workload.namespace, template, only=images.values())
    except Unresolvable as error:
        raise ApiError(HTTPStatus.UNPROCESSABLE_ENTITY, str(error)) from None
