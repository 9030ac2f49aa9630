"""A workload's policies, alarms and schedules as YAML, for the what-if editor."""

from tidelog.services.gateway.views.dashboard.gauges import alarms_of
from tidelog.shared.manifests.kinds.table import to_manifest
from tidelog.shared.model.document import Document
from tidelog.shared.model.log import codec
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.scaling.scheduled_action import Schedule
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World


def policies_as_yaml(world: World, workload: Workload) -> str:
    import yaml  # noqa: PLC0415 - few requests need it, and it is slow to import

    scalers = world.referrers(Scaler, workload)
    schedules = [
        each for target in (workload, *scalers) for each in world.referrers(Schedule, target)
    ]
    documents = (
        Document(each.kind, each.namespace, each.name, each.spec, each.labels, each.annotations)
        for each in (*scalers, *alarms_of(world, scalers), *schedules)
    )
    manifests = [codec.plain(to_manifest(document)) for document in documents]
    return yaml.safe_dump_all(manifests, sort_keys=False, allow_unicode=True)
