"""The server dies while it has replicas, and while they come and go."""

import contextlib
import os
import random
import signal
import sqlite3
import time

import pytest

from harness import wait_for
from job_rig import processes_with
from serving_rig import create_endpoint, result_of, serving_site, upload

CUSTOMER = {"age": 40, "usage": 50, "plan": "pro"}
MACHINES = {"small": {"cpus": 1, "memory_gib": 1}, "other": {"cpus": 1, "memory_gib": 0.5}}


def leftovers(site):
    with contextlib.closing(sqlite3.connect(site.home / "trainyard.db")) as db:
        rows = db.execute(
            "SELECT owner FROM workloads UNION ALL "
            "SELECT name FROM resources WHERE name GLOB '*/servingReplicas/*'"
        ).fetchall()
    folders = list((site.home / "running").iterdir())
    return rows + folders + processes_with(f"{site.home}/running/", "cmdline")


def test_replicas_outlive_the_server_and_those_that_did_not_are_replaced(tmp_path, churn_model):
    with serving_site(tmp_path) as site:
        endpoint = create_endpoint(site)
        id = endpoint.deploy(upload(site, churn_model), least=2, most=3)
        processes = endpoint.processes(id)
        for end in (site.kill, site.stop):
            end()
            site.start()
            assert endpoint.predict([CUSTOMER])["predictions"]
            assert endpoint.processes(id) == processes

        site.kill()
        for process in processes_with(f"{site.home}/running/", "cmdline") + processes:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)  # as when the machine restarts
        site.start()
        assert endpoint.predict([CUSTOMER])["predictions"]
        wait_for(lambda: len(endpoint.replicas(id, "READY")) == 2, "two new replicas")


@pytest.mark.parametrize("rounds", [4, pytest.param(150, marks=pytest.mark.soak)])
def test_a_server_killed_at_any_moment_leaves_nothing_astray(tmp_path, churn_model, rounds):
    rng = random.Random(rounds)

    def survive(operation):
        for _ in range(2):
            time.sleep(rng.uniform(0, 0.2) ** 2)
            site.kill()
            site.start()
        return result_of(site, operation)

    with serving_site(tmp_path, machine_types=MACHINES) as site:
        endpoint, model = create_endpoint(site), upload(site, churn_model)
        for _ in range(rounds):
            id = survive(endpoint.start_deploy(model, least=2))["deployedModel"]["id"]
            assert endpoint.predict([CUSTOMER])["deployedModelId"] == id
            survive(endpoint.start_mutate(id, machineSpec={"machineType": "other"}))
            wait_for(lambda id=id: len(endpoint.processes(id)) == 2, "two replicas and no more")
            survive(endpoint.start_undeploy(id))
            assert endpoint.processes(id) == []
        wait_for(lambda: not leftovers(site), "nothing to be left")
