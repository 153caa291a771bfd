"""Google's SDK runs batch predictions and reads their output, with no line changed."""

import json
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

from batch_rig import put
from harness import labelled, predict, write_csv
from serving_rig import BUCKET, SMALL_MACHINE, serving_site, upload

SKLEARN = "us-docker.pkg.dev/vertex-ai/prediction/sklearn-cpu.1-6:latest"

# The SDK polls every 5 s, so all its jobs run side by side.
SCRIPT = """
import json, sys
from google.cloud import aiplatform

aiplatform.init(location="us-central1", api_transport=sys.argv[1])
jobs = {
    name: aiplatform.Model(how.pop("model")).batch_predict(name, sync=False, **how)
    for name, how in json.loads(sys.argv[2]).items()
}
outcomes = {}
for name, job in jobs.items():
    try:
        job.wait()
    except RuntimeError as error:
        outcomes[name] = str(error)
        continue
    blobs = [blob for blob in job.iter_outputs() if "/prediction.results" in blob.name]
    outcomes[name] = {
        "lines": [line for blob in blobs for line in blob.download_as_text().splitlines()],
        "counts": [job.completion_stats.successful_count, job.completion_stats.failed_count],
        "failures": [failure.message for failure in job.partial_failures],
    }
listed = aiplatform.BatchPredictionJob.list(filter=f'labels.over="{sys.argv[1]}"')
outcomes["listed"] = sorted(job.display_name for job in listed)
listed[0].delete()
json.dump(outcomes, open(sys.argv[3], "w"))
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with serving_site(tmp_path_factory.mktemp("batch-sdk")) as running:
        yield running


@pytest.fixture(scope="module")
def iris():
    features, labels = load_iris(return_X_y=True)
    return features, LogisticRegression(max_iter=500).fit(features, labels)


@pytest.fixture(scope="module")
def customers(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("new") / "new.csv", labelled(1200, seed=9))


@pytest.fixture(scope="module")
def wishes(site, iris, customers, churn_model, tmp_path_factory):
    features, estimator = iris
    good, broken = tmp_path_factory.mktemp("iris"), tmp_path_factory.mktemp("broken")
    (good / "model.pkl").write_bytes(pickle.dumps(estimator))
    (broken / "model.pkl").write_bytes(b"cno_such_module\nModel\n.")
    sklearn, rows = upload(site, good, SKLEARN), features.tolist()
    table = "a,b,c,d\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)
    lines = put(site, [*rows[:70], [1, 2], ["a", 1, 2, 3], *rows[70:]])
    machines = {"machine_type": SMALL_MACHINE, "starting_replica_count": 2, "batch_size": 32}
    as_csv = {"instances_format": "csv"}
    return {
        "ours": {"model": upload(site, churn_model), "gcs_source": put(site, customers.read_text())}
        | as_csv,
        "lines": {"model": sklearn, "gcs_source": [lines]} | machines,
        "table": {"model": sklearn, "gcs_source": put(site, table), "predictions_format": "csv"}
        | as_csv,
        "broken": {"model": upload(site, broken, SKLEARN), "gcs_source": lines},
    }


def outcomes_over(transport, site, wishes, folder):
    common = {"gcs_destination_prefix": f"gs://{BUCKET}/sdk", "labels": {"over": transport}}
    wishes = json.dumps({name: wish | common for name, wish in wishes.items()})
    site.run_client(sys.executable, "-c", SCRIPT, transport, wishes, folder / "out", timeout=600)
    return json.loads((folder / "out").read_text())


@pytest.fixture(scope="module")
def outcomes(site, wishes, tmp_path_factory):
    """For each transport. They run side by side too."""
    with ThreadPoolExecutor() as pool:
        running = {
            transport: pool.submit(
                outcomes_over, transport, site, chosen, tmp_path_factory.mktemp(transport)
            )
            for transport, chosen in {"grpc": wishes, "rest": {"ours": wishes["ours"]}}.items()
        }
    return {transport: future.result() for transport, future in running.items()}


@pytest.mark.parametrize("transport", ["grpc", "rest"])
def test_our_model_scores_as_the_predict_command_does(outcomes, transport, churn_model, customers):
    ours = outcomes[transport]["ours"]
    scores = [json.loads(line)["prediction"]["scores"][1] for line in ours["lines"]]
    assert scores == [float(row["prob_yes"]) for row in predict(churn_model, customers)]
    assert ours["counts"] == [1200, 0]


def test_scikit_learn_predicts_lines_and_tables(outcomes, iris):
    features, estimator = iris
    lines, expected = outcomes["grpc"]["lines"], estimator.predict(features).tolist()
    records = [json.loads(line) for line in lines["lines"]]
    assert np.array_equal([record["instance"] for record in records], features)
    assert [record["prediction"] for record in records] == expected
    assert lines["counts"] == [150, 2]
    assert " line 71: " in lines["failures"][0]

    header, *rows = outcomes["grpc"]["table"]["lines"]
    assert header == "a,b,c,d,prediction"
    assert [int(row[-1]) for row in rows] == expected


def test_a_model_that_cannot_load_raises_its_own_error(outcomes):
    assert "no_such_module" in outcomes["grpc"]["broken"]


def test_jobs_are_listed_by_label(outcomes, wishes):
    assert outcomes["grpc"]["listed"] == sorted(wishes)
    assert outcomes["rest"]["listed"] == ["ours"]
