"""MLflow's tracking API over plain HTTP. test_mlflow_sdk.py has the real clients."""

import hashlib
import os

import pytest

from harness import run_json
from job_rig import job_site, pool, submit
from members import OWN, add_user, audit, unique
from mlflow_rig import OPEN_A_RUN, Tracking, pairs, point, values
from site_rig import PARENT, PROJECT


@pytest.fixture
def api(site):
    return Tracking(site)


def refused(answer, code="INVALID_PARAMETER_VALUE"):
    assert answer["error_code"] == code
    return answer["message"]


def test_a_batch_is_all_or_nothing_and_a_repeat_adds_nothing(api):
    run = api.start(api.experiment(), params={"lr": "0.1"})
    batch = {"run_id": run, "metrics": [point("loss", 0.5, 1)], "tags": pairs({"a": "b"})}
    answer = api.post("runs/log-batch", 400, **batch, params=pairs({"new": "1", "lr": "0.2"}))
    assert '"lr" is "0.1"' in refused(answer)
    assert values(api.run(run), "params") == {"lr": "0.1"}
    assert "a" not in values(api.run(run), "tags")
    assert api.history(run, "loss") == []

    for _ in range(2):
        api.post("runs/log-batch", **batch, params=pairs({"lr": "0.1"}))
    assert api.history(run, "loss") == [(1, 0.5)]


@pytest.mark.parametrize(
    ("batch", "words"),
    [
        ({"metrics": [point("m", 1)] * 1001}, "1000 metrics"),
        ({"params": pairs({f"p{i}": "" for i in range(101)})}, "100 params"),
        ({"metrics": [point("m", 1)] * 1000, "tags": pairs({"a": ""})}, "in all"),
        ({"metrics": [point("m", 1), point("m", "high")]}, "metrics[1]: value"),
        ({"metrics": [point("m", 1, step=0.5)]}, "step"),
        ({"metrics": [point("m", 1, timestamp=10**18)]}, "milliseconds"),
        ({"metrics": [{"key": "m", "value": 1}]}, "timestamp is required"),
        ({"params": pairs({"../up": ""})}, "../up"),
        ({"params": pairs({"a=b": ""})}, "a=b"),
        ({"params": pairs({"k" * 251: ""})}, "251 characters"),
        ({"params": pairs({"k": 1})}, "must be text"),
        ({"metric": []}, 'did you mean "metrics"'),
    ],
)
def test_a_bad_batch_is_refused_with_the_place(api, batch, words):
    assert words in refused(api.post("runs/log-batch", 400, run_id="any", **batch))


def test_a_run_too_large_for_its_context_is_refused(api):
    run = api.start(api.experiment())
    params = pairs({f"p{i}": "x" * 60_000 for i in range(100)})
    assert "1 MiB" in refused(api.post("runs/log-batch", 400, run_id=run, params=params))
    assert values(api.run(run), "params") == {}


def test_history_comes_in_pages_and_the_latest_is_by_step(api):
    run = api.start(api.experiment())
    points = [point("m", step / 3, step) for step in range(1200, 0, -1)]
    api.post("runs/log-batch", run_id=run, metrics=points[:700])
    api.post("runs/log-batch", run_id=run, metrics=points[700:])
    seen, query = [], {"run_uuid": run, "metric_key": "m", "max_results": 550}
    for _ in range(3):
        page = api.get("metrics/get-history", **query)
        seen += page["metrics"]
        query["page_token"] = page.get("next_page_token")
    assert seen == points
    assert query["page_token"] is None
    assert api.run(run)["data"]["metrics"] == [points[0]]

    query = {"run_ids": run, "metric_key": "m", "max_results": 20, "start_step": 100}
    steps = [m["step"] for m in api.get("metrics/get-history-bulk-interval", **query)["metrics"]]
    assert len(steps) <= 20
    assert (steps[0], steps[-1]) == (100, 1200)


def test_deleting_an_experiment_and_restoring_it_keeps_what_was_deleted_before(api):
    name = unique("Über café")
    experiment = api.experiment(name)
    kept, gone = api.start(experiment, "kept"), api.start(experiment, "gone")
    api.post("runs/delete", run_id=gone)
    assert "deleted" in refused(api.post("runs/set-tag", 400, run_id=gone, key="a"))

    api.post("experiments/delete", experiment_id=experiment)
    assert api.run(kept)["info"]["lifecycle_stage"] == "deleted"
    assert "restore" in refused(
        api.post("experiments/create", 400, name=name), "RESOURCE_ALREADY_EXISTS"
    )
    refused(api.post("runs/create", 400, experiment_id=experiment))
    api.post("experiments/restore", experiment_id=experiment)
    assert api.names(experiment) == ["kept"]
    assert api.names(experiment, run_view_type="DELETED_ONLY") == ["gone"]
    refused(api.post("experiments/delete", 400, experiment_id="0"))


