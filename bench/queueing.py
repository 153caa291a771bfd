"""Times the server's scheduling passes, with their reading of the database, over a long queue."""

import copy
import http.client
import os
import random
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from common import Report, arguments
from jobs import Server, serving

PROJECTS = [f"team-{number}" for number in range(10)]
TARGET_MS = 50
RUNNING = 4
# Jobs outlive the server, so these end when its home, and their credentials, are deleted.
UNTIL_GONE = 'while [ -e "$GOOGLE_APPLICATION_CREDENTIALS" ]; do sleep 1; done'


def submit(server: Server, project: str, rng: random.Random) -> str:
    """Of any size and priority; some state a timeout, and some are spot jobs."""
    pool = {
        "machineSpec": {"machineType": f"n1-standard-{rng.choice([1, 2, 4, 8])}"},
        "containerSpec": {"imageUri": "trainyard", "command": ["sh", "-c", UNTIL_GONE]},
    }
    scheduling = rng.choice([{}, {}, {"timeout": "3600s"}, {"strategy": "SPOT"}])
    job = {
        "displayName": "queued",
        "labels": {"trainyard-priority": str(rng.randint(-2, 2))},
        "jobSpec": {"workerPoolSpecs": [pool], "scheduling": scheduling},
    }
    return str(server.ask(f"/v1/projects/{project}/locations/us-central1/customJobs", job)["name"])


def fill(shared: Server, project: str, count: int) -> list[str]:
    server, rng = copy.copy(shared), random.Random(project)
    server.connection = http.client.HTTPConnection(shared.connection.host, shared.connection.port)
    return [submit(server, project, rng) for _ in range(count)]


def look(server: Server) -> Any:
    return server.ask(f"/trainyard/v1/projects/{PROJECTS[0]}/queue?limit=50")


def control_cpu_ms(server: Server) -> float:
    user, system = server.control_file("stat").rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) * 1000 / os.sysconf("SC_CLK_TCK")


def measure(report: Report, server: Server, jobs: int, rounds: int) -> None:
    each = -(-(jobs + RUNNING) // len(PROJECTS))
    with ThreadPoolExecutor(len(PROJECTS)) as threads:
        list(threads.map(lambda project: fill(server, project, each), PROJECTS))
    rng, passes, looks = random.Random(0), [], []
    first_pass, cpu_ms = look(server)["passes"]["count"], control_cpu_ms(server)
    for _ in range(rounds):
        submit(server, PROJECTS[0], rng)
        time.sleep(0.25)
        began = time.perf_counter()
        queue = look(server)
        looks.append((time.perf_counter() - began) * 1000)
        passes.append(queue["passes"]["lastSeconds"] * 1000)
    report.check(
        f"a pass over {queue['siteCount']:,} queued jobs",
        f"median {statistics.median(passes):.1f} ms, longest {max(passes):.1f}; target {TARGET_MS}",
        max(passes) < TARGET_MS and queue["siteCount"] >= jobs,
    )
    longest = queue["passes"]["longestSeconds"] * 1000
    print(f"        the longest of all, also while ten clients filled the queue: {longest:.1f} ms")
    cpu_ms = (control_cpu_ms(server) - cpu_ms) / (queue["passes"]["count"] - first_pass)
    print(f"        all the control loop's CPU time, for each pass: {cpu_ms:.1f} ms")
    print(f"        `jobs queue` over HTTP: median {statistics.median(looks):.1f} ms")


def main() -> int:
    parser = arguments(__doc__, rounds=40)
    parser.add_argument("--jobs", type=int, default=10_000, help="how many wait")
    options, report = parser.parse_args(), Report()
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder) / "home"
        home.mkdir(mode=0o700)
        (home / "config.yaml").write_text(f"jobs: {{max_running: {RUNNING}}}\n")
        with serving(home) as server:
            measure(report, server, options.jobs, options.rounds)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
