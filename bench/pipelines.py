"""Times what a pipeline adds to each step, against running the same commands directly."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from common import Report, arguments, interleave
from jobs import PARENT, Server, serving, spread

RUNS = f"{PARENT}/pipelineJobs"
SCRIPT = 'echo $(($1 + 1)) > "$2"; echo "$1" > "$3"'  # a parameter and an artifact come out
CHAIN = 20
TARGET_MS = 100

Json = dict[str, Any]
INTEGER = {"parameterType": "NUMBER_INTEGER"}
DATASET = {"artifactType": {"schemaTitle": "system.Dataset"}}
STEP = {
    "executorLabel": "step",
    "inputDefinitions": {
        "parameters": {"n": INTEGER},
        "artifacts": {"file": DATASET | {"isOptional": True}},
    },
    "outputDefinitions": {"parameters": {"next": INTEGER}, "artifacts": {"file": DATASET}},
}
ARGUMENTS = [
    "{{$.inputs.parameters['n']}}",
    "{{$.outputs.parameters['next'].output_file}}",
    "{{$.outputs.artifacts['file'].path}}",
]


def step(inputs: Json) -> Json:
    cached = {"enableCache": True}
    return {"componentRef": {"name": "step"}, "inputs": inputs, "cachingOptions": cached}


def returning(task: str) -> Json:
    source = {"producerSubtask": task, "outputParameterKey": "next"}
    return {"parameters": {"next": {"valueFromParameter": source}}}


def spec_of(tasks: Json, last: str, **components: Json) -> Json:
    """It has a name and a script of its own, so that it misses the cache until it is run again."""
    name = uuid.uuid4().hex
    command = ["sh", "-c", SCRIPT, name]
    container = {"image": "trainyard", "command": command, "args": ARGUMENTS}
    return {
        "pipelineInfo": {"name": name},
        "components": {"step": STEP} | components,
        "deploymentSpec": {"executors": {"step": {"container": container}}},
        "root": {"dag": {"tasks": tasks, "outputs": returning(last)}},
    }


def chain(length: int) -> Json:
    tasks = {"0": step({"parameters": {"n": {"runtimeValue": {"constant": 0}}}})}
    for i in range(1, length):
        before = {"producerTask": str(i - 1)}
        number = {"taskOutputParameter": before | {"outputParameterKey": "next"}}
        file = {"taskOutputArtifact": before | {"outputArtifactKey": "file"}}
        tasks[str(i)] = step({"parameters": {"n": number}, "artifacts": {"file": file}})
    return spec_of(tasks, str(length - 1))


def loop(width: int) -> Json:
    inner = step({"parameters": {"n": {"componentInputParameter": "n"}}})
    body = {
        "inputDefinitions": {"parameters": {"n": INTEGER}},
        "outputDefinitions": {"parameters": {"next": {"parameterType": "LIST"}}},
        "dag": {"tasks": {"step": inner}, "outputs": returning("step")},
    }
    iterator = {"itemInput": "n", "items": {"raw": json.dumps(list(range(width)))}}
    task = {"componentRef": {"name": "body"}, "parameterIterator": iterator}
    return spec_of({"loop": task}, "loop", body=body)


def run_ms(server: Server, spec: Json, expected: object) -> float:
    """From submitting to the recorded end."""
    began = time.time()
    job = {"pipelineSpec": spec, "runtimeConfig": {"gcsOutputDirectory": "gs://runs"}}
    name = server.ask(RUNS, job)["name"]
    ended = f"{RUNS}?readMask=name&filter=pipeline_job_user_id={name.rpartition('/')[2]}+end_time:*"
    while not server.ask(ended):
        time.sleep(0.1)
    job = server.ask(f"/v1/{name}")
    if job["jobDetail"]["taskDetails"][0]["execution"]["metadata"].get("output:next") != expected:
        sys.exit(f"the run gave the wrong result: {job.get('error')}")
    end = datetime.fromisoformat(job["endTime"].replace("Z", "+00:00")).timestamp()
    return (end - began) * 1000


def directly_ms(folder: Path, steps: int) -> float:
    began, number = time.time(), "0"
    for _ in range(steps):
        subprocess.run(
            ["sh", "-c", SCRIPT, "", number, folder / "next", folder / "file"], check=True
        )
        number = (folder / "next").read_text().strip()
    return (time.time() - began) * 1000


def time_chains(report: Report, server: Server, folder: Path, rounds: int) -> None:
    known = chain(CHAIN)
    run_ms(server, known, CHAIN)
    sides: dict[str, Callable[[], float]] = {
        "directly": lambda: directly_ms(folder, CHAIN),
        "that runs": lambda: run_ms(server, chain(CHAIN), CHAIN),
        "that is cached": lambda: run_ms(server, known, CHAIN),
    }
    results = interleave(rounds, sides)
    direct = [total / CHAIN for total in results.pop("directly")]
    for title, totals in results.items():
        own = statistics.median(direct) if title == "that runs" else 0
        added = [total / CHAIN - own for total in totals]
        report.check(
            f"overhead of a step {title}, in a chain of {CHAIN}",
            f"{spread(added)}; target {TARGET_MS}; the command alone {spread(direct)}",
            statistics.median(added) < TARGET_MS,
        )


def time_loops(report: Report, server: Server, widest: int) -> None:
    each = {}
    for width in (widest // 8, widest):
        each[width] = run_ms(server, loop(width), list(range(1, width + 1))) / width
        report.check(
            f"all the time of an iteration, in a loop of {width:,}",
            f"{each[width]:.1f} ms; target {TARGET_MS}",
            each[width] < TARGET_MS,
        )
    growth = each[widest] / each[widest // 8]
    report.check("growth in that, at 8 times the width", f"{growth:.2f}x; target 2", growth < 2)


def main() -> int:
    parser = arguments(__doc__, rounds=10)
    parser.add_argument("--folder", help="where the home goes; it should be on a real disk")
    parser.add_argument("--width", type=int, default=2000, help="of the wider loop")
    options, report = parser.parse_args(), Report()
    with (
        tempfile.TemporaryDirectory(dir=options.folder) as folder,
        serving(Path(folder) / "home") as server,
    ):
        server.ask("/storage/v1/b?project=default", {"name": "runs"})
        time_chains(report, server, Path(folder), options.rounds)
        time_loops(report, server, options.width)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
