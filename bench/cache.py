"""Two jobs on the same data, on a node behind a link of 100 Mbit/s: what crosses it for each.

The node has a network of its own, and stages its inputs. The figures are the link's own counters,
for both directions and with every header, so they include the job's plan, logs and outputs.
"""

import contextlib
import hashlib
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from common import FASHION_MNIST, HERE, Report, arguments, plain, trainyard
from jobs import JOBS, Server, serving

HEAD, NODE, LINK = "10.76.0.1", "10.76.0.2", "uplink"
CAP = "root tbf rate 100mbit burst 128kb latency 50ms"
INSIDE = "TRAINYARD_BENCH_HAS_NETWORK"
SHARDS = 200


def shell(script: str, *launcher: str) -> None:
    subprocess.run([*launcher, "sh", "-ec", script], check=True)


@contextlib.contextmanager
def capped_node() -> Iterator[int]:
    """Gives a process whose network is the node's."""
    holder = ["unshare", "--net", "sh", "-c", "echo; read -r _"]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as node:
        assert node.stdout
        node.stdout.readline()
        shell(f"ip link add {LINK} type veth peer name {LINK} netns {node.pid}")
        for address, launcher in (HEAD, []), (NODE, ["nsenter", f"--net=/proc/{node.pid}/ns/net"]):
            shell(
                f"ip link set lo up; ip address add {address}/24 dev {LINK}; ip link set {LINK} up;"
                f"tc qdisc add dev {LINK} {CAP}",
                *launcher,
            )
        yield node.pid


def link_bytes() -> int:
    [line] = (line for line in Path("/proc/net/dev").read_text().splitlines() if LINK in line)
    counters = line.partition(":")[2].split()
    return int(counters[0]) + int(counters[8])


@dataclass(frozen=True)
class Cost:
    crossed: int
    seconds: float


def run_job(server: Server, script: str) -> Cost:
    container = {"imageUri": "trainyard", "command": ["sh", "-ec", script]}
    spec = {"workerPoolSpecs": [{"containerSpec": container}]}
    before, began = link_bytes(), time.perf_counter()
    job = server.ask(JOBS, {"displayName": "reader", "jobSpec": spec})
    while "endTime" not in job:
        time.sleep(0.02)
        job = server.ask(f"/v1/{job['name']}")
    if job["state"] != "JOB_STATE_SUCCEEDED":
        sys.exit(str(job["error"]))
    return Cost(link_bytes() - before, time.perf_counter() - began)


def compare(title: str, data: Path, job: Callable[[], Cost], node: Path, rounds: int) -> bool:
    size = sum(file.stat().st_size for file in data.iterdir())
    pairs = []
    for _ in range(rounds):
        trainyard("cache", "clear", "--dir", node)
        pairs.append((job(), job()))
    first, second = (
        Cost(max(c.crossed for c in costs), statistics.median(c.seconds for c in costs))
        for costs in zip(*pairs, strict=True)
    )
    report = Report()
    report.check(
        f"{title}, {plain(size / 1e6)} MB",
        f"the first job moved {plain(first.crossed / 1e6)} MB in {plain(first.seconds)} s, and the "
        f"second {plain(second.crossed / 1e6)} MB in {plain(second.seconds)} s: "
        f"{100 * second.crossed / size:.2f}% of the data (target under 1%)",
        second.crossed < size / 100 and first.crossed >= size,
    )
    return not report.missed


def reader(server: Server, data: Path) -> Callable[[], Cost]:
    """A job that reads every byte, and fails unless they are right."""
    digest = hashlib.sha256()
    for file in sorted(data.iterdir()):
        digest.update(file.read_bytes())
    script = f"cat /gcs/data/{data.name}/* | sha256sum | grep {digest.hexdigest()}"
    return lambda: run_job(server, script)


def configure(home: Path, node: Path, node_pid: int) -> None:
    plugin = {"command": [sys.executable, str(HERE / "cache_node.py"), str(node_pid)]}
    executor = {"kind": "plugin", "address": HEAD, "plugin": plugin}
    executor["node"] = {"folder": str(node), "cache": str(node), "gcs": "stage"}
    home.mkdir()
    node.mkdir()
    (home / "config.yaml").write_text(json.dumps({"executor": executor}))


def main() -> int:
    parser = arguments(__doc__, rounds=3)
    parser.add_argument("--megabytes", type=int, default=200, help="of the random shards")
    options = parser.parse_args()
    if INSIDE not in os.environ:
        unshare = ["unshare", "--net", *["--map-root-user"] * (os.geteuid() != 0)]
        os.execvpe("unshare", [*unshare, sys.executable, *sys.argv], os.environ | {INSIDE: "1"})
    with tempfile.TemporaryDirectory() as scratch, capped_node() as node_pid:
        home, node = Path(scratch, "home"), Path(scratch, "node")
        configure(home, node, node_pid)
        with serving(home) as server:
            server.ask("/storage/v1/b?project=default", {"name": "data"})
            bucket = home / "buckets/default/data"
            sets = {"Fashion-MNIST": bucket / "fashion", f"{SHARDS} shards": bucket / "shards"}
            shutil.copytree(FASHION_MNIST, bucket / "fashion")
            (bucket / "shards").mkdir()
            for number in range(SHARDS):
                shard = random.Random(number).randbytes(options.megabytes * 10**6 // SHARDS)
                (bucket / f"shards/{number:05}").write_bytes(shard)
            met = [
                compare(title, data, reader(server, data), node, options.rounds)
                for title, data in sets.items()
            ]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
