"""The lineage that records itself, through `trainyard lineage` and Google's queries."""

import json
import shutil
from pathlib import Path

import pytest
from kfp import dsl

from batch_rig import picky_container, put, run_batch
from harness import labelled, wait_for, write_csv
from job_rig import job_of, submit, until_there
from members import OWN, add_user, unique
from model_rig import Shelf
from pipeline_rig import BUCKET, shell, start
from serving_rig import create_endpoint, result_of, serving_site, upload
from site_rig import PARENT, PROJECT
from tuning_rig import TUNINGS, grid_of, tuning_of

SCHEMAS = "gs://google-cloud-aiplatform/schema"
STORE = f"{PARENT}/metadataStores/default"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with serving_site(tmp_path_factory.mktemp("lineage")) as running:
        yield running


@pytest.fixture
def shelf(site):
    return Shelf(site)


def lineage(site, *words):
    return json.loads(site.cli("lineage", *words, "--json").stdout)


def side(site, which, *words):
    """Each node on that side as its kind, or as its path in the bucket. The nearest come first."""
    nodes = [node for node in lineage(site, *words)["nodes"] if node["side"] == which]
    return [n["uri"].split("/", 3)[3] if n["kind"] == "files" else n["kind"] for n in nodes]


def test_from_a_dataset_through_automl_to_an_endpoint(site, shelf):
    write_csv(shelf.folder / "rows.csv", labelled(200))
    wish = {
        "displayName": "customers",
        "metadataSchemaUri": f"{SCHEMAS}/dataset/metadata/tabular_1.0.0.yaml",
        "metadata": {"inputConfig": {"gcsSource": {"uri": [shelf.uri("rows.csv")]}}},
    }
    dataset = site.post(f"{PARENT}/datasets", wish)["response"]
    task = {"targetColumn": "churned", "predictionType": "classification"}
    wish = {
        "displayName": "auto",
        "trainingTaskDefinition": f"{SCHEMAS}/trainingjob/definition/automl_tabular_1.0.0.yaml",
        "trainingTaskInputs": task | {"trainBudgetMilliNodeHours": "1000"},
        "inputDataConfig": {"datasetId": dataset["name"].rpartition("/")[2]},
    }
    pipeline = f"/v1/{site.post(f'{PARENT}/trainingPipelines', wish)['name']}"
    wait_for(lambda: "endTime" in site.get(pipeline), "the pipeline to end", seconds=240)
    model = site.get(f"/v1/{site.get(pipeline)['modelToUpload']['name']}")
    endpoint = create_endpoint(site, "churn")
    deployed = endpoint.deploy(model["name"])

    upstream = side(site, "upstream", "endpoint", "churn")
    assert upstream[:4] == ["deployment", "model", "job", "dataset"]
    assert (upstream.count("job"), upstream[-1]) == (2, "rows.csv")  # the evaluation led nowhere
    downstream = side(site, "downstream", shelf.uri("rows.csv"))
    assert (downstream.count("job"), downstream.count("endpoint")) == (3, 1)
    assert side(site, "self", "training", "auto") == ["job"] * 3
    assert side(site, "upstream", "endpoint", "churn", "--hops", 2) == ["deployment", "model"]
    assert "serving" in site.cli("lineage", "dataset", "customers").stdout

    graph = site.get(f"/v1/{model['metadataArtifact']}:queryArtifactLineageSubgraph")
    named = {a["schemaTitle"]: a for a in graph["artifacts"]}
    assert named["google.VertexDataset"]["name"] == dataset["metadataArtifact"]
    assert named["google.VertexModel"]["metadata"] == {"resourceName": f"{model['name']}@1"}
    assert named["google.VertexEndpoint"]["uri"].endswith(f".googleapis.com/v1/{endpoint.name}")

    # It outlives what it tells of, and passes to no namesake.
    endpoint.undeploy(deployed)
    endpoint.delete()
    shown = site.cli("lineage", endpoint.name).stdout
    assert all(word in shown for word in ("deleted", "undeployed", "rows.csv")), shown
    create_endpoint(site, "churn")
    assert lineage(site, "endpoint", "churn")["nodes"] == []


def test_jobs_are_joined_by_the_files_that_they_name(site, shelf):
    at = f"/gcs/{shelf.bucket}"
    (shelf.folder / "raw.csv").write_text("1\n")
    prepare = submit(site, f"cp {at}/raw.csv {at}/clean.csv; : --typo {at}/absent")
    prepare.wait()
    train = submit(
        site,
        f'cat {at}/clean.csv > "/gcs/${{AIP_MODEL_DIR#gs://}}weights"',
        baseOutputDirectory={"outputUriPrefix": shelf.uri("run")},
    )
    train.wait()
    _, version = shelf.upload("run/model")
    assert side(site, "upstream", "model", version) == ["job", "clean.csv", "job", "raw.csv"]
    assert side(site, "downstream", "job", prepare.id) == ["clean.csv", "job", "run", "model"]
    assert side(site, "upstream", shelf.uri("run/model/weights"))[0] == "job"

    result_of(site, shelf.export(version, "exported"))
    elsewhere = f"/v1/projects/{PROJECT}/locations/lab/models:copy"
    copy = result_of(site, site.post(elsewhere, {"sourceModel": version}))["model"]
    assert side(site, "upstream", copy)[:3] == ["copy", "model", "job"]
    assert side(site, "upstream", shelf.uri("exported"))[:3] == ["export", "model", "job"]

    # Once someone else has replaced the file, its first writer is not behind it.
    (shelf.folder / "clean.csv").write_text("2\n")
    reader = submit(site, f"cat {at}/clean.csv; exit 1")
    reader.wait("FAILED")
    assert side(site, "upstream", "job", reader.id) == ["clean.csv"]
    assert site.get(f"{STORE}/executions/job-{reader.id}")["state"] == "FAILED"


