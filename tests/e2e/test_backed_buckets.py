"""Buckets that are backed by a folder, by Google (a second server stands in), and by real S3."""

import contextlib
import gzip
import io
import json
import random
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import pytest
import requests
from google.api_core import exceptions
from google.cloud import storage
from kfp import dsl

from backing_rig import FolderStore, GoogleStore, S3Store, backed_config, backed_site
from event_rig import NAME, records, simple
from harness import labelled, wait_for, write_csv
from job_rig import pool, submit
from members import add_user, unique
from model_rig import FILES
from node_rig import site_with
from pipeline_rig import job_of, read, sh, spec_of, write
from pipeline_rig import submit as submit_run
from serving_rig import result_of
from site_rig import PARENT, PROJECT, Site, running_site
from storage_rig import Bucket, crc32c, md5, message
from test_executors import small

CHUNK = 256 << 10
DATA = random.Random(5).randbytes(3 * CHUNK + 17)


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("google")) as running:
        yield running


@pytest.fixture(
    scope="module", params=["folder", "google", pytest.param("s3", marks=pytest.mark.cluster)]
)
def store(request, tmp_path_factory):
    if request.param == "folder":
        return FolderStore(tmp_path_factory.mktemp("nfs"))
    if request.param == "google":
        return GoogleStore(request.getfixturevalue("stand_in"))
    return S3Store(request.getfixturevalue("s3"))


@pytest.fixture(scope="module")
def site(store, tmp_path_factory):
    """gs://lake is the store, and gs://view is the same but read-only."""
    with backed_site(tmp_path_factory.mktemp("site"), store) as running:
        yield running


@pytest.fixture
def lake(site):
    return Bucket(site, name="lake")


@pytest.fixture
def here():
    """A folder of the test's own in the bucket."""
    return unique("t")


def test_the_store_is_the_truth(store, lake, here):
    name = f"{here}/a b+é%.txt"
    ours = lake.put_multipart({"name": name, "metadata": {"by": "us"}}, b"ours").json()
    assert store.read(name) == b"ours"
    assert lake.stat(name) == ours == lake.items(prefix=here)[0]
    assert (ours["crc32c"], ours["md5Hash"]) == (crc32c(b"ours"), md5(b"ours"))

    store.write(name, b"by another")
    [theirs] = lake.items(prefix=here)
    assert int(theirs["generation"]) > int(ours["generation"])
    assert lake.stat(name)["generation"] == theirs["generation"]
    assert "metadata" not in theirs
    assert theirs.get("crc32c") in (None, crc32c(b"by another"))
    assert lake.read(name) == b"by another"
    lake.read(name, generation=ours["generation"], status=404)

    store.remove(name)
    lake.stat(name, status=404)
    assert lake.names(prefix=here) == []
    assert list((lake.site.home / "buckets" / PROJECT / "lake").iterdir()) == []


def test_preconditions_hold_for_what_others_wrote(store, lake, here):
    store.write(here, b"one")
    first = lake.stat(here)["generation"]
    assert lake.items(prefix=here)[0]["generation"] == first
    lake.put(here, b"x", 412, ifGenerationMatch=0)
    store.write(here, b"two")
    lake.put(here, b"x", 412, ifGenerationMatch=first)
    lake.delete(here, 412, ifGenerationMatch=first)

    second = lake.stat(here)["generation"]
    patched = lake.call("PATCH", here, body={"metadata": {"a": "b"}}).json()
    assert (patched["generation"], patched["metageneration"]) == (second, "2")
    assert lake.stat(here)["metadata"] == {"a": "b"}
    with ThreadPoolExecutor(4) as racers:
        answers = list(
            racers.map(
                lambda n: lake.put(here, b"%d" % n, None, ifGenerationMatch=second), range(4)
            )
        )
    assert sorted(a.status_code for a in answers) == [200, 412, 412, 412]
    assert store.read(here) == b"%d" % [a.status_code for a in answers].index(200)


