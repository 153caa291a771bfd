"""From a request's body to the answer's: parsing, finding a bad instance, and strict JSON."""

from __future__ import annotations

import base64
import json
import math
import re
from typing import Any

from .model import BadInstance, BadRequest, Json, Model, Request, shown

EXACT_IN_A_DOUBLE = 2**53
MESSAGE_CHARACTERS = 600


def encoded(data: bytes) -> Json:
    return {"b64": base64.b64encode(data).decode()}


def plain(value: Any) -> Json:
    """The value in JSON's types. An integer that a double would round becomes a string."""
    if isinstance(value, float):
        if not math.isfinite(value):
            raise BadInstance(f"its prediction holds {value}, which JSON cannot carry")
        return value
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, int):
        return value if abs(value) <= EXACT_IN_A_DOUBLE else str(value)
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (bytes, bytearray)):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return encoded(bytes(value))
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    return value if value is None or isinstance(value, str) else str(value)


def summary(error: BaseException) -> str:
    """One line. TorchScript puts a traceback before the cause, and XGBoost puts one after it."""
    lines = [
        line.strip()
        for line in str(error).partition("Stack trace:")[0].splitlines()
        if line.strip()
    ]
    if not lines:
        return type(error).__name__
    text = lines[-1] if any(line.startswith("Traceback") for line in lines) else " ".join(lines)
    return text[:MESSAGE_CHARACTERS]


def suspect(instance: Json, message: str, names: list[str] | None) -> str | None:
    """The field whose value a framework's message quotes or describes."""
    if isinstance(instance, dict):
        fields = [(shown(name), value) for name, value in instance.items()]
    elif isinstance(instance, list):
        fields = [
            (shown(names[i]) if names and len(names) == len(instance) else str(i), value)
            for i, value in enumerate(instance)
        ]
    else:
        return None
    for name, value in fields:
        is_missing = value is None or value != value
        if (
            (isinstance(value, str) and repr(value) in message)
            or (is_missing and re.search(r"\b(NaN|nan|NoneType)\b", message))
            or (isinstance(value, float) and abs(value) > 3.4e38 and "inf" in message)
            or (isinstance(value, (list, dict)) and re.search("sequence|'list'|'dict'", message))
        ):
            return name
    return None


def predict_range(model: Model, instances: list[Json], first: int, request: Request) -> list[Json]:
    """Halves a batch that fails, so that it names the first bad instance. Instances that are good
    but do not go together, as when their lengths differ, thus get their answers too."""
    try:
        predictions = model.predict(instances, request)
        if len(predictions) != len(instances):
            raise AssertionError(
                f"it gave {len(predictions)} predictions for {len(instances)} instances"
            )
        return [plain(prediction) for prediction in predictions]
    except model.input_errors as error:
        if len(instances) == 1:
            message = summary(error)
            is_named = isinstance(error, BadInstance)
            field = None if is_named else suspect(instances[0], str(error), model.columns)
            place = f"instances[{first}]: " + (f"field {field}: " if field else "")
            raise BadRequest(place + message) from error
    half = len(instances) // 2
    return predict_range(model, instances[:half], first, request) + predict_range(
        model, instances[half:], first + half, request
    )


def parse(body: bytes) -> Request:
    try:
        request = json.loads(body)
    except RecursionError as error:
        raise BadRequest("the request is nested too deeply") from error
    except ValueError as error:
        raise BadRequest(f"the request is not JSON: {error}") from error
    if not isinstance(request, dict):
        raise BadRequest('the request must be an object, such as {"instances": [...]}')
    return request


def respond(model: Model, request: Request) -> Json:
    if "instances" not in request:
        try:
            return {"outputs": plain(model.predict_columns(request))}
        except model.input_errors as error:
            raise BadRequest(f"inputs: {summary(error)}") from error
    instances = request["instances"]
    if not isinstance(instances, list):
        raise BadRequest('"instances" must be an array')
    return {"predictions": predict_range(model, instances, 0, request) if instances else []}


def answer(model: Model, body: bytes) -> bytes:
    return json.dumps(respond(model, parse(body)), separators=(",", ":")).encode() + b"\n"
