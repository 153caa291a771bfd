"""The registry, over plain HTTP."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from harness import wait_for
from job_rig import pool, submit
from members import OWN, add_user, unique
from model_rig import FILES, Shelf, read_files, write_files
from serving_rig import create_endpoint, error_of, result_of, upload
from site_rig import PARENT


@pytest.fixture
def shelf(site):
    return Shelf(site, unique("project"))


def message(answer):
    return answer["error"]["message"]


def test_a_version_is_a_read_only_copy_with_checksums(site, shelf):
    write_files(shelf.folder / "m0", {"other": b"a neighbour"})
    (shelf.folder / "m/link").symlink_to(shelf.folder / "m0/other")
    (shelf.folder / "m/linked").symlink_to(shelf.folder / "m0")
    _, version = shelf.upload()
    (shelf.folder / "m/model.joblib").write_bytes(b"written afterwards")

    copy = shelf.copy_of(version)
    assert read_files(copy) == FILES
    assert {p.stat().st_mode & 0o777 for p in [copy, *copy.rglob("*")]} == {0o444, 0o555}
    assert shelf.details(version)["files"] == [
        {"name": name, "size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
        for name, data in sorted(FILES.items())
    ]


def test_a_uri_may_name_one_file_or_more_than_a_page_of_them(site, shelf):
    _, version = shelf.upload("m/extra/vocabulary.txt")
    assert read_files(shelf.copy_of(version)) == {"vocabulary.txt": b"a\nb\n"}
    many = {f"{i % 7}/{i} é%": b"%d" % i for i in range(1010)}
    write_files(shelf.folder / "many", many)
    assert read_files(shelf.copy_of(shelf.upload("many/")[1])) == many


def test_the_storage_view_can_be_read_and_never_changed(site, shelf):
    _, version = shelf.upload()
    bucket, _, folder = shelf.details(version)["storageUri"].removeprefix("gs://").partition("/")
    objects, one = f"/storage/v1/b/{bucket}/o", f"{folder}%2Fmodel.joblib"
    viewer, stranger = add_user(site, "viewer", shelf.project), add_user(site, "admin", unique("p"))

    listed = site.get(f"{objects}?prefix={folder}/", token=viewer.token)["items"]
    assert [item["name"] for item in listed] == [f"{folder}/{name}" for name in sorted(FILES)]
    download = f"{objects}/{one}?alt=media"
    assert site.request("GET", download, token=viewer.token).content == FILES["model.joblib"]
    site.request("GET", download, token=stranger.token, status=403)
    site.request("GET", objects, token=stranger.token, status=403)

    for method, path, body in [
        ("POST", f"/upload{objects}?uploadType=media&name={folder}/new", {}),
        ("POST", f"/upload{objects}?uploadType=resumable&name={folder}/new", {}),
        ("PATCH", f"{objects}/{one}", {"contentType": "text/plain"}),
        ("DELETE", f"{objects}/{one}", None),
        ("POST", f"{objects}/{one}/moveTo/o/elsewhere", None),
        ("POST", f"{objects}/new/compose", {"sourceObjects": [{"name": f"{folder}/empty"}]}),
        ("POST", f"/storage/v1/b/{shelf.bucket}/o/m%2Fempty/copyTo/b/{bucket}/o/new", None),
        ("PATCH", f"/storage/v1/b/{bucket}", {"labels": {"a": "b"}}),
        ("DELETE", f"/storage/v1/b/{bucket}", None),
    ]:
        assert "never change" in site.request(method, path, json=body, status=403).text, path
    config = {"outputConfig": {"artifactDestination": {"outputUriPrefix": f"gs://{bucket}/x"}}}
    site.post(f"/v1/{version}:export", config, status=403)
    assert read_files(shelf.copy_of(version)) == FILES
    assert os.listdir(shelf.folder.parent) == [shelf.bucket]
    buckets = site.get(f"/storage/v1/b?project={shelf.project}")["items"]
    assert [b["name"] for b in buckets] == [shelf.bucket]

    _, again = shelf.upload(model={"artifactUri": f"gs://{bucket}/{folder}"})
    assert read_files(shelf.copy_of(again)) == FILES


def test_concurrent_uploads_get_distinct_numbers_that_are_never_used_again(site, shelf):
    model, _ = shelf.upload()
    with ThreadPoolExecutor(12) as threads:
        names = list(threads.map(lambda _: shelf.upload(parentModel=model)[1], range(12)))
    assert sorted(names) == sorted(f"{model}@{n}" for n in range(2, 14))
    site.request("DELETE", f"/v1/{model}@13:deleteVersion")
    assert shelf.upload(parentModel=model)[1] == f"{model}@14"

    numbers, token = [], ""
    while token is not None:
        page = site.get(f"/v1/{model}:listVersions?pageSize=5&pageToken={token}")
        numbers += [int(version["versionId"]) for version in page["models"]]
        token = page.get("nextPageToken")
    assert numbers == [*range(1, 13), 14]


def test_one_version_has_each_alias_and_one_is_always_the_default(site, shelf):
    model, first = shelf.upload(model={"versionAliases": ["champion"]})
    _, second = shelf.upload(parentModel=model)

    def merge(name, *aliases, status=200):
        body = {"versionAliases": aliases}
        return site.post(f"/v1/{name}:mergeVersionAliases", body, status=status)

    assert site.get(f"/v1/{model}")["versionId"] == "1"
    assert merge(second, "champion", "both", "-both")["versionAliases"] == ["champion"]
    assert site.get(f"/v1/{first}")["versionAliases"] == ["default"]
    assert 'did you mean "champion"' in message(site.get(f"/v1/{model}@champoin", status=404))
    assert "must have" in message(merge(first, "-default", status=400))
    assert "not an alias" in message(merge(second, "fine", "2", status=400))
    site.get(f"/v1/{model}@fine", status=404)
    assert "default" in site.request("DELETE", f"/v1/{first}:deleteVersion", status=400).text
    assert merge(f"{model}@champion", "default", "-champion")["name"] == second
    assert [m["versionId"] for m in site.get(f"{shelf.parent}/models")["models"]] == ["2"]


def test_updates_go_to_the_model_or_to_one_version(site, shelf):
    model, first = shelf.upload(model={"labels": {"team": "risk"}}, modelId="churn")
    _, second = shelf.upload(model={"labels": {"run": "b"}}, parentModel=model)
    shelf.upload()

    def update(name, mask, status=200, **body):
        path = f"/v1/{name}?updateMask={mask}"
        return site.request("PATCH", path, json=body, status=status).json()

    stale = site.get(f"/v1/{second}")["etag"]
    update(second, "labels", labels={"team": "risk", "run": "c"}, etag=stale)
    update(second, "versionDescription", versionDescription="late", etag=stale, status=409)
    update(model, "displayName,labels", displayName="Churn", labels={"team": "growth"}, etag=stale)
    update(model, "description", description="late", etag=stale, status=409)
    assert site.get(f"/v1/{first}")["labels"] == {"team": "growth"}
    now = site.get(f"/v1/{second}")
    assert (now["displayName"], now["labels"]) == ("Churn", {"team": "growth", "run": "c"})

    assert "the model" in message(update(second, "displayName", displayName="x", status=400))
    assert "@VERSION" in message(update(model, "versionDescription", 400, versionDescription="x"))
    assert "artifactUri" in message(update(first, "artifactUri", 400, artifactUri=shelf.uri("n")))
    for query in ("labels.team=growth", "model=churn", 'display_name="Churn"'):
        found = site.get(f"{shelf.parent}/models", params={"filter": query})["models"]
        assert [m["name"] for m in found] == [model], query
    assert len(site.get(f"{shelf.parent}/models?filter=model!=churn")["models"]) == 1
    found = site.get(f"/v1/{model}:listVersions?filter=labels.run=c")["models"]
    assert [m["name"] for m in found] == [second]


@pytest.mark.parametrize(
    ("container", "status", "words"),
    [
        ({"imageUri": "", "args": ["a"]}, 400, "imageUri is required"),
        ({"ports": [{"containerPort": 70000}]}, 400, "ports[0].containerPort"),
        ({"env": [{"name": "A=B", "value": "c"}]}, 400, "env[0]"),
        ({"predictRoute": "/a HTTP/1.1\r\n"}, 400, "predictRoute"),
        ({"deploymentTimeout": "7201s"}, 400, "deploymentTimeout"),
        ({"startupProbe": {"periodSeconds": 1}}, 400, "startupProbe"),
        ({"healthProbe": {"grpc": {"port": 1}}}, 501, "healthProbe.grpc"),
        ({"grpcPorts": [{"containerPort": 1}]}, 501, "grpcPorts"),
    ],
)
def test_a_container_that_could_not_serve_is_refused_by_its_field(shelf, container, status, words):
    spec = {"containerSpec": {"imageUri": "example.com/server"} | container}
    assert words in message(shelf.begin(model=spec, status=status))


def test_an_upload_that_cannot_work_says_why_and_leaves_nothing(site, shelf):
    assert "no files" in error_of(site, shelf.begin("absent"))["message"]
    assert "does not exist" in message(shelf.begin(model={"artifactUri": "gs://nil"}, status=404))
    assert '".."' in message(shelf.begin("m/../m", status=400))
    assert "modelId" in message(shelf.begin(modelId="a@b", status=400))
    assert site.get(f"{shelf.parent}/models") == {}
    model, _ = shelf.upload(modelId="taken")
    assert "parent model" in message(shelf.begin(modelId="taken", status=409))
    shelf.begin(parentModel=model + "x", status=404)


def test_projects_are_kept_apart_and_a_viewer_changes_nothing(site, shelf):
    model, version = shelf.upload()
    other = Shelf(site, unique("other"))
    assert "not in the project" in message(
        other.begin(model={"artifactUri": shelf.uri()}, status=403)
    )
    other.begin(parentModel=model, status=400)
    other.export(version, status=403)
    site.post(f"{other.parent}/models:copy", {"sourceModel": model}, status=400)

    viewer, stranger = (
        add_user(site, "viewer", shelf.project),
        add_user(site, "admin", other.project),
    )
    for path in (
        f"/v1/{version}",
        f"/v1/{model}:listVersions",
        f"/v1/{version}/evaluations",
        f"{OWN}/{version}",
    ):
        site.get(path, token=viewer.token)
        site.get(path, token=stranger.token, status=403)
    for token in (viewer.token, stranger.token):
        shelf.begin(token=token, status=403)
        shelf.export(version, token=token, status=403)
        for method, path, body in [
            ("PATCH", f"/v1/{model}?updateMask=description", {"description": "x"}),
            ("POST", f"/v1/{version}:mergeVersionAliases", {"versionAliases": ["mine"]}),
            ("POST", f"/v1/{version}/evaluations:import", {"modelEvaluation": {"metrics": {}}}),
            ("POST", f"{OWN}/{version}:verify", {}),
            ("POST", f"/trainyard{shelf.parent}/models:upload", {"request": {"model": {}}}),
            ("DELETE", f"/v1/{model}", None),
        ]:
            site.request(method, path, json=body, token=token, status=403)


def test_files_go_with_the_last_version_that_has_them(site, shelf):
    model, version = shelf.upload(modelId="shared")
    site.post(f"/v1/{version}/evaluations:import", {"modelEvaluation": {"metrics": {"a": 1}}})
    elsewhere = shelf.parent.replace("us-central1", "europe-west4")
    twin = result_of(site, site.post(f"{elsewhere}/models:copy", {"sourceModel": version}))["model"]
    lone, _ = shelf.upload()
    files, lone_files = shelf.copy_of(version), shelf.copy_of(lone)

    site.request("DELETE", f"/v1/{model}")
    site.request("DELETE", f"/v1/{lone}")
    wait_for(lambda: not lone_files.exists(), "a deleted model's files to go")
    assert read_files(shelf.copy_of(twin)) == FILES
    site.request("DELETE", f"/v1/{twin}")
    wait_for(lambda: not files.exists(), "the shared files to go")
    assert site.get(f"/v1/{shelf.upload(modelId='shared')[1]}/evaluations") == {}


def test_a_deployed_version_names_its_endpoint_and_cannot_be_deleted(site, churn_model):
    model = upload(site, churn_model).partition("@")[0]
    version = upload(site, churn_model, parent=model)
    endpoint = create_endpoint(site)
    deployed = endpoint.deploy(version)
    try:
        held = [{"endpoint": endpoint.name, "deployedModelId": deployed}]
        assert site.get(f"/v1/{version}")["deployedModels"] == held
        assert "deployedModels" not in site.get(f"/v1/{model}@1")
        for path in (model, f"{version}:deleteVersion"):
            assert endpoint.name in site.request("DELETE", f"/v1/{path}", status=400).text
    finally:
        endpoint.undeploy(deployed)
    site.request("DELETE", f"/v1/{model}")


def test_a_damaged_copy_is_never_exported(site, shelf):
    _, version = shelf.upload()
    damaged = shelf.copy_of(version) / "model.joblib"
    damaged.chmod(0o644)
    damaged.write_bytes(FILES["model.joblib"].upper())
    error = error_of(site, shelf.export(version))
    assert error["code"] == 15
    assert '"model.joblib": its contents have changed' in error["message"]
    assert read_files(shelf.folder / "out") == {}


def test_a_version_records_the_job_that_wrote_its_files(site, churn_csv):
    shelf = Shelf(site)
    write_files(shelf.folder, {"churn.csv": churn_csv.read_bytes()})
    data = shelf.uri("churn.csv")
    trainer = pool("")
    trainer["containerSpec"] = {
        "imageUri": "trainyard",
        "args": ["train", data, "--target=churned", "--algorithm=linear"],
    }
    job = submit(site, trainer, baseOutputDirectory={"outputUriPrefix": shelf.uri("run")})
    assert site.wait_for_end({"name": job.name})["state"] == "JOB_STATE_SUCCEEDED"

    _, version = shelf.upload("run/model")
    ended = datetime.fromisoformat(job.get()["updateTime"].replace("Z", "+00:00")).timestamp()
    late = shelf.folder / "run/late/model.joblib"
    wait_for(
        lambda: write_files(late.parent, {late.name: b"x"}) and late.stat().st_ctime > ended,
        "a file that is later than the job",
    )
    assert shelf.details(shelf.upload("run/late")[1])["provenance"] == {}

    site.request("DELETE", f"/v1/{job.name}")
    provenance = shelf.details(version)["provenance"]
    assert (provenance["job"], provenance["image"]) == (job.name, "trainyard")
    named, measured = provenance["data"]
    assert named == {"uri": data}
    assert measured["bytes"] == churn_csv.stat().st_size


def test_a_version_records_the_job_that_uploaded_it(site):
    shelf = Shelf(site)
    script = f"trainyard models upload {shelf.uri()} --name {shelf.bucket}"
    job = submit(site, script)
    assert site.wait_for_end({"name": job.name})["state"] == "JOB_STATE_SUCCEEDED", job.lines()
    assert shelf.details(f"{PARENT[4:]}/models/{shelf.bucket}")["provenance"]["job"] == job.name