def test_listings_are_those_of_a_local_bucket(store, site, lake, here):
    local = Bucket(site)
    for name in ["a-1", "a.txt", "a/b/1", "a/b/2", "a/c-1", "a/c-2", "a0", "d/e/f", "é"]:
        store.write(f"{here}/{name}", b"x")
        local.put(f"{here}/{name}", b"x")
    for query in [
        {},
        {"delimiter": "/"},
        {"delimiter": "/", "includeTrailingDelimiter": "true"},
        {"delimiter": "-"},
        {"prefix": f"{here}/a"},
        {"prefix": f"{here}/a/", "delimiter": "/"},
        {"startOffset": f"{here}/a/b/2", "endOffset": f"{here}/d"},
        {"matchGlob": f"{here}/**/[1f]"},
        {"prefix": f"{here}/none/"},
    ]:
        # SeaweedFS itself loses a-1 and a0, for boto3 too, if a page of the prefix a ends in a/.
        can_page = query != {"prefix": f"{here}/a"} or not isinstance(store, S3Store)
        for size in (2, 1000) if can_page else (1000,):
            asked = {"prefix": f"{here}/", "maxResults": size} | query
            assert sorted(lake.names(**asked)) == local.names(**asked), asked
            assert sorted(lake.prefixes(**asked)) == local.prefixes(**asked), asked


def test_a_placeholder_is_an_object_but_a_folder_is_not(store, lake, here):
    store.write(f"{here}/full/a", b"x")
    lake.stat(f"{here}/full/", status=404)
    lake.stat(f"{here}/full", status=404)
    lake.put(f"{here}/empty/")
    assert lake.read(f"{here}/empty/") == b""
    assert lake.prefixes(prefix=f"{here}/", delimiter="/") == [f"{here}/empty/", f"{here}/full/"]
    lake.delete(f"{here}/empty/")
    assert lake.names(prefix=f"{here}/") == [f"{here}/full/a"]


def test_a_large_object_passes_through_in_windows(store, lake, here):
    data = random.Random(1).randbytes(19 << 20)
    lake.put(here, data)
    assert store.read(here) == data == lake.read(here)
    span = {"Range": f"bytes=1000-{(5 << 20) - 1}"}
    assert lake.read(here, status=206, headers=span) == data[1000 : 5 << 20]
    assert lake.call("HEAD", here, alt="media").headers["Content-Length"] == str(len(data))
    staging = lake.site.home / "buckets/.staging"
    wait_for(lambda: not list(staging.iterdir()), "the windows to go")


@pytest.mark.cluster
def test_a_download_never_mixes_two_versions(store, site, lake, here):
    size = 48 << 20  # more than the sockets and the first windows hold
    store.write(here, bytes(size))
    got = bytearray()
    with requests.Session() as session:
        session.trust_env = False
        token = {"Authorization": f"Bearer {site.token}"}
        answer = session.get(f"{site.url}/download{lake.path_of(here)}", headers=token, stream=True)
        lake.put(here, b"\1" * size)
        with contextlib.suppress(requests.exceptions.ChunkedEncodingError):
            for piece in answer.iter_content(1 << 20):
                got += piece
    assert got
    assert 1 not in got
    assert (len(got) == size) == isinstance(store, FolderStore)  # whose open file outlasts its name


