"""`serve` on one core, interleaved with FastAPI and ONNX Runtime serving the same network.

wrk runs on another core, with 32 connections.
"""

import http.client
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from safetensors.numpy import load_file

from common import (
    HERE,
    PROGRAM,
    Report,
    arguments,
    interleave,
    mlp_flags,
    trainyard,
    workload_b,
    write_workload_b,
)

WRK_SCRIPT = """
wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"
wrk.body = [==[%s]==]
function done(summary, latency)
  local e = summary.errors
  print(string.format("RESULT %%f %%f %%d", summary.requests / summary.duration * 1e6,
        latency:percentile(99) / 1e3, e.connect + e.read + e.write + e.status + e.timeout))
end
"""


@dataclass(frozen=True)
class Load:
    requests_per_second: float
    p99_ms: float


@dataclass(frozen=True)
class Trial:
    cold_start_ms: float
    scores: list[float]
    loads: dict[int, Load]  # by the rows in a request
    peak_mb: float


def write_onnx(model: Path, path: Path) -> None:
    """The model's own scaling and weights, so that the two servers can be checked to agree."""
    columns = json.loads((model / "model.json").read_text())["schema"]["columns"]
    tensors = load_file(model / "weights.safetensors")
    for name in ("mean", "scale"):
        tensors[name] = np.array([c[name] for c in columns if c["kind"] == "number"], np.float32)
    node = onnx.helper.make_node
    nodes = [node("Sub", ["x", "mean"], ["centred"]), node("Div", ["centred", "scale"], ["h0"])]
    for n, layer in enumerate(["hidden1", "hidden2", "output"]):
        nodes.append(node("Gemm", [f"h{n}", f"{layer}.weight", f"{layer}.bias"], [layer]))
        nodes.append(node("Softmax" if layer == "output" else "Relu", [layer], [f"h{n + 1}"]))
    graph = onnx.helper.make_graph(
        nodes,
        "b",
        [onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [None, 100])],
        [onnx.helper.make_tensor_value_info("h3", onnx.TensorProto.FLOAT, [None, 2])],
        [onnx.numpy_helper.from_array(values, name) for name, values in tensors.items()],
    )
    operators = [onnx.helper.make_opsetid("", 17)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=operators, ir_version=8), path)


def train_model_b(folder: Path) -> tuple[Path, Path]:
    """Returns our model, and the same as ONNX."""
    data, model, exported = (folder / file for file in ("b.csv", "model", "b.onnx"))
    write_workload_b(data, rows=20_000)
    trainyard("train", data, "--target", "y", "--out", model, *mlp_flags("128,64", 256, 3))
    write_onnx(model, exported)
    return model, exported


def request_body(rows: int) -> str:
    x, _ = workload_b(rows, seed=99)
    return json.dumps({"instances": x.astype(float).round(4).tolist()})


def first_prediction(port: int, body: str, server: subprocess.Popen[bytes]) -> list[float]:
    while server.poll() is None:
        try:
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                connection.request("POST", "/predict", body)
                return list(json.load(connection.getresponse())["predictions"][0]["scores"])
        except ConnectionRefusedError:
            time.sleep(0.0005)
    raise SystemExit(f"{server.args!r} ended before it answered")


def apply_load(url: str, rows: int, seconds: int, core: int, token: str = "") -> Load:
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(WRK_SCRIPT % request_body(rows))
        script.flush()
        wrk = ["wrk", "-t1", "-c32", f"-d{seconds}s", "-s", script.name]
        wrk += ["-H", f"Authorization: Bearer {token}"] if token else []
        printed = subprocess.check_output(["taskset", "-c", str(core), *wrk, url], text=True)
    rate, p99_ms, errors = map(float, printed.partition("RESULT")[2].split())
    if errors:
        raise SystemExit(f"some requests failed:\n{printed}")
    return Load(rate, p99_ms)


@contextmanager
def running(command: Sequence[object], core: int) -> Iterator[subprocess.Popen[bytes]]:
    words = ["taskset", "-c", str(core), *map(str, command)]
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as server:
        try:
            yield server
        finally:
            server.terminate()


def try_server(command: Sequence[object], seconds: int) -> Trial:
    """The command takes a port as its last argument."""
    server_core, client_core = sorted(os.sched_getaffinity(0))[:2]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    body = request_body(1)
    started = time.perf_counter()
    with running([*command, port], server_core) as server:
        scores = first_prediction(port, body, server)
        cold_start_ms = (time.perf_counter() - started) * 1e3
        url = f"http://127.0.0.1:{port}/predict"
        loads = {rows: apply_load(url, rows, seconds, client_core) for rows in (1, 64)}
        status = Path(f"/proc/{server.pid}/status").read_text()
    return Trial(
        cold_start_ms, scores, loads, int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 976.5625
    )


def report_trials(ours: list[Trial], peer: list[Trial]) -> Report:
    np.testing.assert_allclose(ours[0].scores, peer[0].scores, atol=1e-4)
    report = Report()
    for rows, target in ((1, 7), (64, 2)):
        rates = [[t.loads[rows].requests_per_second for t in side] for side in (ours, peer)]
        report.ratio(f"{rows}-row requests/s", rates[0], rates[1], at_least=target)
        p99 = [statistics.median(t.loads[rows].p99_ms for t in side) for side in (ours, peer)]
        print(f"        p99: {p99[0]:.2f} ms against {p99[1]:.2f} ms")
    starts = [[t.cold_start_ms for t in side] for side in (ours, peer)]
    report.ratio("ms to the first prediction", starts[0], starts[1], at_most=0.1)
    print(f"        peak memory: {ours[-1].peak_mb:.0f} MB against {peer[-1].peak_mb:.0f} MB")
    return report


def main() -> int:
    parser = arguments(__doc__, rounds=5)
    parser.add_argument("--seconds", type=int, default=3, help="of each load")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        model, exported = train_model_b(Path(name))
        ours = [PROGRAM, "serve", model, "--threads", 1, "--port"]
        peer = [sys.executable, HERE / "peer_fastapi.py", exported]
        trials = interleave(
            options.rounds,
            {
                "ours": lambda: try_server(ours, options.seconds),
                "peer": lambda: try_server(peer, options.seconds),
            },
        )
    return report_trials(trials["ours"], trials["peer"]).missed


if __name__ == "__main__":
    sys.exit(main())
