"""Times MLflow's API over HTTP, with 10,000 runs of 10 parameters and 3 metrics each."""

import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from common import Report, arguments
from jobs import Server, serving

TARGET_MS = 100
SEARCHES: list[dict[str, Any]] = [
    {},
    {"order_by": ["metrics.m0 DESC"]},
    {"filter": "metrics.m0 > 0.5 AND params.p0 = '3'", "order_by": ["metrics.m1"]},
    {"filter": "run_name ILIKE '%RUN 77%' AND tags.absent IS NULL"},
    {"order_by": ["params.p1", "metrics.m2 DESC"], "page_token": "9000"},
]


def post(server: Server, path: str, **body: object) -> Any:
    return server.ask(f"/api/2.0/mlflow/{path}", body)


def point(key: str, value: float, step: int = 0) -> dict[str, object]:
    return {"key": key, "value": value, "step": step, "timestamp": int(time.time() * 1000)}


def add_run(server: Server, number: int, rng: random.Random) -> str:
    run = post(server, "runs/create", run_name=f"run {number}")["run"]["info"]["run_id"]
    params = [{"key": f"p{i}", "value": str(rng.randrange(10))} for i in range(10)]
    metrics = [point(f"m{i}", rng.random()) for i in range(3)]
    post(server, "runs/log-batch", run_id=run, params=params, metrics=metrics)
    return str(run)


def check(report: Report, title: str, rounds: int, call: Callable[[], object]) -> None:
    times_ms = []
    for _ in range(rounds):
        start = time.perf_counter()
        call()
        times_ms.append((time.perf_counter() - start) * 1000)
    median = statistics.median(times_ms)
    report.check(title, f"{median:.1f} ms, against {TARGET_MS}", median < TARGET_MS)


def main() -> int:
    parser = arguments(__doc__, rounds=15)
    parser.add_argument("--runs", type=int, default=10_000)
    options, report, rng = parser.parse_args(), Report(), random.Random(0)
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder) / "home") as server:
        runs = [add_run(server, number, rng) for number in range(options.runs)]
        search = partial(post, server, "runs/search", experiment_ids=["0"], max_results=100)
        for query in SEARCHES:
            check(report, f"100 runs of {query}", options.rounds, partial(search, **query))

        def log(count: int) -> None:
            points = [point("m0", rng.random(), step) for step in range(count)]
            post(server, "runs/log-batch", run_id=runs[0], metrics=points)

        for count in (1, 1000):
            check(report, f"logging {count} point(s)", options.rounds, partial(log, count))
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