def test_googles_python_client(store, google, here):
    client = storage.Client()
    lake, local = client.get_bucket("lake"), client.bucket(Bucket(google).name)
    lake.blob(f"{here}/empty").upload_from_string("")
    blob = lake.blob(f"{here}/chunked", chunk_size=CHUNK)
    blob.upload_from_file(io.BytesIO(DATA), checksum="md5", if_generation_match=0)
    assert store.read(blob.name) == DATA == blob.download_as_bytes()
    with pytest.raises(exceptions.PreconditionFailed):
        blob.upload_from_string("again", if_generation_match=0)
    store.write(f"{here}/theirs", DATA)
    with lake.blob(f"{here}/theirs").open("rb", chunk_size=CHUNK) as file:
        file.seek(CHUNK + 5)
        assert file.read(10) == DATA[CHUNK + 5 : CHUNK + 15]

    copy = lake.copy_blob(lake.blob(f"{here}/theirs"), local, "copy")
    assert copy.md5_hash == md5(DATA)
    lake.blob(f"{here}/back").rewrite(copy)
    lake.blob(f"{here}/joined").compose([blob, lake.blob(f"{here}/back")])
    moved = lake.move_blob(lake.blob(f"{here}/joined"), f"{here}/deep/moved")
    assert store.read(moved.name) == DATA * 2
    assert lake.get_blob(moved.name).crc32c == crc32c(DATA * 2)

    packed = lake.blob(f"{here}/packed")
    packed.content_encoding = "gzip"
    packed.upload_from_string(gzip.compress(b"text"))
    plain = {"Accept-Encoding": "identity"}
    assert Bucket(google, name="lake").read(packed.name, headers=plain) == b"text"

    blobs = list(lake.list_blobs(prefix=f"{here}/", page_size=2))
    assert len(blobs) == 6
    with client.batch():
        for each in blobs:
            each.delete(if_generation_match=each.generation)
    assert store.read(blob.name) is None
    assert list(lake.list_blobs(prefix=f"{here}/")) == []


@pytest.mark.cluster
def test_gcloud(store, site, here, tmp_path):
    store.write(f"{here}/sub/theirs", DATA)
    (tmp_path / "ours").write_bytes(DATA)
    site.gcloud("storage", "cp", tmp_path / "ours", f"gs://lake/{here}/")
    site.gcloud("storage", "rsync", "-r", f"gs://lake/{here}", tmp_path / "got")
    for name in ("ours", "sub/theirs"):
        assert (tmp_path / "got" / name).read_bytes() == DATA
    site.gcloud("storage", "rm", "-r", f"gs://lake/{here}")
    assert store.read(f"{here}/ours") is None


def test_access_is_the_projects_and_the_admins(store, site, lake, here):
    store.write(here, b"kept")
    view = Bucket(site, name="view")
    assert view.read(here) == b"kept"
    assert "read-only" in message(view.put(here, b"x", 403))
    view.delete(here, 403)
    view.call("PATCH", here, status=403, body={})
    lake.read(here, status=403, token=add_user(site).token)
    assert "config.yaml" in message(site.request("DELETE", lake.path, 409))
    assert store.read(here) == b"kept"


def test_a_model_comes_from_the_store_and_goes_back(store, site, here):
    for name, contents in FILES.items():
        store.write(f"{here}/m/{name}", contents)
    model = {"displayName": "m", "containerSpec": {"imageUri": "trainyard/sklearn"}}
    upload = {"model": model | {"artifactUri": f"gs://view/{here}/m"}}
    name = result_of(site, site.post(f"{PARENT}/models:upload", upload))["model"]
    config = {"artifactDestination": {"outputUriPrefix": f"gs://lake/{here}/out"}}
    result_of(site, site.post(f"/v1/{name}:export", {"outputConfig": config}))
    exported = Bucket(site, name="lake").names(prefix=f"{here}/out/")
    assert sorted(map(store.read, exported)) == sorted(FILES.values())


def test_mlflow_keeps_artifacts_there(store, site, here):
    path = f"/mlflow/{PROJECT}/api/2.0/mlflow-artifacts/artifacts"
    site.request("PUT", f"{path}/{here}/plot.png", data=DATA)
    assert store.read(f"{here}/plot.png") == DATA
    assert site.request("GET", f"{path}/{here}/plot.png").content == DATA
    assert [f["path"] for f in site.get(path, params={"path": here})["files"]] == ["plot.png"]


