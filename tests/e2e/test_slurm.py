"""What is Slurm's own. test_executors.py has what it must do like any other executor."""

import contextlib
import itertools
import json
import os
import pwd
import shutil
import signal

import pytest

import slurm_rig
from gpu_rig import StandInGpus, uuid_of
from harness import PROGRAM, wait_for
from job_rig import (
    PRIMARY,
    ancestor_of,
    end_all_jobs,
    job_site,
    pool,
    processes_with,
    submit,
    until_there,
)
from members import add_user
from pool_rig import create, delete_all, finished, running_pool, shape
from serving_rig import bucket_folder, new_flag
from site_rig import PROJECT

pytestmark = pytest.mark.cluster

TYPES = {
    "small": {"cpus": 1, "memory_gib": 0.25},
    "wide": {"cpus": 6, "memory_gib": 3},
    "brief": {"cpus": 1, "memory_gib": 0.25},
    "tooled": {"cpus": 1, "memory_gib": 0.25},
    "broken": {"cpus": 1, "memory_gib": 0.25},
}
T4 = {"acceleratorType": "NVIDIA_TESLA_T4", "acceleratorCount": 1}
WORKERS = ["workerpool1-0", "workerpool1-1"]

# The real command, with a record of each call, unless a test has left it a complaint to make once.
WRAPPER = """#!/bin/sh
echo "$*" >> "$0.calls"
if [ -e "$0.fault" ]; then cat "$0.fault" >&2; rm "$0.fault"; exit 1; fi
exec {real} "$@"
"""


def machine(script, kind="small", **options):
    return pool(script, machineType=kind, **options)


def site_of(rig, folder, config, launcher=()):
    launcher = (*launcher, *rig.launcher)
    return job_site(folder, config, launcher, machine_types=TYPES, stop_grace_seconds=5)


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with slurm_rig.rig(tmp_path_factory.mktemp("rig")) as opened:
        yield opened


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    for name in ("srun", "sbatch", "squeue", "sinfo", "scancel"):
        (folder / name).write_text(WRAPPER.format(real=shutil.which(name)))
        (folder / name).chmod(0o755)
    return folder


def calls_of(command):
    return command.with_suffix(".calls").read_text().splitlines()


@pytest.fixture(scope="module")
def software(tmp_path_factory):
    """Environment modules: one for a program, and one for a stand-in of NVIDIA's driver."""
    folder = tmp_path_factory.mktemp("software")
    gpus = StandInGpus(folder, ["Tesla T4", "Tesla T4"])
    driver = "".join(f"setenv {name} {value}\n" for name, value in gpus.variables.items())
    (folder / "driver").write_text(f"#%Module\n{driver}")
    (folder / "tool").write_text(
        f"#%Module\nprepend-path PATH {folder}/bin\nsetenv TOOL {{a $b}}\n"
    )
    (folder / "bin").mkdir()
    (folder / "bin/greet").write_text('#!/bin/sh\necho "hello from $TOOL"\n')
    (folder / "bin/greet").chmod(0o755)
    (folder / "scratch").mkdir(mode=0o777)
    return folder


