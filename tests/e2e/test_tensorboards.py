"""TensorboardService over REST."""

import re

import pytest

from members import add_user, unique
from site_rig import PARENT, PROJECT

TIME = "2024-01-31T12:00:00.000001Z"


class Run:
    def __init__(self, site):
        self.site = site
        self.board = site.post(f"{PARENT}/tensorboards", {"displayName": "b"})["response"]["name"]
        self.experiment = site.post(f"/v1/{self.board}/experiments?tensorboardExperimentId=e")[
            "name"
        ]
        self.name = site.post(
            f"/v1/{self.experiment}/runs?tensorboardRunId=r", {"displayName": "r"}
        )["name"]

    def add(self, name, kind="SCALAR", **options):
        body = {"displayName": name, "valueType": kind}
        return self.site.post(
            f"/v1/{self.name}/timeSeries?tensorboardTimeSeriesId={name}", body, **options
        )

    def write(self, *series, **options):
        return self.site.post(f"/v1/{self.name}:write", {"timeSeriesData": series}, **options)

    def read(self, name, **query):
        answer = self.site.get(f"/v1/{self.name}/timeSeries/{name}:read", params=query)
        return answer["timeSeriesData"].get("values", [])


def data(name, values, kind="SCALAR"):
    return {"tensorboardTimeSeriesId": name, "valueType": kind, "values": values}


def scalars(name, pairs):
    return data(name, [{"step": s, "scalar": {"value": v}, "wallTime": TIME} for s, v in pairs])


def pairs(points):
    return [(int(p.get("step", 0)), p["scalar"].get("value", 0)) for p in points]


def message(answer):
    return answer["error"]["message"]


@pytest.fixture
def run(site):
    return Run(site)


def test_a_region_has_one_default(site):
    parent = PARENT.replace("us-central1", unique("region"))

    def defaults():
        page = site.get(f"{parent}/tensorboards", params={"filter": "is_default=true"})
        return [board["displayName"] for board in page.get("tensorboards", [])]

    def create(name):
        body = {"displayName": name, "isDefault": True}
        return site.post(f"{parent}/tensorboards", body)["response"]

    first, second = create("first"), create("second")
    assert defaults() == ["second"]
    site.request("PATCH", f"/v1/{first['name']}?updateMask=isDefault", json={"isDefault": True})
    assert defaults() == ["first"]
    assert first["blobStoragePathPrefix"] == second["blobStoragePathPrefix"]
    assert (site.home / "buckets" / PROJECT / first["blobStoragePathPrefix"]).is_dir()


def test_the_last_write_to_a_step_counts(site, run):
    run.add("loss")
    assert run.read("loss") == []
    run.write(scalars("loss", [(2, 7), (0, 0), (-1, "-Infinity")]))
    run.write(scalars("loss", [(2, "NaN"), (1, 0.1)]))
    assert pairs(run.read("loss")) == [(-1, "-Infinity"), (0, 0), (1, 0.1), (2, "NaN")]
    assert run.read("loss", filter="step > -1 AND step < 1") == [{"scalar": {}, "wallTime": TIME}]
    listed = site.get(f"/v1/{run.name}/timeSeries?readMask=metadata")["tensorboardTimeSeries"]
    assert listed == [{"metadata": {"maxStep": "2", "maxWallTime": TIME}}]


def test_a_long_series_is_sampled_or_paged(site, run):
    name = run.add("loss")["name"]
    written = [(step, 50 if step == 1717 else step % 5) for step in range(2500)]
    run.write(scalars("loss", written))
    [batch] = site.get(f"/v1/{run.board}:batchRead", params={"timeSeries": name})["timeSeriesData"]
    for sample, most in [(batch["values"], 1000), (run.read("loss", maxDataPoints=10), 10)]:
        assert len(sample) <= most
        assert {written[0], written[1717], written[-1]} <= set(pairs(sample)) <= set(written)
    assert pairs(run.read("loss", maxDataPoints=-1)) == written

    query, pages = {"pageSize": 1100, "orderBy": "step desc", "filter": "step >= 100"}, []
    while query.get("pageToken", True):
        page = site.post(f"/v1/{name}:exportTensorboardTimeSeries", query)
        pages.append(pairs(page["timeSeriesDataPoints"]))
        query["pageToken"] = page.get("nextPageToken")
    assert pages == [written[:1399:-1], written[1399:299:-1], written[299:99:-1]]

    assert 2500 < int(site.get(f"/v1/{run.board}:readSize")["storageSizeByte"]) < 6 * 2500
    [(month, usage)] = site.get(f"/v1/{run.board}:readUsage")["monthlyUsageData"].items()
    assert re.fullmatch(r"\d{6}", month)
    assert usage == {"userUsageData": [{"username": "admin", "viewCount": "1"}]}


