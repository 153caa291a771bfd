"""Images on Slurm's nodes, through real Apptainer and a real registry."""

import shutil
import subprocess
import uuid

import pytest

import slurm_rig
from container_rig import layer_of, running_registry
from harness import PROGRAM, ROOT, files_with, wait_for
from job_rig import job_of, job_site, pool, submit
from members import add_user
from serving_rig import BUCKET, bucket_folder, create_endpoint, upload
from site_rig import PROJECT, REGION

pytestmark = pytest.mark.cluster

APPTAINER = ROOT / "build/apptainer/bin/apptainer"
LOGIN = ("ada", uuid.uuid4().hex)


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    if not APPTAINER.exists() or not shutil.which("docker-registry"):
        pytest.skip("Apptainer and a registry must be installed; use scripts/test cluster")
    with slurm_rig.rig(tmp_path_factory.mktemp("rig")) as opened:
        yield opened


@pytest.fixture(scope="module")
def registry(rig, tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry"), LOGIN, slurm_rig.HEAD) as running:
        yield running


def containers_for(registry, **more):
    return {
        "enabled": True,
        "engine": str(APPTAINER),
        "insecure_registries": [registry.host],
    } | more


def log_in(site, registry):
    site.cli("secrets", "login", registry.host, "--username", LOGIN[0], input=LOGIN[1])


@pytest.fixture(scope="module")
def site(rig, registry, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "sifs/team").mkdir(parents=True)
    containers = containers_for(registry, sif_folder=f"{folder}/sifs")
    config = rig.config(folder, {"containers": containers}, poll_seconds=1)
    with job_site(folder, config, rig.launcher, stop_grace_seconds=5) as running:
        bucket_folder(running)
        log_in(running, registry)
        yield running


def test_an_image_runs_with_its_own_settings_and_sees_only_its_buckets(site, registry):
    script = f"""#!/bin/sh
        echo "got $* | $ODD | $OURS | $PWD | $HOME$APPTAINER_NAME"
        echo made > /gcs/{BUCKET}/from-image
        touch /tmp/a $HOME/b && ! touch /c && ! ls {site.home} && grep -q localhost /etc/hosts &&
        wget -qO/dev/null -Y off $TRAINYARD_URL/healthz
    """
    settings = {"Entrypoint": ["/go", "$(a)"], "Cmd": ["b  c"], "WorkingDir": "/etc", "User": "app"}
    layer = layer_of({"go": script})
    image, digest = registry.push("own:1", layer, Env=['ODD=$(x) "y"', "OURS=no"], **settings)
    spec = pool("", image=image, env={"OURS": "yes"})
    del spec["containerSpec"]["command"]
    job = submit(site, spec)
    job.wait()
    assert job.printed("got ") == ['$(a) b  c | $(x) "y" | yes | /etc | /job/home']
    assert (bucket_folder(site) / "from-image").read_text() == "made\n"
    assert f"Image: {registry.host}/own@{digest}" in job.lines()
    assert job.lines()[0].endswith("under Apptainer.")
    assert not files_with(site.folder, LOGIN[1])

    again = submit(site, spec)
    again.wait()
    converted = [any("Creating SIF" in line for line in j.lines()) for j in (job, again)]
    assert converted == [True, False]

    for name in (image, f"{registry.host}/own@{digest}"):
        jobs = f"/v1/projects/other/locations/{REGION}/customJobs"
        error = site.wait_for_end(site.post(jobs, job_of(pool("true", image=name))))["error"]
        assert "its image could not be pulled" in error["message"]


def test_a_restart_keeps_its_digest_and_an_eviction_gives_time_to_save(rig, site, registry):
    image, _ = registry.push("moving:1", layer_of({"which": "first"}))
    script = """
        echo "is $(cat /which)"; [ $TRAINYARD_ATTEMPT = 1 ] || exit 0
        trap 'sleep 1; echo saved; exit 0' TERM; echo ready; while :; do sleep 0.1; done
    """
    job = submit(site, pool(script, image=image))
    job.wait_for_line("ready")
    registry.push("moving:1", layer_of({"which": "second"}))
    rig.evict(job)
    job.wait()
    assert job.printed("is ") == ["first", "first"]
    assert "saved" in job.lines()


def test_cancelling_leaves_no_process(site, registry):
    image, _ = registry.push("plain:1")
    job = submit(site, pool("trap '' TERM; setsid sleep 600 & echo ready; sleep 600", image=image))
    job.wait_for_line("ready")
    job.cancel()
    job.wait("CANCELLED")
    wait_for(lambda: not job.processes(), "its processes to go")


def test_a_sif_file_of_the_sites_is_a_local_image(site, tmp_path):
    root = tmp_path / "root"
    (root / "bin").mkdir(parents=True)
    for name in ("sh", "cp", "mkdir"):
        shutil.copy("/bin/busybox", root / "bin" / name)
    recipe = f"Bootstrap: scratch\n%setup\ncp -a {root}/. $APPTAINER_ROOTFS\n"
    recipe += '%environment\nexport WHO=site\n%runscript\necho "ran $WHO $*"\n'
    (tmp_path / "recipe").write_text(recipe)
    build = [APPTAINER, "build", site.folder / "sifs/team/train_2.sif", tmp_path / "recipe"]
    subprocess.run(
        build, check=True, capture_output=True, env={"PATH": f"{APPTAINER.parent}:/usr/bin"}
    )
    spec = pool("", image="localhost/team/train:2")
    spec["containerSpec"] |= {"command": [], "args": ["fast"]}
    job = submit(site, spec)
    job.wait()
    assert job.printed("ran ") == ["site fast"]
    error = submit(site, pool("true", image="localhost/team/train:3")).wait("FAILED")["error"]
    assert "team/train_3.sif" in error["message"]


def test_a_container_serves_in_a_network_of_its_own(site, registry):
    answer = 'printf "Content-Type: application/json\\r\\n\\r\\n"; cat > /dev/null\n'
    answer += 'echo "{\\"predictions\\": [$(grep -c : /proc/net/dev)]}"'
    layer = layer_of({"www/cgi-bin/predict": f"#!/bin/sh\n{answer}", "www/health": "ok"})
    image, _ = registry.push("server:1", layer, Cmd=["httpd", "-f", "-p", "8080", "-h", "/www"])
    routes = {"predictRoute": "/cgi-bin/predict", "healthRoute": "/health"}
    endpoint = create_endpoint(site)
    endpoint.deploy(upload(site, imageUri=image, **routes))
    assert endpoint.predict([1])["predictions"] == [1]  # loopback alone
    endpoint.delete()


def test_a_user_who_is_not_root_runs_an_image_as_themselves(rig, registry, tmp_path):
    slurm_rig.need_public(PROGRAM, APPTAINER)
    containers = containers_for(registry, run_arguments=["--unsquash"])  # needing no /dev/fuse
    node = {"containers": containers, "folder": f"{rig.local}/own-%u", "gcs": "stage"}
    config = rig.config(tmp_path, node, users={"ada": {"unix_user": "daemon"}})
    with job_site(tmp_path, config, rig.launcher) as site:
        log_in(site, registry)
        bucket, ada = site.make_bucket("out"), add_user(site, "editor", PROJECT, name="ada")
        spec = pool("id -u > /gcs/out/who", image=registry.push("mine:1", User="app")[0])
        submit(site, spec, token=ada.token).wait()
        assert (bucket / "who").read_text() == "1\n"
