"""Real XGBoost, ONNX, PyTorch and TensorFlow models, and TensorFlow's use of gs://."""

import functools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import PROGRAM
from job_rig import pool, submit
from model_server import load_failure, python_serving
from serving_rig import serving_site
from site_rig import PROJECT, REGION
from standby_rig import WARM, create_warm_pool, start_of

pytestmark = pytest.mark.frameworks

IMAGES = {
    "xgboost": "us-docker.pkg.dev/vertex-ai/prediction/xgboost-cpu.2-1:latest",
    "onnx": "trainyard/onnx",
    "pytorch": "us-docker.pkg.dev/vertex-ai/prediction/pytorch-cpu.2-4:latest",
    "tensorflow": "us-docker.pkg.dev/vertex-ai/prediction/tf2-cpu.2-15:latest",
}
CASES = {
    "xgboost": ["bst", "json", "ubj", "pickled", "wrapper", "named", "named wrapper"],
    "onnx": ["plain", "named"],
    "pytorch": ["plain", "wrapped", "named", "archive"],
    "tensorflow": ["plain", "named"],
}

CLIENT = """
import json, sys
from google.cloud import aiplatform

project, region, image, folder = sys.argv[1:]
aiplatform.init(project=project, location=region)
model = aiplatform.Model.upload(artifact_uri=folder, serving_container_image_uri=image)
endpoint = model.deploy(machine_type="n1-standard-2")
print(json.dumps(endpoint.predict(json.load(sys.stdin)).predictions))
"""

USES_STORAGE = """
import sys
import tensorflow as tf

top, gfile = sys.argv[1], tf.io.gfile
gfile.makedirs(f"{top}/data")
with gfile.GFile(f"{top}/data/a b.txt", "w") as file:
    file.write("one")
with gfile.GFile(f"{top}/data/a b.txt", "a") as file:
    file.write(" two")
gfile.copy(f"{top}/data/a b.txt", f"{top}/data/c.txt")
gfile.rename(f"{top}/data/c.txt", f"{top}/data/d.txt")
assert sorted(gfile.listdir(f"{top}/data")) == ["a b.txt", "d.txt"]
assert gfile.glob(f"{top}/data/d*") == [f"{top}/data/d.txt"]
assert gfile.stat(f"{top}/data/d.txt").length == 7
assert [line.numpy() for line in tf.data.TextLineDataset(f"{top}/data/d.txt")] == [b"one two"]
gfile.rmtree(f"{top}/data")
assert not gfile.exists(f"{top}/data")

module = tf.Module()
module.weight = tf.Variable(1.0)
manager = tf.train.CheckpointManager(tf.train.Checkpoint(module), f"{top}/checkpoints", 1)
for value in (2.0, 3.0):
    module.weight.assign(value)
    manager.save()
module.weight.assign(0.0)
tf.train.Checkpoint(module).restore(tf.train.latest_checkpoint(f"{top}/checkpoints"))
tf.saved_model.save(module, f"{top}/model")
assert tf.saved_model.load(f"{top}/model").weight.numpy() == 3.0
"""


TRAINS = """
import torch

torch.manual_seed(0)
model = torch.nn.Linear(4, 1)
optimiser = torch.optim.Adam(model.parameters())
for (batch,) in torch.utils.data.DataLoader([(x,) for x in torch.randn(64, 4)], 8, num_workers=1):
    model(batch).square().mean().backward()
    optimiser.step()
print("result", model.weight.tolist(), torch.get_num_threads())
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Each image stands for the Python that runs these tests."""
    config = {"images": {image: {"python": sys.executable} for image in IMAGES.values()}}
    with serving_site(tmp_path_factory.mktemp("site"), config) as running:
        running.staging = running.make_bucket("staging")
        yield running


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    @functools.cache
    def folder_of(framework):
        folder = tmp_path_factory.mktemp(framework)
        maker = Path(__file__).with_name("framework_models.py")
        subprocess.run([sys.executable, maker, framework, folder], check=True)
        return folder

    return folder_of


def near(value):
    if isinstance(value, list):
        return [near(item) for item in value]
    if isinstance(value, dict):
        return {name: near(item) for name, item in value.items()}
    return pytest.approx(value, abs=1e-5) if isinstance(value, float) else value


def case_in(folder):
    return json.loads((folder / "case.json").read_text())


