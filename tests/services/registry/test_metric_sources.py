from msgspec.structs import replace

from tests.support import documents as d
from tidelog.shared.model.alarms.metric_source import MetricSourceSpec, RedisQueue


def test_two_sources_of_one_series_get_a_warning(scene):
    def warnings(namespace, **spec):
        queue = MetricSourceSpec(redis=RedisQueue("redis:6379", "jobs"), **spec)
        source = replace(d.document("MetricSource", "jobs", queue), namespace=namespace)
        return " ".join(each.message for each in scene.apply(source).warnings)

    assert warnings("default") == warnings("default", interval=2) == ""
    assert "MetricSource/jobs in default also publishes default/jobs" in warnings("staging")
    assert warnings("staging", metric_name="staging-jobs") == ""
