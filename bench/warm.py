"""Times a PyTorch script from its submission to a warm pool until its first training step, against
`python script.py` with the same interpreter and a warm page cache."""

import json
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from common import HERE, Report, arguments, interleave
from jobs import PARENT, Server, serving, spread

SCRIPT = HERE / "first_step.py"
POOLS = f"/trainyard{PARENT}/persistentResources"
MACHINE = {"machineType": "n1-standard-2"}
PRELOAD = "torch,torch._dynamo"  # an optimiser imports the second, which takes as long as the first


def await_standby(server: Server) -> None:
    """Both sides wait for it, so that neither runs beside its imports."""
    while True:
        for image in server.ask(f"{POOLS}/warm")["images"]:
            if image.get("problem"):
                sys.exit(image["problem"])
            if image.get("standbysWaiting"):
                return
        time.sleep(0.1)


def set_up(server: Server, preload: list[str]) -> None:
    server.ask("/storage/v1/b?project=default", {"name": "source"})
    with tarfile.open(server.home / "buckets/default/source/job.tar.gz", "w:gz") as archive:
        archive.add(SCRIPT, SCRIPT.name)
    pool = {
        "resourcePools": [{"machineSpec": MACHINE, "replicaCount": 1}],
        "options": {"images": ["torch"], "preload": preload, "standbys": 1},
    }
    server.ask(f"{POOLS}?persistentResourceId=warm", pool)


def as_job(server: Server, **placement: str) -> float:
    await_standby(server)
    container = {
        "imageUri": "torch",
        "command": ["python", SCRIPT.name],
        "env": [{"name": "TRAINYARD_SOURCE", "value": "gs://source/job.tar.gz"}],
    }
    pools = [{"machineSpec": MACHINE, "containerSpec": container}]
    return server.time_job({"workerPoolSpecs": pools, **placement})[0]


def directly(server: Server) -> float:
    await_standby(server)
    began = time.time()
    return (float(subprocess.check_output([sys.executable, SCRIPT]).split()[1]) - began) * 1000


def main() -> int:
    parser = arguments(__doc__, rounds=7)
    parser.add_argument("--preload", default=PRELOAD, help="the pool's modules")
    parser.add_argument("--folder", help="where the home goes; it should be on a real disk")
    options, report = parser.parse_args(), Report()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        config = {"images": {"torch": {"python": sys.executable}}}
        Path(folder, "config.yaml").write_text(json.dumps(config))
        with serving(Path(folder)) as server:
            set_up(server, options.preload.split(","))
            sides = {
                "warm": lambda: as_job(server, persistentResourceId="warm"),
                "directly": lambda: directly(server),
                "cold": lambda: as_job(server),
            }
            times = interleave(options.rounds, sides)
    title = "ms to the first step, directly against a warm pool"
    report.ratio(title, times["directly"], times["warm"], at_least=10)
    print(f"        on the pool {spread(times['warm'])}; outside it {spread(times['cold'])}")
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