def test_what_a_2x_client_sends(api):
    """It names a run by run_uuid too, and keeps its models in a tag."""
    run = api.start("0")
    ids = {"run_uuid": run, "run_id": run}
    api.post("runs/log-metric", **ids, key="m", value=2, timestamp="1700000000000", step="3")
    for path in ("a", "b"):
        api.post("runs/log-model", run_id=run, model_json=f'{{"artifact_path": "{path}"}}')
    assert api.history(run, "m") == [(3, 2)]
    history = values(api.run(run), "tags")["mlflow.log-model.history"]
    assert history == '[{"artifact_path": "a"}, {"artifact_path": "b"}]'


def test_the_rest_of_mlflow_is_refused_by_name(api):
    answer = api.post("registered-models/create", 404, name="m")
    assert "registered-models/create" in refused(answer, "ENDPOINT_NOT_FOUND")
    refused(api.get("runs/get", 404, run_id="0" * 32), "RESOURCE_DOES_NOT_EXIST")


def test_every_call_is_for_a_project_that_the_caller_may_use(site, api):
    experiment = api.experiment()
    run = api.start(experiment)
    api.artifact("PUT", f"{experiment}/secret", data=b"x")
    refused(Tracking(site, token="").get("runs/get", 401, run_id=run), "UNAUTHENTICATED")
    site.request("GET", f"/api/2.0/mlflow/runs/get?run_id={run}", token="", auth=("", site.token))
    site.request("GET", f"/api/2.0/mlflow/runs/get?run_id={run}", 401, token="", auth=("a", "b"))

    viewer = Tracking(site, token=add_user(site, "viewer", PROJECT).token)
    assert viewer.run(run) == api.run(run)
    refused(viewer.post("runs/set-tag", 403, run_id=run, key="a"), "PERMISSION_DENIED")
    viewer.artifact("PUT", f"{experiment}/secret", data=b"y", status=403)
    viewer.artifact("DELETE", f"{experiment}/secret", status=403)

    elsewhere = unique("other")
    Tracking(site, elsewhere).experiment()
    token = add_user(site, "editor", elsewhere).token
    Tracking(site, PROJECT, token).post("experiments/search", 403)
    Tracking(site, PROJECT, token).artifact("GET", f"{experiment}/secret", status=403)
    stranger = Tracking(site, elsewhere, token)
    stranger.get("runs/get", 404, run_id=run)
    stranger.artifact("GET", f"{experiment}/secret", status=404)
    assert stranger.search(experiment) == []
    location = f"gs://{PROJECT}-mlflow/{experiment}"
    theirs = stranger.post("experiments/create", name="peek", artifact_location=location)
    stranger.get("artifacts/list", 403, run_id=stranger.start(theirs["experiment_id"]))
    assert "aiplatform.contexts.create" in {e.get("permission") for e in audit(site, elsewhere)}


def test_a_token_that_a_script_logs_is_not_kept(site, api):
    run = api.start("0", params={"uri": f"http://trainyard:{site.token}@localhost"})
    assert values(api.run(run), "params")["uri"].startswith("http://trainyard:tyd_****")


def test_artifacts_stream_and_are_objects_in_the_projects_bucket(site, api):
    experiment = api.experiment()
    run = api.start(experiment)
    root = api.run(run)["info"]["artifact_uri"].removeprefix("mlflow-artifacts:/")
    piece, count = os.urandom(1 << 20), 40  # more than a request that is held in memory may have
    api.artifact("PUT", f"{root}/big/weights", data=(piece for _ in range(count)))
    api.artifact("PUT", f"{root}/big/page.html", data=b"<script>")
    answer = api.artifact("GET", f"{root}/big/weights")
    assert hashlib.md5(answer.content).digest() == hashlib.md5(piece * count).digest()
    page = api.artifact("GET", f"{root}/big/page.html")
    assert page.headers["Content-Type"] == "application/octet-stream"

    folder = site.home / "buckets" / PROJECT / f"{PROJECT}-mlflow" / root
    assert (folder / "big/page.html").read_text() == "<script>"
    assert api.get("artifacts/list", run_id=run)["files"] == [{"path": "big", "is_dir": True}]
    files = api.get("artifacts/list", run_id=run, path="big")["files"]
    assert files[0] == {"path": "big/page.html", "is_dir": False, "file_size": 8}

    (site.folder / "outside").write_text("private")
    (folder / "link").symlink_to(site.folder / "outside")
    api.artifact("GET", f"{root}/link", status=404)
    for path in ("a%2F..%2F..%2Fup", "%2Fabsolute", "a%00b"):
        for method in ("PUT", "GET", "DELETE"):
            api.artifact(method, path, status=400)
    api.get("artifacts/list", 400, run_id=run, path="../..")

    api.artifact("DELETE", f"{root}/big")
    assert api.get("artifacts/list", run_id=run)["files"] == []


