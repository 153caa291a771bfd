"""Times a job from its submission to a held Slurm allocation until its first instruction, against
sbatch. Slurm is real and idle, has its default scheduler settings, and has three nodes in network
namespaces. It needs root."""

import importlib
import json
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from common import HERE, Report, arguments, interleave
from jobs import CLOCK, PARENT, Server, serving, spread

MACHINE = {"machineType": "n1-standard-2"}
# Slurm schedules batch jobs on a beat of 1 s, but not within 3 s of its last pass. So sbatch is
# timed both straight after another job, and once the whole cluster has been still for longer.
STILL_SECONDS = 4


def settle(rig: Any, seconds: float) -> None:
    while len(rig.jobs()) > 1:
        time.sleep(0.05)
    time.sleep(seconds)


def as_job(server: Server, **placement: str) -> float:
    pool = {"machineSpec": MACHINE, "containerSpec": {"imageUri": "trainyard", "command": CLOCK}}
    return server.time_job({"workerPoolSpecs": [pool], **placement})[0]


def by_sbatch(rig: Any, output: Path) -> float:
    output.write_text("")
    began = time.time()
    rig.run("sbatch", "--cpus-per-task=2", f"--output={output}", "--wrap=date +%s.%N")
    while not output.read_text().endswith("\n"):
        time.sleep(0.05)
    return (float(output.read_text()) - began) * 1000


def measure(rig: Any, home: Path, rounds: int) -> dict[str, list[float]]:
    (home / "config.yaml").write_text(json.dumps(rig.config(home)))
    os.environ["SLURM_CONF"] = rig.env["SLURM_CONF"]
    pauses = random.Random(0)

    def after(seconds: float, side: Callable[[], float]) -> Callable[[], float]:
        def run() -> float:
            settle(rig, seconds + pauses.random())  # so that no side keeps in step with the beat
            return side()

        return run

    with serving(home) as server:
        pool = {"resourcePools": [{"machineSpec": MACHINE, "replicaCount": 1}]}
        server.finish(f"{PARENT}/persistentResources?persistentResourceId=held", pool)
        held = partial(as_job, server, persistentResourceId="held")
        sbatch = partial(by_sbatch, rig, home / "sbatch.out")
        sides = {"held": after(0, held), "sbatch": after(0, sbatch)}
        others = {"own": after(0, partial(as_job, server)), "still": after(STILL_SECONDS, sbatch)}
        return interleave(rounds, sides) | interleave(rounds, others)


def main() -> int:
    parser = arguments(__doc__, rounds=15)
    parser.add_argument("--folder", help="where the home goes; it should be on a real disk")
    parser.add_argument("--inside", action="store_true", help="it has a network of its own already")
    options, report = parser.parse_args(), Report()
    if not options.inside:
        again = ["sh", "-c", 'ip link set lo up && exec "$@" --inside', "sh", sys.executable]
        os.execvp("unshare", ["unshare", "--net", *again, *sys.argv])
    sys.path.append(str(HERE.parent / "tests/e2e"))
    with (
        importlib.import_module("slurm_rig").rig(scheduling="") as rig,
        tempfile.TemporaryDirectory(dir=options.folder) as folder,
    ):
        times = measure(rig, Path(folder), options.rounds)
    title = "ms to the first instruction, sbatch against a held allocation"
    report.ratio(title, times["sbatch"], times["held"], at_least=10)
    print(f"        held {spread(times['held'])}; sbatch {spread(times['sbatch'])}")
    print(f"        sbatch on a cluster that has been still {spread(times['still'])}")
    print(f"        our job in an allocation of its own {spread(times['own'])}")
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
