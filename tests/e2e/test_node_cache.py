"""The cache with real S3 behind it, and with real Slurm choosing the node."""

import pytest

import slurm_rig
from fault_proxy import fault_proxy
from harness import run, run_json, wait_for
from job_rig import Job, job_of, job_site, submit
from node_rig import SMALL, Place, site_with
from serving_rig import bucket_folder
from site_rig import PARENT
from test_executors import small

pytestmark = pytest.mark.cluster
TRAINING = ["--target=churned", "--algorithm=linear", "--epochs=1"]


def downloads(proxy):
    return sum(method == "GET" and "churn.csv" in path for method, path, _ in proxy.requests)


def test_the_trainer_downloads_each_version_once(s3, churn_csv, tmp_path):
    uri, lines = f"{s3.make_bucket()}/churn.csv", churn_csv.read_bytes().splitlines(keepends=True)
    with fault_proxy(s3.port) as proxy:
        env = s3.variables(proxy.url) | {"XDG_CACHE_HOME": str(tmp_path)}

        def train(**more):
            out = ("--out", tmp_path / "model", "--overwrite")
            run("train", uri, *TRAINING, *out, env=env | more)
            return downloads(proxy)

        s3.put(uri, b"".join(lines))
        assert [train(), train(), train(TRAINYARD_DATA_CACHE="off")] == [1, 1, 2]
        s3.put(uri, b"".join(lines[:-1]))
        assert [train(), train()] == [3, 3]
        [cache] = run_json("cache", "clear", "--home", tmp_path / "none", env=env)["caches"]
        assert cache["bytes"] == 2 * sum(map(len, lines)) - len(lines[-1])
        assert train() == 4


def test_the_trainers_jobs_share_a_cache_that_no_other_program_sees(s3, churn_csv, tmp_path):
    uri = f"{s3.make_bucket()}/churn.csv"
    s3.put(uri, churn_csv.read_bytes())
    with fault_proxy(s3.port) as proxy, site_with("shared", tmp_path) as site:
        replica = small("", env=s3.variables(proxy.url))
        del replica["containerSpec"]["command"]
        replica["containerSpec"]["args"] = ["train", uri, *TRAINING]
        for _ in range(2):
            job = job_of(replica, **Place(site).output)
            Job(site, site.post(f"{PARENT}/customJobs", job)["name"]).wait()
        assert downloads(proxy) == 1
        [ledger] = site.rig.node.glob("cache/*/*/ledger")
        submit(site, small(f"! test -e {ledger}")).wait()


def test_slurm_sends_a_job_to_the_node_that_has_its_data(tmp_path):
    with slurm_rig.rig(tmp_path) as rig:
        config = rig.config(tmp_path, node={"gcs": "stage", "buckets": "/not/on/nodes"})
        with job_site(tmp_path, config=config, launcher=rig.launcher, **SMALL) as site:
            bucket_folder(site)
            data, other = Place(site, {"rows": "x" * 100}), Place(site, {"rows": "y"})

            def read(place):
                job = submit(
                    site, small(f'cat {place.gcs}/rows > /dev/null; echo "on $(hostname)"')
                )
                job.wait()
                return job

            rig.run("salloc", "--no-shell", "--exclusive", "--nodelist=n1,n3", "--job-name=hog")
            assert read(data).printed("on ") == ["n2"]
            rig.run("scancel", "--name=hog")
            wait_for(lambda: not rig.jobs(), "Slurm to be idle")
            assert read(other).printed("on ") == ["n1"]
            again = read(data)
            assert again.printed("on ") == ["n2"]
            assert "with 100 B from this machine's cache" in again.printed("Staged ")[0]
