"""Tensorboards, as Google's SDK and gcloud use them."""

import json

from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.histogram.summary_v2 import histogram_pb

from event_rig import NAME, event, records, simple, tensor

SCRIPT = """
import importlib.util, json, math, os, sys, unittest.mock
from google.cloud import aiplatform

if not importlib.util.find_spec("tensorflow"):
    # The uploader needs it only to list folders and to annotate types.
    from tensorboard.compat import tf
    tf.io.gfile  # TensorBoard chooses its own stand-in now, while there is no other
    sys.modules["tensorflow"] = unittest.mock.MagicMock(io=tf.io)

aiplatform.init(project="demo", location="europe-west9", experiment="curves")
with aiplatform.start_run("first") as run:
    for loss in (3, 2, 1.5):
        aiplatform.log_time_series_metrics({"loss": loss})
    aiplatform.log_time_series_metrics({"loss": math.inf, "auc": 0.5}, step=10)
frame = run.get_time_series_data_frame()
assert list(frame.step) == [1, 2, 3, 10] and list(frame.loss) == [3, 2, 1.5, math.inf], frame
assert list(aiplatform.get_experiment_df()["time_series_metric.auc"]) == [0.5]

[board] = aiplatform.Tensorboard.list()
aiplatform.upload_tb_log("uploaded", os.environ["LOGS"], tensorboard_id=board.name, verbosity=0)
[uploaded] = aiplatform.TensorboardRun.list("uploaded", tensorboard_id=board.name)
data = uploaded.read_time_series_data()
assert [(p.step, p.scalar.value) for p in data["loss"].values] == [(1, 0.5), (2, 0.25)]
assert [len(p.tensor.value) > 0 for p in data["weights"].values] == [True]
series, blob = data["picture"].tensorboard_time_series_id, data["picture"].values[0].blobs.values[2]
path = f"tensorboard-{board.name}/uploaded/{uploaded.name}/{series}/{blob.id}"
print("BLOB", json.dumps(f"{board.gca_resource.blob_storage_path_prefix}/{path}"))
"""


def test_time_series_are_logged_and_a_folder_is_uploaded(site, tmp_path):
    picture = Summary.Value(tag="picture", image=Summary.Image(encoded_image_string=b"pixels"))
    events = [simple("loss", 1, 0.5), tensor("loss", 2, 0.25)]
    events += [event(2, histogram_pb("weights", [1, 2, 3])), event(2, Summary(value=[picture]))]
    (tmp_path / "train").mkdir()
    (tmp_path / "train" / NAME).write_bytes(records(*events))
    printed = site.python(SCRIPT, env={"LOGS": str(tmp_path)}).stdout
    blob = json.loads(printed.partition("BLOB ")[2])
    assert (site.home / "buckets/demo" / blob).read_bytes() == b"pixels"


def test_gcloud_creates_and_lists_tensorboards(site):
    def tensorboards(*args):
        return site.gcloud("ai", "tensorboards", *args, "--region=europe-west8", "--format=json")

    tensorboards("create", "--display-name=team", "--labels=a=b")
    [board] = json.loads(tensorboards("list").stdout)
    assert (board["displayName"], board["labels"]) == ("team", {"a": "b"})
