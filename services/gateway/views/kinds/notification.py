"""Notification."""

from tidelog.services.gateway.views.page import Page, field
from tidelog.services.gateway.views.view import Cells, Json, View
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.problems.notification import Notification


class NotificationView(View[Notification]):
    def status(self) -> Json:
        status: Json = {"pendingWebhooks": len(self.resource.deliveries)}
        if last := self.resource.last_delivery:
            outcome = {"delivered": last.delivered, "result": last.result}
            status["lastDelivery"] = {"time": timestamp(last.time), **outcome}
        return status

    def row(self) -> tuple[Cells, Cells]:
        spec = self.resource.spec
        shown = {
            "REASONS": ",".join(spec.reasons) or "all",
            "PENDING": len(self.resource.deliveries),
            "LAST DELIVERY": self._last_delivery(),
        }
        return shown, {"NAMESPACES": ",".join(spec.namespaces) or "all"}

    def page(self) -> Page:
        spec = self.resource.spec
        return [
            field("Sends To", str(spec.webhook)),
            field("Reasons", ", ".join(spec.reasons) or "all"),
            field("Namespaces", ", ".join(spec.namespaces) or "all"),
            field("Pending", len(self.resource.deliveries)),
            field("Last Delivery", self._last_delivery()),
        ]

    def _last_delivery(self) -> str:
        if not (last := self.resource.last_delivery):
            return "<none>"
        return "Delivered" if last.delivered else f"Failed: {last.result}"