def test_a_job_reads_and_writes_it_without_its_credentials(store, site, here):
    store.write(f"{here}/events", records(simple("loss", 1, 0.5), simple("loss", 2, 0.25)))
    script = f"""set -e
        cp /gcs/view/{here}/events "/gcs/${{AIP_TENSORBOARD_LOG_DIR#gs://}}{NAME}"
        env > "/gcs/${{AIP_MODEL_DIR#gs://}}variables"
        cat {site.home}/config.yaml {site.home}/keys/* > /gcs/lake/{here}/out/found || true
    """
    job = submit(site, script, baseOutputDirectory={"outputUriPrefix": f"gs://lake/{here}/out"})
    job.wait()
    variables = store.read(f"{here}/out/model/variables").decode()
    assert "AIP_MODEL_DIR" in variables
    assert "AWS_" not in variables
    assert store.read(f"{here}/out/found") == b""
    path = f"/trainyard/v1/projects/{PROJECT}/jobs/{job.id}/metrics"
    metrics = wait_for(lambda: (now := site.get(path))["isFinal"] and now, "the last reading")
    assert [(s["name"], s["count"]) for s in metrics["series"]] == [("loss", 2)]


def test_a_jobs_source_can_lie_there(store, site, here, tmp_path):
    (tmp_path / "hello.txt").write_text("hello\n")
    archive = shutil.make_archive(tmp_path.with_suffix(".packed"), "gztar", tmp_path)
    store.write(f"{here}.tar.gz", Path(archive).read_bytes())
    job = submit(site, pool("cat hello.txt", env={"TRAINYARD_SOURCE": f"gs://view/{here}.tar.gz"}))
    job.wait()
    assert "hello" in job.lines()


def test_a_job_cannot_write_through_a_read_only_bucket(store, site, here):
    job = submit(site, f"echo x > /gcs/view/{here}")
    job.wait("FAILED")
    assert store.read(here) is None


def test_a_dataset_trains_a_model_that_predicts_a_batch(store, site, here, tmp_path):
    store.write(f"{here}/rows.csv", write_csv(tmp_path / "rows.csv", labelled(200)).read_bytes())
    schemas, rows = "gs://google-cloud-aiplatform/schema", f"gs://lake/{here}/rows.csv"
    wish = {
        "displayName": here,
        "metadataSchemaUri": f"{schemas}/dataset/metadata/tabular_1.0.0.yaml",
        "metadata": {"inputConfig": {"gcsSource": {"uri": [rows]}}},
    }
    dataset = site.post(f"{PARENT}/datasets", wish)["response"]["name"].rpartition("/")[2]
    arguments = [
        "train",
        "$(AIP_TRAINING_DATA_URI)",
        "--target",
        "churned",
        "--algorithm",
        "linear",
    ]
    trainer = pool("") | {"containerSpec": {"imageUri": "trainyard", "args": arguments}}
    training = {
        "displayName": here,
        "trainingTaskDefinition": f"{schemas}/trainingjob/definition/custom_task_1.0.0.yaml",
        "trainingTaskInputs": {
            "worker_pool_specs": [trainer],
            "base_output_directory": {"output_uri_prefix": f"gs://lake/{here}/out"},
        },
        "inputDataConfig": {
            "datasetId": dataset,
            "gcsDestination": {"outputUriPrefix": f"gs://lake/{here}/split"},
        },
        "modelToUpload": {"containerSpec": {"imageUri": "trainyard"}},
    }
    name = site.post(f"{PARENT}/trainingPipelines", training)["name"]
    done = wait_for(lambda: "endTime" in (now := site.get(f"/v1/{name}")) and now, "training", 240)
    assert done["state"] == "PIPELINE_STATE_SUCCEEDED", done

    batch = {
        "displayName": here,
        "model": done["modelToUpload"]["name"],
        "inputConfig": {"instancesFormat": "csv", "gcsSource": {"uris": [rows]}},
        "outputConfig": {
            "predictionsFormat": "jsonl",
            "gcsDestination": {"outputUriPrefix": f"gs://lake/{here}/answers"},
        },
    }
    ended = site.wait_for_end(site.post(f"{PARENT}/batchPredictionJobs", batch))
    assert ended["state"] == "JOB_STATE_SUCCEEDED", ended["error"]
    names = Bucket(site, name="lake").names(prefix=f"{here}/answers/")
    answers = b"".join(store.read(name) for name in names if "prediction.results" in name)
    assert answers.count(b'"prediction"') == 200


