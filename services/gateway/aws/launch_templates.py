"""EC2's launch templates, and their tags. A template's id is `lt-0` and its uid."""

from functools import partial
from typing import Annotated, Literal

from msgspec import Meta, field
from msgspec.structs import replace

from tidelog.services.gateway.aws.account import Account
from tidelog.services.gateway.aws.documents import as_document, aws_name
from tidelog.services.gateway.aws.ec2_listing import Listing, tag_facts, tag_set
from tidelog.services.gateway.aws.errors import AwsError, ValidationError
from tidelog.services.gateway.aws.launch_template_data import new_version, was_made_by
from tidelog.services.gateway.aws.pagination import by_name
from tidelog.services.gateway.aws.parameters import Name, Parameters, Texts, as_time
from tidelog.services.gateway.aws.protocols import Data
from tidelog.services.gateway.aws.tagging import Tag, tags_of, with_tags
from tidelog.shared.manifests.diagnostics import quote
from tidelog.shared.model.base import Ref
from tidelog.shared.model.common.arns import AWS_NAME, local_name
from tidelog.shared.model.compute.launch_template import (
    DEFAULT,
    LaunchTemplate,
    LaunchTemplateRef,
    LaunchTemplateSpec,
    LaunchTemplateVersion,
)
from tidelog.shared.model.document import Document
from tidelog.shared.model.log.inputs import Delete

KIND = "LaunchTemplate"
_PREFIX = "lt-0"

Short = Annotated[str, Meta(max_length=255)]


def template_id(template: Ref) -> str:
    return f"{_PREFIX}{template.uid}"


class Named(Parameters, kw_only=True):
    launch_template_id: Short = ""
    launch_template_name: Short = ""

    def find(self, account: Account) -> LaunchTemplate:
        if self.launch_template_id:
            found = account.world.get(LaunchTemplate, self.launch_template_id.removeprefix(_PREFIX))
            if found and found.namespace == account.namespace:
                return found
            message = f"There is no launch template with the id {quote(self.launch_template_id)}."
            raise AwsError("InvalidLaunchTemplateId.NotFound", message)
        if not self.launch_template_name:
            raise AwsError("MissingParameter", "Give LaunchTemplateId or LaunchTemplateName.")
        if found := account.find(LaunchTemplate, KIND, self.launch_template_name):
            return found
        message = f"There is no launch template {quote(self.launch_template_name)}."
        raise AwsError("InvalidLaunchTemplateName.NotFoundException", message)


def find_version(template: LaunchTemplate, version: str) -> LaunchTemplateVersion:
    if found := template.spec.find(version):
        return found
    message = f"The launch template {aws_name(template)} has no version {quote(version)}."
    raise AwsError("InvalidLaunchTemplateId.VersionNotFound", message)


class Specification(Named, kw_only=True):
    """How Auto Scaling names a version."""

    version: Short = ""

    def as_ref(self, account: Account) -> LaunchTemplateRef:
        version = self.version or DEFAULT
        try:
            template = self.find(account)
            find_version(template, version)
        except AwsError as error:
            raise ValidationError(str(error)) from None
        return LaunchTemplateRef(template.name, version)


def describe_specification(account: Account, wanted: LaunchTemplateRef | None) -> Data | None:
    if wanted is None:
        return None
    found = account.world.find(LaunchTemplate, account.namespace, wanted.target)
    return {
        "LaunchTemplateId": found and template_id(found.ref),
        "LaunchTemplateName": aws_name(found) if found else wanted.launch_template_name,
        "Version": wanted.version,
    }


def names_of(template: LaunchTemplate) -> Data:
    return {"LaunchTemplateId": template_id(template.ref), "LaunchTemplateName": aws_name(template)}


def _describe(template: LaunchTemplate) -> Data:
    return names_of(template) | {
        "CreateTime": as_time(template.created),
        "DefaultVersionNumber": template.spec.default_number,
        "LatestVersionNumber": template.spec.latest.number,
        "TagSet": tag_set(template),
    }


