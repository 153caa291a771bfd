"""Python components, as KFP's compiler writes them and Google's SDK runs and reads them."""

from importlib.metadata import version
from typing import NamedTuple, Optional

import pytest
from google.cloud import aiplatform
from kfp import compiler, dsl

from members import unique
from pipeline_rig import BUCKET, Run, start
from site_rig import PROJECT, REGION

pytestmark = pytest.mark.usefixtures("runs")

IMAGE = "python:3.11"


@dsl.component(base_image=IMAGE)
def prepare(rows: int, scale: float, options: dict, tag: Optional[str] = None) -> dsl.Dataset:  # noqa: UP045
    assert (type(rows), type(scale), type(options["depth"]), tag) == (int, float, int, None)
    assert "/cache/python/" in dsl.__file__, "kfp was installed for this step alone"
    data = dsl.Dataset(uri=dsl.get_uri("rows.txt"), metadata={"rows": rows})
    with open(data.path, "w") as file:
        file.write(" ".join(str(i * scale) for i in range(rows)))
    return data


@dsl.component(base_image=IMAGE)
def train(
    data: dsl.Dataset, metrics: dsl.Output[dsl.Metrics], note: dsl.OutputPath(str)
) -> NamedTuple("Out", [("total", float), ("count", int), ("is_good", bool)]):
    with open(data.path) as file:
        total = sum(map(float, file.read().split()))
    with open(note, "w") as file:
        file.write("cost $$5\n")
    metrics.log_metric("total", total)
    metrics.log_metric("loss", float("nan"))
    return total, data.metadata["rows"], True


def test_python_components_run_and_their_runs_can_be_compared(google, tmp_path):
    name, experiment = unique("python"), unique("experiment")

    @dsl.pipeline(name=name)
    def pipeline(rows: int):
        train(data=prepare(rows=rows, scale=2.0, options={"depth": 3}).output)

    compiler.Compiler().compile(pipeline, str(tmp_path / "pipeline.yaml"))
    aiplatform.init(project=PROJECT, location=REGION)
    aiplatform.Experiment.create(experiment)

    def run(rows, **options):
        job = aiplatform.PipelineJob(
            name,
            str(tmp_path / "pipeline.yaml"),
            job_id=unique("run"),
            pipeline_root=f"gs://{BUCKET}/root",
            parameter_values={"rows": rows},
            **options,
        )
        job.submit(experiment=experiment)
        return Run(google, job.resource_name).wait(), {t.task_name: t for t in job.task_details}

    first, tasks = run(4)
    expected = {"total": 12, "count": 4, "is_good": True, "note": "cost $$5\n"}
    assert first.outputs("train") == expected
    assert tasks["train"].execution.metadata["output:total"] == 12
    metrics = tasks["train"].outputs["metrics"].artifacts[0].metadata
    assert (metrics["total"], metrics["loss"]) == (12, "NaN")
    assert tasks["train"].inputs["data"].artifacts[0].uri.endswith("/rows.txt")

    cached, tasks = run(4)
    assert tasks["train"].execution.labels["trainyard-cached-from"] == first.id
    fresh, tasks = run(4, enable_caching=False)
    assert {task.state.name for task in tasks.values()} == {"SUCCEEDED"}

    totals = dict.fromkeys([first.id, cached.id, fresh.id], (4, 12))
    for frame, rows in [
        (aiplatform.get_pipeline_df(name), "param.input:rows"),
        (aiplatform.get_experiment_df(experiment), "param.rows"),
    ]:
        assert {r["run_name"]: (r[rows], r["metric.total"]) for _, r in frame.iterrows()} == totals


@pytest.mark.soak
@pytest.mark.parametrize(
    ("package", "is_ahead"), [(f"six=={version('six')}", True), ("six", False)]
)
def test_a_components_packages_are_installed_ahead_only_if_they_are_pinned(site, package, is_ahead):
    @dsl.component(base_image=IMAGE, packages_to_install=[package])
    def uses_six() -> list:
        import six

        return [dsl.__file__, six.__file__]

    @dsl.pipeline
    def pipeline() -> list:
        return uses_six().output

    are_cached = ["/cache/python/" in file for file in start(site, pipeline).result()]
    assert are_cached == [True, is_ahead]
