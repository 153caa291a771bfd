"""`trainyard pipelines`."""

import json
import os
import re
import signal
import subprocess

import pytest
from kfp import compiler, dsl

from harness import command, wait_for
from job_rig import job_site
from pipeline_rig import Run, add, echo_str, sh
from site_rig import PARENT


@dsl.pipeline(name="sums")
def sums(
    a: int,
    zip_code: str = "é😀",
    rate: float = 0.5,
    is_dry: bool = False,
    sizes: list = [1],  # noqa: B006
    script: str = "echo working >&2",
) -> int:
    echo_str(value=zip_code)
    sh(script=script, word="1e-3")
    return add(a=a, b=2).output


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with job_site(tmp_path_factory.mktemp("site")) as site:
        for suffix in ("yaml", "json"):
            compiler.Compiler().compile(sums, str(site.folder / f"sums.{suffix}"))
        site.file = site.folder / "sums.yaml"
        yield site


def pipelines(site, *args, **options):
    return site.cli("pipelines", *args, **options)


def as_json(site, *args):
    return json.loads(pipelines(site, *args, "--json").stdout)


def run_called(site, run_id):
    return Run(site, site.get(f"{PARENT}/pipelineJobs/{run_id}")["name"])


def test_run_follows_and_describe_says_what_the_cache_did(site):
    first = pipelines(site, "run", site.file, "a=40", "--follow", "--id", "first")
    assert "[sh] working\n" in first.stdout
    assert re.search(r"^ *Outputs +Output=42$", first.stdout, re.M)
    assert "add: SUCCEEDED" in first.stderr

    second = pipelines(site, "run", site.file, "a=1", "--name", "again").stdout.strip()
    assert run_called(site, second).result() == 3
    shown = pipelines(site, "describe", "again").stdout
    assert re.search(r"CACHED .* sh\n +Cached from first\n", shown)
    assert re.search(r"SUCCEEDED .* add, job \d+\n +Not cached: .* from 40 to 1\n +out=3\n", shown)

    third = as_json(site, "run", site.file, "a=1", "--no-cache", "--follow")
    assert {task["state"] for task in third["tasks"]} == {"SUCCEEDED"}

    assert re.search(r"^ *first +SUCCEEDED .* sums$", pipelines(site, "list").stdout, re.M)
    assert "[sh] working\n" in pipelines(site, "logs", "first", "sh").stdout
    assert "working" not in pipelines(site, "logs", "first", "add").stdout
    assert 'did you mean "add"' in pipelines(site, "logs", "first", "adx", status=1).stderr
    pipelines(site, "delete", "first")
    assert "no pipeline run" in pipelines(site, "describe", "first", status=1).stderr


@pytest.mark.parametrize("suffix", ["yaml", "json"])
def test_values_take_their_parameters_types_from_a_file_as_windows_saves_it(site, tmp_path, suffix):
    text = (site.folder / f"sums.{suffix}").read_text()
    path = tmp_path / f"saved.{suffix}"
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    values = ["a=7", "rate=1e-3", "is_dry=True", "sizes=[1, 2.5]", "script=printf %s $1"]
    job = as_json(site, "run", path, *values, "--follow")["pipelineJob"]
    wanted = {"a": 7, "rate": 0.001, "is_dry": True, "sizes": [1, 2.5], "script": "printf %s $1"}
    assert job["runtimeConfig"]["parameterValues"] == wanted
    assert Run(site, job["name"]).outputs("echo-str")["out"] == "é😀"
    assert Run(site, job["name"]).outputs("sh")["out"] == "1e-3"


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("a=many", "the parameter a: it must be an integer"),
        ("rat=1", 'no parameter "rat"; did you mean "rate"'),
        ("a", "NAME=VALUE"),
        ("rate=1", '"a"'),
    ],
)
def test_a_wrong_or_missing_value_is_named(site, value, words):
    assert words in pipelines(site, "run", site.file, value, status=1).stderr


