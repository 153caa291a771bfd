"""Machine types and GPUs. All but the last test use a stand-in for NVIDIA's library."""

import json
import shutil
import subprocess
import sys

import pytest

from gpu_rig import StandInGpus, device_of, uuid_of
from harness import run, wait_for
from job_rig import PRIMARY, Job, job_of, job_site, pool, submit, until_there
from pool_rig import create, running_pool
from serving_rig import SCRIPTED_IMAGE, create_endpoint, new_flag, serving_site, upload_scripted
from site_rig import PARENT

PRODUCTS = ["NVIDIA L4", "Tesla T4", "NVIDIA L4", "NVIDIA GeForce RTX 4090", "NVIDIA L4"]
L4S = {uuid_of(0), uuid_of(2), uuid_of(4)}
SEE = 'echo "sees ${CUDA_VISIBLE_DEVICES-all}"; echo devices $(ls /dev | grep nvidia); echo seen'
TYPES = {
    "small": {"cpus": 1, "memory_gib": 1},
    "twin": {"cpus": 1, "memory_gib": 1, "accelerator": "NVIDIA_L4", "accelerator_count": 2},
}


def with_l4(script=SEE, count=1, **options):
    machine = {"machineType": "small", "acceleratorType": "NVIDIA_L4", "acceleratorCount": count}
    return pool(script, **(machine | options))


def seen_by(job, task=PRIMARY):
    job.wait_for_line("seen", task)
    return set(job.printed("sees ", task)[-1].split(",")) - {""}


def refusal(site, status, *pools):
    return site.post(f"{PARENT}/customJobs", job_of(*pools), status=status)["error"]["message"]


@pytest.fixture(scope="module")
def gpus(tmp_path_factory):
    return StandInGpus(tmp_path_factory.mktemp("machine"), PRODUCTS)


@pytest.fixture(scope="module")
def site(gpus, tmp_path_factory):
    section = gpus.config | {
        "names": {"*RTX 4090": "NVIDIA_TESLA_V100"},
        "cuda": {"example.com/new*": 13},
    }
    config = {"gpus": section, "images": {"example.com/*": {"python": sys.executable}}}
    folder = tmp_path_factory.mktemp("site")
    with gpus.found(), serving_site(folder, config, machine_types=TYPES) as site:
        yield site


def test_a_replica_sees_its_own_gpus_and_no_others(site):
    script = f"{SEE}; head -c 1 /dev/nvidiactl >/dev/null"
    job = submit(site, with_l4(script, acceleratorType="NVIDIA_TESLA_T4"))
    job.wait()
    assert seen_by(job) == {uuid_of(1)}
    assert set(job.printed("devices ")[0].split()) == {"nvidiactl", "nvidia-uvm", device_of(1)}
    assert "GPUs: 1 x Tesla T4, driver 535.54.03" in job.lines()[0]

    without = submit(site, pool(SEE, env={"CUDA_VISIBLE_DEVICES": "0"}))
    without.wait()
    assert seen_by(without) == set()
    assert "devices" in without.lines()
    assert any("value in the spec is not used" in line for line in without.lines())


def test_machine_types_and_the_sites_names_give_gpus(site):
    twin = submit(site, pool(SEE, machineType="twin"))
    twin.wait()
    assert len(seen_by(twin) & L4S) == 2
    googles = submit(site, pool(SEE, machineType="g2-standard-4"))
    googles.wait()
    assert len(seen_by(googles) & L4S) == 1
    assert seen_by(submit(site, with_l4(acceleratorType="NVIDIA_TESLA_V100"))) == {uuid_of(3)}


def test_gpus_stay_exclusive_through_a_kill(site):
    flag = new_flag(site)
    hold = f"{SEE}; {until_there(flag.path)}"
    gang = submit(site, with_l4(hold), with_l4(hold))
    held = seen_by(gang) | seen_by(gang, "workerpool1-0")
    assert len(held) == 2
    site.kill()
    site.start()
    last = submit(site, with_l4())
    last.wait()
    assert seen_by(last) == L4S - held

    pair = submit(site, with_l4(count=2))
    pair.wait_for_state("QUEUED")
    assert "NVIDIA_L4" in pair.details()["waiting"]
    flag.set()
    pair.wait()
    assert len(seen_by(pair)) == 2


