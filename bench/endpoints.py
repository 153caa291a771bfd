"""Times a model's waking from zero replicas, and watches the server over 1,000 deploys.

The model is B. Waking is set beside starting `trainyard serve` directly, with no sandbox.
"""

import http.client
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from common import (
    PROGRAM,
    Report,
    arguments,
    interleave,
    mlp_flags,
    trainyard,
    workload_b,
    write_workload_b,
)
from jobs import PARENT, Server, serving, spread

REQUEST = {"instances": workload_b(1, seed=99)[0].astype(float).tolist()}
IDLE_ENDPOINTS, IDLE_SECONDS = 10, 10
DEPLOYS = 1000
CACHE_FILLING_DEPLOYS = 400  # their records fill SQLite's cache of pages, which is 2 MB


def train(folder: Path) -> Path:
    data, model = folder / "b.csv", folder / "model"
    write_workload_b(data, rows=2048)
    trainyard("train", data, "--target", "y", "--out", model, *mlp_flags("128,64", 256, 1))
    return model


def new_endpoint(server: Server) -> str:
    return str(server.finish(f"{PARENT}/endpoints", {"displayName": "bench"})["name"])


def deploy(server: Server, endpoint: str, model: str, least: int, most: int, **options: int) -> str:
    resources = {"minReplicaCount": least, "maxReplicaCount": most}
    body = {
        "deployedModel": {"model": model, "automaticResources": resources},
        "trafficSplit": {"0": 100},
        "options": options,
    }
    return str(server.finish(f"/trainyard/v1/{endpoint}:deployModel", body)["deployedModel"]["id"])


def undeploy(server: Server, endpoint: str, id: str) -> None:
    server.finish(f"/v1/{endpoint}:undeployModel", {"deployedModelId": id})


def wake_ms(server: Server, endpoint: str) -> float:
    while server.ask(f"/trainyard/v1/{endpoint}")["deployments"][0]["replicas"]:
        time.sleep(0.1)
    began = time.perf_counter()
    server.ask(f"/v1/{endpoint}:predict", REQUEST)
    return (time.perf_counter() - began) * 1000


def start_directly_ms(model: Path) -> float:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    began = time.perf_counter()
    command = [PROGRAM, "serve", str(model), "--port", str(port)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            try:
                with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                    connection.request("POST", "/predict", json.dumps(REQUEST))
                    connection.getresponse().read()
                    elapsed = time.perf_counter() - began
                process.terminate()
                return elapsed * 1000
            except ConnectionRefusedError:
                time.sleep(0.0005)
    sys.exit("`trainyard serve` ended before it answered")


def time_waking(report: Report, server: Server, model: str, folder: Path, rounds: int) -> None:
    endpoint = new_endpoint(server)
    id = deploy(server, endpoint, model, 0, 1, idle_seconds=1)
    sides = {
        "woken": lambda: wake_ms(server, endpoint),
        "direct": lambda: start_directly_ms(folder),
    }
    times = interleave(rounds, sides)
    report.check(
        "zero replicas to an answer",
        f"{spread(times['woken'])}; target 100; `serve` directly {spread(times['direct'])}",
        statistics.median(times["woken"]) <= 100,
    )
    undeploy(server, endpoint, id)


@dataclass(frozen=True)
class Holdings:
    resident_mb: float
    descriptors: int
    files: int


def holdings(server: Server) -> Holdings:
    time.sleep(0.2)
    descriptors = list(Path(f"/proc/{server.process.pid}/fd").iterdir())
    return Holdings(server.resident_mb(), len(descriptors), len(list(server.home.rglob("*"))))


def watch_deploys(report: Report, server: Server, model: str, count: int) -> None:
    endpoint, times, first = new_endpoint(server), [], holdings(server)
    for number in range(count):
        if number == CACHE_FILLING_DEPLOYS:
            early = holdings(server)
        began = time.perf_counter()
        id = deploy(server, endpoint, model, 1, 2)
        times.append((time.perf_counter() - began) * 1000)
        server.ask(f"/v1/{endpoint}:predict", REQUEST)
        undeploy(server, endpoint, id)
    late = holdings(server)
    print(f"        a deploy: {spread(times)}")
    span = f"from deploy {CACHE_FILLING_DEPLOYS} to {count}"
    report.check(
        f"memory {span}",
        f"{early.resident_mb:.1f} MB to {late.resident_mb:.1f}; target at most 0.5 more; "
        f"{first.resident_mb:.1f} before the first",
        late.resident_mb <= early.resident_mb + 0.5,
    )
    report.check(
        f"descriptors and files {span}",
        f"{early.descriptors} to {late.descriptors}, and {early.files} to {late.files}",
        late.descriptors <= early.descriptors and late.files <= early.files,
    )


def cpu_seconds(server: Server) -> float:
    tasks = Path(f"/proc/{server.process.pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def watch_idleness(report: Report, server: Server, model: str) -> None:
    endpoints = [new_endpoint(server) for _ in range(IDLE_ENDPOINTS)]
    ids = [deploy(server, endpoint, model, 1, 2) for endpoint in endpoints]
    time.sleep(1)
    before = cpu_seconds(server)
    time.sleep(IDLE_SECONDS)
    share = (cpu_seconds(server) - before) / IDLE_SECONDS
    title = f"CPU use with {IDLE_ENDPOINTS} idle endpoints"
    report.check(title, f"{share:.3%} of a core; target 0.1%", share <= 0.001)
    for endpoint, id in zip(endpoints, ids, strict=True):
        undeploy(server, endpoint, id)


def main() -> int:
    parser = arguments(__doc__, rounds=20)
    parser.add_argument("--folder", help="where the home goes; it should be on a real disk")
    options, report = parser.parse_args(), Report()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        home = Path(folder) / "home"
        with serving(home) as server:
            files = train(Path(folder))
            model = server.upload(files)
            time_waking(report, server, model, files, options.rounds)
            watch_idleness(report, server, model)
            watch_deploys(report, server, model, DEPLOYS)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
