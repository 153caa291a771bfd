"""/gcs on nodes that share no file system with the server."""

import contextlib
import json
import os
import resource
import signal

import pytest

import test_executors as suite
from harness import run, run_json, wait_for
from job_rig import Job, job_of, submit, until_there
from node_rig import Place, site_with
from serving_rig import delete_all_endpoints
from site_rig import PARENT
from test_executors import small

slow = pytest.mark.cluster
IDLE = "while :; do sleep 0.1; done"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with site_with("stage", tmp_path_factory.mktemp("staged")) as running:
        yield running
        delete_all_endpoints(running)


@pytest.fixture(scope="module", params=["rclone", "gcsfuse"])
def mounted(request, tmp_path_factory):
    with site_with(request.param, tmp_path_factory.mktemp(request.param)) as running:
        yield running
        delete_all_endpoints(running)


def ran(site, script, state="SUCCEEDED", env=None, **spec):
    job = submit(site, small(script, env=env), **spec)
    job.wait(state)
    return job


def let_go(job, name):
    """Makes the file /job/NAME appear to a running replica."""
    [scratch] = job.site.rig.node.glob(f"{job.id}-*/*/*.scratch")
    (scratch / name).touch()


def test_a_job_has_what_it_names_and_no_more(site):
    names = [
        "one",
        "folder/a",
        "folder/deep/b",
        "folder/big.bin",
        "part-1",
        "part-2",
        "a b",
        "more",
    ]
    data = Place(site, dict.fromkeys([*names, "unnamed", "folder2/c"], "x"))
    script = f"""
        cat {data.gcs}/one "{data.gcs}/a b"; for i in 1 2; do cat {data.gcs}/part-$i; done; echo
        cd /gcs; cd {data.gcs.removeprefix("/gcs/")}; find . -type f | sed 's/^../has /'
    """
    env = {
        "DATA": json.dumps({"in": f"{data.uri}/folder"}),
        "TRAINYARD_STAGE": f"{data.uri}/more,{data.uri}/mistyped",
        "TRAINYARD_STAGE_SKIP": f"{data.uri}/**.bin",
    }
    job = ran(site, script, env=env)
    assert set(job.printed("has ")) == set(names) - {"folder/big.bin"}
    assert job.printed("TRAINYARD_STAGE names ") == [
        f"{data.uri}/mistyped, where there is nothing to stage."
    ]


def test_a_job_that_fails_for_want_of_an_object_is_told_how_to_get_it(site):
    data = Place(site, {"hidden.csv": "x"})
    job = ran(site, f"top=/gcs; cat $top{data.gcs.removeprefix('/gcs')}/hidden.csv", "FAILED")
    assert job.lines()[-1].startswith(f"{data.uri}/hidden.csv exists, but was not staged")
    assert job.lines()[-1].endswith(f"TRAINYARD_STAGE={data.uri}/hidden.csv")


def test_every_change_is_stored_before_the_job_has_ended(site):
    before = dict.fromkeys(["kept", "edited", "removed", "moved", "swapped", "tree/leaf"], "old\n")
    place = Place(site, before)
    kept = (place.path / "kept").stat()
    script = f"""
        cd {place.gcs}; echo new >> edited; rm removed; mv moved there; : > empty
        rm swapped; mkdir swapped; echo in > swapped/file; rm -r tree; echo flat > tree
        ln -s /etc/passwd link; ln -s /etc folder-link; mkfifo pipe
        echo model > $(echo $AIP_MODEL_DIR | sed 's|gs://|/gcs/|')weights; chmod 0 model/weights
        exit 3
    """
    ran(site, script, "FAILED", **place.output)
    assert place.files() == {
        "kept": "old\n",
        "edited": "old\nnew\n",
        "there": "old\n",
        "empty": "",
        "swapped/file": "in\n",
        "tree": "flat\n",
        "model/weights": "model\n",
    }
    assert (place.path / "kept").stat().st_ino == kept.st_ino


def test_a_job_whose_output_cannot_be_stored_fails(site):
    place = Place(site)
    script = f"mkdir /gcs/no-such; echo x > /gcs/no-such/file; echo y > {place.gcs}/other"
    error = submit(site, small(script)).wait("FAILED")["error"]["message"]
    assert "/gcs/no-such/file is in no bucket" in error
    assert place.files() == {"other": "y\n"}


