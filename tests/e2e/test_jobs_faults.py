"""Jobs outlive the server: whenever it dies, none is lost, none runs twice, and no line goes."""

import collections
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from harness import wait_for
from job_rig import Job, job_of, job_site, pool, processes_with, submit, until_there
from members import name_of
from site_rig import PARENT


def assert_nothing_is_left(site):
    wait_for(lambda: not os.listdir(site.home / "running"), "the gangs' files to go")
    wait_for(lambda: not processes_with(f"{site.home}/running/", "cmdline"), "the runners to go")
    assert processes_with(f"{site.home}/running/") == []


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_running_jobs_are_adopted_with_every_line(tmp_path, how):
    with job_site(tmp_path, max_running=3) as site:
        bucket = site.make_bucket("gates")
        counter = submit(
            site,
            """echo $TRAINYARD_TOKEN > /gcs/gates/token; n=0
            until [ -e /gcs/gates/done ]; do n=$((n + 1)); echo "line $n"; sleep 0.002; done
            echo $n > /gcs/gates/count""",
        )
        failing = submit(site, f"echo ready; {until_there('/gcs/gates/down')}; echo bye; exit 5")
        sleeper, queued = submit(site, "echo ready; sleep 600"), submit(site, "true")
        failing.wait_for_line("ready"), sleeper.wait_for_line("ready")
        for _ in range(3):
            counter.wait_for_line(f"line {len(counter.printed('line ')) + 10}")
            getattr(site, how)()
            (bucket / "down").touch()
            wait_for(lambda: not failing.runners(), "a job to end while the server is down")
            site.start()

        assert failing.wait("FAILED")["error"]["message"].endswith("ready\nbye")
        queued.wait()
        assert name_of(site, (bucket / "token").read_text().strip()) == "admin"
        sleeper.cancel()
        sleeper.wait("CANCELLED")
        (bucket / "done").touch()
        counter.wait()
        count = int((bucket / "count").read_text())
        assert counter.printed("line ") == [str(n + 1) for n in range(count)]
        assert_nothing_is_left(site)


def test_a_timeout_and_a_cancel_outlast_the_server(tmp_path):
    with job_site(tmp_path) as site:
        timed = submit(site, "sleep 600", scheduling={"timeout": "1s"})
        stubborn = submit(site, "trap '' TERM; echo ready; sleep 600")
        stubborn.wait_for_line("ready")
        stubborn.cancel()
        site.kill()
        site.start()
        assert timed.wait("FAILED")["error"]["code"] == 4
        stubborn.wait("CANCELLED")
        assert_nothing_is_left(site)


def test_a_flood_of_lines_holds_up_no_other_job(tmp_path):
    with job_site(tmp_path) as site:
        bucket, gate = site.make_bucket("gates"), f"echo ready; {until_there('/gcs/gates/go')}"
        flood, quiet = submit(site, f"{gate}; seq 20000"), submit(site, gate)
        flood.wait_for_line("ready"), quiet.wait_for_line("ready")
        site.stop()
        (bucket / "go").touch()
        wait_for(lambda: not flood.runners() + quiet.runners(), "both to end")
        site.start()
        quiet_end = quiet.wait()["endTime"]
        site.kill()
        site.start()
        assert quiet_end < flood.wait()["endTime"]
        assert flood.lines()[-20001:] == ["ready", *map(str, range(1, 20001))]


STEPS = """echo $CLOUD_ML_JOB_ID-$RANK >> /gcs/runs/list
for n in 1 2 3; do echo "line $n"; sleep $PAUSE; done; exit $STATUS"""


class Killer:
    """Kills and restarts a server at random moments, and talks to it meanwhile."""

    def __init__(self, site, seed):
        self.site, self.moments = site, random.Random(seed)
        self.kills, self.done = 0, threading.Event()

    def run(self):
        try:
            while not self.done.wait(self.moments.expovariate(1 / 0.15)):
                self.site.kill()
                self.kills += 1
                self.site.start()
        finally:
            self.done.set()

    def ask(self, method, path, body=None):
        """The answer, or None if the server died before it gave one."""
        try:
            return self.site.request(method, path, json=body, status=None).json()
        except requests.RequestException:
            assert not self.done.wait(0.02), self.site.log.read_text()
            return None


def submit_200(killer, choices):
    """Waits for the last to end. Gives those acknowledged, and those that we tried to cancel."""
    acknowledged, cancelled = [], set()
    while len(acknowledged) < 200:
        replicas = choices.choice([1, 1, 1, 2])
        status = choices.choice([0, 0, 3]) if replicas == 1 else 0
        env = {"PAUSE": f"{choices.uniform(0, 0.04):.3f}", "STATUS": str(status)}
        job = killer.ask("POST", f"{PARENT}/customJobs", job_of(*[pool(STEPS, env=env)] * replicas))
        if job:
            acknowledged.append(job["name"])
        if job and choices.random() < 0.1:
            cancelled.add(job["name"])
            killer.ask("POST", f"/v1/{job['name']}:cancel", {})
    last = next(name for name in reversed(acknowledged) if name not in cancelled)

    def has_ended():
        time.sleep(0.1)  # leaves the machine to the jobs
        return "endTime" in (killer.ask("GET", f"/v1/{last}") or {})

    wait_for(has_ended, "the last job to end", seconds=400)
    return set(acknowledged), cancelled


@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.soak) for n in (2, 3, 4))])
def test_killing_the_server_at_random_during_200_jobs(tmp_path, seed):
    with job_site(tmp_path, linger_seconds=600) as site:
        bucket, killer = site.make_bucket("runs"), Killer(site, seed)
        with ThreadPoolExecutor() as threads:
            threads.submit(killer.run)
            try:
                acknowledged, cancelled = submit_200(killer, random.Random(1000 + seed))
            finally:
                killer.done.set()

        stored = site.get(f"{PARENT}/customJobs?pageSize=1000")["customJobs"]
        ended = {job["name"]: site.wait_for_end(job) for job in stored}
        runs = collections.Counter((bucket / "list").read_text().split())
        assert killer.kills >= 10
        assert ended.keys() >= acknowledged
        assert max(runs.values()) == 1
        for name in ended.keys() - cancelled:
            job, pools = Job(site, name), ended[name]["jobSpec"]["workerPoolSpecs"]
            status = pools[0]["containerSpec"]["env"][1]["value"]
            assert job.summaries() == [[f"exited with status {status}"] * len(pools)]
            assert job.state() == ("SUCCEEDED" if status == "0" else "FAILED")
            for rank in range(len(pools)):
                assert runs[f"{job.id}-{rank}"] == 1
                assert job.printed("line ", f"workerpool{rank}-0") == ["1", "2", "3"]
        assert_nothing_is_left(site)
        assert "held up" not in site.log.read_text()
