"""Loads a model, and then answers for it by Vertex AI's AIP_* contract."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import os
import signal
import socket
import sys
import threading
import traceback
from pathlib import Path

from . import answers, wire
from .model import BadRequest, LoadError, Model

FRAMEWORKS = ("sklearn", "xgboost", "pytorch", "tensorflow", "onnx")
INHERITED_FD = 3


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class Routes:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.turn = threading.Lock()
        self.predict_paths = {"/predict", os.environ.get("AIP_PREDICT_ROUTE")}
        self.health_paths = {"/health", os.environ.get("AIP_HEALTH_ROUTE")}

    def predict(self, body: bytes) -> bytes:
        try:
            with self.turn:
                return answers.answer(self.model, body)
        except BadRequest as error:
            raise wire.Refusal(400, str(error)) from error
        except Exception as error:
            traceback.print_exc()
            message = f"the model failed: {type(error).__name__}: {answers.summary(error)}"
            raise wire.Refusal(500, message) from error

    def __call__(self, method: str, path: str, body: bytes) -> bytes:
        if method == "POST" and path in self.predict_paths:
            return self.predict(body)
        if method in ("GET", "HEAD") and path in self.health_paths:
            return b'{"status":"ok"}\n'
        status = 405 if path in self.predict_paths | self.health_paths else 404
        raise wire.Refusal(status, "the routes are POST /predict and GET /health")


def load(framework: str) -> Model:
    if not (folder := os.environ.get("TRAINYARD_MODEL_DIR")):
        raise LoadError("it has no files; upload it with an artifact URI")
    module = importlib.import_module(f"{__package__}.for_{framework}")
    sys.path.append(folder)  # a pickle may name classes in a module that lies beside it
    sys.dont_write_bytecode = True  # with no sandbox, root would add files to the registry's copy
    model: Model = module.load(Path(folder))
    # The first prediction pays for lazy imports and tracing. A made-up row may well be refused.
    with contextlib.suppress(Exception):
        if (example := model.example()) is not None:
            model.predict([example], {})
    return model


def explain(error: Exception) -> str:
    if isinstance(error, LoadError):
        return str(error)
    text = f"{type(error).__name__}: {answers.summary(error)}"
    if isinstance(error, ModuleNotFoundError):
        return (
            f"{text}. Put that module beside the model, or its package in a requirements.txt there"
        )
    if "'__main__'" in text:
        return f"{text}. Define it in a module, not in the script, and put that beside the model"
    return text


def open_listener(host: str) -> socket.socket:
    if os.environ.get("LISTEN_PID") == str(os.getpid()):
        return socket.socket(fileno=INHERITED_FD)
    port = int(os.environ.get("AIP_HTTP_PORT", "8080"))
    return socket.create_server((host, port), backlog=socket.SOMAXCONN)


def catch_stop() -> int:
    """A descriptor that SIGTERM or Ctrl-C makes readable, whichever thread the signal meets."""
    readable, writable = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writable)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    return readable


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("framework", choices=FRAMEWORKS)
    parser.add_argument("--host", default="127.0.0.1")
    options, others = parser.parse_known_args(arguments)
    if others:
        log(f"These arguments mean nothing here, and are ignored: {' '.join(others)}")
    try:
        model = load(options.framework)
    except Exception as error:
        if not isinstance(error, LoadError):
            traceback.print_exc()
        log(f"The model cannot be loaded: {explain(error)}")
        os._exit(1)  # so that nothing a framework says at exit follows the reason
    listener, stop_fd = open_listener(options.host), catch_stop()
    log(f"Serving a model of {options.framework}")
    wire.serve(listener, Routes(model), stop_fd)
    log("Stopped")
    return 0
