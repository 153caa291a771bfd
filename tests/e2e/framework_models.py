"""Makes a real model of each kind under a folder: python framework_models.py FRAMEWORK FOLDER.

Each model's folder gets a case.json of instances, and of what the framework itself predicts.
"""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np

from sklearn_models import customers

ROWS = np.random.default_rng(1).normal(size=(60, 3)).astype("float32")
LABELS = (ROWS[:, 0] > ROWS[:, 1]).astype(int)
BIG = 2**53 + 1

HANDLER = """
import base64, json, torch
from ts.torch_handler.base_handler import BaseHandler

class Handler(BaseHandler):
    def preprocess(self, rows):
        return torch.tensor([json.loads(row["data"]) for row in rows])

    def postprocess(self, output):
        return [{"best": int(row.argmax())} for row in output]
"""


def case(top, name, instances, predictions):
    (top / name).mkdir(exist_ok=True)
    listed = {"instances": instances, "predictions": predictions}
    (top / name / "case.json").write_text(json.dumps(listed, default=lambda array: array.tolist()))
    return top / name


def make_xgboost(top):
    import xgboost

    booster = xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(ROWS, LABELS), 5)
    expected = booster.predict(xgboost.DMatrix(ROWS))
    for ending in ("bst", "json", "ubj"):
        booster.save_model(case(top, ending, ROWS, expected) / f"model.{ending}")
    (case(top, "pickled", ROWS, expected) / "model.pkl").write_bytes(pickle.dumps(booster))
    wrapper = xgboost.XGBClassifier(n_estimators=5).fit(ROWS, LABELS)
    folder = case(top, "wrapper", ROWS, wrapper.predict(ROWS))
    (folder / "model.pkl").write_bytes(pickle.dumps(wrapper))

    frame, left = customers()
    frame = frame.replace("Zürich", "Bern")
    typed = frame.astype({"city": "category"}).assign(id=(frame.id % 3 * 10).astype("category"))
    rows = typed.to_dict("records")
    wrapper = xgboost.XGBClassifier(n_estimators=5, enable_categorical=True).fit(
        typed, left == "yes"
    )
    wrapper.save_model(case(top, "named", rows, wrapper.predict_proba(typed)[:, 1]) / "model.json")
    folder = case(top, "named wrapper", rows, wrapper.predict(typed))
    (folder / "model.pkl").write_bytes(pickle.dumps(wrapper))


def make_onnx(top):
    from skl2onnx import to_onnx
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LinearRegression, LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    line = LinearRegression().fit(ROWS, LABELS)
    folder = case(top, "plain", ROWS, line.predict(ROWS)[:, None])
    (folder / "model.onnx").write_bytes(to_onnx(line, ROWS).SerializeToString())

    frame, left = customers()
    frame = frame[["spend", "city"]].astype({"spend": "float32", "city": object})
    columns = make_column_transformer((OneHotEncoder(), ["city"]), remainder="passthrough")
    model = make_pipeline(columns, LogisticRegression()).fit(frame, left)
    expected = [
        {"output_label": label, "output_probability": {"no": no, "yes": yes}}
        for label, (no, yes) in zip(model.predict(frame), model.predict_proba(frame), strict=True)
    ]
    folder = case(top, "named", frame.to_dict("records"), expected)
    (folder / "churn.onnx").write_bytes(to_onnx(model, frame).SerializeToString())


def make_pytorch(top):
    import base64

    import torch
    from torch.jit._script import script  # torch.jit.script, before PyTorch 2.16

    class Tokens(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table = torch.nn.Embedding(9, 2)

        def forward(self, ids, weight):
            return {"mean": self.table(ids).mean(1) * weight.unsqueeze(1), "first": ids[:, 0]}

    net, tokens = script(torch.nn.Linear(3, 2)), Tokens()
    scores = net(torch.from_numpy(ROWS))
    net.save(str(case(top, "plain", ROWS, scores) / "model.pt"))
    net.save(str(case(top, "wrapped", [{"data": row} for row in ROWS], scores) / "model.pt"))

    rows = [{"ids": [1, 2], "weight": 0.5}, {"ids": [8, 0, 3], "weight": 2}]
    outputs = [tokens(torch.tensor([r["ids"]]), torch.tensor([r["weight"]])) for r in rows]
    expected = [{name: value[0] for name, value in output.items()} for output in outputs]
    script(tokens).save(str(case(top, "named", rows, expected) / "model.pt"))

    rows = [{"data": {"b64": base64.b64encode(str(r.tolist()).encode()).decode()}} for r in ROWS]
    folder = case(top, "archive", rows, [{"best": row.argmax()} for row in scores])
    (top / "handler.py").write_text(HANDLER)
    archiver = [Path(sys.executable).with_name("torch-model-archiver"), "--model-name=model", "-v1"]
    files = ["--serialized-file", top / "plain/model.pt", "--handler", top / "handler.py"]
    own = os.environ | {"TMPDIR": str(top)}  # it makes and removes $TMPDIR/model
    subprocess.run([*archiver, *files, "--export-path", folder], check=True, env=own)

    (top / "weights").mkdir()
    torch.save(tokens.state_dict(), top / "weights/model.pt")


def make_tensorflow(top):
    import tensorflow as tf

    keras = tf.keras.Sequential([tf.keras.Input((3,)), tf.keras.layers.Dense(2)])
    keras.export(str(case(top, "plain", ROWS, keras.predict(ROWS))))

    @tf.function(
        input_signature=[tf.TensorSpec([None], tf.int64), tf.TensorSpec([None], tf.string)]
    )
    def describe(id, image):
        return {"next": id + 1, "size": tf.strings.length(image), "same_bytes": image}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.float32)])
    def invert(x):
        return {"y": 1 / x}

    rows = [{"id": str(BIG + 1), "image": {"b64": "AP8="}}, {"id": 5, "image": "abc"}]
    expected = [
        {"next": str(BIG + 2), "size": 2, "same_bytes": {"b64": "AP8="}},
        {"next": 6, "size": 3, "same_bytes": {"b64": "YWJj"}},
    ]
    signatures = {"serving_default": describe, "invert": invert}
    tf.saved_model.save(tf.Module(), str(case(top, "named", rows, expected) / "7"), signatures)


if __name__ == "__main__":
    globals()[f"make_{sys.argv[1]}"](Path(sys.argv[2]))