def test_a_job_is_told_when_it_writes_over_what_it_did_not_have(site):
    place = Place(site, {"named": "old\n", "unnamed": "old\n"})
    script = f"""
        echo new >> {place.gcs}/named; top=/gcs; cd $top{place.gcs.removeprefix("/gcs")}
        echo new >> unnamed; echo new >> fresh
    """
    [warning] = ran(site, script).printed("It wrote over ")
    assert warning.startswith(f"an object that had not been staged, such as {place.uri}/unnamed.")


def test_a_staged_file_does_not_look_unused_to_a_cleaner_of_scratch_disks(site):
    data = Place(site, {"rows": "x"})
    [times] = ran(site, f"stat -c 'times %.6X %.6Y' {data.gcs}/rows").printed("times ")
    read, written = map(float, times.split())
    assert read > written


def test_outputs_wait_for_room_and_a_pointer_waits_for_its_checkpoint(site):
    place = Place(site, {"latest": "step-1\n"})
    size = 12 << 20
    script = f"""
        cd {place.gcs}; echo ready; {until_there("/job/go")}
        head -c {size} /dev/zero > step-2; sleep 0.05; echo step-2 > latest
    """
    job = submit(site, small(script))
    job.wait_for_line("ready")
    limits = resource.prlimit(site.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(site.process.pid, resource.RLIMIT_FSIZE, (size - 1, limits[1]))
    try:
        let_go(job, "go")
        wait_for(lambda: job.printed("Waiting for the buckets: "), "the upload to be refused")
        assert place.files() == {"latest": "step-1\n"}
    finally:
        resource.prlimit(site.process.pid, resource.RLIMIT_FSIZE, limits)
    job.wait()
    assert (place.path / "step-2").stat().st_size == size
    assert (place.path / "latest").read_text() == "step-2\n"


def test_what_is_stored_while_a_job_runs_is_always_a_whole_checkpoint(site):
    place = Place(site, {"step-1": "whole\n"})
    script = f"""
        cd {place.gcs}; exec 3> step-2 4> events.out.tfevents.1
        echo half >&3; rm step-1; echo first >&4; {until_there("/job/more")}
        echo second >&4; {until_there("/job/rest")}
        echo rest >&3; exec 3>&-; {IDLE}
    """
    job = submit(site, small(script))
    wait_for(lambda: place.files().get("events.out.tfevents.1") == "first\n", "the events")
    let_go(job, "more")
    wait_for(lambda: place.files()["events.out.tfevents.1"] == "first\nsecond\n", "more events")
    assert set(place.files()) == {"step-1", "events.out.tfevents.1"}
    let_go(job, "rest")
    wait_for(lambda: "step-1" not in place.files(), "the old checkpoint to go")
    assert place.files()["step-2"] == "half\nrest\n"
    job.cancel()


def test_the_second_job_reads_from_the_cache_which_the_first_cannot_spoil(site):
    data = Place(site, {"rows": "true " * 1000})
    spoil = f'echo "saw $(head -c4 {data.gcs}/rows)"; F={data.gcs}/rows; printf LIES 1<> $F'
    first = submit(site, small(f"{spoil}; exec 3>> $F; echo spoilt; {IDLE}"))
    first.wait_for_line("spoilt")
    read = f'echo "saw $(head -c4 {data.gcs}/rows)"'
    second = ran(site, read)
    assert "with 0 B from this machine's cache" in first.printed("Staged 4.9 KiB")[0]
    assert "with 4.9 KiB from this machine's cache" in second.printed("Staged 4.9 KiB")[0]
    assert second.printed("saw ") == ["true"]
    first.cancel()
    first.wait("CANCELLED")
    assert ran(site, read).printed("saw ") == ["LIES"]  # a new version of the object

    where = ("--dir", site.rig.node / "cache")
    [cache] = run_json("cache", "show", *where)["caches"]
    assert {c["folder"]: c["bytes"] for c in cache["contents"]}[f"{data.uri}/"] == 10000
    assert f"{data.uri}/" in run("cache", "show", "--home", site.home).stdout
    run("cache", "clear", *where)
    assert "with 0 B from" in ran(site, read).printed("Staged 4.9 KiB")[0]


def test_the_cluster_is_told_which_node_has_the_data(site):
    data, other = Place(site, {"rows": "x"}), Place(site, {"rows": "x"})
    ran(site, f"cat {data.gcs}/rows")
    site.stop()
    site.start()
    with site.rig.busy():
        jobs = [submit(site, small(f"cat {place.gcs}/rows")) for place in (data, other)]
        wait_for(lambda: all(map(site.rig.orders, jobs)), "the orders")
        wishes = [site.rig.orders(job)[0].get("preferred_nodes") for job in jobs]
    assert wishes == [[os.uname().nodename], None]
    for job in jobs:
        job.wait()


def test_the_built_in_trainer_stages_its_data_and_its_model(site, churn_csv):
    place = Place(site, {"churn.csv": churn_csv.read_text()})
    replica = small("")
    arguments = ["train", f"{place.uri}/churn.csv", "--target=churned", "--algorithm=linear"]
    replica["containerSpec"] = {"imageUri": "trainyard", "args": [*arguments, "--epochs=1"]}
    Job(site, site.post(f"{PARENT}/customJobs", job_of(replica, **place.output))["name"]).wait()
    assert {"model/model.json", "model/weights.safetensors"} <= set(place.files())


@slow
def test_an_evicted_job_saves_at_once_and_resumes_from_that(tmp_path):
    with site_with("stage", tmp_path, sync_seconds=3600) as site:
        place = Place(site)
        file = "$(echo $AIP_CHECKPOINT_DIR | sed 's|gs://|/gcs/|')step"
        script = f"""
            F={file}; [ -e $F ] && exec cat $F
            trap 'echo at 7 > $F' TERM; echo ready; {IDLE}
        """
        job = submit(site, small(script), **place.output)
        job.wait_for_line("ready")
        site.rig.evict(job)
        wait_for(place.files, "the checkpoint, while the replica still runs")
        assert job.processes()
        for pid in job.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        job.wait()
        assert job.printed("at ") == ["7"]


@slow
def test_outputs_wait_for_a_server_that_is_away(site):
    place = Place(site)
    job = submit(site, small(f"echo ready; {until_there('/job/go')}; echo x > {place.gcs}/out"))
    job.wait_for_line("ready")
    site.kill()
    let_go(job, "go")
    wait_for(lambda: not job.processes(), "the program to end")
    site.start()
    job.wait()
    assert place.files() == {"out": "x\n"}
    assert len(job.summaries()) == 1


@slow
def test_trials_steps_batches_and_endpoints_are_staged(site, churn_model, churn_csv):
    suite.test_trials_report_through_their_metric_files(site)
    suite.test_pipeline_steps_pass_parameters_and_files(site)
    suite.test_a_model_is_served_and_scores_a_batch_alike(site, churn_model, churn_csv)


@slow
def test_a_mounted_job_has_every_object_and_its_writes_are_stored_by_its_end(mounted):
    place = Place(mounted, {"in/a": "a\n", "old": "old\n"})
    script = f"""set -e
        cd /gcs; cd {place.gcs.removeprefix("/gcs/")}
        tr a b < in/a > out
        mkdir -p deep/er; echo t > deep/er/t; mv deep/er/t deep/er/final; rm old
        head -c 20000000 /dev/zero | tr '\\0' z > large
    """
    job = ran(mounted, script)
    files = place.files()
    assert len(files.pop("large")) == 20000000
    assert files == {"in/a": "a\n", "out": "b\n", "deep/er/final": "t\n"}
    assert job.printed("/gcs is mounted by ")
    wait_for(lambda: not mounted.rig.leftovers(), "the node to be cleared")
    with open("/proc/self/mounts") as mounts:
        assert str(mounted.rig.node) not in mounts.read()


@slow
def test_steps_batches_and_endpoints_run_on_a_mount(mounted, churn_model, churn_csv):
    suite.test_pipeline_steps_pass_parameters_and_files(mounted)
    suite.test_a_model_is_served_and_scores_a_batch_alike(mounted, churn_model, churn_csv)
