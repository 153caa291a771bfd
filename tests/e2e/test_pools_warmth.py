"""What a pool keeps warm, through `trainyard pools`."""

import json
import os
import subprocess
import sys
import tempfile

import pytest

from harness import run
from job_rig import Job, job_site
from pool_rig import delete_all, running_pool

IMAGE = "example.com/team/python"


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    config = {"images": {IMAGE: {"python": sys.executable}}}
    with job_site(tmp_path_factory.mktemp("warmth"), config, pool_data_percent=1) as site:
        site.bucket = site.make_bucket("data")
        yield site


@pytest.fixture
def yard(shared_site):
    yield shared_site
    delete_all(shared_site)


def run_on(site, pool, *words):
    """Runs a job to its end."""
    flags = ["--pool", pool, "--no-snapshot", "--follow", "--json"]
    return Job(site, json.loads(site.cli("jobs", "submit", *flags, *words).stdout)["name"])


def test_a_newcomer_needs_one_command(yard):
    where = ["--machine-type", "n1-standard-2", "--region", "europe-west4"]
    made = yard.cli("pools", "create", "fast", "--image", IMAGE, "--preload", "decimal", *where)
    assert "1 to 4 x n1-standard-2" in made.stdout
    assert f"{IMAGE}: ready; standbys: 1 waiting" in made.stdout

    job = run_on(yard, "fast", "--", "python", "-c", "import sys; print('decimal' in sys.modules)")
    assert "True" in job.lines()
    assert "europe-west4" in yard.cli("pools", "list").stdout
    assert 'did you mean "fast"?' in yard.cli("pools", "describe", "fats", status=1).stderr

    flags = ["--replicas", "2", "--standbys", "2", "--label", "a=b", "--json"]
    updated = json.loads(yard.cli("pools", "update", "fast", *flags).stdout)
    bounds = updated["persistentResource"]["resourcePools"][0]["autoscalingSpec"]
    assert bounds == {"minReplicaCount": "2", "maxReplicaCount": "4"}
    assert updated["persistentResource"]["labels"] == {"a": "b"}
    assert updated["details"]["images"][0]["standbysWaiting"] == 2
    assert "standbys: 2 waiting" in yard.cli("pools", "reboot", "fast").stdout
    yard.cli("pools", "delete", "fast")
    assert json.loads(yard.cli("pools", "list", "--json").stdout) == {"persistentResources": []}


def test_what_cannot_be_warm_is_told_and_can_be_mended(yard):
    flags = ["--image", IMAGE, "--preload", "no_such_module", "--data", "gs://data/nothing/"]
    made = yard.cli("pools", "create", "broken", *flags, status=1)
    assert "no_such_module" in made.stdout.partition("FAILED")[2]
    assert "gs://data/nothing/: FAILED. no object's name starts with that" in made.stdout
    assert "the pool takes jobs, but" in made.stderr
    assert "cold" in run_on(yard, "broken", "--", "python", "-c", "print('cold')").lines()
    mended = yard.cli("pools", "update", "broken", "--preload", "decimal", "--data", "")
    assert "FAILED" not in mended.stdout
    assert "standbys: 1 waiting" in mended.stdout


def test_a_pool_keeps_the_images_that_its_jobs_use(yard):
    with running_pool(yard, "plain") as pool:
        run_on(yard, "plain", "--image", IMAGE, "--", "true")
        [image] = pool.warm()["images"]
        assert (image["image"], image["isNamed"], image["isBuilt"]) == (IMAGE, False, True)


def resident_bytes(path):
    return int(subprocess.check_output(["fincore", "-nb", "-o", "RES", path]))


def write_cold(path, size):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.write(os.urandom(size))
        file.flush()
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if resident_bytes(path):
        pytest.skip("this file system keeps every file in memory")


def test_named_data_is_brought_into_memory_within_its_share(yard, tmp_path):
    named, other, outside = yard.bucket / "hot/a", yard.bucket / "hotter/b", tmp_path / "outside"
    for path in named, other, outside:
        write_cold(path, 1 << 20)
    (yard.bucket / "hot/link").symlink_to(outside)
    with running_pool(yard, "p", options={"data": ["gs://data/hot/"]}) as pool:
        data = pool.warm()["data"]
        [found] = data["prefixes"]
        assert (found["files"], found["bytes"], found["cachedBytes"]) == (1, 1 << 20, 1 << 20)
        assert [resident_bytes(path) for path in (named, other, outside)] == [1 << 20, 0, 0]
        assert "1 of 1 MiB in memory, in 1 file" in yard.cli("pools", "describe", "p").stdout

        with (yard.bucket / "huge").open("wb") as file:
            file.truncate(2 * data["limitBytes"])
        pool.set_options(data=["gs://data/huge", "gs://data/hot/"])
        cached = [found["cachedBytes"] for found in pool.warm()["data"]["prefixes"]]
        assert cached == [data["limitBytes"], 0]
        (yard.bucket / "huge").unlink()


def test_built_in_jobs_prepare_the_same_data_once(yard, churn_csv):
    table = yard.bucket / "churn.csv"
    table.write_bytes(churn_csv.read_bytes())
    runs = iter(range(100))

    def train(*flags, pool="p"):
        """Whether it found the data prepared, and the weights that it made."""
        out = f"run{next(runs)}"
        words = ["train", "gs://data/churn.csv", "--target", "churned", "--algorithm", "mlp"]
        words += ["--epochs", "2", *flags]
        job = run_on(
            yard, pool, "--image", "trainyard", "--output", f"gs://data/{out}", "--", *words
        )
        found = any("An earlier run has prepared" in line for line in job.lines())
        return found, (yard.bucket / out / "model/weights.safetensors").read_bytes()

    with running_pool(yard, "p") as pool:
        found, weights = train()
        assert not found
        assert train() == (True, weights)
        assert train("--learning-rate", "0.1")[0]
        assert not train("--validation", "0.3")[0]
        job = pool.submit(
            f'echo "sees $TRAINYARD_PREPARED_DIR$(ls {yard.home}/running/.prepared)."'
        )
        job.wait()
        assert job.printed("sees ") == ["."]

        for shard in (yard.home / "running/.prepared").glob("*/*/*.shard"):
            shard.write_bytes(b"\1" * shard.stat().st_size)
        assert train() == (False, weights)
        table.write_bytes(table.read_bytes() + table.read_bytes().splitlines(True)[1])
        assert not train()[0]
        yard.cli("pools", "reboot", "p")
        assert not train()[0]
    assert list((yard.home / "running/.prepared").iterdir()) == []


def test_only_the_last_eight_preparations_are_kept(tmp_path, churn_csv):
    def is_found(seed, folder=tmp_path / "prepared"):
        flags = ["--target", "churned", "--algorithm", "linear", "--epochs", 1, "--seed", seed]
        out = tempfile.mkdtemp(dir=tmp_path)
        env = {"TRAINYARD_PREPARED_DIR": str(folder)}
        return "An earlier run" in run("train", churn_csv, *flags, "--out", out, env=env).stderr

    assert not any(map(is_found, range(8)))
    assert [is_found(seed) for seed in (0, 8, 0, 1)] == [True, False, True, False]
    assert len(list((tmp_path / "prepared").iterdir())) == 8
    assert not is_found(0, folder=churn_csv / "cannot-be-made")
