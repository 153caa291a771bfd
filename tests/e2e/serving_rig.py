"""Uploads models, deploys them and asks them, over plain HTTP.

with serving_site(tmp_path) as site:
    endpoint = create_endpoint(site)
    old = endpoint.deploy(upload_scripted(site, answer="old"))
    assert endpoint.predict([1])["predictions"] == ["old"]
"""

import contextlib
import json
import shutil
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

from harness import wait_for
from job_rig import job_site, processes_with
from site_rig import PARENT, PROJECT

BUCKET = "serving"
SCRIPTED_IMAGE = "example.com/scripted"
SCRIPTED_SERVER = Path(__file__).with_name("scripted_server.py")
SMALL_MACHINE = "small"


def wait_for_operation(site, operation, seconds=120):
    """Returns it once it has ended, well or not."""

    def ended():
        now = site.get(f"/v1/{operation['name']}")
        return now.get("done") and now

    return operation if operation.get("done") else wait_for(ended, "an operation", seconds=seconds)


def result_of(site, operation):
    operation = wait_for_operation(site, operation)
    assert "error" not in operation, operation["error"]
    return operation["response"]


def error_of(site, operation):
    operation = wait_for_operation(site, operation)
    assert "error" in operation, operation
    return operation["error"]


def bucket_folder(site):
    """That of a bucket which a scripted replica sees as /gcs/serving."""
    folder = site.home / "buckets" / PROJECT / BUCKET
    return folder if folder.exists() else site.make_bucket(BUCKET)


@dataclass
class Flag:
    """A file that a test raises, and a scripted replica sees at `path`."""

    file: Path
    path: str

    def set(self):
        self.file.touch()

    def clear(self):
        self.file.unlink()


def new_flag(site):
    name = uuid.uuid4().hex
    return Flag(bucket_folder(site) / name, f"/gcs/{BUCKET}/{name}")


def upload(site, folder=None, image="trainyard", parent=None, model_id=None, **container):
    """Adds a model, or a version of `parent`, and returns its name with @VERSION."""
    model = {"displayName": model_id or "test", "containerSpec": {"imageUri": image} | container}
    if folder:
        name = uuid.uuid4().hex
        shutil.copytree(folder, bucket_folder(site) / name)
        model["artifactUri"] = f"gs://{BUCKET}/{name}"
    body = {"model": model, "parentModel": parent and parent.partition("@")[0], "modelId": model_id}
    uploaded = result_of(site, site.post(f"{PARENT}/models:upload", body))
    return f"{uploaded['model'].partition('@')[0]}@{uploaded['modelVersionId']}"


def scripted_container(**script):
    """The containerSpec of scripted_server.py, whose own text lists what `script` may hold."""
    source = SCRIPTED_SERVER.read_text().replace("$", "$$")
    return {
        "imageUri": SCRIPTED_IMAGE,
        "command": ["python3", "-I", "-S", "-c", source],
        "env": [{"name": "SCRIPT", "value": json.dumps(script)}],
    }


def upload_scripted(site, parent=None, model_id=None, **script):
    return upload(site, parent=parent, model_id=model_id, **scripted_container(**script))


