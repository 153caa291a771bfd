"""Scalars in event files as a job's metrics, through our routes and `trainyard jobs metrics`."""

import csv
import io
import json
import math
import os
import shutil

import numpy as np
import pytest
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.histogram.summary_v2 import histogram_pb
from tensorboard.util.tensor_util import make_tensor_proto

from event_rig import EPOCH, NAME, event, records, scalars, simple, start, tensor
from harness import wait_for
from job_rig import job_of, job_site, submit, until_there
from members import add_user, unique
from site_rig import PARENT, PROJECT

OWN = f"/trainyard/v1/projects/{PROJECT}"


class Logger:
    """A job that waits while the test writes its event files."""

    def __init__(self, site, **spec):
        bucket = unique("logs")
        self.site, self.folder = site, site.make_bucket(bucket)
        self.logs = self.folder / "logs"
        self.spec = {"baseOutputDirectory": {"outputUriPrefix": f"gs://{bucket}"}} | spec
        self.job = submit(site, until_there(f"/gcs/{bucket}/done"), **self.spec)
        self.job.wait_for_state("RUNNING")

    def append(self, name, data):
        (self.logs / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.logs / name).open("ab") as file:
            file.write(data)

    def wait_for_counts(self, counts):
        def now():
            return {s["name"]: s["count"] for s in metrics_of(self.job)["series"]}

        wait_for(lambda: now() == counts, f"the counts {counts}")

    def finish(self):
        (self.folder / "done").touch()
        return final_metrics(self.job)


def metrics_of(job):
    return job.site.get(f"{OWN}/jobs/{job.id}/metrics")


def final_metrics(job):
    job.wait()
    return wait_for(lambda: (now := metrics_of(job))["isFinal"] and now, "the last reading")


def points_of(site, metrics):
    def points(series):
        page = site.get(f"{OWN}/series/{series['id']}/points?maxPoints=100000")
        return list(zip(page["steps"], page["values"], strict=True))

    return {series["name"]: points(series) for series in metrics["series"]}


def ramp(tag, steps):
    return records(*(simple(tag, step, step) for step in steps))


def test_every_writer_s_scalars_appear_and_nothing_else(site):
    log = Logger(site)
    bare = Summary(value=[Summary.Value(tag="loss", tensor=make_tensor_proto(np.float64(0.1)))])
    stray = Summary(value=[Summary.Value(tag="stray", tensor=make_tensor_proto(np.float32(1)))])
    log.append(NAME, records(simple("lr", 1, 0.5), simple("lr", 2, math.nan)))
    log.append(f"fold 1/train/{NAME}.v2", records(tensor("loss", 1, 2.5), event(2, bare)))
    log.append(f"other/{NAME}", records(event(1, histogram_pb("h", [1, 2])), event(1, stray)))
    log.append("notes.txt", ramp("unread", [1]))
    metrics = log.finish()
    assert points_of(site, metrics) == {
        "fold 1/train/loss": [(1, 2.5), (2, 0.1)],
        "lr": [(1, 0.5), (2, "NaN")],
    }
    assert metrics["warnings"] == []
    first = {"step": 1, "value": 0.5, "time": "2023-11-14T22:13:20.250000Z"}
    assert metrics["series"][1]["lowest"] == first
    assert metrics["series"][1]["latest"]["value"] == "NaN"

    again = submit(site, "true", **log.spec)
    assert final_metrics(again)["series"] == []
    site.request("DELETE", f"/v1/{log.job.name}")
    site.get(f"{OWN}/series/{metrics['series'][0]['id']}/chart", status=404)


@pytest.mark.frameworks
def test_tensorflow_s_own_writer_is_read(site):
    import tensorflow as tf

    log = Logger(site)
    with tf.summary.create_file_writer(str(log.logs / "train")).as_default():
        for step in range(3):
            tf.summary.scalar("loss", step / 2, step)
            tf.summary.histogram("weights", [1, 2], step)
            tf.summary.text("note", "words", step)
    assert points_of(site, log.finish()) == {"train/loss": [(0, 0), (1, 0.5), (2, 1)]}


