"""TorchServe's model.mar: its own handler is run, on rows as Vertex AI's image passes them."""

from __future__ import annotations

import importlib
import inspect
import json
import os
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any, Callable

from ts.context import Context, RequestProcessor

from .model import BadInstance, Json, LoadError, Model, Request
from .tensors import decoded, is_binary

MAX_MEMBERS = 100_000
MAX_BYTES = 64 * 2**30


class NoMetrics:
    """Takes whatever a handler reports."""

    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *args, **options: None


def unpack(path: Path) -> Path:
    """zipfile keeps members inside the folder, and makes no links."""
    if not zipfile.is_zipfile(path):
        raise LoadError(f"{path.name} is not an archive of torch-model-archiver's default format")
    folder = Path(tempfile.mkdtemp())
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        if len(members) > MAX_MEMBERS or sum(m.file_size for m in members) > MAX_BYTES:
            raise LoadError(f"{path.name} holds over {MAX_MEMBERS} files or {MAX_BYTES >> 30} GiB")
        archive.extractall(folder)
    return folder


def find_entry(folder: Path, handler: str, context: Context) -> Any:
    """A handler is FILE[:FUNCTION] or one of TorchServe's own. It has a function, or one class."""
    file, _, function = handler.partition(":")
    name = Path(file).stem
    is_own = (folder / f"{name}.py").exists()
    module = importlib.import_module(name if is_own else f"ts.torch_handler.{name}")
    if hasattr(module, function or "handle"):
        entry = getattr(module, function or "handle")
        entry(None, context)  # which is how it is told to load
        return entry
    classes: list[Any] = [c for _, c in inspect.getmembers(module, inspect.isclass)]
    classes = [c for c in classes if c.__module__ == module.__name__ and hasattr(c, "handle")]
    if len(classes) != 1:
        raise LoadError(f"{handler} must define handle(), or one class that has such a method")
    instance = classes[0]()
    instance.initialize(context)
    return instance.handle


def row_of(instance: Json) -> Any:
    if is_binary(instance):
        return decoded(instance)
    if not isinstance(instance, dict):
        return instance
    return {name: decoded(v) if is_binary(v) else v for name, v in instance.items()}


class Archive(Model):
    input_errors = (*Model.input_errors, RuntimeError, AttributeError, OSError)

    def __init__(self, folder: Path, manifest: Json) -> None:
        model, settings = manifest["model"], {}
        if "configFile" in model:
            import yaml

            settings = yaml.safe_load((folder / model["configFile"]).read_text())
        self.context = Context(
            model["modelName"], str(folder), manifest, 1, None, "", True, NoMetrics(), settings
        )
        os.chdir(folder)
        sys.path.insert(0, str(folder))
        self.entry = find_entry(folder, model["handler"], self.context)

    def predict(self, instances: list[Json], request: Request) -> list[Any]:
        self.context.request_ids = {i: str(i) for i in range(len(instances))}
        self.context.request_processor = [RequestProcessor({}) for _ in instances]
        predictions = list(self.entry([row_of(item) for item in instances], self.context))
        if len(predictions) != len(instances) > 1:  # many handlers look at the first row alone
            raise BadInstance("the handler takes one at a time")
        return predictions


def load_archive(path: Path) -> Model:
    folder = unpack(path)
    return Archive(folder, json.loads((folder / "MAR-INF/MANIFEST.json").read_bytes()))
