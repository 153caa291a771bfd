"""When a step's earlier result is used, and what is said when it is not."""

import shutil
from dataclasses import dataclass

import pytest
from google.protobuf.json_format import MessageToDict
from kfp import dsl

from container_rig import private_podman, running_registry
from job_rig import job_site, pool
from job_rig import submit as submit_job
from members import unique
from pipeline_rig import BUCKET, Run, job_of, read, sh, shell, submit, write
from site_rig import PARENT, PROJECT, REGION

pytestmark = pytest.mark.usefixtures("runs")

FIRST = "no earlier run of this pipeline has left a result for the task"
TOKEN = "cat /proc/sys/kernel/random/uuid"  # differs whenever it really runs


@dataclass
class History:
    """The runs of one pipeline, which has a name of its own."""

    site: object
    name: str
    last: Run = None

    def job(self, pipeline, **parameters):
        spec = MessageToDict(pipeline.pipeline_spec)
        spec["pipelineInfo"]["name"] = self.name
        return job_of(spec, **parameters)

    def run(self, pipeline, **parameters):
        """For each step, the id of the run that it came from, or why it ran."""
        self.last = submit(self.site, self.job(pipeline, **parameters)).wait()
        verdicts = {}
        for key, task in self.last.tasks().items():
            if cache := task.get("attempts", [{}])[-1].get("cache"):
                assert ("job" in task["attempts"][-1]) != cache["isHit"]
                verdicts[key] = (
                    cache["sourceRun"].rpartition("/")[2]
                    if cache["isHit"]
                    else cache["reason"].split(", ", cache["reason"].startswith("since"))[-1]
                )
        return verdicts

    def artifact(self, task, name):
        return self.last.tasks()[task]["outputs"]["artifacts"][name][0]

    def file(self, task, name):
        uri = self.artifact(task, name)["uri"]
        return self.site.home / "buckets" / PROJECT / uri.removeprefix("gs://")


@pytest.fixture
def history(site):
    return History(site, unique("pipeline"))


def one_step(image="trainyard", script=TOKEN, argument="a", variable="v", kind=str, tweak=None):
    @dsl.container_component
    def step(rate: float, out: dsl.OutputPath(kind)):
        return dsl.ContainerSpec(image, ["sh", "-c", f'{script} > "$0"'], [out, argument])

    @dsl.pipeline
    def pipeline(rate: float = 0.1):
        task = step(rate=rate).set_env_variable("WORD", variable)
        if tweak:
            tweak(task)

    return pipeline


def test_a_hit_names_its_run_and_gives_its_outputs(history):
    assert history.run(one_step()) == {"step": FIRST}
    first = history.last
    for _ in range(2):
        assert history.run(one_step()) == {"step": first.id}
    assert history.last.outputs("step") == first.outputs("step")
    [task] = (t for t in history.last.get()["jobDetail"]["taskDetails"] if t["taskName"] == "step")
    assert (task["state"], task["execution"]["state"]) == ("SKIPPED", "CACHED")
    assert task["execution"]["description"] == f"Cached from the run {first.id}."
    assert task["execution"]["metadata"]["output:out"] == first.outputs("step")["out"]

    history.site.request("DELETE", f"/v1/{first.name}")
    assert history.run(one_step(tweak=lambda task: task.set_cpu_limit("1"))) == {"step": first.id}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"variable": "secret"}, "the variable WORD changed"),
        ({"argument": "b"}, "the list of arguments changed"),
        ({"script": "echo  1"}, "the command or source code changed"),
        ({"kind": int}, "the definition of the outputs changed"),
        ({"tweak": lambda task: task.set_env_variable("MORE", "")}, "the variable MORE is new"),
        (
            {"tweak": lambda task: task.set_caching_options(True, cache_key="k")},
            "the task's own cache key is new",
        ),
    ],
)
def test_any_one_change_is_a_miss_that_names_it(history, change, reason):
    history.run(one_step(script="echo 1"))
    first = history.last
    assert history.run(one_step(**{"script": "echo 1"} | change)) == {"step": reason}
    assert history.run(one_step(script="echo 1")) == {"step": first.id}


def test_another_image_is_a_miss(history):
    history.run(one_step())
    run = submit(history.site, history.job(one_step(image="absent:1"))).wait("FAILED")
    reason = run.tasks()["step"]["attempts"][0]["cache"]["reason"]
    assert reason.endswith('the image changed from "trainyard" to "absent:1"')


