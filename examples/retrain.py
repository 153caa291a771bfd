"""A KFP pipeline that keeps the best model of a table behind an endpoint.

It splits the table, tunes boosted trees, and tests the best of them beside the model that is
deployed. Only a better one is registered and deployed, so it is safe to run on a schedule.

    pip install kfp google-cloud-pipeline-components
    python examples/retrain.py retrain.yaml
    trainyard storage mb gs://data
    trainyard storage cp customers.csv gs://data/
    trainyard pipelines run retrain.yaml name=churn data=gs://data/customers.csv target=churned \\
        --follow
"""

import sys
from typing import NamedTuple

from google.cloud.aiplatform import hyperparameter_tuning as hpt
from google_cloud_pipeline_components.v1 import hyperparameter_tuning_job as tuning
from google_cloud_pipeline_components.v1.endpoint import ModelDeployOp, ModelUndeployOp
from google_cloud_pipeline_components.v1.model import ModelUploadOp
from kfp import compiler, dsl
from kfp.dsl import Artifact, Dataset, Input, Metrics, Output

PYTHON = "gcr.io/deeplearning-platform-release/base-cpu"  # it has Google's SDK

SEARCH_SPACE = {
    "learning-rate": hpt.DoubleParameterSpec(min=0.01, max=0.5, scale="log"),
    "max-depth": hpt.IntegerParameterSpec(min=2, max=10, scale="linear"),
}


@dsl.container_component
def tidy(table: Input[Dataset], folder: Output[Dataset]):
    """Rewrites a table of any dialect as plain CSV."""
    args = ["datasets", "split", table.path, "--fractions=1,0,0", "--out", folder.path]
    return dsl.ContainerSpec(image="trainyard", args=args)


@dsl.component(base_image=PYTHON)
def split(
    folder: Input[Dataset],
    training: Output[Dataset],
    validation: Output[Dataset],
    test: Output[Dataset],
) -> None:
    """Deals rows by their text, so that as the table grows no model is tested on rows it saw."""
    import contextlib
    import csv
    import hashlib
    from pathlib import Path

    [source] = Path(folder.path).glob("training-*.csv")
    with contextlib.ExitStack() as files:
        rows = csv.reader(files.enter_context(open(source, newline="", encoding="utf-8")))
        writers = [
            csv.writer(files.enter_context(open(part.path, "w", newline="", encoding="utf-8")))
            for part in (training, validation, test)
        ]
        header = next(rows)
        for writer in writers:
            writer.writerow(header)
        for row in rows:
            percent = int(hashlib.sha256(",".join(row).encode()).hexdigest(), 16) % 100
            writers[0 if percent < 70 else 1 if percent < 85 else 2].writerow(row)


@dsl.component(base_image=PYTHON)
def plan_trials(
    training: Input[Dataset],
    validation: Input[Dataset],
    target: str,
    task: str,
    trials: Output[Artifact],
) -> NamedTuple("Plan", pools=list, folder=str):
    """Says what each trial runs. The tuning job adds a flag for each parameter."""
    from collections import namedtuple

    args = [
        "train",
        training.uri,
        f"--validation-data={validation.uri}",
        f"--target={target}",
        f"--task={task}",
        "--algorithm=boosted-trees",
        "--header=yes",
    ]
    pool = {
        "machine_spec": {"machine_type": "n1-standard-4"},
        "replica_count": 1,
        "container_spec": {"image_uri": "trainyard", "args": args},
    }
    Plan = namedtuple("Plan", "pools folder")
    return Plan([pool], trials.uri)


@dsl.component(base_image=PYTHON)
def pick_best(gcp_resources: str, model: Output[Artifact]) -> None:
    import json

    from google.cloud import aiplatform

    name = json.loads(gcp_resources)["resources"][0]["resourceUri"].partition("/v1/")[2]
    job = aiplatform.HyperparameterTuningJob.get(name).gca_resource
    finished = [trial for trial in job.trials if trial.final_measurement.metrics]
    best = min(finished, key=lambda trial: trial.final_measurement.metrics[0].value)
    model.uri = f"{job.trial_job_spec.base_output_directory.output_uri_prefix}/{best.id}/model"
    model.metadata["containerSpec"] = {"imageUri": "trainyard"}
    print(f"Trial {best.id} is the best:", {p.parameter_id: p.value for p in best.parameters})


