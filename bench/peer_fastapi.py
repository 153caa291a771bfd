"""Serves an ONNX model with FastAPI at its best: async, uvloop, httptools and orjson, with no
validation layer, no access log and one thread.

Arguments: the model's file, and the port.
"""

import sys

import numpy as np
import onnxruntime
import orjson
import uvicorn
from fastapi import FastAPI, Request, Response

CLASSES = ["0", "1"]

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = options.inter_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], options, providers=["CPUExecutionProvider"])


async def predict(request: Request) -> Response:
    rows = np.array(orjson.loads(await request.body())["instances"], np.float32)
    scores = session.run(None, {"x": rows})[0].tolist()
    answer = {"predictions": [{"classes": CLASSES, "scores": row} for row in scores]}
    return Response(orjson.dumps(answer), media_type="application/json")


app = FastAPI(openapi_url=None)
app.add_api_route("/predict", predict, methods=["POST"])
uvicorn.run(
    app,
    host="127.0.0.1",
    port=int(sys.argv[2]),
    loop="uvloop",
    http="httptools",
    access_log=False,
    server_header=False,
    log_level="warning",
)
