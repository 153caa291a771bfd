"""Submits BatchPredictionJobs over plain HTTP, and reads what they write."""

import json
import uuid
from pathlib import Path

from job_rig import Job
from serving_rig import BUCKET, SCRIPTED_IMAGE, SMALL_MACHINE, bucket_folder
from site_rig import PARENT

JOBS = f"{PARENT}/batchPredictionJobs"


def picky_container(**env):
    source = Path(__file__).with_name("picky_server.py").read_text().replace("$", "$$")
    return {
        "imageUri": SCRIPTED_IMAGE,
        "command": ["python3", "-I", "-S", "-c", source],
        "env": [{"name": name, "value": value} for name, value in env.items()],
    }


def local_path(site, uri):
    return bucket_folder(site) / uri.removeprefix(f"gs://{BUCKET}/")


def put(site, contents, name=None):
    """Stores text, bytes, or a list as JSON Lines, and returns the URI."""
    if isinstance(contents, list):
        contents = "".join(json.dumps(item) + "\n" for item in contents)
    uri = f"gs://{BUCKET}/{name or uuid.uuid4().hex}"
    path = local_path(site, uri)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return uri


def batch_of(model, *uris, reads="jsonl", writes="jsonl", replicas=1, batch_size=None, **fields):
    return {
        "displayName": "test",
        "model": model,
        "inputConfig": {"instancesFormat": reads, "gcsSource": {"uris": uris}},
        "outputConfig": {
            "predictionsFormat": writes,
            "gcsDestination": {"outputUriPrefix": f"gs://{BUCKET}/out/"},
        },
        "dedicatedResources": {
            "machineSpec": {"machineType": SMALL_MACHINE},
            "startingReplicaCount": replicas,
        },
        "manualBatchTuningParameters": {"batchSize": batch_size},
    } | fields


class Batch(Job):
    def folder(self):
        return local_path(self.site, self.get()["outputInfo"]["gcsOutputDirectory"])

    def text(self, kind="results"):
        files = sorted(self.folder().glob(f"prediction.{kind}-*"))
        return "".join(file.read_bytes().decode() for file in files)

    def records(self, kind="results"):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        lines = self.text(kind).split("\n")[:-1]
        return [json.loads(line, parse_constant=refuse) for line in lines]

    def counts(self):
        stats = self.get()["completionStats"]
        return [int(stats.get(f"{k}Count", 0)) for k in ("successful", "failed", "incomplete")]


def start_batch(site, *args, **fields):
    return Batch(site, site.post(JOBS, batch_of(*args, **fields))["name"])


def run_batch(site, *args, state="SUCCEEDED", **fields):
    job = start_batch(site, *args, **fields)
    job.wait(state)
    return job
