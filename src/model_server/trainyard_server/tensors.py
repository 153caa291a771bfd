"""Instances as named tensors and back, by the conventions of TensorFlow Serving."""

from __future__ import annotations

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .answers import encoded
from .model import BadInstance, Json, shown


def is_binary(value: Json) -> bool:
    return isinstance(value, dict) and list(value) == ["b64"]


def decoded(value: Json) -> bytes:
    text = re.sub(r"\s", "", value["b64"]).replace("-", "+").replace("_", "/")
    return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)


def integer_of(value: Json) -> int:
    """Protobuf's JSON may turn 5 into 5.0, and carries a 64-bit integer as a string."""
    if isinstance(value, float) and not value.is_integer():
        raise ValueError
    return int(value)


def string_of(value: Json) -> str | bytes:
    if is_binary(value):
        return decoded(value)
    if not isinstance(value, str):
        raise TypeError
    return value


def boolean_of(value: Json) -> bool:
    if value not in (True, False):
        raise TypeError
    return bool(value)


READERS = {
    "f": (float, "a number"),
    "i": (integer_of, "an integer"),
    "u": (integer_of, "an integer"),
    "b": (boolean_of, "true or false"),
    "O": (string_of, 'a string or {"b64": BASE64}'),
}


@dataclass
class Input:
    name: str
    dtype: np.dtype[Any]
    shape: Sequence[int | None] | None = None  # with the batch's dimension; None is any

    def leaves(self, value: Json) -> Any:
        if isinstance(value, list):
            return [self.leaves(item) for item in value]
        read, wanted = READERS.get(self.dtype.kind, READERS["f"])
        try:
            leaf = read(value)
        except (ValueError, TypeError, OverflowError) as error:
            raise BadInstance(f"{shown(value)} is not {wanted}", self.name) from error
        if isinstance(leaf, int) and self.dtype.kind in "iu":
            limits = np.iinfo(self.dtype)
            if not limits.min <= leaf <= limits.max:
                raise BadInstance(f"{leaf} does not fit in {self.dtype}", self.name)
        return leaf

    def array_of(self, values: Json) -> Any:
        leaves = self.leaves(values)
        try:
            array = np.array(leaves, dtype=self.dtype)
        except ValueError as error:
            raise BadInstance("its arrays differ in length", self.name) from error
        if self.shape is None:
            return array
        if array.ndim == 1 and list(self.shape[1:]) == [1]:  # a table's column, sent as scalars
            array = array[:, np.newaxis]
        sizes = zip(self.shape, array.shape)
        if array.ndim != len(self.shape) or any(want not in (None, got) for want, got in sizes):
            wanted = ", ".join("any" if size is None else str(size) for size in self.shape)
            problem = f"as a batch it has the shape {list(array.shape)}, and must have [{wanted}]"
            raise BadInstance(problem, self.name)
        return array

    def example(self) -> Json:
        shape = [size or 1 for size in (self.shape or [])[1:]]
        return np.full(shape, "" if self.dtype.kind == "O" else 0).tolist()


def field_of(instance: Json, name: str, names: Sequence[str]) -> Json:
    """The only input needs no name."""
    if isinstance(instance, dict) and not is_binary(instance):
        if name not in instance:
            raise BadInstance("it is absent", name)
        return instance[name]
    if len(names) > 1:
        raise BadInstance(f"send an object with the model's inputs: {', '.join(names)}")
    return instance


def stack(instances: list[Json], inputs: Sequence[Input]) -> dict[str, Any]:
    names = [spec.name for spec in inputs]
    return {
        spec.name: spec.array_of([field_of(instance, spec.name, names) for instance in instances])
        for spec in inputs
    }


def listed(name: str, output: Any) -> Any:
    """An output whose name ends in _bytes is binary."""
    values = output.tolist() if hasattr(output, "tolist") else output
    if not name.endswith("_bytes"):
        return values
    if isinstance(values, list):
        return [listed(name, item) for item in values]
    return encoded(values) if isinstance(values, bytes) else values


def unstack(outputs: dict[str, Any], count: int) -> list[Any]:
    """The only output loses its name."""
    columns = {name: listed(name, output) for name, output in outputs.items()}
    for name, column in columns.items():
        if not isinstance(column, list) or len(column) != count:
            if count > 1:  # each instance is then sent alone
                raise BadInstance(f"the output {name} has no row for each instance")
            columns[name] = [column]
    if len(columns) == 1:
        return list(*columns.values())
    return [dict(zip(columns, row)) for row in zip(*columns.values())]