def test_growing_files_are_read_once_across_a_kill(tmp_path):
    with job_site(tmp_path) as site:
        log, data = Logger(site), ramp("loss", range(3000))
        cut = len(ramp("loss", range(100))) + 20
        log.append(NAME, data[:cut])
        log.append(f"whole/{NAME}", ramp("x", range(5)))
        log.wait_for_counts({"loss": 100, "whole/x": 5})
        assert not metrics_of(log.job)["isFinal"]

        site.kill()
        log.append(NAME, data[cut:])
        (tmp_path / "upload").write_bytes(ramp("x", range(9)))
        os.replace(tmp_path / "upload", log.logs / "whole" / NAME)
        (log.folder / "done").touch()
        site.start()
        site.kill()
        site.start()
        assert points_of(site, final_metrics(log.job)) == {
            "loss": [(step, step) for step in range(3000)],
            "whole/x": [(step, step) for step in range(9)],
        }


def test_a_run_that_goes_back_forgets_the_steps_between(site):
    log = Logger(site)
    log.append(f"a/{NAME}.1", records(start(0)) + ramp("loss", range(10)) + ramp("late", [9]))
    log.append(f"a/{NAME}.2", records(start(6), simple("loss", 6, -1)))
    log.append(f"b/{NAME}", ramp("loss", [9]))
    assert points_of(site, log.finish()) == {
        "a/late": [],
        "a/loss": [*((step, step) for step in range(6)), (6, -1)],
        "b/loss": [(9, 9)],
    }


def test_damage_links_and_excess_cost_a_warning_at_most(site, tmp_path):
    log = Logger(site)
    flipped = bytearray(ramp("loss", [2]))
    flipped[-6] ^= 1
    torn = ramp("loss", [4])[:20]
    log.append(NAME, ramp("loss", [1]) + flipped + ramp("loss", [3]) + torn + ramp("loss", [5, 6]))
    log.append(f"cut/{NAME}", ramp("loss", [1, 2])[:-3])
    log.append(f"odd/{NAME}", records(simple("t" * 501, 1, 1), simple("fine", 1, 1)))
    log.append(f"wide/{NAME}", records(*(simple(f"m{i}", 1, 1) for i in range(1000))))
    (tmp_path / NAME).write_bytes(ramp("private", [1]))
    (log.logs / f"{NAME}.link").symlink_to(tmp_path / NAME)
    (log.logs / "linked").symlink_to(tmp_path)
    os.mkfifo(log.logs / f"{NAME}.pipe")
    metrics = log.finish()
    assert len(metrics["series"]) == 1000
    metrics["series"] = [s for s in metrics["series"] if not s["name"].startswith("wide/")]
    assert points_of(site, metrics) == {
        "cut/loss": [(1, 1)],
        "loss": [(1, 1), (3, 3), (5, 5), (6, 6)],
        "odd/fine": [(1, 1)],
    }
    assert metrics["warnings"] == [
        "A job has at most 1,000 metrics, so later ones are left out.",
        "Tags that are not 1 to 500 bytes of UTF-8 are left out.",
        f"{NAME} is damaged, and its sound records were read.",
    ]


@pytest.fixture(scope="module")
def spiky(site):
    log = Logger(site)
    values = {1234: 99.0, 2000: math.inf}
    log.append(NAME, records(*(simple("loss", s, values.get(s, s % 7)) for s in range(3000))))
    log.append(NAME, records(simple("=cmd\033[2J", 1, 0.1)))
    return log.job, log.finish()["series"][1]


def test_a_chart_keeps_spikes_and_history_has_pages(site, spiky):
    job, series = spiky
    path = f"{OWN}/series/{series['id']}"
    chart = site.get(f"{path}/chart?maxPoints=20")
    assert (chart["total"], chart["steps"][0], chart["steps"][-1]) == (3000, 0, 2999)
    assert len(chart["steps"]) <= 20
    assert {(1234, 99), (2000, "Infinity")} <= set(
        zip(chart["steps"], chart["values"], strict=True)
    )
    assert site.get(f"{path}/chart?firstStep=-5&lastStep=1") == {
        "total": 2,
        "steps": [0, 1],
        "values": [0, 1],
        "microseconds": [EPOCH * 10**6, EPOCH * 10**6 + 250_000],
    }
    page = site.get(f"{path}/points?position=2998")
    assert (page["steps"], page["nextPosition"]) == ([2998, 2999], 3000)
    assert site.get(f"{OWN}/series", params={"of": job.name})["series"][1] == series
    assert "from 1 to 100000" in site.request("GET", f"{path}/chart?maxPoints=0", 400).text
    assert "whole number" in site.request("GET", f"{path}/chart?lastStep=1.5", 400).text


