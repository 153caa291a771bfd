"""The older AI Platform's models and versions, through gcloud and plain HTTP."""

import json
import shutil
import sys

import joblib
import pytest
from sklearn.dummy import DummyRegressor

from harness import wait_for
from serving_rig import BUCKET, Endpoint, bucket_folder, serving_site
from site_rig import PARENT, PROJECT

MODELS = f"/v1/projects/{PROJECT}/models"
ROW = {"age": 70, "usage": 20.5, "plan": "pro"}


@pytest.fixture(scope="module")
def site(tmp_path_factory, churn_model):
    with serving_site(tmp_path_factory.mktemp("older")) as site:
        folder = bucket_folder(site)
        shutil.copytree(churn_model, folder / "churn")
        for name in ("seven", "broken"):
            (folder / name).mkdir()
        joblib.dump(DummyRegressor().fit([[0]], [7]), folder / "seven/model.joblib")
        (folder / "broken/model.joblib").write_text("not a model")
        yield site


def finish(site, operation):
    def ended():
        now = site.get(f"/v1/{operation['name']}")
        return now["done"] and now

    return wait_for(ended, "an operation", seconds=120)


def add_version(site, model, name, folder="churn", **fields):
    body = {"name": name, "deploymentUri": f"gs://{BUCKET}/{folder}"} | fields
    return finish(site, site.post(f"{MODELS}/{model}/versions", body))


def test_a_runbook_works_unchanged(site, tmp_path):
    def gcloud(command, *more):
        output = site.gcloud("ai-platform", *command.split(), *more, "--format=json").stdout
        return json.loads(output or "null")

    gcloud("models create My_Model")
    assert "error" not in add_version(site, "My_Model", "v1")
    gcloud(
        f"versions create v2 --model=My_Model --origin=gs://{BUCKET}/seven",
        "--machine-type=n1-standard-4",
        "--min-nodes=2",
    )
    v1, v2 = gcloud("versions list --model=My_Model")
    assert (v1["isDefault"], v2["isDefault"]) == (True, False)
    assert v2["name"] == f"projects/{PROJECT}/models/My_Model/versions/v2"
    assert v2["deploymentUri"] == f"gs://{BUCKET}/seven"
    assert (v2["machineType"], v2["autoScaling"]["minNodes"]) == ("n1-standard-4", 2)

    endpoint = Endpoint(site, site.get(f"{PARENT}/endpoints/My_Model")["name"])
    deployed = endpoint.get()["deployedModels"][1]
    assert (deployed["displayName"], deployed["modelVersionId"]) == ("v2", "2")
    assert len(endpoint.replicas(deployed["id"], "READY")) == 2

    (tmp_path / "numbers").write_text("[1]\n[2]\n")
    answer = gcloud(f"predict --model=My_Model --version=v2 --json-instances={tmp_path}/numbers")
    assert answer == {"predictions": [7, 7]}
    (tmp_path / "rows").write_text(json.dumps(ROW))
    answer = gcloud(f"predict --model=My_Model --json-instances={tmp_path}/rows")
    assert answer["predictions"] == endpoint.predict([ROW])["predictions"]

    assert gcloud("versions set-default v2 --model=My_Model")["isDefault"]
    assert endpoint.split() == {deployed["id"]: 100}
    gcloud("versions delete v1 --model=My_Model")
    assert list(endpoint.deployments()) == [deployed["id"]]


def test_local_train_writes_to_a_bucket(site, tmp_path):
    (tmp_path / "trainer").mkdir()
    (tmp_path / "trainer/__init__.py").touch()
    (tmp_path / "trainer/task.py").write_text(
        "import sys\n"
        "from google.cloud import storage\n"
        "storage.Blob.from_uri(sys.argv[-1] + '/done', storage.Client()).upload_from_string('ok')\n"
    )
    site.gcloud(
        *["ai-platform", "local", "train", "--module-name=trainer.task"],
        *[f"--package-path={tmp_path}/trainer", f"--job-dir=gs://{BUCKET}/local"],
        env={"CLOUDSDK_ML_ENGINE_LOCAL_PYTHON": sys.executable},
    )
    assert (bucket_folder(site) / "local/done").read_text() == "ok"


def test_models_and_versions_change_and_go(site):
    site.post(MODELS, {"name": "m", "labels": {"team": "a"}})
    add_version(site, "m", "a", description="the first", manualScaling={"nodes": 1})
    add_version(site, "m", "b")
    site.request("PATCH", f"{MODELS}/m?updateMask=description", json={"description": "new"})
    model = site.get(f"{MODELS}/m")
    assert (model["description"], model["labels"]) == ("new", {"team": "a"})
    assert model["defaultVersion"]["description"] == "the first"
    assert model in site.get(MODELS)["models"]

    path = f"{MODELS}/m/versions/a?updateMask=manualScaling.nodes"
    operation = site.request("PATCH", path, json={"manualScaling": {"nodes": 2}}).json()
    assert "error" not in finish(site, operation)
    assert site.get(f"{MODELS}/m/versions/a")["autoScaling"] == {"minNodes": 2, "maxNodes": 2}
    listed = site.get(f"/v1/projects/{PROJECT}/operations")["operations"]
    assert operation["name"] in [each["name"] for each in listed]

    assert "default version" in site.request("DELETE", f"{MODELS}/m/versions/a", status=400).text
    site.request("DELETE", f"{MODELS}/m", status=400)
    for version in "ba":
        finish(site, site.request("DELETE", f"{MODELS}/m/versions/{version}").json())
    assert site.request("DELETE", f"{MODELS}/m").json()["done"]
    assert "has no model m" in site.request("GET", f"{MODELS}/m", status=404).text


def test_a_version_that_cannot_load_leaves_the_default_serving(site):
    site.post(MODELS, {"name": "kept"})
    add_version(site, "kept", "good")
    assert "model.joblib" in add_version(site, "kept", "bad", "broken")["error"]["message"]
    assert len(site.get(f"{MODELS}/kept/versions")["versions"]) == 1
    assert site.post(f"{MODELS}/kept:predict", {"instances": [ROW]})["predictions"]
    site.post(f"{MODELS}/kept/versions/bad:predict", {"instances": [ROW]}, status=404)
    site.post(f"{MODELS}/kept:predict", {"instances": [ROW]}, token="", status=401)
    site.request("GET", f"{MODELS}/kept", token="", status=401)


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"name": "1st"}, 400, "start with a letter"),
        ({"predictionClass": "my.Class"}, 501, "predictionClass is not supported"),
        ({"machinetype": "x"}, 400, "machineType"),
        ({"deploymentUri": f"gs://{BUCKET}/none"}, 404, "no files at"),
        ({"deploymentUri": None}, 400, "needs a deploymentUri"),
        ({"autoScaling": {}, "manualScaling": {"nodes": 1}}, 400, "not both"),
    ],
)
def test_a_bad_version_is_refused_by_name(site, fields, status, words):
    site.post(MODELS, {"name": "strict"}, status=None)
    body = {"name": "v1", "deploymentUri": f"gs://{BUCKET}/churn"} | fields
    assert words in site.post(f"{MODELS}/strict/versions", body, status=status)["error"]["message"]
