"""TensorFlow's SavedModel, with the requests of TensorFlow Serving's REST API."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from .model import BadRequest, Json, LoadError, Model, Request, parameter, shown
from .tensors import Input, field_of, listed, stack, unstack

DEFAULT_SIGNATURE = "serving_default"


class Signature:
    def __init__(self, function: Any) -> None:
        self.function = function
        self.inputs = [
            Input(
                name,
                np.dtype(spec.dtype.as_numpy_dtype),
                None if spec.shape.rank is None else spec.shape.as_list(),
            )
            for name, spec in function.structured_input_signature[1].items()
        ]

    def run(self, arrays: dict[str, Any]) -> dict[str, Any]:
        outputs = self.function(**{name: tf.constant(array) for name, array in arrays.items()})
        return {name: output.numpy() for name, output in outputs.items()}


class SavedModel(Model):
    input_errors = (*Model.input_errors, tf.errors.InvalidArgumentError)

    def __init__(self, folder: Path) -> None:
        self.loaded = tf.saved_model.load(str(folder), tags=["serve"])  # it owns the variables
        self.signatures = {name: Signature(f) for name, f in self.loaded.signatures.items()}
        if not self.signatures:
            raise LoadError("it has no signature; pass `signatures` to tf.saved_model.save")

    def signature_for(self, request: Request) -> Signature:
        name = request.get("signature_name") or parameter(request, "signature_name")
        if not name and len(self.signatures) == 1:
            return next(iter(self.signatures.values()))
        name = str(name or DEFAULT_SIGNATURE)
        if name not in self.signatures:
            known = ", ".join(self.signatures)
            raise BadRequest(f"the model has no signature {shown(name)}, but has {known}")
        return self.signatures[name]

    def predict(self, instances: list[Json], request: Request) -> list[Any]:
        signature = self.signature_for(request)
        return unstack(signature.run(stack(instances, signature.inputs)), len(instances))

    def predict_columns(self, request: Request) -> Any:
        if "inputs" not in request:
            raise BadRequest('the request has neither "instances" nor "inputs"')
        signature = self.signature_for(request)
        names = [spec.name for spec in signature.inputs]
        arrays = {
            spec.name: spec.array_of(field_of(request["inputs"], spec.name, names))
            for spec in signature.inputs
        }
        outputs = {name: listed(name, output) for name, output in signature.run(arrays).items()}
        return next(iter(outputs.values())) if len(outputs) == 1 else outputs

    def example(self) -> Json:
        return {spec.name: spec.example() for spec in self.signature_for({}).inputs}


def find_saved_model(folder: Path) -> Path:
    """Here, or in the highest of numbered folders, as TensorFlow Serving lays versions out."""
    versions = [child for child in folder.iterdir() if child.name.isdecimal()]
    for place in [folder, *sorted(versions, key=lambda child: -int(child.name))]:
        if tf.saved_model.contains_saved_model(str(place)):
            return place
    raise LoadError("its folder has no saved_model.pb; with Keras, use model.export(FOLDER)")


def load(folder: Path) -> Model:
    threads = int(os.environ.get("OMP_NUM_THREADS", "0"))
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)
    return SavedModel(find_saved_model(folder))
