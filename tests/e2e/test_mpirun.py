"""The way from mpirun to the other replicas. Here the job's launcher is a shell, so that it can
misbehave; test_distributed.py has the real ones."""

import contextlib
import json

import pytest

from container_rig import private_podman
from harness import wait_for
from job_rig import job_site, pool, submit, until_there

WORKER = "workerpool1-0"
WITH_LAUNCHER = "PATH=$TRAINYARD_MPI_LINKS/launchers:/gcs/programs:$PATH\n"


@contextlib.contextmanager
def site_with_launcher(folder, config=None):
    with job_site(folder, config) as running:
        running.programs = running.make_bucket("programs")
        launcher = running.programs / "orterun"
        launcher.write_text('#!/bin/sh\neval "$1"\n')
        launcher.chmod(0o755)
        yield running


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with site_with_launcher(tmp_path_factory.mktemp("site")) as running:
        yield running


def on_all(site, script, workers=1, **env):
    script = WITH_LAUNCHER + script
    return submit(site, pool(script, env=env), pool(script, workers, env=env))


def test_commands_run_in_the_workers_once_those_have_come_to_the_launcher(site):
    job = on_all(
        site,
        """
        [ $RANK = 0 ] || sleep 0.2
        echo "made by $RANK" > file
        orterun 'cat $OMPI_MCA_orte_default_hostfile; trainyard-rsh -x workerpool1-1 cat file'
        orterun 'trainyard-rsh workerpool1-0 exit 7; echo "status $?"'
        """,
        workers=2,
    )
    job.wait()
    hosts = ["localhost slots=1", "workerpool1-0 slots=1", "workerpool1-1 slots=1"]
    assert job.lines()[-4:] == [*hosts, "status 7"]
    assert job.printed("made by ", "workerpool1-1") == ["2"]
    assert job.summaries() == [["exited with status 0"] * 3]


def assert_worker_is_reached(site, image="trainyard", programs="/gcs/programs"):
    script = WITH_LAUNCHER.replace("/gcs/programs", programs)
    both = pool(f"{script}orterun 'trainyard-rsh {WORKER} echo ran in \\$RANK'", image=image)
    job = submit(site, both, both)
    job.wait()
    assert job.printed("ran in ", WORKER) == ["1"]


def test_it_needs_no_sandbox(tmp_path):
    with site_with_launcher(tmp_path, {"sandbox": {"enabled": False}}) as site:
        assert_worker_is_reached(site, programs=str(site.programs))


@pytest.mark.cluster
def test_it_works_between_containers(tmp_path, tmp_path_factory):
    with private_podman(tmp_path_factory.mktemp("p")) as podman:
        config = {"runtime": "container", "containers": podman.config()}
        with site_with_launcher(tmp_path, config) as site:
            assert_worker_is_reached(site, image="localhost/busybox")


def test_no_daemon_outlives_its_run(site):
    daemon = "setsid sleep 31415 >/dev/null &"
    job = on_all(
        site,
        f"""
        orterun 'trainyard-rsh {WORKER} "{daemon}"; {daemon} {until_there("/gcs/programs/seen")}'
        echo over; sleep 600
        """,
    )
    wait_for(lambda: len(job.processes("sleep\0" + "31415")) == 2, "the daemons")
    (site.programs / "seen").touch()
    job.wait_for_line("over")
    assert not job.processes("sleep\0" + "31415")
    job.cancel()


def test_a_failure_is_the_primarys_to_explain(site):
    error = on_all(site, "orterun 'echo no rows; exit 9'").wait("FAILED")["error"]["message"]
    assert error.startswith("The replica workerpool0-0 exited with status 9")
    assert error.endswith("no rows")


def test_a_caller_with_another_key_runs_nothing(site):
    ask = f"trainyard-rsh {WORKER} echo ran"
    job = on_all(site, f"""orterun 'TRAINYARD_MPI_KEY=other {ask} 1; echo "status $?"; {ask} 2'""")
    job.wait()
    assert job.printed("status ") == ["255"]
    assert job.printed("ran ", WORKER) == ["2"]
    assert job.printed("trainyard: warning: refused a caller", WORKER)


def test_the_key_is_in_no_log(site):
    job = on_all(site, "orterun 'echo key $TRAINYARD_MPI_KEY'")
    job.wait()
    assert job.printed("key ") == ["***"]


def test_a_worker_with_a_command_of_its_own_is_lent_all_along(site):
    script = f"orterun 'trainyard-rsh {WORKER} echo ran in \\$RANK'"
    waits = pool(until_there("/gcs/programs/done"))
    job = submit(site, pool(f"{WITH_LAUNCHER}{script}; {script}; touch /gcs/programs/done"), waits)
    job.wait()
    assert job.printed("ran in ", WORKER) == ["1", "1"]


def test_a_worker_that_never_comes_is_named(site):
    job = on_all(site, "[ $RANK = 1 ] || orterun true", TRAINYARD_MPI_WAIT_SECONDS="0.1")
    assert f"{WORKER} has not come to mpirun in 0.1 s" in job.wait("FAILED")["error"]["message"]


def test_a_missing_launcher_is_named(site):
    both = pool("") | {"containerSpec": {"imageUri": "trainyard", "command": ["/absent/mpirun"]}}
    error = submit(site, both, both).wait("FAILED")["error"]["message"]
    assert "cannot run /absent/mpirun" in error


def test_submit_lays_the_pools_out(site):
    def submit_with(*flags, **options):
        words = ["--no-snapshot", "--image", "trainyard", *flags, "--json", "--", "--version"]
        return site.cli("jobs", "submit", *words, **options)

    spec = json.loads(submit_with("--parameter-servers", 2).stdout)["jobSpec"]
    assert [p.get("replicaCount") for p in spec["workerPoolSpecs"]] == ["1", None, "2"]
    assert "jax" in submit_with("--framework", "jacks", status=2).stderr
    refused = submit_with("--env", "TRAINYARD_FRAMEWORK=torch", status=1).stderr
    assert "PyTorch and TensorFlow need none" in refused