def test_a_model_from_a_path_in_the_command_is_traced_to_its_last_writer(site, shelf):
    script = f"mkdir -p /gcs/{shelf.bucket}/fit; cd /gcs/{shelf.bucket}/fit; date > weights"
    submit(site, script).wait()
    last = submit(site, script)
    last.wait()
    nodes = lineage(site, "model", shelf.upload("fit")[1])["nodes"]
    assert [node["kind"] for node in nodes[:4]] == ["model", "upload", "files", "job"]
    assert nodes[3]["resource"] == last.name


def test_a_model_is_traced_to_its_trial(site, shelf):
    script = 'echo $n > "/gcs/${AIP_MODEL_DIR#gs://}weights"; report $n'
    output = {"baseOutputDirectory": {"outputUriPrefix": shelf.uri("trials")}}
    tuning = site.wait_for_end(site.post(TUNINGS, tuning_of(script, grid_of(2), 2, spec=output)))
    _, job = lineage(site, "model", shelf.upload("trials/2/model")[1])["nodes"]
    assert (job["displayName"], job["partOf"][0]["displayName"]) == ("tuning-trial-2", "tuning")
    assert sorted(side(site, "downstream", tuning["name"])) == ["model", "trials/1", "trials/2"]


@dsl.container_component
def fit(rows: dsl.Input[dsl.Dataset], weights: dsl.Output[dsl.Model]):
    return shell('mkdir -p "$2"; cp "$1" "$2/weights"', rows.path, weights.path)


def test_a_pipeline_joins_what_came_before_and_after_it(site, shelf):
    site.make_bucket(BUCKET)
    submit(site, f"date > /gcs/{shelf.bucket}/rows").wait()

    @dsl.pipeline
    def fitting():
        fit(rows=dsl.importer(shelf.uri("rows"), dsl.Dataset).output)

    run = start(site, fitting).wait()
    [weights] = run.tasks()["fit"]["outputs"]["artifacts"]["weights"]
    model, version = shelf.upload(model={"artifactUri": weights["uri"]})
    kinds = [node["kind"] for node in lineage(site, "model", model)["nodes"]]
    assert kinds == ["model", "upload", "files", "step", "files", "importer", "files", "job"]
    assert "model" in side(site, "downstream", "pipeline", run.id)
    assert side(site, "self", run.tasks()["fit"]["attempts"][0]["job"]) == ["step"]
    artifact = site.get(f"/v1/{version}")["metadataArtifact"]
    assert len(site.get(f"/v1/{artifact}:queryArtifactLineageSubgraph")["executions"]) == 4


def test_a_batch_prediction_stands_on_its_model_and_its_input(site):
    model = upload(site, **picky_container())
    batch = run_batch(site, model, put(site, [1, 2], "asked.jsonl"))
    folder = batch.get()["outputInfo"]["gcsOutputDirectory"]
    assert sorted(side(site, "upstream", folder)) == ["asked.jsonl", "batch", "model"]


def test_a_job_in_an_experiment_gets_a_run_that_ends_with_it(site, shelf):
    id = unique("exp")
    body = {"schemaTitle": "system.Experiment"}
    experiment = site.post(f"{STORE}/contexts", body, params={"contextId": id})["name"]
    script = f'echo "run $AIP_EXPERIMENT_RUN_NAME"; {until_there(f"/gcs/{shelf.bucket}/go")}; false'
    job = submit(site, script, experiment=f"{STORE[4:]}/contexts/{id}")
    name = f"{experiment}-custom-job-{job.id}"
    run = site.get(f"/v1/{name}")
    assert (run["parentContexts"], run["metadata"]["_state"]) == ([experiment], "RUNNING")
    (shelf.folder / "go").touch()
    assert job.wait("FAILED")["jobSpec"]["experimentRun"] == name
    assert job.printed("run ") == [name]
    assert site.get(f"/v1/{name}")["metadata"]["_state"] == "FAILED"

    for status, spec in [
        (404, {"experiment": f"{experiment}-absent"}),
        (400, {"experiment": experiment, "experimentRun": experiment}),
        (400, {"experiment": "projects/other/locations/x/metadataStores/default/contexts/e"}),
    ]:
        refusal = site.post(f"{PARENT}/customJobs", job_of("true", **spec), status=status)
        assert "jobSpec.experiment" in refusal["error"]["message"]


def test_lineage_stays_in_its_project_and_out_of_the_terminal(site, shelf):
    _, version = shelf.upload(model={"displayName": "a\x1b[2Jb"})
    assert "\x1b" not in site.cli("lineage", shelf.uri()).stdout
    other = Shelf(site, unique("p"))
    token = add_user(site, "viewer", other.project).token
    theirs = f"{OWN}/projects/{other.project}/lineage"
    assert site.get(theirs, params={"of": shelf.uri()}, token=token)["nodes"] == []
    site.get(theirs, params={"of": version}, token=token, status=400)
    site.get(f"{OWN}/projects/{PROJECT}/lineage", params={"of": version}, token=token, status=403)
    assert '"model"' in site.cli("lineage", "modle", "x", status=2).stderr


def test_a_home_from_before_lineage_gets_its_own(tmp_path):
    shutil.copytree(Path(__file__).with_name("stored") / "home-3", tmp_path / "home")
    with serving_site(tmp_path) as site:
        found = wait_for(lambda: side(site, "upstream", "endpoint", "kept"), "the past lineage")
        assert found[:2] == ["deployment", "model"]
