"""A replica is frozen and given up for dead. Its successor goes on, and then it wakes."""

import contextlib
import os
import signal

import pytest

from harness import wait_for
from job_rig import Job, job_of, processes_with, submit
from node_rig import Place, site_with
from site_rig import PARENT
from test_executors import small

pytestmark = pytest.mark.cluster

# The first attempt writes in every way that it can, for as long as it lives.
SCRIPT = """
C=$(echo $AIP_CHECKPOINT_DIR | sed 's|gs://|/gcs/|'); mkdir -p $C; cd $C
if [ $TRAINYARD_ATTEMPT != 1 ]; then
    echo "resumed from $(cat saved)"
    for name in saved by-path by-rename by-descriptor by-folder ../elsewhere
    do echo new > $name; done
    exit
fi
echo 7 > saved; echo old > by-descriptor; exec 3>> by-descriptor; echo "token $TRAINYARD_TOKEN"
until [ -e /job/woken ]; do sleep 0.05; done
while :; do
    echo old > ${C}by-path; echo old > ${C}t && mv ${C}t ${C}by-rename; rm -f ${C}saved
    echo old >&3; echo old > by-folder; echo old > ${C%checkpoints/}elsewhere
    echo >> /job/rounds; sleep 0.05
done 2> /dev/null
"""
WRITTEN = ["saved", "by-path", "by-rename", "by-descriptor", "by-folder"]


def send(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


class Sleeper:
    """All of a job's first attempt: its outpost, runner, porter, FUSE client and programs."""

    def __init__(self, job):
        self.job, self.rig = job, job.site.rig
        self.outposts = self.rig.outposts(job)
        [self.camp] = self.rig.node.glob(f"{job.id}-1-*")
        self.others = {*job.processes(), *processes_with(str(self.camp), "cmdline")}

    @contextlib.contextmanager
    def frozen(self):
        """The programs wake at the end, and the outpost, which kills them, only after them."""
        with self.rig.node_lost(self.outposts[0]["node"]):
            send(self.others, signal.SIGSTOP)
            try:
                yield
            finally:
                self.wake()
        wait_for(lambda: not self.camp.exists(), "the outpost to clear up")

    def wake(self):
        send(self.others, signal.SIGCONT)

    def file(self, pattern):
        return next(self.camp.glob(f"*/{pattern}"))


@pytest.mark.parametrize("way", ["shared", "stage", "rclone", "gcsfuse"])
def test_users_code_cannot_overwrite_its_successors_files(way, tmp_path):
    with site_with(way, tmp_path) as site:
        place = Place(site)
        job = submit(site, small(SCRIPT), **place.output)
        wait_for(lambda: "checkpoints/saved" in place.files() and job.printed("token "), "a save")
        old = Sleeper(job)
        token = (old.file("shared") / "token").read_text()
        rounds = old.file("*.scratch") / "rounds"
        with old.frozen():
            job.wait()
            assert job.printed("resumed from ") == ["7"]
            (old.file("*.scratch") / "woken").touch()
            old.wake()
            if way in ("shared", "stage"):  # on a mount, it waits for its outpost
                wait_for(lambda: rounds.exists() and rounds.stat().st_size > 30, "it to write")
        site.request("GET", "/storage/v1/b", token=token, status=401)
        expected = {f"checkpoints/{name}": "new\n" for name in WRITTEN} | {"elsewhere": "new\n"}
        assert place.files() == expected


def test_a_successor_waits_while_the_old_lease_cannot_be_revoked(tmp_path):
    with site_with("shared", tmp_path) as site:
        job = submit(site, small(SCRIPT), **Place(site).output)
        wait_for(lambda: job.printed("token "), "a save")
        lease = site.home / f"buckets/.leases/{job.id}-1"
        obstacle = next((lease / "gcs").iterdir()) / "obstacle"
        obstacle.touch()
        [record] = site.home.glob(f"running/.remote/{job.id}-1")
        with Sleeper(job).frozen():
            wait_for(lambda: "cannot remove" in site.log.read_text(), "the server to try")
        wait_for(lambda: not record.exists(), "it to forget the gang")
        site.stop()  # so that the reason is a fresh one
        site.start()
        wait_for(lambda: "its way to the buckets" in str(job.details()), "the reason")
        assert not job.printed("resumed from ")
        obstacle.unlink()
        job.wait()
        assert not lease.exists()


def test_without_a_sandbox_the_lost_attempt_has_no_path_to_the_buckets(tmp_path):
    with site_with("shared", tmp_path, node={"sandbox": {"enabled": False}}) as site:
        place = Place(site)
        job = submit(site, small(SCRIPT.replace("/job/", "$HOME/../")), **place.output)
        wait_for(lambda: job.printed("token "), "a save")
        old = Sleeper(job)
        rounds = old.file("*.scratch") / "rounds"
        with old.frozen():
            job.wait()
            (old.file("*.scratch") / "woken").touch()
            old.wake()
            wait_for(lambda: rounds.exists() and rounds.stat().st_size > 3, "it to write")
        assert set(place.files().values()) == {"new\n"}
        assert len(place.files()) == len(WRITTEN) + 1
        assert not list((site.home / "buckets/.leases").iterdir())


@pytest.mark.parametrize("way", ["shared", "stage"])
def test_the_built_in_trainer_cannot_overwrite_its_successors_model(way, tmp_path, churn_csv):
    with site_with(way, tmp_path) as site:
        place = Place(site, {"churn.csv": churn_csv.read_text()})
        arguments = ["train", f"{place.uri}/churn.csv", "--target=churned", "--algorithm=mlp"]
        arguments += ["--validation=0", "--steps=100000000", "--checkpoint-every=1"]
        replica = small("")
        replica["containerSpec"] = {"imageUri": "trainyard", "args": arguments}
        job = Job(site, site.post(f"{PARENT}/customJobs", job_of(replica, **place.output))["name"])

        def checkpoints():
            return {name for name in place.files() if name.endswith(".checkpoint")}

        wait_for(checkpoints, "a checkpoint")
        old = Sleeper(job)
        trainer = job.processes("churn.csv")
        with old.frozen():
            wait_for(lambda: any("Resuming" in line for line in job.lines()), "the successor")
            seen = checkpoints()
            wait_for(lambda: checkpoints() - seen, "the successor's own checkpoint")
            job.cancel()
            job.wait("CANCELLED")
            left = place.files()
            scratch = list(old.camp.glob("*/*.gcs"))
            before = [set(folder.rglob("*.checkpoint")) for folder in scratch]
            old.wake()
            wait_for(
                lambda: (
                    not set(trainer) & set(job.processes())
                    or before != [set(folder.rglob("*.checkpoint")) for folder in scratch]
                ),
                "the old trainer to save, or to fail at it",
            )
        assert place.files() == left
