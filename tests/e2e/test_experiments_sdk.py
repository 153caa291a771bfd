"""Vertex Experiments and ML Metadata, through Google's SDK."""

import sys

import pytest
from google.cloud import aiplatform
from google.cloud.aiplatform.metadata import metadata
from kfp import compiler, dsl
from sklearn.linear_model import LinearRegression

from harness import wait_for
from job_rig import pool, submit
from members import unique
from model_rig import Shelf
from pipeline_rig import shell
from site_rig import PARENT, REGION, running_site

State = aiplatform.gapic.Execution.State


@pytest.fixture
def shelf(google):
    """The SDK in an experiment, in a project of its own. Its settings are global."""
    singletons = [aiplatform.initializer.global_config, metadata._experiment_tracker]
    before = [dict(vars(singleton)) for singleton in singletons]
    shelf = Shelf(google, unique("p"))
    aiplatform.init(
        project=shelf.project,
        location=REGION,
        staging_bucket=shelf.uri("staging"),
        experiment="churn",
    )
    yield shelf
    for singleton, settings in zip(singletons, before, strict=True):
        vars(singleton).update(settings)


def test_runs_are_logged_resumed_compared_and_deleted(shelf):
    with aiplatform.start_run("small") as small:
        aiplatform.log_params({"rate": 0.1, "kind": "mlp"})
        aiplatform.log_metrics({"auc": 0.8})
        for step, loss in enumerate([0.9, 0.5, 0.25], 1):
            aiplatform.log_time_series_metrics({"loss": loss}, step=step)
        aiplatform.log_classification_metrics(labels=["no", "yes"], matrix=[[8, 1], [2, 9]])
    aiplatform.start_run("large").log_params({"rate": 0.01})
    aiplatform.end_run(State.FAILED)
    aiplatform.start_run("small", resume=True)
    aiplatform.log_metrics({"recall": 0.7})
    aiplatform.end_run()
    small.log_params({"depth": 3})  # from a copy whose etag is stale, which the SDK tries again

    rows = aiplatform.get_experiment_df().set_index("run_name")
    assert dict(rows["state"]) == {"small": "COMPLETE", "large": "FAILED"}
    assert dict(rows["param.rate"]) == {"small": 0.1, "large": 0.01}
    wanted = {"metric.auc": 0.8, "metric.recall": 0.7, "param.depth": 3, "param.kind": "mlp"}
    assert dict(rows.loc["small", [*wanted]]) == wanted
    assert rows.loc["small", "time_series_metric.loss"] == 0.25
    assert list(small.get_time_series_data_frame()["loss"]) == [0.9, 0.5, 0.25]
    [confusion] = small.get_classification_metrics()
    assert (confusion["labels"], confusion["matrix"]) == (["no", "yes"], [[8, 1], [2, 9]])

    [experiment] = aiplatform.Experiment.list()
    small.delete(delete_backing_tensorboard_run=True)
    assert [run.name for run in aiplatform.ExperimentRun.list(experiment=experiment)] == ["large"]
    experiment.delete(delete_backing_tensorboard_runs=True)
    assert aiplatform.Context.list() == []


def test_executions_and_logged_models_join_the_lineage(shelf):
    data = aiplatform.Artifact.create("system.Dataset", uri=shelf.uri("rows.csv"))
    with aiplatform.start_run("fit") as run:
        with aiplatform.start_execution(schema_title="system.ContainerExecution") as execution:
            execution.assign_input_artifacts([data])
            logged = run.log_model(LinearRegression().fit([[0], [1]], [1, 3]))
            execution.assign_output_artifacts([logged])
        model = logged.register_model(serving_container_image_uri="trainyard/sklearn")
        with aiplatform.start_execution(schema_title="system.ContainerExecution") as check:
            check.assign_input_artifacts([model])

    assert execution.state == State.COMPLETE
    assert [artifact.uri for artifact in execution.get_input_artifacts()] == [data.uri]
    assert aiplatform.Artifact.get_with_uri(data.uri).name == data.name
    assert {e.name for e in run.get_executions()} == {execution.name, check.name}
    [stored] = run.get_experiment_models()
    assert stored.load_model().predict([[2]]) == pytest.approx([5])
    [read] = check.get_input_artifacts()
    assert read.resource_name == model.gca_resource.metadata_artifact
    shown = shelf.site.cli("lineage", data.uri, "--project", shelf.project).stdout
    assert f"{model.name}@1" in shown


