"""`trainyard experiments`, over runs from every source."""

import csv
import io
import json

import pytest

from harness import wait_for
from job_rig import pool, submit
from members import OWN, unique
from mlflow_rig import OPEN_A_RUN, Tracking, point
from site_rig import PARENT, PROJECT
from tuning_rig import grid_of, tune

FORMULA = '=HYPERLINK("x"), \x1b[2J'


@pytest.fixture(scope="module")
def sweep(site):
    """The experiment's name, and its runs' ids by name."""
    api, name = Tracking(site), unique("sweep")
    experiment = api.experiment(name)
    runs = {
        "small": ({"depth": "9", "lr": "0.00001"}, {"auc": 0.1 + 0.2, "rows": 5}),
        "large": ({"depth": "10", "lr": "1e-05", "note": FORMULA}, {"auc": 0.9, "rows": 5}),
        "it's broken": ({"depth": "2", "lr": "1e-5"}, {"auc": "NaN", "rows": 5}),
    }
    ids = {run: api.start(experiment, run, *logged) for run, logged in runs.items()}
    for run, scale in (("small", 1), ("large", 2)):
        points = [point("loss", scale / step, step) for step in (1, 2, 4)]
        api.post("runs/log-batch", run_id=ids[run], metrics=points)
    return name, ids


def ask(site, *args):
    return json.loads(site.cli("experiments", *args, "--json").stdout)


def names(site, *args):
    return [run["name"] for run in ask(site, *args)["runs"]]


def test_compare_shows_what_differs_in_order(site, sweep):
    name, ids = sweep
    done = site.cli("experiments", "compare", name, "--sort", "auc", "--descending")
    rows = [line.split() for line in done.stdout.splitlines()]
    assert rows[0] == ["RUN", "ID", "depth", "note", "auc", "loss"]
    assert rows[2] == ["small", ids["small"][:8], "9", "-", "0.3", "0.25"]
    assert rows[3][-2:] == ["NaN", "-"]
    assert "Left out 2" in done.stderr
    assert "\x1b" not in done.stdout

    assert names(site, "compare", name, "--sort", "depth") == ["it's broken", "small", "large"]
    assert names(site, "runs", name, "--sort", "auc", "--limit", 1) == ["small"]
    assert names(site, "runs", name, "--filter", "metrics.auc > 0.5") == ["large"]
    [run] = ask(site, "compare", ids["small"][:6], "--columns", "params.lr,loss")["runs"]
    assert (run["params"], run["metrics"]) == ({"lr": "0.00001"}, {"loss": 0.25})


def test_csv_is_exact_and_runs_no_formula(site, sweep):
    text = site.cli("experiments", "compare", sweep[0], "--all", "--csv").stdout
    rows = {row["name"]: row for row in csv.DictReader(io.StringIO(text))}
    assert rows["large"]["params.note"] == "'" + FORMULA
    assert float(rows["small"]["metrics.auc"]) == 0.1 + 0.2
    assert (rows["small"]["metrics.rows"], rows["small"]["params.note"]) == ("5", "")


def test_list_describe_and_chart(site, sweep):
    name, ids = sweep
    assert name in site.cli("experiments", "list").stdout
    assert ask(site, "describe", "it's broken")["id"] == ids["it's broken"]
    assert "depth = 9" in site.cli("experiments", "describe", ids["small"]).stdout
    lines = ask(site, "chart", name, "--metric", "loss", "--sort", "loss")["runs"]
    assert [(line["name"], line["steps"], line["values"]) for line in lines] == [
        ("small", [1, 2, 4], [1, 0.5, 0.25]),
        ("large", [1, 2, 4], [2, 1, 0.5]),
    ]
    drawn = site.cli("experiments", "chart", name, "--metric", "loss").stdout
    assert f"large ({ids['large'][:8]})" in drawn


def test_mistakes_get_the_nearest_match(site, sweep):
    name = sweep[0]
    for args, words in [
        (["compare", name[:-1]], f'did you mean "{name}"'),
        (["compare", name, "--sort", "los"], 'did you mean "loss"'),
        (["runs", name, "--filter", "metrics.auc > high"], 'expected a number at "high"'),
        (["describe", name], "several runs"),
    ]:
        assert words in site.cli("experiments", *args, status=1).stderr


