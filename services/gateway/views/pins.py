"""What a pinned workload or pod has fixed. It names ConfigMaps and Secrets, and shows no value."""

from tidelog.services.gateway.views.page import Page, listed
from tidelog.services.gateway.views.view import Json
from tidelog.shared.model.base import Resource
from tidelog.shared.model.compute.pins import Pins
from tidelog.shared.model.compute.pod_template import PodTemplate
from tidelog.shared.rules.pinning import own_template


def _pins(resource: Resource) -> Pins | None:
    template: PodTemplate | None = getattr(resource.spec, "template", None)
    template = template or own_template(resource.spec)
    return template.pins if template else None


def pinned_status(resource: Resource) -> Json:
    if (pins := _pins(resource)) is None:
        return {}
    return {"pinned": {"config": [str(each.source) for each in pins.config], "images": pins.images}}


def pinned_lines(resource: Resource) -> Page:
    if (pins := _pins(resource)) is None:
        return []
    images = (f"{tag} = {image}" for tag, image in pins.images.items())
    return listed("Pinned", [*(str(each.source) for each in pins.config), *images])
