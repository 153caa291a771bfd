"""Google's SDK and gcloud deploy a scikit-learn model, with no line changed."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import pytest
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

from serving_rig import Endpoint, serving_site, upload
from site_rig import PARENT, PROJECT, REGION

SCENARIO = Path(__file__).with_name("sdk_endpoints.py")
PREBUILT = "us-docker.pkg.dev/vertex-ai/prediction/sklearn-cpu.1-5:latest"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with serving_site(tmp_path_factory.mktemp("sdk")) as running:
        yield running


@pytest.fixture(scope="module")
def iris(site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("iris")
    joblib.dump(DecisionTreeClassifier().fit(*load_iris(return_X_y=True)), folder / "model.joblib")
    return upload(site, folder, PREBUILT, model_id="iris")


def test_the_sdk_takes_an_endpoint_through_its_life_over_grpc_and_rest(site, iris):
    def run_over(transport):
        site.run_client(sys.executable, SCENARIO, transport, iris, timeout=300)

    site.variables()  # which skips the test, in this thread, where the network is not its own
    with ThreadPoolExecutor() as pool:
        list(pool.map(run_over, ["grpc", "rest"]))


def test_gcloud_deploys_splits_and_undeploys(site, iris):
    def endpoints(*args):
        flags = [f"--region={REGION}", f"--project={PROJECT}", "--format=json"]
        return site.gcloud("ai", "endpoints", *args, *flags).stdout

    endpoints("create", "--display-name=g", "--endpoint-id=g")
    endpoint = Endpoint(site, f"{PARENT[4:]}/endpoints/g")
    endpoints("deploy-model", "g", "--model=iris", "--display-name=first", "--traffic-split=0=100")
    [shown] = json.loads(endpoints("list", "--filter=display_name=g"))
    [first] = shown["deployedModels"]
    assert (first["displayName"], first["modelVersionId"]) == ("first", "1")
    assert first["dedicatedResources"] == {
        "machineSpec": {"machineType": "n1-standard-2"},
        "minReplicaCount": 1,
        "maxReplicaCount": 1,
    }
    assert endpoint.predict([[5.1, 3.5, 1.4, 0.2]])["predictions"] == [0]

    second = endpoint.deploy(iris, split={})
    split = f"--traffic-split={first['id']}=40,{second}=60"
    endpoints("update", "g", split, "--request-response-logging-rate=0.5")
    assert endpoint.split() == {first["id"]: 40, second: 60}
    assert endpoint.get()["predictRequestResponseLoggingConfig"]["samplingRate"] == 0.5
    moved = f"--traffic-split={second}=100"
    endpoints("undeploy-model", "g", f"--deployed-model-id={first['id']}", moved)
    assert list(endpoint.deployments()) == [second]
    endpoint.undeploy(second)
    endpoints("delete", "g")
    site.get(f"/v1/{endpoint.name}", status=404)
