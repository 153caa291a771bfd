"""Projects that are cut off from the network. Jobs dial only listeners that these tests start."""

import json
import socket

import pytest

from harness import wait_for
from job_rig import PRIMARY, job_of, job_site, pool, processes_with, submit
from members import OWN, add_user, audit
from runtime_rig import ordinary_site
from serving_rig import create_endpoint, error_of, serving_site, upload
from site_rig import PARENT, PROJECT

NETWORK = f"{OWN}/projects/{PROJECT}/network"

HELPERS = """
import http.client, json, os, socket, time, urllib.parse
server = urllib.parse.urlsplit(os.environ["TRAINYARD_URL"])

def reaches(port):
    with socket.socket() as s:
        return s.connect_ex(("127.0.0.1", int(port))) == 0

def report():
    api = http.client.HTTPConnection(server.netloc)
    bearer = {"Authorization": "Bearer " + os.environ["TRAINYARD_TOKEN"]}
    api.request("GET", "/trainyard/v1/server", headers=bearer)
    seen = {"api": api.getresponse().status, "outside": reaches(os.environ["OUTSIDE"])}
    print("saw", json.dumps(seen))
"""

# The primary reports last, when a worker that may have made their network has gone.
GANG = """
if os.environ["RANK"] == "0":
    with socket.create_server(("127.0.0.1", int(os.environ["MASTER_PORT"]))) as listener:
        for _ in range(2):
            listener.accept()[0].recv(1)
    time.sleep(0.1)
else:
    while not reaches(os.environ["MASTER_PORT"]):
        time.sleep(0.01)
report()
"""


@pytest.fixture(scope="module")
def outside():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with job_site(tmp_path_factory.mktemp("isolation"), {"runtime": "host"}) as running:
        if not running.get(NETWORK)["enforceable"]:
            pytest.skip("this machine gives jobs no network namespaces")
        yield running


def python(script, outside, replicas=1, image="python:3"):
    spec = pool("", replicas, {"OUTSIDE": str(outside)}, image)
    spec["containerSpec"]["command"] = ["python3", "-c", HELPERS + script]
    return spec


def seen_by(job, task=PRIMARY):
    job.wait()
    return json.loads(job.printed("saw ", task)[0])


def test_an_isolated_job_reaches_the_server_and_nothing_else(site, outside):
    site.cli("network", "open")
    job = submit(site, python("report()", outside))
    assert seen_by(job) == {"api": 200, "outside": True}

    site.cli("network", "isolate")
    assert site.cli("network", "show").stdout == "isolated\n"
    job = submit(site, python("report()", outside))
    assert seen_by(job) == {"api": 200, "outside": False}
    assert "Its network leads only to the server." in job.lines()[0]


def test_the_replicas_of_a_gang_reach_each_other(site, outside):
    site.cli("network", "isolate")
    job = submit(site, python(GANG, outside), python(GANG, outside, replicas=2))
    for task in (PRIMARY, "workerpool1-0", "workerpool1-1"):
        assert seen_by(job, task) == {"api": 200, "outside": False}
    wait_for(lambda: not processes_with(f"/running/{job.id}-1/", "cmdline"), "its warden to go")


def test_an_ordinary_users_server_isolates_a_gang_too(outside):
    with ordinary_site(namespaces=True) as site:
        site.request("PUT", NETWORK, json={"isolated": True})
        pools = [python(GANG, outside, replicas, "trainyard") for replicas in (1, 2)]
        assert seen_by(submit(site, *pools)) == {"api": 200, "outside": False}


@pytest.mark.soak
def test_a_models_own_requirements_are_built_without_the_network(tmp_path, outside):
    model = tmp_path / "model"
    model.mkdir()
    (model / "model.onnx").touch()
    wheel = f"http://127.0.0.1:{outside}/onnxruntime-1.0-py3-none-any.whl"
    (model / "requirements.txt").write_text(f"onnxruntime @ {wheel}\n")
    with serving_site(tmp_path) as site:
        site.cli("network", "isolate")
        operation = create_endpoint(site).start_deploy(upload(site, model, "trainyard/onnx"))
        assert "Connection refused" in error_of(site, operation)["message"]


def test_only_an_admin_changes_it(site):
    editor, admin = (add_user(site, role, PROJECT) for role in ("editor", "admin"))
    site.request("PUT", NETWORK, json={"isolated": False}, token=editor.token, status=403)
    site.request("PUT", NETWORK, token=admin.token, status=400)
    site.request("PUT", NETWORK, json={"isolated": True}, token=admin.token)
    assert site.get(NETWORK, token=editor.token)["isolated"]
    assert not site.get(f"{OWN}/projects/other/network")["isolated"]
    assert audit(site, PROJECT, caller=admin.name)[-1]["permission"] == "trainyard.network.update"


def test_a_server_that_cannot_enforce_it_refuses_the_job(tmp_path):
    with job_site(tmp_path, {"sandbox": {"enabled": False}}) as site:
        assert "cannot isolate jobs" in site.cli("network", "isolate").stderr
        refused = site.post(f"{PARENT}/customJobs", job_of("true"), status=400)
        assert "cannot enforce, as it has no sandbox" in refused["error"]["message"]