def test_tensors_and_blobs_come_back_as_they_were_sent(site, run):
    run.add("weights", "TENSOR")
    images = run.add("images", "BLOB_SEQUENCE")["name"]
    tensor = {"tensor": {"value": "AAEC", "versionNumber": 1}, "wallTime": TIME, "step": "3"}
    blobs = {"blobs": {"values": [{"id": "a"}, {"id": "b"}]}, "wallTime": TIME}
    run.write(data("weights", [tensor], "TENSOR"), data("images", [blobs], "BLOB_SEQUENCE"))
    assert (run.read("weights"), run.read("images")) == ([tensor], [blobs])
    assert site.get(f"/v1/{images}")["metadata"]["maxBlobSequenceLength"] == "2"
    inline = data("images", [{"blobs": {"values": [{"data": "AAEC"}]}}], "BLOB_SEQUENCE")
    assert "blobs.values[0].data is not supported" in message(run.write(inline, status=501))


def test_a_bad_request_changes_nothing(site, run):
    name, good = run.add("loss")["name"], scalars("loss", [(1, 1)])
    assert "timeSeriesData[1]" in message(run.write(good, scalars("absent", [(1, 1)]), status=404))
    assert "valueType must be" in message(run.write(good, data("loss", [], "TENSOR"), status=400))
    assert 'needs "scalar"' in message(run.write(good, data("loss", [{"step": 1}]), status=400))
    assert run.read("loss") == []
    twin = {"displayName": "loss", "valueType": "SCALAR"}
    assert "already exists" in message(site.post(f"/v1/{run.name}/timeSeries", twin, status=400))
    assert "only bound the step" in message(site.get(f"/v1/{name}:read?filter=value>1", status=400))
    assert "maxDataPoints" in message(site.get(f"/v1/{name}:read?maxDataPoints=10001", status=400))


def test_batches_are_whole_and_stay_inside_their_parent(site, run):
    def create_runs(*ids, parent=run.experiment, **options):
        requests = [
            {"parent": parent, "tensorboardRunId": i, "tensorboardRun": {"displayName": i}}
            for i in ids
        ]
        return site.post(
            f"/v1/{run.experiment}/runs:batchCreate", {"requests": requests}, **options
        )

    other = Run(site)
    assert "requests[1]" in message(create_runs("a", "r", status=409))
    assert "is not in" in message(create_runs("a", parent=other.experiment, status=400))
    made = [each["name"] for each in create_runs("a", "b")["tensorboardRuns"]]
    assert site.get(f"/v1/{run.board}")["runCount"] == 3

    series = {"displayName": "loss", "valueType": "SCALAR"}
    requests = [
        {"parent": name, "tensorboardTimeSeriesId": "x", "tensorboardTimeSeries": series}
        for name in made
    ]
    site.post(f"/v1/{run.experiment}:batchCreate", {"requests": requests})
    writes = [
        {"tensorboardRun": name, "timeSeriesData": [scalars("x", [(i, 1)])]}
        for i, name in enumerate(made)
    ]
    site.post(f"/v1/{other.experiment}:write", {"writeRunDataRequests": writes}, status=400)
    site.post(f"/v1/{run.experiment}:write", {"writeRunDataRequests": writes})
    query = {"timeSeries": [f"{name}/timeSeries/x" for name in made]}
    read = site.get(f"/v1/{run.board}:batchRead", params=query)["timeSeriesData"]
    assert [pairs(each["values"]) for each in read] == [[(0, 1)], [(1, 1)]]
    site.get(f"/v1/{other.board}:batchRead", params=query, status=400)


def test_a_viewer_reads_and_points_go_with_their_run(site, run):
    name, viewer = run.add("loss")["name"], add_user(site, "viewer", PROJECT).token
    run.write(scalars("loss", [(1, 1)]))
    run.write(scalars("loss", [(2, 1)]), token=viewer, status=403)
    assert pairs(site.get(f"/v1/{name}:read", token=viewer)["timeSeriesData"]["values"]) == [(1, 1)]
    site.get(f"/v1/{name}:read", token=add_user(site).token, status=403)
    site.request("DELETE", f"/v1/{run.name}")
    site.get(f"/v1/{name}:read", status=404)
    assert site.get(f"/v1/{run.board}:readSize") == {}