def test_trials_and_jobs_stand_beside_runs(site, sweep, churn_csv):
    tuning = tune(site, OPEN_A_RUN + "report 0.$n 1; report 0.${n}5 2", grid_of(2), trials=2)
    bucket = unique("compared")
    (site.make_bucket(bucket) / "churn.csv").write_bytes(churn_csv.read_bytes())
    trainer = pool("")
    arguments = f"train gs://{bucket}/churn.csv --target churned --algorithm linear --epochs=3"
    trainer["containerSpec"] = {"imageUri": "trainyard", "args": arguments.split()}
    job = submit(site, trainer, baseOutputDirectory={"outputUriPrefix": f"gs://{bucket}/out"})
    tuning.wait(), job.wait()
    metrics = f"{OWN}/projects/{PROJECT}/jobs/{job.id}/metrics"
    wait_for(lambda: site.get(metrics)["isFinal"], "the job's metrics")

    runs = ask(site, "compare", tuning.id, job.id, sweep[1]["large"], "--all")["runs"]
    assert [run["source"] for run in runs] == ["trial", "trial", "job", "mlflow"]
    assert (runs[1]["params"], runs[1]["metrics"]) == ({"n": "2"}, {"score": 0.25})
    assert runs[2]["params"] == {"target": "churned", "algorithm": "linear", "epochs": "3"}
    first = ask(site, "chart", tuning.id, "--metric", "score")["runs"][0]
    assert (first["steps"], first["values"]) == ([1, 2], [0.1, 0.15])
    metric, latest = next(iter(runs[2]["metrics"].items()))
    assert ask(site, "chart", job.id, "--metric", metric)["runs"][0]["values"][-1] == latest


def test_a_studys_trials(site):
    name = unique("study")
    study = site.post(f"{PARENT}/studies", {"displayName": name, "studySpec": grid_of(2)})
    for n, score in ((1, 0), (2, -1)):
        final = {"metrics": [{"metricId": "score", "value": score}]}
        trial = {"parameters": [{"parameterId": "n", "value": n}], "finalMeasurement": final}
        site.post(f"/v1/{study['name']}/trials", trial)
    runs = ask(site, "compare", name, "--sort", "score")["runs"]
    assert [(run["params"]["n"], run["metrics"]["score"]) for run in runs] == [("2", -1), ("1", 0)]


def test_a_pipelines_runs(site):
    from kfp import dsl

    from pipeline_rig import job_of, shell
    from pipeline_rig import submit as submit_pipeline

    output = '{"artifacts": {"scores": {"artifacts": [{"metadata": {"auc": %s}}]}}}'
    score = f"printf '{output}' $1 >$2" + OPEN_A_RUN

    @dsl.container_component
    def evaluate(auc: float, scores: dsl.Output[dsl.Metrics]):
        return shell(score, auc, dsl.PIPELINE_TASK_EXECUTOR_OUTPUT_PATH_PLACEHOLDER)

    name, bucket, api = unique("scored"), unique("root"), Tracking(site)

    @dsl.pipeline(name=name)
    def pipeline(auc: float):
        evaluate(auc=auc)

    site.make_bucket(bucket)
    before = len(api.search("0"))
    root = {"gcsOutputDirectory": f"gs://{bucket}"}
    runs = [submit_pipeline(site, job_of(pipeline, root, auc=auc)) for auc in (0.75, 0.5)]
    for run in runs:
        run.wait()
    compared = ask(site, "compare", name, "--sort", "auc")["runs"]
    assert [(r["name"], r["source"], r["status"], r["params"], r["metrics"]) for r in compared] == [
        (runs[1].id, "pipeline", "FINISHED", {"auc": "0.5"}, {"auc": 0.5}),
        (runs[0].id, "pipeline", "FINISHED", {"auc": "0.75"}, {"auc": 0.75}),
    ]
    assert len(api.search("0")) == before + 2  # each step could log too
    answer = api.post("runs/log-parameter", 400, run_id=compared[0]["id"], key="a", value="b")
    assert "shows a pipeline" in answer["message"]