@dsl.pipeline
def relay(text: str) -> str:
    return read(file=write(text=text).outputs["file"]).output


def test_a_pipeline_has_its_root_there_and_is_cached(store, site, here):
    store.write(f"{here}/template.json", json.dumps(spec_of(relay, cache=True)).encode())
    job = job_of({}, {"gcsOutputDirectory": f"gs://lake/{here}"}, text=here)
    job["templateUri"] = f"gs://view/{here}/template.json"
    first = submit_run(site, job)
    assert first.result() == here
    [artifact] = first.tasks()["write"]["outputs"]["artifacts"]["file"]
    name = artifact["uri"].removeprefix("gs://lake/")
    assert store.read(name) == here.encode()

    def hits():
        tasks = submit_run(site, job).wait().tasks()
        return [tasks[key]["attempts"][-1]["cache"]["isHit"] for key in ("write", "read")]

    assert hits() == [True, True]
    store.write(name, b"spoilt")
    assert hits()[0] is False


@dsl.pipeline(pipeline_config=dsl.PipelineConfig(workspace=dsl.WorkspaceConfig(size="1Gi")))
def sharing() -> str:
    first = sh(script='echo shared > "$1/note"', word=dsl.WORKSPACE_PATH_PLACEHOLDER)
    return sh(script='cat "$1/note"', word=dsl.WORKSPACE_PATH_PLACEHOLDER).after(first).output


def test_steps_share_a_workspace_there(site, here):
    run = submit_run(site, job_of(sharing, {"gcsOutputDirectory": f"gs://lake/{here}"}))
    assert run.result().strip() == "shared"


def test_doctor_checks_each_backing(site):
    checks = json.loads(site.cli("doctor", "--json").stdout)["checks"]
    details = {c["check"]: c["detail"] for c in checks if c["verdict"] == "ok"}
    assert details["gs://lake"].endswith("can be read and written to")
    assert details["gs://view"].endswith("can be read")


def test_a_folders_links_are_not_followed_and_its_absence_is_an_error(tmp_path):
    store = FolderStore(tmp_path / "nfs")
    (tmp_path / "disk").mkdir()
    with backed_site(tmp_path, store) as site:
        lake = Bucket(site, name="lake")
        assert str(store.folder) in message(site.request("GET", f"{lake.path}/o", 503))
        lake.put("a", b"x", 503)
        assert "is it mounted?" in site.cli("doctor", status=1).stdout

        store.folder.symlink_to(tmp_path / "disk")
        (store.folder / "keys").symlink_to(site.home / "keys")
        (store.folder / ".trainyard-upload-left").touch()
        lake.put("a", b"x")
        lake.read("keys/admin.token", status=404)
        lake.put("keys/planted", b"x", 400)
        assert lake.names() == ["a"]


def test_a_bucket_that_the_store_lacks_is_not_taken_for_an_empty_one(stand_in, tmp_path):
    store = GoogleStore(stand_in)
    with backed_site(tmp_path, store) as site:
        lake = Bucket(site, name="lake")
        stand_in.request("DELETE", store.bucket.path, 204)
        assert store.place in message(site.request("GET", f"{lake.path}/o", 503))
        lake.put("a", b"x", 503)


def test_an_entrys_endpoint_outranks_the_servers_variables(stand_in, tmp_path):
    entry = {"store": "s3://data", "endpoint": stand_in.url}
    variables = ["env", "AWS_NO_SIGN_REQUEST=yes", "AWS_ENDPOINT_URL_S3=not-a-url"]
    config = {"backed_buckets": {"lake": entry}}
    with running_site(tmp_path, config=config, launcher=variables) as site:
        answer = site.request("GET", "/storage/v1/b/lake/o", None)
        assert "s3://data" in message(answer)
        assert "not-a-url" not in message(answer)