def test_use_is_shown_live(site, gpus):
    flag = new_flag(site)
    args = ["--image", SCRIPTED_IMAGE, "--accelerator", "NVIDIA_TESLA_T4", "--no-snapshot"]
    script = f"{SEE}; {until_there(flag.path)}"
    submitted = site.cli("jobs", "submit", "--json", *args, "--", "sh", "-c", script)
    job = Job(site, json.loads(submitted.stdout)["name"])
    seen_by(job)
    gpus.report(gpu1="ok 87 4096")
    [gpu] = job.details()["gpus"]
    assert (gpu["uuid"], gpu["replica"], gpu["utilizationPercent"]) == (uuid_of(1), PRIMARY, 87)
    gpus.report(gpu1="ok 12 8192")
    assert "Tesla T4, 12% busy, 8.0 of 16.0 GiB" in site.cli("jobs", "describe", job.id).stdout
    gpus.report(gpu1="lost 0 0")
    assert "use unknown (GPU is lost)" in site.cli("jobs", "describe", job.id).stdout
    gpus.report()
    flag.set()
    job.wait()
    assert "gpus" not in job.details()


@pytest.mark.parametrize(
    ("pools", "status", "words"),
    [
        ([with_l4(count=4)], 400, "asks for 4 NVIDIA_L4, and this server has 3"),
        ([with_l4(count=2), with_l4(count=2)], 400, "can never fit"),
        ([with_l4(count=-1)], 400, "acceleratorCount is negative"),
        ([with_l4(acceleratorType="NVIDIA_B200")], 501, "1 NVIDIA_TESLA_T4 and 3 NVIDIA_L4"),
        ([pool("true", machineType="a2-highgpu-1g")], 501, "asks for NVIDIA_TESLA_A100"),
        ([with_l4(), with_l4(acceleratorType="NVIDIA_TESLA_T4")], 501, "a job has one kind"),
        ([with_l4(gpuPartitionSize="1g.5gb")], 501, "gpuPartitionSize"),
        ([with_l4(image="example.com/cuda:13.0.1")], 400, "needs CUDA 13, and this machine's"),
        ([with_l4(image="example.com/newest")], 400, "535.54.03, is for CUDA 12.2"),
    ],
)
def test_what_cannot_be_given_is_refused_at_once(site, pools, status, words):
    assert words in refusal(site, status, *pools)


def test_the_driver_is_held_against_requirements(site, tmp_path):
    (tmp_path / "requirements.txt").write_text("# cu140 one day\r\ntorch==2.9.0+cu130\r\n")
    args = ["jobs", "submit", "--dry-run", "--requirements", tmp_path / "requirements.txt"]
    assert "would start" in site.cli(*args, "--", "true").stdout
    refused = site.cli(*args, "--accelerator", "NVIDIA_L4", "--", "true", status=1)
    assert "needs CUDA 13," in refused.stderr

    nearly = submit(site, with_l4(env={"TRAINYARD_CUDA": "12.6"}))
    nearly.wait()
    assert any("CUDA 12.6, against 12.2" in line for line in nearly.lines())


def test_serving_replicas_share_the_gpus_with_jobs(site):
    endpoint, model = create_endpoint(site), upload_scripted(site)
    too_many = endpoint.start_deploy(model, least=2, machine="twin", status=400)
    assert "can never fit" in too_many["error"]["message"]
    machine = {"machineSpec": with_l4()["machineSpec"]}
    id = endpoint.deploy(model, least=2, dedicatedResources=machine)
    held = {gpu["uuid"] for replica in endpoint.replicas(id) for gpu in replica["gpus"]}
    assert len(held) == 2
    assert "2 x small with 1 NVIDIA_L4" in site.cli("endpoints", "describe", endpoint.id).stdout
    assert seen_by(submit(site, with_l4())) == L4S - held
    endpoint.delete()


def test_each_server_of_a_batch_job_has_its_gpus(site):
    flag = new_flag(site)
    flag.file.with_name("rows.jsonl").write_text("[1]\n[2]\n")
    wanted = {
        "displayName": "rows",
        "model": upload_scripted(site, until=flag.path),
        "inputConfig": {
            "instancesFormat": "jsonl",
            "gcsSource": {"uris": ["gs://serving/rows.jsonl"]},
        },
        "outputConfig": {
            "predictionsFormat": "jsonl",
            "gcsDestination": {"outputUriPrefix": "gs://serving/out"},
        },
        "dedicatedResources": {"machineSpec": with_l4()["machineSpec"], "startingReplicaCount": 2},
    }
    job = Job(site, site.post(f"{PARENT}/batchPredictionJobs", wanted)["name"])
    wait_for(lambda: len(job.details().get("gpus", [])) == 2, "both servers to have a GPU")
    held = {gpu["replica"]: gpu["uuid"] for gpu in job.details()["gpus"]}
    assert set(held) == {"model-0", "model-1"}
    assert len(set(held.values())) == 2
    flag.set()
    job.wait()