def test_deleting_a_runs_context_deletes_the_run(site, api):
    name = unique("short")
    experiment = api.experiment(name)
    api.start(experiment, "One Run", metrics={"m": 1})
    context = f"{PARENT}/metadataStores/default/contexts/{name}-one-run"
    assert site.get(context)["metadata"]["_metrics"] == {"m": 1}
    site.request("DELETE", context)
    assert api.search(experiment) == []


def test_neither_variable_is_a_credential_alone(site):
    ours = run_json("env", env=site.own_variables())
    uri, half = ours["MLFLOW_TRACKING_URI"], ours["MLFLOW_TRACKING_TOKEN"]
    assert site.token not in uri + half
    default = "/api/2.0/mlflow/experiments/get?experiment_id=0"
    site.request("GET", uri + default, token=half)
    site.request("GET", uri + default)
    for path, token in [(uri, ""), (uri, "~"), (f"/mlflow/{PROJECT}", half), ("", half[:-1])]:
        site.request("GET", path + default, 401, token=token)
    assert uri.rpartition("/")[2] not in str(audit(site))


def test_env_leaves_a_tracking_server_of_the_users_own(site):
    uri = run_json("env", env=site.own_variables())["MLFLOW_TRACKING_URI"]
    show = ("exec", "--", "sh", "-c", "echo $MLFLOW_TRACKING_URI")
    earlier = {"MLFLOW_TRACKING_URI": "http://127.0.0.1:1/mlflow/old/token-half/0"}
    assert site.cli(*show, env=earlier).stdout == f"{uri}\n"
    own = {"MLFLOW_TRACKING_URI": "file:mine"}
    assert site.cli(*show, env=own).stdout == "file:mine\n"
    for variables in (own, {"MLFLOW_TRACKING_TOKEN": "mine"}):
        assert "MLFLOW_TRACKING" not in site.cli("env", env=variables).stdout
        assert "MLFLOW_TRACKING" not in site.cli("env", "--unset", env=variables).stdout


def test_a_jobs_run_goes_to_the_jobs_experiment(site, api):
    name = unique("nightly")
    experiment = api.experiment(name)
    context = site.get(f"{PARENT}/metadataStores/default/contexts/{name}")["name"]
    job = submit(site, OPEN_A_RUN, experiment=context)
    job.wait()
    assert api.names(experiment, f"tags.trainyard.job = '{job.name}'") == ["test"]


def test_a_jobs_runs_end_with_it_also_across_a_crash_of_the_server(tmp_path):
    with job_site(tmp_path) as site:
        api = Tracking(site)

        def run_of(job):
            [run] = api.search("0", f"tags.trainyard.job = '{job.name}'")
            return run["info"]

        once = {"scheduling": {"disableRetries": True}}
        died = submit(site, OPEN_A_RUN + "kill -9 $$", **once)
        left = submit(site, OPEN_A_RUN)
        died.wait("FAILED"), left.wait()
        assert (run_of(died)["status"], run_of(left)["status"]) == ("FAILED", "FINISHED")
        assert run_of(died)["end_time"] >= run_of(died)["start_time"]

        own = pool("env | grep ^MLFLOW_TRACKING", env={"MLFLOW_TRACKING_URI": "file:mine"})
        job = submit(site, own)
        job.wait()
        assert job.printed("MLFLOW_TRACKING") == ["_URI=file:mine"]

        network = f"{OWN}/projects/{PROJECT}/network"
        site.request("PUT", network, json={"isolated": site.get(network)["enforceable"]})
        cancelled = submit(site, OPEN_A_RUN + "echo waiting; sleep 600")
        cancelled.wait_for_line("waiting")
        site.kill()
        site.start()
        assert run_of(cancelled)["status"] == "RUNNING"
        cancelled.cancel()
        cancelled.wait("CANCELLED")
        assert run_of(cancelled)["status"] == "KILLED"