def test_series_stay_in_their_project(site, spiky):
    job, series = spiky
    site.make_bucket(unique("theirs"), project="elsewhere")
    stranger, theirs = (
        add_user(site, "viewer", "elsewhere").token,
        "/trainyard/v1/projects/elsewhere",
    )
    for tail in (
        f"series/{series['id']}/chart",
        f"series/{series['id']}/points",
        f"jobs/{job.id}/metrics",
    ):
        site.get(f"{OWN}/{tail}", token=stranger, status=403)
        site.get(f"{theirs}/{tail}", token=stranger, status=404)
    site.get(f"{theirs}/series", params={"of": job.name}, token=stranger, status=400)


def test_the_command_lists_charts_and_exports(site, spiky):
    job, _ = spiky
    table = site.cli("jobs", "metrics", job.id).stdout
    assert "\033" not in table
    assert table.splitlines()[2].split() == ["loss", "3", "2999", "0", "99", "3,000"]
    drawn = site.cli("jobs", "metrics", job.id, "loss").stdout.splitlines()
    assert drawn[3].split()[:2] == ["99", "┤"]
    assert drawn[-2].split() == ["step", "0", "2999"]
    assert drawn[-1].strip() == "! NaN or infinite"

    text = site.cli("jobs", "metrics", job.id, "--csv", "--to", 1).stdout
    rows = [(r["metric"][:5], r["step"], r["value"]) for r in csv.DictReader(io.StringIO(text))]
    assert rows == [
        ("'=cmd", "1", repr(float(np.float32(0.1)))),
        ("loss", "0", "0"),
        ("loss", "1", "1"),
    ]
    shown = json.loads(site.cli("jobs", "metrics", job.id, "loss", "--from", 2998, "--json").stdout)
    assert shown["series"][0]["chart"]["steps"] == [2998, 2999]
    assert 'did you mean "loss"' in site.cli("jobs", "metrics", job.id, "los", status=1).stderr

    plain = submit(site, "true")
    plain.wait()
    assert "without a baseOutputDirectory" in site.cli("jobs", "metrics", plain.id).stderr


def test_the_trainer_s_scalars_reach_the_job_and_its_tensorboard(site, churn_csv):
    folder = site.make_bucket("trainer-logs")
    shutil.copy(churn_csv, folder)
    board = site.post(f"{PARENT}/tensorboards", {"displayName": "jobs"})["response"]["name"]
    output = {"baseOutputDirectory": {"outputUriPrefix": "gs://trainer-logs/out"}}
    script = "trainyard train gs://trainer-logs/churn.csv --target churned --algorithm mlp"
    job = submit(site, script, tensorboard=board, **output)
    metrics = final_metrics(job)
    shown = scalars(folder / "out/logs/mlp")
    assert points_of(site, metrics) == {f"mlp/{tag}": p for tag, p in shown.items()}
    assert not (folder / "out/model/logs").exists()

    [run] = site.get(f"/v1/{board}/experiments/{job.id}/runs")["tensorboardRuns"]
    site.request("DELETE", f"/v1/{job.name}")
    assert run["displayName"] == "mlp"
    assert points_of(site, site.get(f"{OWN}/series", params={"of": run["name"]})) == shown

    for spec, words in [
        ({"tensorboard": board}, "needs a baseOutputDirectory"),
        ({"tensorboard": board + "0"} | output, "is not the full name of a Tensorboard"),
        ({"tensorboard": run["name"]} | output, "is not the full name of a Tensorboard"),
    ]:
        answer = site.post(f"{PARENT}/customJobs", job_of("true", **spec), status=400)
        assert words in answer["error"]["message"]
