import re

import pytest

from tests.support.jobs import cron_job_manifest, job, job_manifest
from tests.support.manifests import error, warning


def test_completions_default_to_one_unless_only_parallelism_is_given():
    assert (job().spec.completions, job().spec.parallelism) == (1, 1)
    assert job(parallelism=1).spec.completions is None


@pytest.mark.parametrize(
    ("manifest", "field", "remedy"),
    [
        (job_manifest(pod={"restartPolicy": "Always"}), "restartPolicy", "Never or OnFailure"),
        (job_manifest("x" * 64), "metadata.name", "Shorten it"),
        (job_manifest(parallelism=-1), "parallelism", "whole number"),
        (job_manifest(activeDeadlineSeconds=0), "activeDeadlineSeconds", "from 1"),
        (job_manifest(completionMode="Indexed", parallelism=2), "completions", "Add it"),
        (job_manifest(managedBy="a.example/b"), "managedBy", "Remove it"),
        (cron_job_manifest(name="x" * 53), "metadata.name", "over 52"),
        (cron_job_manifest("* * * *"), "schedule", "five fields"),
        (cron_job_manifest("61 * * * *"), "schedule", "bad minute"),
        (cron_job_manifest("0 0 30 2 *"), "schedule", "Write minute"),
        (cron_job_manifest("CRON_TZ=UTC * * * * *"), "schedule", "timeZone"),
        (cron_job_manifest("@every 7m"), "schedule", "@hourly"),
        (cron_job_manifest(timeZone="Europe/Pari"), "timeZone", "Europe/Paris"),
        (cron_job_manifest(concurrencyPolicy="forbid"), "concurrencyPolicy", "Forbid"),
        (cron_job_manifest(job={"managedBy": "a.example/b"}), "managedBy", "not supported"),
    ],
)
def test_bad_input_gets_file_line_and_remedy(manifest, field, remedy):
    assert re.match(rf"f\.yaml:\d+: \S*{field}: .*{remedy}", error(manifest))


def test_fields_that_have_no_effect_are_named():
    assert "selector: is ignored" in warning(job_manifest(selector={"matchLabels": {"a": "b"}}))
    assert "is ignored" in warning(job_manifest(podReplacementPolicy="TerminatingOrFailed"))
