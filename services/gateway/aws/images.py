"""DescribeImages. An image is a MachineImage, and its id is that one's name."""

from msgspec import field

from tidelog.services.gateway.aws.account import Account
from tidelog.services.gateway.aws.ec2_listing import Listing, tag_facts, tag_set
from tidelog.services.gateway.aws.errors import AwsError
from tidelog.services.gateway.aws.pagination import by_name
from tidelog.services.gateway.aws.parameters import Texts, as_time
from tidelog.services.gateway.aws.protocols import Data
from tidelog.shared.model.base import Labels
from tidelog.shared.model.common.arns import ACCOUNT
from tidelog.shared.model.compute.machine_image import MachineImage, MachineSpec

_Found = tuple[str, MachineImage]


class DescribeImages(Listing, kw_only=True):
    image_ids: Texts = field(default=(), name="ImageId")
    owners: Texts = field(default=(), name="Owner")
    executable_by: Texts = ()
    include_deprecated: bool = False
    include_disabled: bool = False
    """These four select nothing: a MachineImage stands in for anyone's image."""


async def describe_images(account: Account, given: DescribeImages) -> Data:
    found = [(each, _image_for(account, each)) for each in dict.fromkeys(given.image_ids)]
    found = found or [(each.name, each) for each in account.all(MachineImage, "MachineImage")]
    page, token = given.page(found, lambda each: by_name(each[0]), _facts)
    return {"ImagesSet": [_describe(*each) for each in page], "NextToken": token}


def _image_for(account: Account, image_id: str) -> MachineImage:
    """The one that a group would run for this id, which may be `default`."""
    machine = MachineSpec(image_id)
    for target in machine.images:
        if image := account.world.find(MachineImage, account.namespace, target):
            return image
    raise AwsError("InvalidAMIID.NotFound", f"Not found: {machine.missing_image_message}.")


def _facts(found: _Found) -> Labels:
    image_id, image = found
    return {"image-id": image_id, "name": image.name, "state": "available"} | tag_facts(image)


def _describe(image_id: str, image: MachineImage) -> Data:
    return {
        "ImageId": image_id,
        "Name": image.name,
        "ImageState": "available",
        "ImageType": "machine",
        "ImageOwnerId": ACCOUNT,
        "IsPublic": False,
        "CreationDate": as_time(image.created),
        "RootDeviceType": "instance-store",
        "TagSet": tag_set(image),
    }
