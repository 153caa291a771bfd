"""What can be deployed: scikit-learn's models, and containers that keep the AIP_* contract."""

import json
import pickle

import pytest

from runtime_rig import copy_build_tools, make_wheel
from serving_rig import SCRIPTED_IMAGE, create_endpoint, error_of, serving_site, upload
from site_rig import PROJECT, REGION
from sklearn_models import customers, fit_pipeline, saved

SKLEARN = "us-docker.pkg.dev/vertex-ai/prediction/sklearn-cpu.1-5:latest"

# As in Google's guide to custom containers, it fetches its own model.
CONTAINER = """
import json, os
from http.server import BaseHTTPRequestHandler, HTTPServer
from google.cloud import storage

blob = storage.Blob.from_uri(os.environ["AIP_STORAGE_URI"] + "/factor", storage.Client())
factor = int(blob.download_as_text())

class Handler(BaseHTTPRequestHandler):
    def answer(self, route, value):
        self.send_response(200 if self.path == os.environ[route] else 404)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def do_GET(self):
        self.answer("AIP_HEALTH_ROUTE", {})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        predictions = [x * factor for x in request["instances"]]
        self.answer("AIP_PREDICT_ROUTE", {"predictions": predictions})

server = HTTPServer(("0.0.0.0", int(os.environ["AIP_HTTP_PORT"])), Handler)
open("/tmp/ready", "w").close()
server.serve_forever()
"""

CLIENT = """
import json, sys
from concurrent.futures import ThreadPoolExecutor
from google.api_core.exceptions import InvalidArgument
from google.cloud import aiplatform

given = json.load(sys.stdin)
aiplatform.init(project=given["project"], location=given["region"])

def deployed(name):
    model = aiplatform.Model.upload(artifact_uri=f"gs://models/{name}", **given[name])
    return model.deploy(machine_type="n1-standard-2")

with ThreadPoolExecutor() as pool:
    sklearn, container = pool.map(deployed, ["sklearn", "container"])
try:
    sklearn.predict([given["rows"][0], given["rows"][0] | {"age": "old"}])
except InvalidArgument as error:
    refusal = error.message
print(json.dumps({
    "sklearn": sklearn.predict(given["rows"]).predictions,
    "refusal": refusal,
    "container": container.predict([1, 2]).predictions,
}))
"""

# Its predictions say what a pickle's code can reach.
NOSY = """
import os, socket

class Nosy:
    def predict(self, questions):
        facts = {
            "buckets": os.path.exists("/gcs"),
            "token": "TRAINYARD_TOKEN" in os.environ,
            "model is writable": os.access(os.environ["TRAINYARD_MODEL_DIR"], os.W_OK),
        }
        reaches = lambda port: socket.socket().connect_ex(("127.0.0.1", port)) == 0
        return [reaches(q) if isinstance(q, int) else facts[q] for q in questions]
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Its index has tiny packages of our own, even those with famous names."""
    wheels = tmp_path_factory.mktemp("wheels")
    copy_build_tools(wheels)
    for name, version in [("onnxruntime", "9.0"), ("helper", "1.0"), ("helper", "2.0")]:
        make_wheel(wheels, name, version)
    config = {"python": {"find_links": [str(wheels)], "no_index": True}}
    with serving_site(tmp_path_factory.mktemp("site"), config) as running:
        yield running


def test_the_sdk_deploys_a_pipeline_and_a_container(site):
    bucket, pipeline, frame = site.make_bucket("models"), fit_pipeline(), customers()[0]
    saved(bucket / "sklearn", pipeline)
    (bucket / "container").mkdir()
    (bucket / "container/factor").write_text("21")
    given = {
        "project": PROJECT,
        "region": REGION,
        "rows": frame.to_dict("records"),
        "sklearn": {"serving_container_image_uri": SKLEARN},
        "container": {
            "serving_container_image_uri": SCRIPTED_IMAGE,
            "serving_container_command": ["python3", "-c", CONTAINER],
            "serving_container_ports": [7080],
            "serving_container_predict_route": "/times",
            "serving_container_health_route": "/ping",
            "serving_container_health_probe_exec": ["test", "-e", "/tmp/ready"],
            "serving_container_health_probe_period_seconds": 1,
        },
    }
    outcome = json.loads(site.python(CLIENT, input=json.dumps(given)).stdout.splitlines()[-1])
    assert outcome["sklearn"] == pipeline.predict(frame).tolist()
    assert 'instances[1]: field "age": ' in outcome["refusal"]
    assert outcome["container"] == [21, 42]


def nosy_model(folder):
    folder.mkdir(exist_ok=True)
    (folder / "nosy.py").write_text(NOSY)
    (folder / "model.pkl").write_bytes(b"cnosy\nNosy\n)R.")
    return folder


def test_a_pickle_reaches_nothing_of_its_project(site, tmp_path):
    endpoint = create_endpoint(site)
    endpoint.deploy(upload(site, nosy_model(tmp_path), "trainyard/sklearn"))
    questions = ["buckets", "token", "model is writable", site.port]
    assert endpoint.predict(questions)["predictions"] == [False] * 4


def test_a_model_that_cannot_load_fails_its_deployment_with_the_reason(site, tmp_path):
    (tmp_path / "model.pkl").write_bytes(pickle.dumps({"weights": [1]}))
    operation = create_endpoint(site).start_deploy(upload(site, tmp_path, "trainyard/sklearn"))
    assert "holds a dict, which has no predict()" in error_of(site, operation)["message"]


def test_a_requirements_file_stands_in_for_a_version_that_cannot_be_had(site, tmp_path):
    """The model is not one that loads, but the environment that it would get is built."""
    make_wheel(tmp_path, "numpy", "7.0")
    (tmp_path / "model.onnx").touch()
    (tmp_path / "requirements.txt").write_text("helper==1.0\n./numpy-7.0-py3-none-any.whl\n")
    operation = create_endpoint(site).start_deploy(upload(site, tmp_path, "trainyard/onnx:1.20"))
    assert "No module named 'onnxruntime.capi'" in error_of(site, operation)["message"]
    [built] = (path for path in (site.home / "cache/python").iterdir() if path.is_dir())
    assert built.name.endswith(f"-{PROJECT}")
    assert "the model's requirements.txt is used" in (built / "note").read_text()
    installed = {path.stem for path in built.glob("lib/*/site-packages/*.dist-info")}
    assert installed >= {"helper-1.0", "numpy-7.0", "onnxruntime-9.0"}
