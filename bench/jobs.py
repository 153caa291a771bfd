"""Times `trainyard up` and the start of a job, against starting the same command directly."""

import contextlib
import http.client
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from common import PROGRAM, Report, arguments, interleave

PARENT = "/v1/projects/default/locations/us-central1"
JOBS = f"{PARENT}/customJobs"
CLOCK = ["date", "+started %s.%N"]  # its first instruction, near enough
STARTS = 10


class Server:
    def __init__(self, home: Path) -> None:
        self.home, began = home, time.perf_counter()
        command = [PROGRAM, "up", "--home", str(home), "--port", "0", "--json"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        assert self.process.stdout
        announcement = b""
        while not announcement.endswith(b"}\n"):
            announcement += self.process.stdout.readline() or sys.exit("the server did not start")
        address = json.loads(announcement)["url"].removeprefix("http://")
        self.connection = http.client.HTTPConnection(address)
        self.connection.request("GET", "/healthz")
        self.connection.getresponse().read()
        self.ready_ms = (time.perf_counter() - began) * 1000
        self.token = (home / "keys/admin.token").read_text().strip()

    def ask(self, path: str, body: object = None) -> Any:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        text = json.dumps(body).encode() if body else None
        self.connection.request("POST" if body else "GET", path, text, headers)
        response = self.connection.getresponse()
        answer = json.load(response)
        return answer if response.status == 200 else sys.exit(str(answer))

    def finish(self, path: str, body: object) -> Any:
        """The response of the operation that this begins."""
        operation = self.ask(path, body)
        while not operation.get("done"):
            time.sleep(0.002)
            operation = self.ask(f"/v1/{operation['name']}")
        return operation["response"] if "response" in operation else sys.exit(str(operation))

    def upload(self, model: Path) -> str:
        """Registers a model of our own, and returns its name."""
        self.ask("/storage/v1/b?project=default", {"name": "models"})
        shutil.copytree(model, self.home / "buckets/default/models/b")
        container = {"imageUri": "trainyard"}
        body = {"displayName": "b", "artifactUri": "gs://models/b", "containerSpec": container}
        return str(self.finish(f"{PARENT}/models:upload", {"model": body})["model"])

    def resident_mb(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmRSS:")[2].split()[0]) / 1000

    def control_file(self, name: str) -> str:
        """What /proc says of the control loop's thread."""
        tasks = Path(f"/proc/{self.process.pid}/task").iterdir()
        [loop] = (task for task in tasks if (task / "comm").read_text() == "control\n")
        return (loop / name).read_text()

    def control_wakes(self) -> int:
        return int(self.control_file("status").partition("voluntary_ctxt_switches:")[2].split()[0])

    def run_job(self, image: str, has_output: bool = False) -> tuple[float, float]:
        """The milliseconds from submitting to the first instruction, and to the recorded end."""
        pool = {"containerSpec": {"imageUri": image, "command": CLOCK}}
        spec: dict[str, object] = {"workerPoolSpecs": [pool]}
        if has_output:
            spec["baseOutputDirectory"] = {"outputUriPrefix": f"gs://output/{uuid.uuid4()}"}
        return self.time_job(spec)

    def time_job(self, spec: dict[str, object]) -> tuple[float, float]:
        """The same, for any job that prints "started" and the time."""
        began = time.time()
        job = self.ask(JOBS, {"displayName": "clock", "jobSpec": spec})
        while "endTime" not in job:
            time.sleep(0.1)
            job = self.ask(f"/v1/{job['name']}")
        job_id = job["name"].rpartition("/")[2]
        query = f'resource.labels.job_id="{job_id}" textPayload:"started "'
        found = self.ask(
            "/v2/entries:list", {"resourceNames": ["projects/default"], "filter": query}
        )
        started = float(found["entries"][0]["textPayload"].split()[1])
        ended = datetime.fromisoformat(job["endTime"].replace("Z", "+00:00")).timestamp()
        return (started - began) * 1000, (ended - began) * 1000


@contextlib.contextmanager
def serving(home: Path) -> Iterator[Server]:
    server = Server(home)
    try:
        yield server
    finally:
        server.process.terminate()
        server.process.communicate()


def run_directly() -> tuple[float, float]:
    began = time.time()
    started = float(subprocess.check_output(CLOCK).split()[1])
    return (started - began) * 1000, (time.time() - began) * 1000


def ready_ms(home: Path) -> float:
    with serving(home) as server:
        return server.ready_ms


def spread(times: list[float]) -> str:
    return f"{statistics.median(times):.1f} ms ({min(times):.1f} to {max(times):.1f})"


def time_starts(report: Report, folder: Path) -> None:
    homes = [folder / f"home-{number}" for number in range(STARTS)]
    for title in ("up on a new home", "up again"):
        times = [ready_ms(home) for home in homes]
        report.check(title, f"{spread(times)}; target 100", statistics.median(times) <= 100)


def time_jobs(report: Report, server: Server, rounds: int) -> None:
    def check_memory(title: str) -> None:
        resident = server.resident_mb()
        report.check(title, f"{resident:.1f} MB; target 30", resident <= 30)

    check_memory("idle")
    server.ask("/storage/v1/b?project=default", {"name": "output"})
    server.run_job("python:3")  # builds the environment
    results = interleave(
        rounds,
        {
            "directly": run_directly,
            "the built-in image": lambda: server.run_job("trainyard"),
            "python:3": lambda: server.run_job("python:3"),
            "python:3 and an output folder": lambda: server.run_job("python:3", has_output=True),
        },
    )
    directly = [start for start, _ in results.pop("directly")]
    for image, times in results.items():
        starts, ends = [start for start, _ in times], [end for _, end in times]
        report.check(
            f"submit to first instruction, with {image}",
            f"{spread(starts)}; target 50; directly {spread(directly)}; ended {spread(ends)}",
            statistics.median(starts) <= 50,
        )
    check_memory(f"idle after {3 * rounds} jobs")
    time.sleep(0.5)
    before = server.control_wakes()
    time.sleep(2)
    wakes = server.control_wakes() - before
    report.check("wakes of the idle control loop in 2 s", f"{wakes}; target 0", wakes == 0)


def main() -> int:
    parser = arguments(__doc__, rounds=50)
    parser.add_argument("--folder", help="where the homes go; it should be on a real disk")
    options, report = parser.parse_args(), Report()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        time_starts(report, Path(folder))
        with serving(Path(folder) / "home") as server:
            time_jobs(report, server, options.rounds)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
