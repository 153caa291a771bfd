"""A project's logins, secrets, network and pools, in containers. `scripts/test cluster`."""

import base64

import pytest

from container_rig import private_podman, running_registry
from harness import files_with, wait_for
from job_rig import job_of, job_site, pool, processes_with, submit
from pool_rig import running_pool
from site_rig import PROJECT, REGION

pytestmark = pytest.mark.cluster

USER, PASSWORD = "robot", "plugh: 'open' sesame"


@pytest.fixture(scope="module")
def podman(tmp_path_factory):
    with private_podman(tmp_path_factory.mktemp("p")) as engine:
        yield engine


@pytest.fixture
def site(tmp_path, podman):
    with job_site(tmp_path, {"runtime": "container", "containers": podman.config()}) as running:
        yield running


def failure_in(site, project, image):
    parent = f"/v1/projects/{project}/locations/{REGION}"
    job = site.post(f"{parent}/customJobs", job_of(pool("true", image=image)))
    return site.wait_for_end(job)["error"]["message"]


def test_a_private_image_runs_only_for_the_project_with_its_login(site, podman, tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry"), (USER, PASSWORD)) as registry:
        image, digest = registry.push("private:1")
        pinned = f"{registry.host}/private@{digest}"
        assert "unauthorized" in failure_in(site, PROJECT, image)

        site.cli("secrets", "login", registry.host, "--username", USER, input=PASSWORD)
        job = submit(site, pool("echo up; sleep 600", image=image))
        job.wait_for_line("up")
        encoded = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        assert files_with(site.folder, PASSWORD, encoded) == []

        assert "unauthorized" in failure_in(site, "other", image)
        assert "unauthorized" in failure_in(site, "other", pinned)
        stored = podman.run("image", "inspect", "--format={{.ID}}", image).strip()
        for name in (f"localhost/busybox@sha256:{stored}", f"localhost/private@{digest}"):
            assert "not in the engine's store" in failure_in(site, "other", name)
    submit(site, pool("true", image=pinned)).wait()  # the registry has gone


def test_a_secret_reaches_the_job_and_not_the_engine(site, podman):
    site.cli("secrets", "set", "TOKEN", input=PASSWORD)
    script = 'echo "has $TOKEN of ${#TOKEN}"; sleep 600'
    variables = {"TOKEN": "trainyard-secret://TOKEN"}
    job = submit(site, pool(script, image="localhost/busybox", env=variables))
    job.wait_for_line(f"has *** of {len(PASSWORD)}")
    assert "sesame" not in podman.run("inspect", *podman.containers())
    assert not processes_with(PASSWORD, "cmdline")
    assert files_with(site.folder, PASSWORD) == []


def test_an_isolated_container_reaches_only_the_server(site, tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as registry:
        script = f"""wget -qO/dev/null -Y off $TRAINYARD_URL/healthz && echo reached server
                     wget -qO/dev/null -Y off http://{registry.host}/v2/ && echo reached registry
                     true"""
        spec = pool(script, image=registry.push("busybox:1")[0])
        before = submit(site, spec)
        before.wait()
        site.cli("network", "isolate")
        after = submit(site, spec)
        after.wait()
    assert before.printed("reached ") == ["server", "registry"]
    assert after.printed("reached ") == ["server"]


def test_the_containers_of_an_isolated_job_reach_each_other_and_the_server(site, tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as registry:
        script = f"""fetch() {{ wget -qO/dev/null -Y off "$2" && echo reached $1; }}
                     [ $RANK = 1 ] && exec httpd -f -p $MASTER_ADDR:$MASTER_PORT -h /etc
                     until fetch peer http://$MASTER_ADDR:$MASTER_PORT/passwd; do sleep 0.1; done
                     fetch server $TRAINYARD_URL/healthz
                     fetch registry http://{registry.host}/v2/
                     true"""
        spec = pool(script, image=registry.push("pair:1")[0])
        site.cli("network", "isolate")
        job = submit(site, spec, spec)
        wait_for(lambda: "exited" in str(job.summaries()), "the primary to end")
    assert job.printed("reached ") == ["peer", "server"]


def test_a_pool_pulls_ahead_with_the_projects_login(site, podman, tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry"), (USER, PASSWORD)) as registry:
        image, digest = registry.push("ahead:1", Env=["PULLED=ahead"])
        site.cli("secrets", "login", registry.host, "--username", USER, input=PASSWORD)
        with running_pool(site, "ahead", options={"images": [image]}) as warmed:
            warmed.warm()
            assert podman.run("image", "inspect", "--format={{.Digest}}", image).strip() == digest
            assert podman.containers() == []
