"""Spot jobs and priorities through Google's SDK."""

from job_rig import job_site
from queue_rig import occupy, queue

SUBMIT = """
from google.cloud import aiplatform
from google.cloud.aiplatform_v1.types import Scheduling

pool = {"replica_count": 1, "container_spec": {"image_uri": "trainyard", "command": ["true"]}}
labels = {"trainyard-priority": "-2"}
job = aiplatform.CustomJob("thrifty", [pool], staging_bucket="gs://staging", labels=labels)
job.submit(scheduling_strategy=Scheduling.Strategy.SPOT)
"""


def test_the_sdk_submits_a_spot_job_with_a_priority(tmp_path):
    with job_site(tmp_path, max_running=1) as site:
        site.make_bucket("staging")
        occupy(site)
        site.python(SUBMIT)
        [entry] = queue(site)["waiting"]
        assert (entry["displayName"], entry["kind"], entry["priority"]) == ("thrifty", "spot", -2)
