"""Launch configurations and launch templates."""

from base64 import b64decode, b64encode

from tidelog.shared.dialects.templates.evaluation import Data
from tidelog.shared.dialects.templates.resource import Properties, Resource
from tidelog.shared.dialects.templates.stack import Fields
from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.values import BOOLEANS
from tidelog.shared.model.compute.launch_template import DEFAULT, LATEST
from tidelog.shared.model.compute.machine_image import DEFAULT_IMAGE, as_dns_name
from tidelog.shared.model.compute.template_lookup import USER_DATA

NOT_EC2 = "pods are not EC2 instances"
NO_FIREWALL = "Tidelog has no firewall. Guard the hosts with one"
_SECURITY_GROUPS = {"SecurityGroups SecurityGroupIds ClassicLinkVPCSecurityGroups": NO_FIREWALL}


def user_data(resource: Resource, at: Place, name: str, *, encoded: bool = True) -> Fields:
    """The user data fields of a LaunchConfiguration. Data with a secret in it goes in a Secret."""
    evaluated = resource.template.evaluate(at)
    at = resource.template.require_known(evaluated, may_be_secret=True)
    value = at
    if (data := _decoded(at.text) if encoded else None) is None:
        data = at.text.encode(errors="replace")
        value = at.with_value(b64encode(data).decode()) if data else at
    if b"{{resolve:" in data:
        at.warn("has a {{resolve:...}}, which is left as it is. Use a NoEcho parameter instead")
    if not evaluated.names("secret"):
        return {"userData": value}
    secret = as_dns_name(name, f"-{USER_DATA}")
    resource.add("Secret", {}, secret, data={USER_DATA: value})
    return {"userDataSecretName": secret}


def _decoded(text: str) -> bytes | None:
    try:
        return b64decode("".join(text.split()), validate=True)
    except ValueError:
        return None


class _Machine(Resource):
    def machine(self, given: Properties) -> Fields:
        image = given.resolve("ImageId")
        spec = {
            "imageId": image if image.node.value else DEFAULT_IMAGE,
            "instanceType": self.template.resolve_optional(given["InstanceType"]),
            **user_data(self, given["UserData"], self.manifest_name),
        }
        self._check_disks(given["BlockDeviceMappings"])
        if (init := self.at[self.template.key("Metadata")]["AWS::CloudFormation::Init"]).given:
            init.warn(
                "is ignored: Tidelog does not run cfn-init. Install it all in the MachineImage"
            )
        return spec

    def _check_disks(self, at: Place) -> None:
        expand_optional = self.template.expand_optional
        disks = expand_optional(at).at
        for index in range(len(disks.node.value) if isinstance(disks.node.value, list) else 0):
            deleted = expand_optional(expand_optional(disks[index]).at["Ebs"]).at[
                "DeleteOnTermination"
            ]
            if BOOLEANS.get(self.template.resolve_optional(deleted).text.lower()) is False:
                deleted.error(
                    "asks for a disk that outlives its instance, and a pod's files go with it. "
                    "Give the MachineImage a hostPath volume, then remove this"
                )
        if at.node.value:
            at.warn("is ignored: a pod has the volumes that its MachineImage gives")


class LaunchConfiguration(_Machine):
    name_property = "LaunchConfigurationName"

    def translate(self) -> None:
        self.add("LaunchConfiguration", self.machine(self.properties))
        self.properties.report_unused(
            _SECURITY_GROUPS
            | {
                "AssociatePublicIpAddress ClassicLinkVPCId EbsOptimized IamInstanceProfile "
                "InstanceId InstanceMonitoring KernelId KeyName MetadataOptions "
                "NovaSchedulerHints PlacementTenancy RamDiskId SpotPrice": NOT_EC2
            }
        )


class LaunchTemplate(_Machine):
    name_property = "LaunchTemplateName"

    def own_attribute(self, name: str) -> Data:
        """A version gets its number only when it is applied, so the alias stands for it."""
        aliases = {"LatestVersionNumber": LATEST, "DefaultVersionNumber": DEFAULT}
        return self.name if name == "LaunchTemplateId" else aliases.get(name)

    def translate(self) -> None:
        data = self.properties.within("LaunchTemplateData")
        self.add("LaunchTemplate", {"launchTemplateData": self.machine(data)})
        data.report_unused(_SECURITY_GROUPS, others=NOT_EC2)
        self.properties.report_unused({"TagSpecifications VersionDescription": NOT_EC2})