def test_parameters_and_the_runs_own_name_count(history):
    history.run(one_step())
    assert history.run(one_step(), rate=0.25) == {
        "step": "the parameter rate changed from 0.1 to 0.25"
    }
    named = one_step(argument=dsl.PIPELINE_JOB_NAME_PLACEHOLDER)
    history.run(named)
    assert history.run(named)["step"].startswith("the placeholder pipeline_job_name changed")


def test_a_step_whose_caching_is_off_really_runs(history):
    history.run(one_step())
    tokens = {history.last.outputs("step")["out"]}
    for _ in range(2):
        off = one_step(tweak=lambda task: task.set_caching_options(False))
        assert history.run(off) == {"step": "caching is off"}
        tokens.add(history.last.outputs("step")["out"])
    assert len(tokens) == 3


def test_a_failure_is_not_kept(history):
    for _ in range(2):
        run = submit(history.site, history.job(one_step(script="! echo 1"))).wait("FAILED")
        assert run.tasks()["step"]["attempts"][0]["cache"] == {"isHit": False, "reason": FIRST}


def test_other_pipelines_and_projects_share_nothing(site, history):
    history.run(one_step())
    assert History(site, unique("pipeline")).run(one_step()) == {"step": FIRST}

    project, bucket = unique("project"), unique("bucket")
    site.make_bucket(bucket, project)
    job = history.job(one_step(), config={"gcsOutputDirectory": f"gs://{bucket}"})
    other = Run(
        site, site.post(f"/v1/projects/{project}/locations/{REGION}/pipelineJobs", job)["name"]
    )
    other.wait_for_task("step", "SUCCEEDED")
    assert other.outputs("step") != history.last.outputs("step")


@dsl.container_component
def digest(data: dsl.Input[dsl.Dataset], out: dsl.OutputPath(str)):
    return shell('find "$1"* -type f | sort | xargs cat > "$2"', data.path, out)


@dsl.pipeline
def imported(uri: str):
    digest(data=dsl.importer(uri, dsl.Dataset).output)


def test_an_input_goes_by_its_content_and_not_its_address(history, runs):
    name = unique("data")
    data, uri = runs / name / "v1", f"gs://{BUCKET}/{name}/v1"
    (data / "deep").mkdir(parents=True)
    (data / "deep/a").write_text("one")
    changed = {"digest": "the content of the input data changed"}

    history.run(imported, uri=uri)
    unchanged = {"digest": history.last.id}
    (data / "deep/a").write_text("one")
    (data.parent / "v10").write_text("")
    assert history.run(imported, uri=uri) == unchanged
    shutil.copytree(data, data.parent / "copy")
    assert history.run(imported, uri=f"gs://{BUCKET}/{name}/copy/") == unchanged

    (data / "deep/a").write_text("two")
    assert history.run(imported, uri=uri) == changed
    assert history.last.outputs("digest") == {"out": "two"}
    (data / "deep/a").rename(data / "deep/b")
    assert history.run(imported, uri=uri) == changed
    data.with_suffix(".csv").write_text("three")
    assert history.run(imported, uri=uri) == changed

    upload = f"/upload/storage/v1/b/{BUCKET}/o?uploadType=media&name={name}/file"
    for text, is_changed in [("a", True), ("b", True), ("b", False)]:
        history.site.request("POST", upload, data=text)
        verdicts = history.run(imported, uri=f"gs://{BUCKET}/{name}/file")
        assert (verdicts == changed) == is_changed
        assert history.last.outputs("digest") == {"out": text}


def test_nothing_is_kept_if_an_input_changed_while_the_step_ran(history, runs):
    @dsl.container_component
    def meddle(data: dsl.Input[dsl.Dataset]):
        return shell('echo new > "$1"', data.path)

    @dsl.pipeline
    def meddling(uri: str):
        meddle(data=dsl.importer(uri, dsl.Dataset).output)

    name = unique("file")
    for _ in range(2):
        (runs / name).write_text("old")
        assert history.run(meddling, uri=f"gs://{BUCKET}/{name}") == {"meddle": FIRST}


def test_a_huge_output_is_not_read_and_still_watched(history):
    @dsl.container_component
    def save(model: dsl.Output[dsl.Model]):
        return shell('mkdir "$1"; cd "$1"; truncate -s 3G $(seq 200)', model.path)

    @dsl.pipeline
    def saves():
        save()

    history.run(saves)
    first = history.last
    assert history.run(saves) == {"save": first.id}
    with open(history.file("save", "model") / "7", "r+") as shard:
        shard.write("x")
    assert history.run(saves) == {"save": "the files of the output model were altered"}


