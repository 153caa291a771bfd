"""Google's SDK and gcloud run jobs, with no line changed.

The SDK polls every 5 s, so its jobs run side by side, in one process for each transport.
"""

import json
import sys
from pathlib import Path

import pytest

from job_rig import Job, job_site, submit
from site_rig import PROJECT, REGION

SCENARIOS = Path(__file__).with_name("sdk_jobs.py")
PREBUILT = "us-docker.pkg.dev/vertex-ai/training/sklearn-cpu.1-6:latest"

CONFIG = """
workerPoolSpecs:
  - machineSpec: {machineType: n1-highmem-2}
    replicaCount: 1
    diskSpec: {bootDiskType: pd-ssd, bootDiskSizeGb: 100}
    containerSpec:
      imageUri: trainyard
      command: [sh, -c, 'echo "hello from $WHO"; exec sleep 600']
      env: [{name: WHO, value: gcloud}]
scheduling: {timeout: 600s}
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The prebuilt image stands for the Python that runs these tests, which has the SDK."""
    config = {"images": {PREBUILT: {"python": sys.executable}}}
    with job_site(tmp_path_factory.mktemp("sdk"), config, overcommit=20) as running:
        yield running


@pytest.fixture(scope="module", params=["grpc", "rest"])
def outcomes(request, site, tmp_path_factory):
    """What each scenario of sdk_jobs.py gave."""
    bucket, folder = site.make_bucket(f"over-{request.param}"), tmp_path_factory.mktemp("client")
    arguments = [request.param, bucket.name, PREBUILT]
    site.run_client(sys.executable, SCENARIOS, *arguments, cwd=folder, timeout=600)
    return json.loads((folder / "outcomes.json").read_text()) | {"bucket": bucket}


def job_from(site, outcomes, scenario):
    assert "name" in outcomes[scenario], outcomes[scenario]["raised"]
    return Job(site, outcomes[scenario]["name"])


@pytest.mark.parametrize("scenario", ["container", "preview"])
def test_a_container_job_runs(site, outcomes, scenario):
    assert job_from(site, outcomes, scenario).printed("ran ") == [scenario]
    assert outcomes[scenario]["state"] == "JOB_STATE_SUCCEEDED"


def test_a_local_script_runs_on_any_image_with_its_requirements(site, outcomes):
    job = job_from(site, outcomes, "local_script")
    assert job.printed("six says ") == ["True --rate=0.1 blue"]
    assert job.entries("severity>=ERROR") == []


def test_the_sdk_and_storage_work_inside_a_job_on_a_prebuilt_image(site, outcomes):
    job = job_from(site, outcomes, "prebuilt_script")
    assert job.printed("I am ") == ["prebuilt_script JOB_STATE_RUNNING"]
    assert job.printed("read back ") == ["learnt"]
    assert "google-cloud-aiplatform" in job.details()["packages"]


def test_a_python_package_is_installed_and_run(site, outcomes):
    job = job_from(site, outcomes, "package")
    assert job.printed("the trainer got ") == ["['--epochs', '3']"]
    assert job.details()["packages"]["trainer"] == "1.2"


def test_pools_talk_over_the_ports_of_the_cluster_spec(site, outcomes):
    heard = job_from(site, outcomes, "pools").printed("heard ")
    assert sorted(heard) == ["workerpool1-0", "workerpool1-1", "workerpool2-0"]


def test_a_cancel_reaches_the_job(site, outcomes):
    assert job_from(site, outcomes, "cancel").processes() == []
    assert outcomes["cancel"]["state"] == "JOB_STATE_CANCELLED"


def test_a_failure_is_raised_with_its_status_and_last_lines(outcomes):
    raised = outcomes["failure"]["raised"]
    assert "RuntimeError: Job failed" in raised
    assert "workerpool0-0 exited with status 1" in raised
    assert "ValueError: no rows" in raised


def test_an_accelerator_is_refused_by_name(outcomes):
    assert "acceleratorType asks for NVIDIA_TESLA_T4" in outcomes["accelerator"]["raised"]


def test_gcloud_creates_cancels_and_streams(site, tmp_path):
    def custom_jobs(*args):
        return site.gcloud("ai", "custom-jobs", *args, f"--region={REGION}", f"--project={PROJECT}")

    (tmp_path / "job.yaml").write_text(CONFIG)
    created = custom_jobs(
        "create", "--display-name=g", f"--config={tmp_path}/job.yaml", "--format=json"
    )
    job = Job(site, json.loads(created.stdout)["name"])
    job.wait_for_line("hello from gcloud")
    custom_jobs("cancel", job.id)
    job.wait("CANCELLED")
    submit(site, "echo another job").wait()
    streamed = custom_jobs("stream-logs", job.id, "--polling-interval=1").stdout
    assert "hello from gcloud" in streamed
    assert "another job" not in streamed
