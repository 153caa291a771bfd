"""Compiles pipelines with KFP, submits them over plain HTTP, and reads what became of their tasks.

The components run `sh` in the built-in image, so a step takes milliseconds.
"""

import json
from dataclasses import dataclass

from google.protobuf.json_format import MessageToDict
from kfp import dsl

from harness import wait_for
from members import OWN, unique
from site_rig import PARENT

JOBS = f"{PARENT}/pipelineJobs"
BUCKET = "runs"


def shell(script, *args):
    return dsl.ContainerSpec("trainyard", ["sh", "-ec", script, "sh"], list(args))


def echo_of(kind):
    """A component that gives its input back, so that a test sees what a step was told."""

    def echo(value: kind, out: dsl.OutputPath(kind)):
        return shell('printf %s "$1" > "$2"', value, out)

    echo.__name__ = f"echo_{kind.__name__}"
    return dsl.container_component(echo)


echo_int, echo_float, echo_str, echo_bool, echo_list, echo_dict = map(
    echo_of, (int, float, str, bool, list, dict)
)


@dsl.container_component
def add(a: int, b: int, out: dsl.OutputPath(int)):
    return shell('expr "$1" + "$2" > "$3" || true', a, b, out)


@dsl.container_component
def sh(out: dsl.OutputPath(str), script: str = "true", word: str = "done"):
    """Runs the script with the word as $1, and gives back what it prints."""
    return shell('sh -ec "$1" sh "$2" > "$3"', script, word, out)


@dsl.container_component
def write(text: str, file: dsl.Output[dsl.Dataset]):
    return shell('printf %s "$1" > "$2"', text, file.path)


@dsl.container_component
def read(file: dsl.Input[dsl.Dataset], out: dsl.OutputPath(str)):
    return shell('cat "$1" > "$2"', file.path, out)


@dsl.container_component
def report(status: dsl.PipelineTaskFinalStatus, out: dsl.OutputPath(dict)):
    return shell('printf %s "$1" > "$2"', status, out)


def spec_of(pipeline, cache=False):
    spec = MessageToDict(pipeline.pipeline_spec)
    for component in [spec["root"], *spec["components"].values()]:
        for task in component.get("dag", {}).get("tasks", {}).values():
            task["cachingOptions"] = {"enableCache": cache}
    return json.loads(json.dumps(spec))


def job_of(pipeline, config=None, **parameters):
    spec = pipeline if isinstance(pipeline, dict) else spec_of(pipeline)
    runtime = {"gcsOutputDirectory": f"gs://{BUCKET}/root", "parameterValues": parameters}
    return {"displayName": "test", "pipelineSpec": spec, "runtimeConfig": runtime | (config or {})}


def submit(site, job, run_id=None, **options):
    path = f"{JOBS}?pipelineJobId={run_id or unique('run')}"
    return Run(site, site.post(path, job, **options)["name"])


def start(site, pipeline, config=None, **parameters):
    return submit(site, job_of(pipeline, config, **parameters))


@dataclass
class Run:
    site: object
    name: str

    @property
    def id(self):
        return self.name.rpartition("/")[2]

    def get(self, **options):
        return self.site.get(f"/v1/{self.name}", **options)

    def cancel(self, **options):
        return self.site.post(f"/v1/{self.name}:cancel", **options)

    def tasks(self, **options):
        """By their keys. The root's is empty."""
        tasks = self.site.get(f"{OWN}/{self.name}/tasks", **options)["tasks"]
        return {task["key"]: task for task in tasks}

    def states(self):
        return {key: task["state"] for key, task in self.tasks().items() if key}

    def outputs(self, key=""):
        return self.tasks()[key]["outputs"]["parameters"]

    def result(self):
        """What the pipeline returns."""
        return self.wait().outputs()["Output"]

    def error(self):
        return self.get()["error"]["message"]

    def wait_for_task(self, key, state="RUNNING"):
        wait_for(lambda: self.states().get(key) == state, f"{key} to be {state}")

    def wait(self, state="SUCCEEDED", seconds=120):
        query = {"filter": f'pipeline_job_user_id="{self.id}" AND end_time:*', "readMask": "state"}
        listed = wait_for(lambda: self.site.get(JOBS, params=query), "the run's end", seconds)
        assert listed["pipelineJobs"] == [{"state": f"PIPELINE_STATE_{state}"}], self.tasks()
        return self