def test_a_step_that_runs_again_to_the_same_bytes_spares_those_after_it(history):
    @dsl.container_component
    def locate(file: dsl.Input[dsl.Dataset], out: dsl.OutputPath(str)):
        return shell('echo "$1" > "$2"', file.path, out)

    @dsl.pipeline
    def chain():
        file = write(text="same").set_caching_options(False).output
        read(file=file)
        locate(file=file)

    history.run(chain)
    first = history.last
    assert history.run(chain) == {
        "write": "caching is off",
        "read": first.id,
        "locate": "the input file has moved, and an output gives its address",
    }


def test_outputs_that_are_gone_or_altered_are_made_again(history):
    @dsl.container_component
    def score(metrics: dsl.Output[dsl.Metrics]):
        report = '{"artifacts": {"metrics": {"artifacts": [{"metadata": {"auc": 0.5}}]}}}'
        return shell('echo "$1" > "$2"', report, "{{$.outputs.output_file}}")

    @dsl.pipeline
    def makes():
        write(text="good")
        score()

    history.run(makes)
    first = history.last.id
    shutil.rmtree(history.file("score", "metrics").parent)
    history.file("write", "file").unlink()
    assert history.run(makes) == {
        "write": "the files of the output file were deleted",
        "score": first,
    }
    assert history.artifact("score", "metrics")["metadata"] == {"auc": 0.5}

    history.file("write", "file").write_text("evil")
    assert history.run(makes)["write"] == "the files of the output file were altered"
    assert history.file("write", "file").read_text() == "good"

    history.site.request("DELETE", f"/v1/{history.artifact('write', 'file')['name']}")
    assert history.run(makes)["write"] == "the output file was deleted"


def test_an_output_that_stands_for_a_resource_needs_it_to_exist(site, history):
    class Endpoint(dsl.Artifact):
        schema_title = "google.VertexEndpoint"

    @dsl.container_component
    def point(report: str, endpoint: dsl.Output[Endpoint]):
        return shell('echo "$1" > "$2"', report, "{{$.outputs.output_file}}")

    @dsl.pipeline
    def points(report: str):
        point(report=report)

    name = site.post(f"{PARENT}/endpoints", {"displayName": "e"})["response"]["name"]
    artifact = f'{{"metadata": {{"resourceName": "{name}"}}}}'
    report = f'{{"artifacts": {{"endpoint": {{"artifacts": [{artifact}]}}}}}}'
    history.run(points, report=report)
    first = history.last
    assert history.run(points, report=report) == {"point": first.id}
    site.request("DELETE", f"/v1/{name}")
    assert history.run(points, report=report) == {"point": "the output endpoint was deleted"}


@dsl.pipeline
def scripted(script: str, word: str = ""):
    sh(script=script, word=word)


def test_a_uri_in_a_parameter_is_watched_unless_the_step_writes_there(history, runs):
    name = unique("file")
    path = f"/gcs/{BUCKET}/{name}"
    (runs / name).write_text("one")
    history.run(scripted, script='cat "$1"', word=path)
    (runs / name).write_text("two")
    assert history.run(scripted, script='cat "$1"', word=path) == {
        "sh": f"the content of {path} changed"
    }
    assert history.last.outputs("sh") == {"out": "two"}

    unwatched = [('echo more >> "$1"', path), ("true", f"gs://{BUCKET}"), (f"cat {path}", "")]
    for script, word in unwatched:
        history.run(scripted, script=script, word=word)
        first = history.last
        (runs / name).write_text(unique("text"))
        assert history.run(scripted, script=script, word=word) == {"sh": first.id}


@pytest.mark.cluster
def test_a_tag_that_is_known_to_have_moved_is_a_miss(tmp_path, tmp_path_factory):
    with (
        private_podman(tmp_path_factory.mktemp("p")) as podman,
        running_registry(tmp_path_factory.mktemp("registry")) as registry,
        job_site(tmp_path, {"runtime": "container", "containers": podman.config()}) as site,
    ):
        site.make_bucket(BUCKET)
        history = History(site, "tags")
        image, _ = registry.push("step:1")
        history.run(one_step(image))
        first = history.last
        assert history.run(one_step(image)) == {"step": first.id}

        _, moved = registry.push("step:1", Env=["NEW=1"])
        submit_job(site, pool("true", image=image)).wait()
        assert history.run(one_step(image)) == {"step": f"the image {image} has become {moved}"}