@dsl.component(base_image=PYTHON)
def find_deployed(name: str, endpoint: Output[Artifact], model: Output[Artifact]) -> bool:
    """Finds the endpoint of that name, or creates it. Returns whether it serves a model."""
    from google.cloud import aiplatform

    found = aiplatform.Endpoint.list(filter=f'display_name="{name}"')
    target = (
        aiplatform.Endpoint(found[0].resource_name) if found else aiplatform.Endpoint.create(name)
    )
    endpoint.metadata["resourceName"] = target.resource_name
    shares = target.traffic_split
    if not shares:
        return False
    deployed = max(target.list_models(), key=lambda each: shares.get(each.id, 0))
    model.metadata["resourceName"] = f"{deployed.model}@{deployed.model_version_id}"
    model.uri = aiplatform.Model(model.metadata["resourceName"]).uri
    return True


@dsl.container_component
def evaluate(model: Input[Artifact], test: Input[Dataset], scores: dsl.OutputPath(dict)):
    script = 'trainyard evaluate "$0" "$1" --header=yes --json > "$2"'
    return dsl.ContainerSpec("trainyard", ["sh", "-c", script], [model.uri, test.uri, scores])


@dsl.component(base_image=PYTHON)
def is_better(candidate: dict, deployed: dict, min_gain: float, losses: Output[Metrics]) -> bool:
    loss = "log_loss" if "log_loss" in candidate else "rmse"
    losses.log_metric(f"candidate_{loss}", candidate[loss])
    losses.log_metric(f"deployed_{loss}", deployed[loss])
    return bool(candidate[loss] < deployed[loss] * (1 - min_gain))


def deploy(model: Artifact, endpoint: Artifact) -> dsl.PipelineTask:
    return ModelDeployOp(
        model=model,
        endpoint=endpoint,
        traffic_split={"0": 100},
        dedicated_resources_machine_type="n1-standard-2",
        dedicated_resources_min_replica_count=1,
    ).set_caching_options(False)


@dsl.pipeline(name="retrain")
def retrain(
    name: str,
    data: str,
    target: str,
    task: str = "classification",
    trials: int = 12,
    min_gain: float = 0.005,
) -> None:
    """Retrains the model and endpoint called `name` on the table at the gs:// URI `data`.

    `task` may also be "regression". A new model must lower the test loss by the share `min_gain`.
    """
    table = dsl.importer(artifact_uri=data, artifact_class=Dataset).output
    sets = split(folder=tidy(table=table).outputs["folder"]).outputs
    plan = plan_trials(
        training=sets["training"], validation=sets["validation"], target=target, task=task
    ).outputs
    tuned = tuning.HyperparameterTuningJobRunOp(
        display_name=name,
        worker_pool_specs=plan["pools"],
        base_output_directory=plan["folder"],
        study_spec_metrics=tuning.serialize_metrics({"loss": "minimize"}),
        study_spec_parameters=tuning.serialize_parameters(SEARCH_SPACE),
        study_spec_measurement_selection_type="LAST_MEASUREMENT",  # that of the saved model
        max_trial_count=trials,
        parallel_trial_count=2,
    )
    best = pick_best(gcp_resources=tuned.outputs["gcp_resources"]).outputs["model"]
    scores = evaluate(model=best, test=sets["test"]).outputs["scores"]

    # The cache cannot see what an endpoint serves.
    current = find_deployed(name=name).set_caching_options(False).outputs
    with dsl.If(current["Output"] == True, name="challenge"):  # noqa: E712
        to_beat = evaluate(model=current["model"], test=sets["test"]).outputs["scores"]
        verdict = is_better(candidate=scores, deployed=to_beat, min_gain=min_gain)
        with dsl.If(verdict.outputs["Output"] == True, name="replace"):  # noqa: E712
            version = ModelUploadOp(
                display_name=name,
                unmanaged_container_model=best,
                parent_model=current["model"],
                version_aliases=["default"],
            )
            deployed = deploy(version.outputs["model"], current["endpoint"])
            retired = ModelUndeployOp(model=current["model"], endpoint=current["endpoint"])
            retired.after(deployed).set_caching_options(False)
    with dsl.Else(name="first"):
        first = ModelUploadOp(display_name=name, unmanaged_container_model=best)
        deploy(first.outputs["model"], current["endpoint"])


if __name__ == "__main__":
    compiler.Compiler().compile(retrain, sys.argv[1] if sys.argv[1:] else "retrain.yaml")
