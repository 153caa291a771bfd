"""Google's SDK, gcloud and cloudml-hypertune tune, with no line changed."""

import json
import sys
from pathlib import Path

import pytest

from job_rig import job_site
from runtime_rig import ordinary_site
from site_rig import REGION
from standby_rig import MACHINE, WARM, create_warm_pool, start_of
from tuning_rig import Tuning, grid_of, score_of, tune, tuning_of

SCENARIOS = Path(__file__).with_name("sdk_tuning.py")
IMAGE = "with-hypertune"

REPORTS = """
import sys, hypertune
hypertune.HyperTune().report_hyperparameter_tuning_metric("score", sys.argv[1].partition("=")[2])
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The image stands for the Python that runs these tests."""
    config = {"images": {IMAGE: {"python": sys.executable}}}
    with job_site(tmp_path_factory.mktemp("sdk"), config) as running:
        running.make_bucket("staging")
        yield running


def test_tuning_jobs_and_every_method_of_vizier(site):
    """The scenarios are in sdk_tuning.py."""
    site.run_client(sys.executable, SCENARIOS, IMAGE, timeout=600)


def gcloud(site, *words):
    return site.gcloud("ai", "hp-tuning-jobs", *words, f"--region={REGION}").stdout


def test_gcloud_creates_a_tuning_job(site, tmp_path):
    (tmp_path / "config.yaml").write_text(json.dumps(tuning_of("report $n", grid_of(9), 9)))
    flags = [f"--config={tmp_path}/config.yaml", "--display-name=by-gcloud", "--max-trial-count=2"]
    tuning = Tuning(site, gcloud(site, "create", *flags, "--format=value(name)").strip())
    assert [score_of(trial) for trial in tuning.wait()["trials"]] == [1, 2]


@pytest.mark.soak
def test_gclouds_other_verbs(site):
    """Its stream of logs trails the clock by seconds."""
    tuning = tune(site, "echo hello from $n; report $n; [ $n = 1 ] || sleep 600", grid_of(2), 2)
    tuning.wait_for_trial(2, lambda trial: "measurements" in trial)
    assert tuning.name in gcloud(site, "list", "--format=value(name)").split()
    gcloud(site, "cancel", tuning.id)
    tuning.wait("CANCELLED")
    trials = json.loads(gcloud(site, "describe", tuning.id, "--format=json"))["trials"]
    assert [score_of(trial) for trial in trials] == [1, None]
    streamed = gcloud(site, "stream-logs", tuning.id, "--polling-interval=1")
    assert "workerpool0-0.2\thello from 2" in streamed
    assert "Trial 1 is the best" in streamed


def test_a_trial_reports_from_a_standby(site):
    pool = create_warm_pool(site, "warm", IMAGE, ["hypertune"])
    pool.wait()
    container = {"imageUri": IMAGE, "command": ["python", "-c", REPORTS]}
    pools = [{"machineSpec": MACHINE, "containerSpec": container}]
    spec = {"workerPoolSpecs": pools, "persistentResourceId": pool.id}
    tuning = tune(site, "", grid_of(1), 1, spec=spec)
    [trial] = tuning.wait()["trials"]
    assert score_of(trial) == 1
    assert start_of(tuning.job_of(trial)).startswith(WARM)


def test_trials_without_a_sandbox_do_not_share_a_metric_file():
    script = "report $n; touch /gcs/work/$n; until [ -e /gcs/work/$((3 - n)) ]; do sleep 0.02; done"
    with ordinary_site(namespaces=False) as site:
        site.make_bucket("work")
        trials = tune(site, script, grid_of(2), 2, 2).wait()["trials"]
    assert [(score_of(trial), len(trial["measurements"])) for trial in trials] == [(1, 1), (2, 1)]
