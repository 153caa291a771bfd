"""An endpoint, interleaved with FastAPI and ONNX Runtime serving the same network directly.

The server and the model's replica share one core, and every request has a token that is checked.
wrk runs on another core, with 32 connections.
"""

import contextlib
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import jobs
from common import HERE, Report, arguments, interleave
from serving import Load, apply_load, request_body, train_model_b, try_server

PARENT = "/v1/projects/default/locations/us-central1"
ENDPOINT = f"{PARENT}/endpoints/b"


@contextlib.contextmanager
def pinned(core: int) -> Iterator[None]:
    """What is started meanwhile stays on that core, and so does whatever it starts."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


@contextlib.contextmanager
def deployed(home: Path, model: Path, core: int) -> Iterator[jobs.Server]:
    with contextlib.ExitStack() as stack:
        with pinned(core):
            server = stack.enter_context(jobs.serving(home))
        server.ask(f"{PARENT}/endpoints?endpointId=b", {"displayName": "b"})
        resources = {"machineSpec": {"machineType": "n1-standard-2"}, "minReplicaCount": 1}
        wish = {
            "deployedModel": {
                "id": "1",
                "model": server.upload(model),
                "dedicatedResources": resources,
            },
            "trafficSplit": {"0": 100},
        }
        server.finish(f"{ENDPOINT}:deployModel", wish)
        try:
            yield server
        finally:  # a replica would outlive the server
            server.finish(f"{ENDPOINT}:undeployModel", {"deployedModelId": "1"})


def check_cores(core: int) -> None:
    found = 0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if b"AIP_ENDPOINT_ID=b\0" in (process / "environ").read_bytes():
                found += 1
                assert os.sched_getaffinity(int(process.name)) == {core}, "a replica is not pinned"
    assert found, "no replica was found"


def main() -> int:
    parser = arguments(__doc__, rounds=5)
    parser.add_argument("--seconds", type=int, default=3, help="of each load")
    options = parser.parse_args()
    server_core, client_core = sorted(os.sched_getaffinity(0))[:2]
    with tempfile.TemporaryDirectory() as name:
        model, exported = train_model_b(Path(name))
        with deployed(Path(name, "home"), model, server_core) as server:
            check_cores(server_core)
            url = f"http://127.0.0.1:{server.connection.port}{ENDPOINT}:predict"
            answer = server.ask(f"{ENDPOINT}:predict", json.loads(request_body(1)))

            def through_router() -> dict[int, Load]:
                return {
                    rows: apply_load(url, rows, options.seconds, client_core, server.token)
                    for rows in (1, 64)
                }

            def through_fastapi() -> dict[int, Load]:
                command = [sys.executable, HERE / "peer_fastapi.py", exported]
                trial = try_server(command, options.seconds)
                np.testing.assert_allclose(
                    answer["predictions"][0]["scores"], trial.scores, atol=1e-4
                )
                return trial.loads

            loads = interleave(options.rounds, {"ours": through_router, "peer": through_fastapi})

    report = Report()
    for rows, target in ((1, 3), (64, 1)):
        sides = [[trial[rows] for trial in loads[side]] for side in ("ours", "peer")]
        ours, peer = ([load.requests_per_second for load in side] for side in sides)
        report.ratio(f"{rows}-row requests/s", ours, peer, at_least=target)
        p99 = [statistics.median(load.p99_ms for load in side) for side in sides]
        print(f"        p99: {p99[0]:.2f} ms against {p99[1]:.2f} ms")
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