@pytest.mark.parametrize(("framework", "name"), [(f, n) for f in CASES for n in CASES[f]])
def test_the_server_predicts_as_the_framework_does(models, framework, name):
    case = case_in(models(framework) / name)
    good = case["instances"][0]
    field = next(iter(good)) if isinstance(good, dict) else None
    bad = good | {field: "nonsense"} if field else ["nonsense", *good[1:]]
    with python_serving(framework, models(framework) / name) as server:
        assert server.predict(case["instances"]) == near(case["predictions"])
        assert server.predict([good]) == near(case["predictions"][:1])
        message = server.refusal(400, json.dumps({"instances": [good, good, bad]}))
    place = "" if name == "archive" else f'field "{field}": ' if field else "field "
    assert message.startswith(f"instances[2]: {place}")


@pytest.mark.parametrize("framework", IMAGES)
def test_the_sdk_deploys_it(site, models, framework):
    folder = models(framework) / "named"
    case = case_in(folder)
    shutil.copytree(folder, site.staging / framework)
    uri = f"gs://staging/{framework}"
    command = [sys.executable, "-c", CLIENT, PROJECT, REGION, IMAGES[framework], uri]
    done = site.run_client(*command, input=json.dumps(case["instances"]))
    assert json.loads(done.stdout.splitlines()[-1]) == near(case["predictions"])


def test_tensorflow_has_signatures_and_columns(models):
    with python_serving("tensorflow", models("tensorflow") / "named") as server:

        def ask(**request):
            return json.loads(server.ask("POST", "/predict", json.dumps(request)).text)

        assert ask(signature_name="invert", instances=[2, {"x": 4}]) == {"predictions": [0.5, 0.25]}
        assert ask(parameters={"signature_name": "invert"}, inputs=[2]) == {"outputs": [0.5]}
        assert ask(inputs={"id": [1], "image": ["a"]})["outputs"]["next"] == [2]
        for request, words in [
            ({"signature_name": "invert", "instances": [1, 0]}, "instances[1]: its prediction"),
            ({"signature_name": "invert", "instances": [[1, 2]]}, "must have [any]"),
            ({"signature_name": "other", "instances": [1]}, 'no signature "other"'),
            ({"instances": [{"id": 1}]}, 'field "image": it is absent'),
            ({"instances": [{"id": 1.5, "image": ""}]}, 'field "id": 1.5 is not an integer'),
            ({"instances": [{"id": 2**63, "image": ""}]}, "does not fit in int64"),
        ]:
            assert words in server.refusal(400, json.dumps(request))


def test_a_model_that_cannot_load_says_why(models, tmp_path):
    assert "is not TorchScript" in load_failure("pytorch", models("pytorch") / "weights")
    assert "no saved_model.pb" in load_failure("tensorflow", tmp_path)
    for framework, name in [("xgboost", "model.bst"), ("onnx", "model.onnx")]:
        (tmp_path / name).write_text("not a model")
        line = load_failure(framework, tmp_path)
        assert line.startswith("The model cannot be loaded: ")
        assert "Stack trace" not in line


def test_tensorflow_uses_storage_under_exec(site):
    command = [PROGRAM, "exec", "--", sys.executable, "-c", USES_STORAGE, "gs://staging/exec"]
    site.run_client(*command, env=site.own_variables())
    assert (site.staging / "exec/model/saved_model.pb").exists()


def test_tensorflow_uses_storage_in_a_job(site):
    script = 'python -c "$SCRIPT" gs://staging/job'
    job = submit(site, pool(script, env={"SCRIPT": USES_STORAGE}, image=IMAGES["tensorflow"]))
    ended = site.wait_for_end({"name": job.name})
    assert ended["state"] == "JOB_STATE_SUCCEEDED", ended.get("error")
    assert (site.staging / "job/model/saved_model.pb").exists()


def test_pytorch_trains_on_a_standby_as_it_does_cold(site):
    (site.staging / "code").mkdir()  # beside the other tests' folder `onnx`, it would start cold
    (site.staging / "code/trains.py").write_text(TRAINS)
    warm_pool = create_warm_pool(site, "torch", IMAGES["pytorch"], ["torch", "torch._dynamo"])
    warm_pool.wait()
    command = ["python", "/gcs/staging/code/trains.py"]
    warm, cold = (warm_pool.submit(*command, on_pool=on_pool) for on_pool in (True, False))
    warm.wait(), cold.wait()
    assert start_of(warm).startswith(WARM)
    assert warm.printed("result ") == cold.printed("result ") != []
