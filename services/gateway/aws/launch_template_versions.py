"""The versions of EC2's launch templates."""

from msgspec import field
from msgspec.structs import replace

from tidelog.services.gateway.aws.account import Account
from tidelog.services.gateway.aws.documents import as_document, aws_name
from tidelog.services.gateway.aws.ec2_listing import Listing
from tidelog.services.gateway.aws.errors import AwsError
from tidelog.services.gateway.aws.launch_template_data import (
    as_reply,
    data_of,
    new_version,
    was_made_by,
)
from tidelog.services.gateway.aws.launch_templates import KIND, Named, Short, find_version, names_of
from tidelog.services.gateway.aws.parameters import Count, Texts, as_time
from tidelog.services.gateway.aws.protocols import Data
from tidelog.shared.model.base import Labels
from tidelog.shared.model.compute.launch_template import (
    DEFAULT,
    LATEST,
    MAX_VERSIONS,
    LaunchTemplate,
    LaunchTemplateVersion,
)
from tidelog.shared.model.compute.machine_image import MachineSpec
from tidelog.shared.model.document import Document
from tidelog.shared.model.workloads.group import Group

_Found = tuple[LaunchTemplate, LaunchTemplateVersion]


def _describe(template: LaunchTemplate, version: LaunchTemplateVersion) -> Data:
    return names_of(template) | {
        "VersionNumber": version.number,
        "VersionDescription": version.description or None,
        "CreateTime": as_time(version.created or template.created),
        "DefaultVersion": version.number == template.spec.default_number,
        "LaunchTemplateData": as_reply(data_of(version)),
    }


class CreateLaunchTemplateVersion(Named, kw_only=True):
    launch_template_data: Data = {}
    source_version: Short = ""
    version_description: Short = ""
    client_token: Short = ""
    resolve_alias: bool = False


async def create_launch_template_version(
    account: Account, given: CreateLaunchTemplateVersion
) -> Data:
    token, made = given.client_token, []

    def make() -> Document:
        template = given.find(account)
        spec = template.spec
        if earlier := [each for each in spec.versions if was_made_by(each, token)]:
            made.append(earlier[0])
            return as_document(template)
        if len(spec.versions) >= MAX_VERSIONS:
            message = f"A launch template has at most {MAX_VERSIONS} versions. Delete some."
            raise AwsError("VersionLimitExceeded", message)
        data = _inherited(template, given.source_version) | given.launch_template_data
        version = new_version(account, data, given.version_description, token)
        spec = spec.with_version(version, account.now)
        made.append(spec.latest)
        return replace(as_document(template), spec=spec)

    await account.write(make)
    return {"LaunchTemplateVersion": _describe(given.find(account), made[-1])}


def _inherited(template: LaunchTemplate, version: str) -> Data:
    if not version:
        return {}
    source = find_version(template, version)
    if not isinstance(source.data, MachineSpec) or source.data.user_data_secret_name:
        message = "That version has a pod template or a Secret. Change it with `tidelog apply`."
        raise AwsError("InvalidParameterValue", message)
    return data_of(source)


class DescribeLaunchTemplateVersions(Listing, kw_only=True):
    launch_template_id: Short = ""
    launch_template_name: Short = ""
    versions: Texts = field(default=(), name="LaunchTemplateVersion")
    min_version: Count = 0
    max_version: Count | None = None
    resolve_alias: bool = False
    include_managed_resources: bool = False


async def describe_launch_template_versions(
    account: Account, given: DescribeLaunchTemplateVersions
) -> Data:
    named = Named(
        launch_template_id=given.launch_template_id, launch_template_name=given.launch_template_name
    )
    of_all = named == Named() and given.versions and set(given.versions) <= {LATEST, DEFAULT}
    found: list[_Found] = []
    for template in account.all(LaunchTemplate, KIND) if of_all else [named.find(account)]:
        wanted = {find_version(template, each).number for each in given.versions}
        found += (
            (template, each)
            for each in template.spec.versions
            if (not wanted or each.number in wanted)
            and given.min_version <= each.number <= (given.max_version or each.number)
        )
    page, token = given.page(found, lambda each: (each[0].name, -each[1].number, 0), _facts)
    return {"LaunchTemplateVersionSet": [_describe(*each) for each in page], "NextToken": token}


def _facts(found: _Found) -> Labels:
    template, version = found
    data = data_of(version)
    return {
        "image-id": data.get("ImageId", ""),
        "instance-type": data.get("InstanceType", ""),
        "is-default-version": str(version.number == template.spec.default_number).lower(),
    }


class DeleteLaunchTemplateVersions(Named, kw_only=True):
    versions: Texts = field(name="LaunchTemplateVersion")


async def delete_launch_template_versions(
    account: Account, given: DeleteLaunchTemplateVersions
) -> Data:
    if not all(each.isascii() and each.isdigit() and len(each) < 10 for each in given.versions):
        raise AwsError("InvalidParameterValue", "Give each version by its number.")
    errors: dict[int, Data | None] = {}

    def make() -> Document:
        template = given.find(account)
        errors.update({n: _why_undeletable(account, template, n) for n in map(int, given.versions)})
        kept = tuple(each for each in template.spec.versions if errors.get(each.number, True))
        return replace(as_document(template), spec=replace(template.spec, versions=kept))

    await account.write(make)
    names = names_of(given.find(account))
    items = [names | {"VersionNumber": n, "ResponseError": error} for n, error in errors.items()]
    return {
        "SuccessfullyDeletedLaunchTemplateVersionSet": [x for x in items if not x["ResponseError"]],
        "UnsuccessfullyDeletedLaunchTemplateVersionSet": [x for x in items if x["ResponseError"]],
    }


def _why_undeletable(account: Account, template: LaunchTemplate, number: int) -> Data | None:
    if template.spec.find(str(number)) is None:
        return {"Code": "launchTemplateVersionDoesNotExist", "Message": "There is no such version."}
    if number == template.spec.default_number:
        return {"Code": "unexpectedError", "Message": "It is the default version."}
    for group in account.world.referrers(Group, template):
        used = filter(None, (group.spec.launch_template, group.launch_template))
        if (template.name, str(number)) in {(x.launch_template_name, x.version) for x in used}:
            return {"Code": "unexpectedError", "Message": f"The group {aws_name(group)} uses it."}
    return None