def test_a_quota_limits_each_accelerator(site):
    site.cli("quotas", "set", "NVIDIA_L4=1")
    assert "quota of 1 NVIDIA_L4" in refusal(site, 429, with_l4(count=2))
    site.cli("quotas", "unset", "NVIDIA_L4")
    region = site.get("/compute/v1/projects/demo/regions/us-central1")
    assert {"metric": "NVIDIA_T4_GPUS", "limit": -1, "usage": 0} in region["quotas"]


def test_a_pools_gpus_are_kept_for_its_jobs_and_lent_only_to_spot_jobs(site):
    def l4s(count):
        return {"machineSpec": with_l4()["machineSpec"], "replicaCount": count}

    assert "4 NVIDIA_L4, and the site has 3" in create(site, "large", l4s(4), status=400)
    hold = f"{SEE}; exec sleep 600"
    with running_pool(site, "kept", l4s(2)) as kept:
        outside, shut_out = submit(site, with_l4(hold)), submit(site, with_l4())
        spot = submit(site, with_l4(hold, 2), scheduling={"strategy": "SPOT"})
        reserved = L4S - seen_by(outside)
        assert seen_by(spot) == reserved
        assert "NVIDIA_L4" in shut_out.details()["waiting"]

        owner = kept.submit(with_l4(hold), with_l4(hold))
        assert seen_by(owner) | seen_by(owner, "workerpool1-0") == reserved
        assert (spot.state(), shut_out.state(), kept.counts()) == ("QUEUED", "QUEUED", [(2, 2)])
        job = job_of(with_l4(count=2), persistentResourceId="kept")
        unlike = site.post(f"{PARENT}/customJobs", job, status=400)["error"]["message"]
        assert "the pool has small with 1 NVIDIA_L4" in unlike
        for job in (spot, outside):
            job.cancel()
        shut_out.wait()


def test_doctor_lists_the_gpus_and_what_is_wrong(tmp_path):
    gpus = StandInGpus(tmp_path, PRODUCTS)

    def doctor(**variables):
        return run("doctor", "--home", tmp_path / "home", env=gpus.variables | variables).stdout

    gpus.report(gpu2="mig 0 0", gpu4="lost 0 0")
    said = doctor(CUDA_VISIBLE_DEVICES=f"0,2,{uuid_of(3)[:12]}")
    assert "5, with the driver 535.54.03, for CUDA 12.2" in said
    assert f"NVIDIA L4, 16 GiB, {uuid_of(0)}: handed out as NVIDIA_L4" in said
    assert f"{uuid_of(1)}: not handed out, as the site keeps it" in said
    assert "MIG mode" in said
    assert "Google has no name for it" in said
    assert "GPU is lost" in said
    gpus.cuda = 0
    gpus.report()
    assert "driver does not answer: Driver Not Loaded" in doctor()


def test_a_site_can_forbid_scaling_down(tmp_path):
    with job_site(tmp_path, scale_down=False, machine_types={"small": TYPES["small"]}) as site:
        assert "jobs.scale_down" in refusal(site, 400, pool("true", machineType="n2-highmem-2048"))
        assert '"my-box" is unknown' in refusal(site, 400, pool("true", machineType="my-box"))
        submit(site, pool("true", machineType="small")).wait()


def test_a_real_gpu(tmp_path):
    listed = shutil.which("nvidia-smi") and subprocess.run(
        ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True
    )
    if not listed or listed.returncode or not listed.stdout:
        pytest.skip("this machine has no NVIDIA GPU")
    driver = "c = ctypes.CDLL('libcuda.so.1'); n = ctypes.c_int(); c.cuInit(0)"
    count = f"import ctypes; {driver}; c.cuDeviceGetCount(ctypes.byref(n)); print('cuda', n.value)"
    script = f'{SEE}; unset CUDA_VISIBLE_DEVICES; /usr/bin/python3 -c "{count}"'
    with job_site(tmp_path, {"gpus": {"names": {"*": "NVIDIA_L4"}}}) as site:
        job, without = submit(site, with_l4(script)), submit(site, script)
        job.wait()
        without.wait()
        [uuid] = seen_by(job)
        assert uuid in listed.stdout.split()
        assert (job.printed("cuda "), without.printed("cuda ")) == (["1"], ["0"])
