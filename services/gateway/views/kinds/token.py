"""Token."""

from tidelog.services.gateway.views.page import Page, field
from tidelog.services.gateway.views.view import Cells, Json, View
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.config.token import Token


class TokenView(View[Token]):
    def status(self) -> Json:
        return {"phase": "Expired" if self.resource.spec.has_expired(self.now) else "Active"}

    def row(self) -> tuple[Cells, Cells]:
        spec = self.resource.spec
        return {
            "ROLE": spec.role,
            "SCOPE": spec.namespace or "<all>",
            "STATUS": self.status()["phase"],
            "EXPIRES": timestamp(spec.expires) if spec.expires else "<never>",
        }, {}

    def page(self) -> Page:
        cells, _ = self.row()
        return [field(title.capitalize(), value) for title, value in cells.items()]