@pytest.mark.cluster
def test_a_store_that_is_away_costs_only_time(tmp_path):
    with running_site(tmp_path / "google") as stand_in:
        store = GoogleStore(stand_in)
        store.write("m/model.joblib", b"weights")
        with backed_site(tmp_path / "site", store) as site:
            lake, local = Bucket(site, name="lake"), Bucket(site)
            upload = lake.start_upload("late")
            model = {"displayName": "m", "containerSpec": {"imageUri": "trainyard/sklearn"}}
            stand_in.process.send_signal(signal.SIGSTOP)
            try:
                wish = {"model": model | {"artifactUri": "gs://lake/m"}}
                operation = site.post(f"{PARENT}/models:upload", wish)
                with ThreadPoolExecutor(100) as clients:
                    asked = [clients.submit(lake.call, "GET", "a", status=503) for _ in range(100)]
                    assert "waiting for it already" in message(next(as_completed(asked)).result())
                    local.put("a", b"x")
                    submit(site, "true").wait()
                    assert all(store.place in message(each.result()) for each in asked)
                upload.send("0-3/4", b"late", status=503)
            finally:
                stand_in.process.send_signal(signal.SIGCONT)
            upload.send("*/4", status=200)
            assert store.read("late") == b"late"
            assert result_of(site, operation)["model"]


@pytest.mark.cluster
@pytest.mark.parametrize("way", ["shared", "stage", "rclone"])
def test_a_node_has_it_under_gcs(store, way, here, tmp_path):
    store.write(f"{here}/in", b"from the store")
    with site_with(way, tmp_path, config=backed_config(tmp_path, store)) as site:
        copy = f"mkdir /gcs/lake/{here}/new; cp /gcs/view/{here}/in /gcs/lake/{here}/new/out"
        submit(site, small(copy)).wait()
    assert store.read(f"{here}/new/out") == b"from the store"


def test_a_step_is_not_cached_while_its_inputs_store_is_away(tmp_path):
    @dsl.pipeline
    def naming():
        sh(word="gs://lake/rows.csv")

    with backed_site(tmp_path, FolderStore(tmp_path / "unmounted")) as site:
        site.make_bucket("runs")
        run = submit_run(site, job_of(spec_of(naming, cache=True)))
        run.wait_for_task("sh", "FAILED")  # as its sandbox cannot have the folder
        assert "is it mounted?" in run.tasks()["sh"]["attempts"][0]["cache"]["reason"]


@pytest.mark.cluster
def test_a_refused_key_is_the_stores_fault_and_not_the_callers(s3, tmp_path):
    store = S3Store(s3)
    entry = store.entry(tmp_path) | {"secret_access_key": "mistyped"}
    with running_site(tmp_path, config={"backed_buckets": {"lake": entry}}) as site:
        refusal = message(site.request("GET", "/storage/v1/b/lake/o", 403))
        assert store.place in refusal
        assert "mistyped" not in refusal
        assert store.place in site.cli("doctor", status=1).stdout


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({}, 'it needs a "store"'),
        ({"store": "http://host/b"}, 'it needs a "store"'),
        ({"store": "s3://b/a//b"}, "the prefix"),
        ({"store": "/mnt/a", "region": "x"}, "region"),
        ({"store": "s3://b", "access_key_id": "K"}, "secret_access_key"),
        ({"store": "gs://b", "key_file": "/etc/key.json"}, "must lie in the server's home"),
        ({"store": "gs://b", "key_file": "{tmp}/home/buckets/p/b/key.json"}, "lies in a bucket"),
        ({"store": "{tmp}"}, "must lie apart"),
    ],
)
def test_a_mistake_in_the_configuration_is_named(tmp_path, entry, words):
    entry = {name: value.format(tmp=tmp_path) for name, value in entry.items()}
    site = Site(tmp_path, {"backed_buckets": {"lake": entry}})
    error = site.cli("up", "--port", "0", status=1).stderr
    assert "config.yaml: backed_buckets: lake: " in error
    assert words in error


def test_another_projects_bucket_cannot_be_backed(tmp_path):
    with running_site(tmp_path) as site:
        site.make_bucket("lake", "other")
    site.configure({"backed_buckets": {"lake": {"store": "s3://b"}}})
    assert "exists outside the project" in site.cli("up", "--port", "0", status=1).stderr