class TagSpecification(Parameters):
    resource_type: Literal["launch-template"]
    tags: tuple[Tag, ...] = field(default=(), name="Tag")


class CreateLaunchTemplate(Parameters):
    launch_template_name: Name
    launch_template_data: Data = {}
    version_description: Short = ""
    client_token: Short = ""
    tag_specification: tuple[TagSpecification, ...] = ()


async def create_launch_template(account: Account, given: CreateLaunchTemplate) -> Data:
    name, token = given.launch_template_name, given.client_token
    version = new_version(account, given.launch_template_data, given.version_description, token)

    def make() -> Document:
        if old := account.find(LaunchTemplate, KIND, name):
            if was_made_by(old.spec.versions[0], token):
                return as_document(old)
            message = f"The launch template {quote(name)} already exists."
            raise AwsError("InvalidLaunchTemplateName.AlreadyExistsException", message)
        annotations = {} if local_name(name) == name else {AWS_NAME: name}
        spec = LaunchTemplateSpec((version,), last_number=1)
        document = Document(KIND, account.namespace, local_name(name), spec, {}, annotations)
        return with_tags(document, (tag for each in given.tag_specification for tag in each.tags))

    await account.write(make)
    return {"LaunchTemplate": _describe(Named(launch_template_name=name).find(account))}


class DescribeLaunchTemplates(Listing, kw_only=True):
    ids: Texts = field(default=(), name="LaunchTemplateId")
    names: Texts = field(default=(), name="LaunchTemplateName")
    include_managed_resources: bool = False


async def describe_launch_templates(account: Account, given: DescribeLaunchTemplates) -> Data:
    named = [
        *(Named(launch_template_id=each).find(account) for each in given.ids),
        *(Named(launch_template_name=each).find(account) for each in given.names),
    ]
    page, token = given.page(
        {each.uid: each for each in named or account.all(LaunchTemplate, KIND)}.values(),
        lambda each: by_name(each.name),
        lambda each: {"launch-template-name": aws_name(each)} | tag_facts(each),
    )
    return {"LaunchTemplates": list(map(_describe, page)), "NextToken": token}


class ModifyLaunchTemplate(Named, kw_only=True):
    set_default_version: Short = DEFAULT
    client_token: Short = ""


async def modify_launch_template(account: Account, given: ModifyLaunchTemplate) -> Data:
    def make() -> Document:
        template = given.find(account)
        number = find_version(template, given.set_default_version).number
        return replace(as_document(template), spec=replace(template.spec, default_version=number))

    await account.write(make)
    return {"LaunchTemplate": _describe(given.find(account))}


async def delete_launch_template(account: Account, given: Named) -> Data:
    template = given.find(account)
    await account.send(Delete((template.ref,), **account.sender()), "DependencyViolation")
    return {"LaunchTemplate": _describe(template)}


class ChangeTags(Parameters):
    ids: Texts = field(name="ResourceId")
    tags: tuple[Tag, ...] = field(default=(), name="Tag")


async def create_tags(account: Account, given: ChangeTags) -> None:
    await _change_tags(account, given, remove=False)


async def delete_tags(account: Account, given: ChangeTags) -> None:
    """A tag with no value is removed whatever its value is, and no tags mean all."""
    await _change_tags(account, given, remove=True)


async def _change_tags(account: Account, given: ChangeTags, *, remove: bool) -> None:
    def make(named: Named) -> Document:
        document = as_document(named.find(account))
        if not remove:
            return with_tags(document, given.tags)
        gone = (
            tag.key
            for tag in tags_of(document)
            if not given.tags or {Tag(tag.key), Tag(tag.key, tag.value)} & set(given.tags)
        )
        return with_tags(document, removed=gone)

    templates = [Named(launch_template_id=each) for each in given.ids]
    for named in templates:
        make(named)  # Refuse before changing any.
    for named in templates:
        await account.write(partial(make, named))
