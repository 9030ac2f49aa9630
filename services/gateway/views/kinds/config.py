"""ConfigMap, Secret, Settings and Namespace."""

from msgspec.structs import astuple

from tidelog.services.gateway.views.page import Page, field, listed, section
from tidelog.services.gateway.views.view import Cells, Json, View
from tidelog.shared.model.config.resources import ConfigMap, Namespace, Secret, Settings


class ConfigMapView(View[ConfigMap]):
    def status(self) -> Json:
        return {}

    def row(self) -> tuple[Cells, Cells]:
        spec = self.resource.spec
        return {"DATA": len(spec.data) + len(spec.binary_data)}, {}

    def page(self) -> Page:
        spec = self.resource.spec
        data: Page = []
        for key, text in sorted(spec.data.items()):
            data += listed(key, text.splitlines() or ['""'])
        data += (field(key, f"{len(raw)} bytes") for key, raw in spec.binary_data.items())
        return section("Data", data)


class SecretView(View[Secret]):
    def status(self) -> Json:
        return {}

    def row(self) -> tuple[Cells, Cells]:
        spec = self.resource.spec
        return {"TYPE": spec.secret_type, "DATA": len(spec.keys)}, {}

    def page(self) -> Page:
        spec = self.resource.spec
        return [field("Type", spec.secret_type), *listed("Keys", spec.keys)]


class SettingsView(View[Settings]):
    def status(self) -> Json:
        return {}

    def row(self) -> tuple[Cells, Cells]:
        return {}, {}

    def page(self) -> Page:
        spec = self.resource.spec
        settings = zip(spec.__struct_encode_fields__, astuple(spec), strict=True)
        return section("Settings", [field(name, value) for name, value in settings])


class NamespaceView(View[Namespace]):
    def status(self) -> Json:
        return {"phase": "Active"}

    def row(self) -> tuple[Cells, Cells]:
        return {"STATUS": "Active"}, {}

    def page(self) -> Page:
        return [field("Status", "Active")]