@pytest.fixture(scope="module")
def site(rig, commands, software, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    mounts = {"mounts": [f"{software}/bin"], "writable_mounts": [f"{software}/scratch"]}
    machines = [
        {
            "accelerator": T4["acceleratorType"],
            "gpu": "t4",
            "partition": "gpu",
            "modules": ["driver"],
        },
        {"machine_type": "bri*", "partition": "brief", "time_limit_minutes": 1},
        {"machine_type": "tooled", "modules": ["tool"], "options": ["--comment=a; b"]} | mounts,
        {"machine_type": "broken", "modules": ["absent"]},
    ]
    node = {"gpus": {"device_folder": f"{software}/gpus/dev"}}
    settings = {"machines": machines, "commands": str(commands), "poll_seconds": 1}
    config = rig.config(folder, node, account="lab", **settings)
    with site_of(rig, folder, config, ["env", f"MODULEPATH={software}"]) as running:
        bucket_folder(running)
        yield running
        wait_for(lambda: not rig.leftovers(), "Slurm to be rid of our work")


@pytest.fixture(autouse=True)
def leaves_no_job(site):
    yield
    end_all_jobs(site)


def ever(rig, job, fields="%T"):
    """A line for each of Slurm's jobs that there has been for ours."""
    lines = rig.jobs(f"%j {fields}", "--states=all", "--sort=i")
    return [line.partition(" ")[2] for line in lines if f"-{job.id}-" in line]


def test_a_gang_is_one_allocation_of_its_size(rig, site):
    go_on = new_flag(site)
    script = f"echo ready; {until_there(go_on.path)}"
    job = submit(site, machine(script, "wide"), machine(script, "wide", replicas=2))
    for task in [PRIMARY, *WORKERS]:
        job.wait_for_line("ready", task)
    assert ever(rig, job, "%P %a %D %C %m") == ["main lab 3 18 512M"]
    assert not processes_with("trainyard-ticket", "cmdline") + processes_with("trainyard-ticket")
    go_on.set()
    job.wait()
    wait_for(lambda: ever(rig, job) == ["COMPLETED"], "Slurm to call it complete")


def test_unlike_pools_are_one_heterogeneous_job_and_share_no_gpu(rig, site):
    go_on = new_flag(site)
    script = f'echo "has $RANK [$CUDA_VISIBLE_DEVICES]"; echo ready; {until_there(go_on.path)}'
    job = submit(site, machine(script), machine(script, replicas=2, **T4))
    for task in [PRIMARY, *WORKERS]:
        job.wait_for_line("ready", task)
    [(leader, gpus), (same, plain)] = (line.split("+") for line in ever(rig, job, "%i %P %C"))
    assert (same, gpus, plain) == (leader, "0 gpu 2", "1 main 1")
    had = [job.printed("has ", task)[0] for task in [PRIMARY, *WORKERS]]
    assert had == ["0 []", f"1 [{uuid_of(0)}]", f"2 [{uuid_of(1)}]"]
    go_on.set()
    job.wait()


def test_a_machine_type_brings_its_modules_mounts_and_options(rig, site, software):
    script = f"greet; echo kept > {software}/scratch/note; ! touch {software}/bin/mine"
    job = submit(site, machine(script, "tooled"))
    job.wait()
    assert "hello from a $b" in job.lines()
    assert (software / "scratch/note").read_text() == "kept\n"
    assert ever(rig, job, "%k") == ["a; b"]
    submit(site, machine(f'! ls {software}/bin && test -z "$TOOL"')).wait()
    error = submit(site, machine("true", "broken")).wait("FAILED")["error"]["message"]
    assert "module load absent: " in error
    assert "Unable to locate a modulefile" in error


def test_waiting_jobs_give_slurms_reason_share_one_poll_and_are_submitted_once(rig, site, commands):
    with rig.busy():
        jobs = [submit(site, machine("echo ran")) for _ in range(6)]
        for job in jobs:
            wait_for(lambda j=job: "Slurm says " in j.details().get("waiting", ""), "a reason")
        reasons = {job.details()["waiting"].rstrip(".").split()[-1] for job in jobs}
        assert reasons <= {"Resources", "Priority"}
        assert all(f"-{job.id}-" in calls_of(commands / "squeue")[-1] for job in jobs)
        site.kill()
        site.start()
        jobs[0].cancel()
        wait_for(lambda: ever(rig, jobs[0]) == ["CANCELLED"], "it to leave Slurm's queue")
    for job in jobs[1:]:
        job.wait()
        assert len(ever(rig, job)) == job.lines().count("ran") == 1


def test_a_request_that_went_unanswered_is_repeated_and_a_refusal_fails_the_job(site, commands):
    fault = "srun: error: Unable to allocate resources: {}\n"
    (commands / "srun.fault").write_text(fault.format("Socket timed out on send/recv operation"))
    job = submit(site, machine("true"))
    job.wait()
    assert "Slurm cannot be reached: Socket timed out" in job.said()
    assert len(job.summaries()) == 1
    refusal = "Invalid account or account/partition combination specified"
    (commands / "srun.fault").write_text(fault.format(refusal))
    error = submit(site, machine("true")).wait("FAILED")["error"]["message"]
    assert f"Slurm refuses it: {refusal}" in error


def ours_with(rig, words):
    return set(processes_with(f"SLURM_CONF={rig.folder}/")) & set(processes_with(words, "cmdline"))


def test_a_job_restarts_when_its_outpost_is_killed(rig, site):
    job = submit(site, machine("[ $TRAINYARD_ATTEMPT = 2 ] || { echo ready; sleep 600; }"))
    job.wait_for_line("ready")
    os.kill(ancestor_of(ours_with(rig, "\0outpost\0")), signal.SIGKILL)
    job.wait()
    wait_for(lambda: not rig.leftovers() and not job.processes(), "its first attempt to go")
    assert len(ever(rig, job)) == len(job.summaries()) == 2


def test_a_job_outlasts_all_that_ran_on_the_servers_machine_and_frees_its_nodes(rig, site):
    go_on = new_flag(site)
    job = submit(site, machine(f"echo ready; {until_there(go_on.path)}"))
    job.wait_for_line("ready")
    site.kill()
    sruns = ours_with(rig, f"-{job.id}-1\0")
    assert len(sruns) > 1  # with its runner
    for number, pid in itertools.product([signal.SIGSTOP, signal.SIGKILL], sruns):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
    site.start()
    go_on.set()
    job.wait()
    wait_for(lambda: ever(rig, job) in (["CANCELLED"], ["COMPLETED"]), "its allocation to end")


def held(rig):
    """The ids of the allocations that are held, and their CPUs."""
    rows = (line.split() for line in rig.jobs("%A %C %j", "--states=RUNNING"))
    return {number: int(cpus) for number, cpus, name in rows if "-pool-" in name}


def test_a_pools_jobs_are_steps_of_allocations_that_outlast_the_server(rig, site):
    shapes = shape(1, machine="small"), shape(2, machine="wide")
    with running_pool(site, "kept", *shapes) as kept:
        before = held(rig)
        assert sorted(before.values()) == [1, 12]
        go_on = new_flag(site)
        script = f"echo ready; {until_there(go_on.path)}"
        job = kept.submit(machine(script), machine(script, "wide", replicas=2))
        for task in [PRIMARY, *WORKERS]:
            job.wait_for_line("ready", task)
        steps = [line for line in rig.jobs("%i %j", "--steps") if f"-{job.id}-" in line]
        assert {step.partition(".")[0] for step in steps} == set(before)
        site.kill()
        site.start()
        go_on.set()
        job.wait()
        assert not ever(rig, job)
        assert held(rig) == before

        pools = kept.get()["resourcePools"]
        pools[0]["replicaCount"] = 3
        finished(site, kept.update("resource_pools.replica_count", resourcePools=pools))
        wait_for(lambda: sorted(held(rig).values()) == [1, 2, 12], "it to grow beside what it had")
        kept.submit(machine("true"), machine("true", replicas=2)).wait()

        rig.run("scancel", *before)
        wait_for(lambda: not set(before) & set(held(rig)), "Slurm to take the nodes")
        kept.submit(machine("true", "wide")).wait()
    wait_for(lambda: not held(rig), "the nodes to be given back")


def test_a_pool_that_loses_its_node_gets_another_and_its_job_restarts_once(rig, site):
    with running_pool(site, "unlucky", shape(1, machine="small")) as unlucky:
        script = "[ $TRAINYARD_ATTEMPT != 1 ] || { echo ready; sleep 600; }"
        job = unlucky.submit(machine(script))
        job.wait_for_line("ready")
        [node] = rig.jobs("%N", "--states=RUNNING")
        with rig.node_lost(node):
            job.wait()
        assert sum(not attempt.get("preemption") for attempt in job.details()["attempts"]) == 2


def test_a_pool_that_scales_holds_its_least_and_overflows(rig, site):
    with running_pool(site, "elastic", shape(1, 2, machine="small")) as elastic:
        go_on = new_flag(site)
        jobs = [elastic.submit(machine(f"echo ready; {until_there(go_on.path)}")) for _ in range(2)]
        for job in jobs:
            job.wait_for_line("ready")
        assert [*held(rig).values()] == [1]
        assert sorted(len(ever(rig, job)) for job in jobs) == [0, 1]
        go_on.set()


def test_before_a_time_limit_jobs_save_and_requeue_and_a_pool_is_replaced(rig, site):
    script = """
        [ $TRAINYARD_ATTEMPT = 1 ] || exit 0
        trap 'sleep 1; echo saved; exit 0' TERM; while :; do sleep 0.1; done
    """
    once = {"scheduling": {"disableRetries": True}}
    alone = submit(site, machine(script, "brief"), **once)
    with running_pool(site, "brief", shape(1, machine="brief")) as brief:
        [first] = held(rig)
        for job in [brief.submit(machine(script, "brief"), **once), alone]:
            job.wait()
            assert "saved" in job.lines()
            assert "near its time limit" in job.details()["attempts"][0]["preemption"]
        wait_for(lambda: len(now := held(rig)) == 1 and first not in now, "its successor alone")
        assert brief.state() == "RUNNING"
    assert not rig.jobs("%j", "--states=TIMEOUT")


def test_doctor_looks_from_the_nodes(site):
    def findings():
        done = site.cli(
            "doctor", "--json", env=dict(v.split("=") for v in site.command if "=" in v), status=1
        )
        return {f["check"]: (f["verdict"], f["detail"]) for f in json.loads(done.stdout)["checks"]}

    found = findings()
    for check in ["n3: our address", "n3: storage", "n3: GPU 0", "Slurm", "Slurm: machines[0]"]:
        assert found[check][0] == "ok", found
    assert found["Slurm: machines[3]"][0] == "failed"
    assert "module load absent" in found["Slurm: machines[3]"][1]


def staged(rig, folder, **slurm):
    """Other Unix users cannot enter the server's home, so their buckets are staged."""
    node = {"folder": f"{rig.local}/{folder.name}-%u", "gcs": "stage"}
    return rig.config(folder, node, allow_root=False, poll_seconds=1, **slurm)


def test_a_job_goes_to_the_node_that_has_its_data_unless_that_is_busy(rig, tmp_path):
    def node_of_a_reader(but=None):
        if but:
            rig.run("salloc", "--no-shell", "--exclusive", f"--nodelist={but}", "--job-name=hog")
        job = submit(site, machine("cat /gcs/data/rows > /dev/null"))
        job.wait()
        rig.run("scancel", "--name=hog")
        wait_for(lambda: not rig.jobs(), "the nodes to be free")
        assert len(job.summaries()) == 1
        return ever(rig, job, "%N")[-1]

    with site_of(rig, tmp_path, rig.config(tmp_path, {"gcs": "stage"})) as site:
        (site.make_bucket("data") / "rows").write_bytes(os.urandom(2**20))
        assert node_of_a_reader(but="n1,n3") == "n2"
        assert node_of_a_reader() == "n2"
        assert node_of_a_reader(but="n2") != "n2"


def add_people(site, *names):
    return [add_user(site, "editor", PROJECT, name=name).token for name in names]


def test_jobs_are_charged_to_their_users_and_run_as_them_but_never_as_root(rig, tmp_path):
    slurm_rig.need_public(PROGRAM)
    users = {"ada": {"unix_user": "daemon", "account": "physics"}, "bo": {"unix_user": "games"}}
    projects = {PROJECT: {"account": "shared"}}
    config = staged(rig, tmp_path, users=users, projects=projects, unlisted_users="same_name")
    with site_of(rig, tmp_path, config) as site:
        bucket = site.make_bucket("out")
        ada, bo, root, stranger = add_people(site, "ada", "bo", "root", "stranger")
        for token, expected in [(ada, "daemon physics"), (bo, "games shared")]:
            job = submit(site, machine("echo $CLOUD_ML_JOB_ID > /gcs/out/last"), token=token)
            job.wait()
            assert ever(rig, job, "%u %a") == [expected]
            assert (bucket / "last").read_text() == f"{job.id}\n"
        for token, why in [(root, "root is the system's"), (stranger, 'no Unix user "stranger"')]:
            job = submit(site, machine("true"), token=token)
            assert why in job.wait("FAILED")["error"]["message"]
            assert not ever(rig, job)

        with running_pool(site, "adas", shape(1, machine="small"), token=ada) as adas:
            adas.submit(machine("true"), token=ada).wait()
            error = adas.submit(machine("true"), token=bo).wait("FAILED")["error"]
            assert "held by daemon" in error["message"]

        site.stop()
        site.configure(json.loads((site.home / "config.yaml").read_text()) | staged(rig, tmp_path))
        site.start()
        assert (
            "would run as root" in submit(site, machine("true")).wait("FAILED")["error"]["message"]
        )
        refused = finished(site, create(site, "roots", shape(1, machine="small")).creation)
        assert "would run as root" in refused["error"]["message"]
        delete_all(site)
        wait_for(lambda: not rig.leftovers(), "Slurm to be rid of our work")


SUDOERS = """
Cmnd_Alias SLURM = /usr/bin/srun, /usr/bin/sbatch, /usr/bin/scancel
Defaults!SLURM env_keep += "SLURM_CONF"
Defaults !fqdn
daemon ALL = (games) NOPASSWD: SLURM
"""


def test_a_server_that_is_not_root_becomes_its_users_through_sudo(rig):
    slurm_rig.need_public(PROGRAM)
    folder, server = rig.folder / "with-sudo", pwd.getpwnam("daemon")
    (folder / "home").mkdir(parents=True)
    os.chown(folder / "home", server.pw_uid, server.pw_gid)
    (folder / "sudoers").write_text(SUDOERS)
    (folder / "sudoers").chmod(0o440)
    become = f"setpriv --reuid={server.pw_uid} --regid={server.pw_gid} --clear-groups"
    script = f'mount --bind {folder}/sudoers /etc/sudoers && cd / && exec {become} "$@"'
    users = {"ada": {"unix_user": "games"}, "bo": {"unix_user": "mail"}}
    config = staged(rig, folder, users=users) | {"python": {}}
    with site_of(rig, folder, config, ["unshare", "--mount", "sh", "-c", script, "sh"]) as site:
        ada, bo = add_people(site, "ada", "bo")
        for token, unix_user in [(ada, "games"), (None, "daemon")]:
            job = submit(site, machine("true"), token=token)
            job.wait()
            assert ever(rig, job, "%u") == [unix_user]
        assert (
            "sudo: " in submit(site, machine("true"), token=bo).wait("FAILED")["error"]["message"]
        )
        with rig.busy():
            job = submit(site, machine("true"), token=ada)
            wait_for(lambda: ever(rig, job) == ["PENDING"], "it to queue")
            job.cancel()
            wait_for(lambda: ever(rig, job) == ["CANCELLED"], "it to leave Slurm's queue")
