"""What a user of KFP and Google's SDK would write. test_pipelines_sdk.py runs it."""

import time

from google.cloud import aiplatform
from kfp import compiler, dsl

component = dsl.component(base_image="tests", install_kfp_package=False)


@component
def score(depth: int, rate: float) -> float:
    return depth * rate


@component
def best(scores: list[float], model: dsl.Output[dsl.Model]) -> float:
    model.metadata["scores"] = scores
    return max(scores)


@component
def farewell(status: dsl.PipelineTaskFinalStatus) -> str:
    return f"{status.pipeline_task_name} {status.state} {status.error_code}"


@dsl.container_component
def pause(seconds: int):
    return dsl.ContainerSpec("trainyard", ["sleep"], [seconds])


@dsl.pipeline(name="search")
def search(rate: float, seconds: int = 0):
    with dsl.ExitHandler(farewell()):
        first = pause(seconds=seconds)
        with dsl.ParallelFor([{"depth": 4}, {"depth": 2}]) as trial:
            scored = score(depth=trial.depth, rate=rate).after(first)
        winner = best(scores=dsl.Collected(scored.output)).set_display_name("Pick the best")
        with dsl.If(winner.outputs["Output"] > 100, name="deploy"):
            pause(seconds=600)


def submitted(job_id, **parameters):
    job = aiplatform.PipelineJob(
        job_id, "search.yaml", job_id, parameter_values=parameters, failure_policy="fast"
    )
    job.submit()
    return job


def final_state(job):
    while not job.done():
        time.sleep(0.1)
    return job.state.name


compiler.Compiler().compile(search, "search.yaml")
aiplatform.init(location="us-central1", staging_bucket="gs://runs")

finished, stopped = submitted("finished", rate=0.5), submitted("stopped", rate=1, seconds=600)
stopped.cancel()
assert final_state(stopped) == "PIPELINE_STATE_CANCELLED"
assert final_state(finished) == "PIPELINE_STATE_SUCCEEDED", finished.gca_resource.error
finished.wait()

tasks = {task.task_name: task for task in finished.task_details}
assert tasks["Pick the best"].execution.metadata["output:Output"] == 2
assert list(tasks["Pick the best"].outputs["model"].artifacts[0].metadata["scores"]) == [2, 1]
assert tasks["farewell"].execution.metadata["output:Output"] == "exit-handler-1 SUCCEEDED None"
assert tasks["deploy"].state.name == "NOT_TRIGGERED"

listed = aiplatform.PipelineJob.list(
    'pipeline_name="search"', order_by="create_time desc", enable_simple_view=True
)
assert [job.name for job in listed] == ["stopped", "finished"]

clone = finished.clone(job_id="again")
clone.submit()
assert final_state(clone) == "PIPELINE_STATE_SUCCEEDED"
states = {task.task_name: task.state.name for task in clone.task_details}
assert (states["Pick the best"], states["farewell"]) == ("SKIPPED", "SUCCEEDED")

stopped.delete()
clone.batch_delete("demo", "us-central1", ["finished"])
assert [job.name for job in aiplatform.PipelineJob.list()] == ["again"]