def test_a_job_is_listed_in_the_run_that_it_names(shelf):
    container = {"image_uri": "trainyard", "command": ["true"]}
    machine = {"machine_type": "n1-standard-4"}
    spec = {"machine_spec": machine, "replica_count": 1, "container_spec": container}
    with aiplatform.start_run("remote") as run:
        job = aiplatform.CustomJob("train", [spec])
        job.submit(experiment="churn", experiment_run=run)
        shelf.site.wait_for_end({"name": job.resource_name})
        aiplatform.log_params({"rate": 0.5})
    assert [logged.name for logged in run.get_logged_custom_jobs()] == [job.name]
    assert [execution.state for execution in run.get_executions()] == [State.COMPLETE]


@dsl.container_component
def score(rate: float, metrics: dsl.Output[dsl.Metrics]):
    report = '{"artifacts": {"metrics": {"artifacts": [{"metadata": {"auc": %s}}]}}}'
    return shell(
        'printf "$1" "$2" > "$3"', report, rate, dsl.PIPELINE_TASK_EXECUTOR_OUTPUT_PATH_PLACEHOLDER
    )


def test_a_pipeline_is_a_row_of_its_experiment(shelf, tmp_path):
    @dsl.pipeline
    def scoring(rate: float):
        score(rate=rate)

    path = str(tmp_path / "scoring.yaml")
    compiler.Compiler().compile(scoring, path)
    job = aiplatform.PipelineJob(
        "scoring",
        path,
        job_id="first",
        pipeline_root=shelf.uri("root"),
        parameter_values={"rate": 0.5},
    )
    job.submit(experiment="churn")
    wait_for(job.done, "the pipeline to end")
    [row] = aiplatform.get_experiment_df().to_dict("records")
    assert (row["run_name"], row["run_type"], row["state"]) == (
        "first",
        "system.PipelineRun",
        "COMPLETE",
    )
    assert (row["param.rate"], row["metric.auc"]) == (0.5, 0.5)
    with aiplatform.start_run("wrapper") as run:
        aiplatform.log(pipeline_job=job)
    assert [logged.name for logged in run.get_logged_pipeline_jobs()] == ["first"]


IN_THE_JOB = """
from google.cloud import aiplatform
aiplatform.log_params({"rate": 0.5})
aiplatform.log_time_series_metrics({"loss": 0.25})
"""


def test_a_job_logs_to_a_run_of_its_own_with_no_set_up(tmp_path):
    config = {"images": {"python:here": {"python": sys.executable}}}
    with running_site(tmp_path, config=config) as site:
        tensorboard = site.post(f"{PARENT}/tensorboards", {"displayName": "t"})["response"]["name"]
        body = {"schemaTitle": "system.Experiment"}
        body["metadata"] = {"backing_tensorboard_resource": tensorboard}
        contexts = f"{PARENT}/metadataStores/default/contexts"
        experiment = site.post(contexts, body, params={"contextId": "churn"})["name"]
        container = {"imageUri": "python:here", "command": ["python3", "-c", IN_THE_JOB]}
        job = submit(site, pool("") | {"containerSpec": container}, experiment=experiment)
        run = site.get(f"/v1/{job.wait()['jobSpec']['experimentRun']}")
        assert run["metadata"]["_params"] == {"rate": 0.5}
        assert run["metadata"]["_state"] == "COMPLETE"
        series = f"/v1/{tensorboard}/experiments/churn/runs/{run['displayName']}/timeSeries"
        assert site.get(series)["tensorboardTimeSeries"][0]["displayName"] == "loss"
