"""What the server asks of a framework's model, and the errors that pass between them."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

Json = Any
Request = dict[str, Json]


class LoadError(Exception):
    """Says why a model cannot be served, in words that need no traceback."""


class BadRequest(Exception):
    """A fault of the request as a whole."""


class BadInstance(ValueError):
    """A fault in one of a batch's instances. The server finds out which."""

    def __init__(self, problem: str, field: str | int | None = None) -> None:
        super().__init__(problem if field is None else f"field {shown(field)}: {problem}")


class Model:
    """Is called by one thread at a time."""

    # What the framework raises for input that it cannot take. Anything else is the model's fault.
    input_errors: tuple[type[Exception], ...] = (ValueError, TypeError, LookupError, OverflowError)

    columns: list[str] | None = None  # the names of an array instance's items, if it knows them

    def predict(self, instances: list[Json], request: Request) -> list[Any]:
        """Gives a prediction for each instance, in Python's or NumPy's types."""
        raise NotImplementedError

    def predict_columns(self, request: Request) -> Any:
        """Answers a request that has "inputs" in place of "instances"."""
        raise BadRequest('the request has no "instances"')

    def example(self) -> Json:
        """An instance to warm up with, or None if the model does not tell its shape."""
        return None


def shown(value: Json) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 60 else text[:57] + "..."


def parameter(request: Request, name: str) -> Json:
    parameters = request.get("parameters")
    return parameters.get(name) if isinstance(parameters, dict) else None


def find_file(folder: Path, names: Sequence[str]) -> Path:
    """The first of those names, or else the only file that ends as one of them does."""
    for name in names:
        if (folder / name).is_file():
            return folder / name
    files = sorted(folder.iterdir())
    alike = [file for file in files if file.suffix in {Path(name).suffix for name in names}]
    alike = [file for file in alike if file.is_file() and file.suffix != ".json"]
    if len(alike) == 1:
        return alike[0]
    held = ", ".join(file.name for file in files[:10]) or "nothing"
    raise LoadError(f"its folder needs {' or '.join(names)}, and holds {held}")
