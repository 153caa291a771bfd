"""TorchScript modules, alone or in one of TorchServe's archives."""

from __future__ import annotations

import itertools
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.jit._serialization import load as load_torchscript

from .model import Json, LoadError, Model, Request, find_file
from .tensors import Input, field_of, unstack

FILES = ("model.mar", "model.pt", "model.pth")
EXACT_IN_A_FLOAT = 2**24
MOST_TYPINGS = 16


def is_torchscript(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith("/constants.pkl") for name in archive.namelist())


def named_outputs(result: Any) -> dict[str, Any]:
    if hasattr(result, "_asdict"):
        result = result._asdict()
    elif isinstance(result, tuple):
        result = {f"output_{i}": item for i, item in enumerate(result)}
    return result if isinstance(result, dict) else {"output": result}


class Script(Model):
    input_errors: tuple[type[Exception], ...] = (*Model.input_errors, RuntimeError, torch.jit.Error)

    def __init__(self, path: Path) -> None:
        if not is_torchscript(path):
            raise LoadError(
                f"{path.name} is not TorchScript. torch.save keeps no code; "
                "save the model as TorchScript, or export it to ONNX"
            )
        self.module = load_torchscript(str(path), map_location="cpu").eval()
        self.arguments = self.module.forward.schema.arguments[1:]
        floats = (p.dtype for p in self.module.parameters() if p.is_floating_point())
        self.float_type = next(floats, torch.float32)

    def tensors_for(self, name: str, values: list[Json]) -> list[Any]:
        """TorchScript does not say a tensor's type, so whole numbers may be meant either way."""
        numbers = Input(name, np.dtype("float64")).array_of(values)
        floats = torch.from_numpy(numbers).to(self.float_type)
        if not (np.isfinite(numbers) & (numbers == numbers.round())).all():
            return [floats]
        largest = np.abs(numbers).max(initial=0)
        if largest > 2.0**63:
            return [floats]
        integers = torch.from_numpy(Input(name, np.dtype("int64")).array_of(values))
        return [integers, floats] if largest > EXACT_IN_A_FLOAT else [floats, integers]

    def choices_for(self, instances: list[Json]) -> dict[str, list[Any]]:
        required = [a.name for a in self.arguments if not a.has_default_value()]
        choices = {}
        for argument in self.arguments:
            name = argument.name
            is_given = any(isinstance(item, dict) and name in item for item in instances)
            if name not in required and not is_given:
                continue
            if not is_given and len(required) == 1:  # TorchServe's name for the only input
                is_wrapped = any(isinstance(item, dict) and "data" in item for item in instances)
                name = "data" if is_wrapped else name
            values = [field_of(instance, name, required) for instance in instances]
            is_tensor = "Tensor" in str(argument.type)
            choices[argument.name] = self.tensors_for(name, values) if is_tensor else [values]
        return choices

    def predict(self, instances: list[Json], request: Request) -> list[Any]:
        choices = self.choices_for(instances)
        failures: list[Exception] = []
        for typing in itertools.islice(itertools.product(*choices.values()), MOST_TYPINGS):
            try:
                with torch.no_grad():
                    result = self.module(**dict(zip(choices, typing)))
            except self.input_errors as error:
                failures.append(error)
            else:
                return unstack(named_outputs(result), len(instances))
        # A complaint about a type is most likely about our guess.
        raise next((e for e in failures if "type" not in str(e).splitlines()[-1]), failures[0])


def load(folder: Path) -> Model:
    path = find_file(folder, FILES)
    if path.suffix != ".mar":
        return Script(path)
    torch.jit.load = load_torchscript  # handlers call it by the name that PyTorch 2.16 dropped
    from .torchserve import load_archive

    return load_archive(path)
