"""ONNX graphs, on ONNX Runtime."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as failures

from .model import Json, LoadError, Model, Request, find_file
from .tensors import Input, stack, unstack

NUMPY_NAMES = {"float": "float32", "double": "float64", "string": "object"}
ONLY_FATAL_ERRORS = 4  # the caller is told of the others


def input_of(node: Any) -> Input:
    kind = node.type.removeprefix("tensor(").removesuffix(")")
    try:
        dtype = np.dtype(NUMPY_NAMES.get(kind, kind))
    except TypeError as error:
        raise LoadError(f"its input {node.name} is a {node.type}, which is not served") from error
    shape = [size if isinstance(size, int) and size >= 0 else None for size in node.shape]
    return Input(node.name, dtype, shape or None)


class Graph(Model):
    input_errors = (*Model.input_errors, failures.InvalidArgument, failures.Fail)

    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", "0"))
        options.log_severity_level = ONLY_FATAL_ERRORS
        # Threads that spin while idle would look like load to the autoscaler.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
        self.inputs = [input_of(node) for node in self.session.get_inputs()]
        self.outputs = [node.name for node in self.session.get_outputs()]

    def predict(self, instances: list[Json], request: Request) -> list[Any]:
        results = self.session.run(None, stack(instances, self.inputs))
        return unstack(dict(zip(self.outputs, results)), len(instances))

    def example(self) -> Json:
        return {spec.name: spec.example() for spec in self.inputs}


def load(folder: Path) -> Model:
    return Graph(find_file(folder, ["model.onnx"]))