def test_other_files_are_refused(site, tmp_path):
    (tmp_path / "job.yaml").write_text("workerPoolSpecs: []\n")
    assert "is not a pipeline" in pipelines(site, "run", tmp_path / "job.yaml", status=1).stderr
    assert "compile it first" in pipelines(site, "run", "sums.py", status=1).stderr


def test_a_second_document_may_ask_for_a_workspace_but_not_for_kubernetes(site, tmp_path):
    workspace = dsl.WorkspaceConfig(size="1Gi", kubernetes=dsl.KubernetesWorkspaceConfig())

    @dsl.pipeline(pipeline_config=dsl.PipelineConfig(workspace=workspace))
    def shares() -> str:
        folder = dsl.WORKSPACE_PATH_PLACEHOLDER
        first = sh(script='printf kept > "$1/note"', word=folder)
        return sh(script='cat "$1/note"', word=folder).after(first).output

    file = tmp_path / "shares.yaml"
    compiler.Compiler().compile(shares, str(file))
    assert run_called(site, pipelines(site, "run", file).stdout.strip()).result() == "kept"

    spec, _ = file.read_text().split("\n---\n")
    for settings, status in [("nodeSelector: {}", 0), ("secretAsEnv: [{secretName: s}]", 1)]:
        executors = f"{{executors: {{exec-sh: {{{settings}}}}}}}"
        file.write_text(f"{spec}\n---\nplatforms: {{kubernetes: {{deploymentSpec: {executors}}}}}")
        done = pipelines(site, "run", file, "--follow", status=status)
    assert 'the executor "exec-sh" has secretAsEnv' in done.stderr
    file.write_text(f"{spec}\n---\n{spec}")
    assert "document 2" in pipelines(site, "run", file, status=1).stderr


def test_follow_fails_with_the_run_and_ctrl_c_cancels_it(site):
    failed = pipelines(site, "run", site.file, "a=1", "script=exit 3", "--follow", status=1)
    assert "sh: FAILED" in failed.stderr

    script = "script=echo ready >&2; exec sleep 600"
    with subprocess.Popen(
        command("pipelines", "run", site.file, "a=1", script, "--follow", "--id", "endless"),
        env=os.environ | site.own_variables(),
        stdout=subprocess.PIPE,
        text=True,
    ) as follower:
        assert "[sh] ready\n" in follower.stdout
        follower.send_signal(signal.SIGINT)
        follower.communicate()
    assert follower.returncode == 1
    assert run_called(site, "endless").get()["state"] == "PIPELINE_STATE_CANCELLED"


def test_schedule_verbs(site):
    terms = [
        "--cron",
        "TZ=Asia/Tokyo 0 9 * * *",
        "--start",
        "2091-01-01T12:00:00Z",
        "--late",
        "queue",
    ]
    pipelines(site, "schedules", "create", site.file, "a=5", "--name", "daily", *terms)
    listed = pipelines(site, "schedules", "list", env={"TZ": "UTC"}).stdout
    assert re.search(r"ACTIVE .* 2091-01-02 00:00:00 +0 +daily$", listed, re.M)

    pipelines(site, "schedules", "pause", "daily")
    terms = ["--cron", "* * * * * *", "--start", "2020-01-01T00:00:00Z", "--max-runs", "1"]
    pipelines(site, "schedules", "update", "daily", *terms)
    pipelines(site, "schedules", "resume", "daily", "--catch-up")
    [run] = wait_for(lambda: as_json(site, "list", "--schedule", "daily")["pipelineJobs"], "a run")
    assert Run(site, run["name"]).result() == 7
    schedule = as_json(site, "schedules", "describe", "daily")["schedule"]
    assert (schedule["state"], schedule["catchUp"], schedule["allowQueueing"]) == (
        "COMPLETED",
        True,
        True,
    )
    assert re.search(
        r"^ *Its outcome +OK$", pipelines(site, "schedules", "describe", "daily").stdout, re.M
    )
    pipelines(site, "schedules", "delete", "daily")
    assert as_json(site, "schedules", "list") == {"schedules": []}
