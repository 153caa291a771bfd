"""Times charts of a million logged points over HTTP, beside a plain SQLite table in this process.

The target is 100 ms. The peer has a row for each point, clustered by step, and gives the lowest and
highest value of each span from a range query. It pays for no HTTP and no JSON.
"""

import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from common import Report, arguments, interleave
from jobs import PARENT, Server, serving

TARGET_MS = 100
CHART_POINTS = 1000
REQUEST_POINTS = 5000
SPIKE = 1000.0
SERIES = "/trainyard/v1/projects/default/series"
START = np.datetime64("2024-01-01T00:00:00", "us")


class Curve:
    """A noisy loss in float32 with one spike, logged at uneven times."""

    def __init__(self, steps: NDArray[np.int64]) -> None:
        rng = np.random.default_rng(0)
        self.steps = steps
        noise = rng.normal(0, 0.05, len(steps))
        self.values = (2 / np.log(steps + 3) + noise).astype(np.float32)
        self.values[-1234] = SPIKE
        self.spike_step = int(steps[-1234])
        self.times = np.cumsum(rng.integers(8000, 12000, len(steps)))

    def send(self, server: Server, run: str, name: str) -> str:
        body = {"displayName": name, "valueType": "SCALAR"}
        series = server.ask(f"/v1/{run}/timeSeries?tensorboardTimeSeriesId={name}", body)
        for first in range(0, len(self.steps), REQUEST_POINTS):
            part = slice(first, first + REQUEST_POINTS)
            times = np.datetime_as_string(START + self.times[part], timezone="UTC").tolist()
            rows = zip(self.steps[part].tolist(), self.values[part].tolist(), times, strict=True)
            values = [{"step": s, "scalar": {"value": v}, "wallTime": t} for s, v, t in rows]
            data = {"tensorboardTimeSeriesId": name, "valueType": "SCALAR", "values": values}
            server.ask(f"/v1/{run}:write", {"timeSeriesData": [data]})
        return str(series["name"])

    def store(self, db: sqlite3.Connection, name: str) -> None:
        columns = "step INTEGER, time INTEGER, value REAL, PRIMARY KEY (step, time)"
        db.execute(f"CREATE TABLE {name} ({columns}) WITHOUT ROWID")
        order = np.argsort(self.steps, kind="stable")
        rows = (column[order].tolist() for column in (self.steps, self.times, self.values))
        with db:
            db.executemany(f"INSERT INTO {name} VALUES (?, ?, ?)", zip(*rows, strict=True))


def our_chart(server: Server, series: int, first: int, last: int) -> list[float]:
    query = f"firstStep={first}&lastStep={last}&maxPoints={CHART_POINTS}"
    return list(server.ask(f"{SERIES}/{series}/chart?{query}")["values"])


def tensorboard_chart(server: Server, name: str) -> list[float]:
    points = server.ask(f"/v1/{name}:read")["timeSeriesData"]["values"]
    return [point["scalar"].get("value", 0) for point in points]


def peer_chart(db: sqlite3.Connection, name: str, first: int, last: int) -> list[float]:
    span = (last - first) // (CHART_POINTS // 2) + 1
    query = f"SELECT min(value), max(value) FROM {name} WHERE step BETWEEN ? AND ?"
    spans = [(low, min(low + span - 1, last)) for low in range(first, last + 1, span)]
    return [value for bounds in spans for value in db.execute(query, bounds).fetchone()]


def time_ms(chart: Callable[[], list[float]]) -> float:
    began = time.perf_counter()
    values = chart()
    elapsed = time.perf_counter() - began
    if max(values) != SPIKE or len(values) > CHART_POINTS:
        raise SystemExit("a chart has lost the spike, or has too many points")
    return elapsed * 1000


def new_run(server: Server) -> str:
    board = server.finish(f"{PARENT}/tensorboards", {"displayName": "bench"})["name"]
    body = {"displayName": "bench"}
    experiment = server.ask(f"/v1/{board}/experiments?tensorboardExperimentId=e", body)["name"]
    return str(server.ask(f"/v1/{experiment}/runs?tensorboardRunId=r", body)["name"])


def database_bytes(path: Path) -> int:
    with closing(sqlite3.connect(path)) as db:
        [(size,)] = db.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        )
    return int(size)


def main() -> int:
    parser = arguments(__doc__, rounds=11)
    parser.add_argument("--points", type=int, default=1_000_000)
    options, report = parser.parse_args(), Report()
    steps = np.arange(options.points)
    orders = {
        "rising": steps,
        "restarted": steps - steps // (options.points // 10) * (options.points // 100),
        "shuffled": np.random.default_rng(1).permutation(steps),
    }
    with tempfile.TemporaryDirectory() as name, serving(Path(name) / "home") as server:
        paths = [server.home / "trainyard.db", Path(name) / "peer.db"]
        db, run = sqlite3.connect(paths[1]), new_run(server)
        for order, order_steps in orders.items():
            curve, before = Curve(order_steps), [database_bytes(path) for path in paths]
            full_name = curve.send(server, run, order)
            curve.store(db, order)
            ours, theirs = (
                (database_bytes(p) - b) / options.points for p, b in zip(paths, before, strict=True)
            )
            report.check(
                f"{order} steps, bytes a point", f"{ours:.1f} against {theirs:.1f}", ours < theirs
            )

            [series] = (
                s["id"] for s in server.ask(f"{SERIES}?of={run}")["series"] if s["name"] == order
            )
            whole = 0, int(order_steps.max())
            tenth = max(0, curve.spike_step - options.points // 10), curve.spike_step
            for title, chart, bounds in [
                ("all", partial(our_chart, server, series, *whole), whole),
                ("a tenth", partial(our_chart, server, series, *tenth), tenth),
                (
                    "all, by Tensorboard's read",
                    partial(tensorboard_chart, server, full_name),
                    whole,
                ),
            ]:
                sides = {"ours": chart, "peer": partial(peer_chart, db, order, *bounds)}
                times = interleave(
                    options.rounds, {k: partial(time_ms, v) for k, v in sides.items()}
                )
                ours, theirs = (statistics.median(times[side]) for side in sides)
                report.check(
                    f"{order} steps, {title}",
                    f"{ours:.1f} ms against {theirs:.1f}",
                    ours <= TARGET_MS,
                )
        db.close()
    return report.missed


if __name__ == "__main__":
    raise SystemExit(main())