@dataclass
class Endpoint:
    site: object
    name: str

    @property
    def id(self):
        return self.name.rpartition("/")[2]

    def get(self):
        return self.site.get(f"/v1/{self.name}")

    def split(self):
        """Less the shares of 0."""
        return {id: share for id, share in self.get().get("trafficSplit", {}).items() if share}

    def set_split(self, split, **options):
        path = f"/v1/{self.name}?updateMask=trafficSplit"
        return self.site.request("PATCH", path, json={"trafficSplit": split}, **options).json()

    def start_deploy(self, model, least=1, most=None, split=None, options=None, **fields):
        """Returns the operation. It takes all the traffic unless `split` is given, even as {}.

        `fields` are those of the DeployedModel, and `status` and `token` as in Site.request.
        """
        asking = {key: fields.pop(key) for key in ("status", "token") if key in fields}
        resources = {
            "machineSpec": {"machineType": fields.pop("machine", SMALL_MACHINE)},
            "minReplicaCount": least,
            "maxReplicaCount": most,
        } | fields.pop("dedicatedResources", {})
        if "automaticResources" not in fields:
            fields["dedicatedResources"] = resources
        body = {
            "deployedModel": {"model": model} | fields,
            "trafficSplit": {"0": 100} if split is None else split,
        }
        if options is None:
            return self.site.post(f"/v1/{self.name}:deployModel", body, **asking)
        body["options"] = options
        return self.site.post(f"/trainyard/v1/{self.name}:deployModel", body, **asking)

    def deploy(self, model, **how):
        """Waits, and returns the deployed model's id."""
        return result_of(self.site, self.start_deploy(model, **how))["deployedModel"]["id"]

    def start_undeploy(self, id, split=None, **options):
        body = {"deployedModelId": id, "trafficSplit": split}
        return self.site.post(f"/v1/{self.name}:undeployModel", body, **options)

    def undeploy(self, id, split=None):
        result_of(self.site, self.start_undeploy(id, split))

    def start_mutate(self, id, status=200, **resources):
        """`resources` are fields of dedicatedResources."""
        body = {
            "deployedModel": {"id": id, "dedicatedResources": resources},
            "updateMask": ",".join(f"dedicatedResources.{name}" for name in resources),
        }
        return self.site.post(f"/v1/{self.name}:mutateDeployedModel", body, status=status)

    def mutate(self, id, **resources):
        return result_of(self.site, self.start_mutate(id, **resources))["deployedModel"]

    def set_options(self, id, status=200, **options):
        path = f"/trainyard/v1/{self.name}/deployedModels/{id}/options"
        return self.site.request("PATCH", path, json=options, status=status).json()

    def predict(self, instances, parameters=None, **options):
        body = {"instances": instances} | ({"parameters": parameters} if parameters else {})
        return self.site.post(f"/v1/{self.name}:predict", body, **options)

    def deployments(self):
        """What we know of each beyond Google's fields, in every phase, by id."""
        return {d["id"]: d for d in self.site.get(f"/trainyard/v1/{self.name}")["deployments"]}

    def replicas(self, id, state=None):
        return [r for r in self.deployments()[id]["replicas"] if state in (None, r["state"])]

    def processes(self, id):
        """The ids of a deployed model's live processes."""
        ours = set(processes_with(f"AIP_ENDPOINT_ID={self.id}\0"))
        return sorted(ours & set(processes_with(f"AIP_DEPLOYED_MODEL_ID={id}\0")))

    def timeline(self, **query):
        return self.site.get(f"/trainyard/v1/{self.name}/timeline", params=query)

    def events(self, kind):
        return [event for event in self.timeline()["events"] if event["kind"] == kind]

    def clear(self):
        """Undeploys everything, and waits."""
        self.set_split({})
        for id, deployment in self.deployments().items():
            if deployment["phase"] != "draining":
                self.start_undeploy(id, status=None)
        wait_for(lambda: not self.deployments(), f"{self.id} to have no models")

    def delete(self):
        self.clear()
        self.site.request("DELETE", f"/v1/{self.name}")


def create_endpoint(site, id=None, **fields):
    body = {"displayName": id or "test"} | fields
    operation = site.post(f"{PARENT}/endpoints", body, params={"endpointId": id})
    return Endpoint(site, operation["response"]["name"])


def delete_all_endpoints(site):
    if site.process.poll() is not None:
        site.start()
    listed = site.get(f"/v1/projects/{PROJECT}/locations/-/endpoints?pageSize=1000")
    for endpoint in listed.get("endpoints", []):
        Endpoint(site, endpoint["name"]).delete()


@contextlib.contextmanager
def serving_site(folder, config=None, **jobs):
    """A server that leaves no replica running, even if a test fails.

    The scripted image, and scikit-learn's, stand for the Python that runs these tests.
    """
    images = [SCRIPTED_IMAGE, "*/prediction/sklearn-*", "trainyard/sklearn"]
    config = dict(config or {})
    config["images"] = {i: {"python": sys.executable} for i in images} | config.get("images", {})
    jobs = {"overcommit": 20, "machine_types": {SMALL_MACHINE: {"cpus": 1, "memory_gib": 1}}} | jobs
    with job_site(folder, config, **jobs) as site:
        try:
            yield site
        finally:
            delete_all_endpoints(site)
