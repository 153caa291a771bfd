"""A Vertex AI user's program, which test_jobs_sdk.py runs: TRANSPORT BUCKET PREBUILT_IMAGE."""

import json
import sys
import tarfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from google.cloud import aiplatform, storage
from google.cloud.aiplatform.preview import jobs as preview_jobs

TRANSPORT, BUCKET, PREBUILT = sys.argv[1:]
MACHINE = {"machine_type": "n1-standard-4"}

USES_SIX = """
import os, sys, six
print("six says", six.PY3, sys.argv[1], os.environ["COLOUR"])
"""

USES_THE_SDK = """
import os
from google.cloud import aiplatform, storage
me = aiplatform.CustomJob.get(os.environ["CLOUD_ML_JOB_ID"])
print("I am", me.display_name, me.state.name)
uri = os.environ["AIP_MODEL_DIR"] + "model.txt"
storage.Blob.from_string(uri, storage.Client()).upload_from_string("learnt")
print("read back", open(uri.replace("gs://", "/gcs/")).read())
"""

# The primary calls each of the others, at the address where it listens.
TALKS = """
import json, os, socket, time
spec = json.loads(os.environ["CLUSTER_SPEC"])
task, cluster = spec["task"], spec["cluster"]
def split(address):
    host, port = address.split(":")
    return host, int(port)
if task["type"] != "workerpool0":
    server = socket.create_server(split(cluster[task["type"]][task["index"]]))
    server.accept()[0].sendall("{type}-{index}".format(**task).encode())
else:
    for address in cluster["workerpool1"] + cluster["workerpool2"]:
        while (peer := socket.socket()).connect_ex(split(address)):
            time.sleep(0.02)
        print("heard", peer.makefile().read())
"""


def python_pool(code, replicas=1, **machine):
    container = {"image_uri": "python:3.11", "command": ["python", "-c"], "args": [code]}
    return {
        "machine_spec": MACHINE | machine,
        "replica_count": replicas,
        "container_spec": container,
    }


def ran(job, **options):
    job.run(**options)
    return job


def ended(job):
    while not job.done():
        time.sleep(0.2)
    return job


def container():
    job = aiplatform.CustomJob("container", [python_pool("print('ran container')")])
    return ran(job, timeout=600, restart_job_on_worker_restart=True, max_wait_duration=60)


def preview():
    """Its `run` raises TypeError within the SDK, before any request."""
    job = preview_jobs.CustomJob("preview", [python_pool("print('ran preview')")])
    job.submit()
    return ended(job)


def local_script():
    Path("uses_six.py").write_text(USES_SIX)
    job = aiplatform.CustomJob.from_local_script(
        "local_script",
        "uses_six.py",
        "python:3.11-slim",
        args=["--rate=0.1"],
        requirements=["six"],
        environment_variables={"COLOUR": "blue"},
    )
    return ran(job)


def prebuilt_script():
    Path("uses_the_sdk.py").write_text(USES_THE_SDK)
    return ran(
        aiplatform.CustomJob.from_local_script("prebuilt_script", "uses_the_sdk.py", PREBUILT)
    )


def package():
    Path("source/trainer").mkdir(parents=True)
    Path("source/trainer/task.py").write_text("import sys; print('the trainer got', sys.argv[1:])")
    Path("source/setup.py").write_text(
        "import setuptools; setuptools.setup(name='trainer', version='1.2', packages=['trainer'])"
    )
    with tarfile.open("trainer-1.2.tar.gz", "w:gz") as archive:
        archive.add("source", "trainer-1.2")
    blob = storage.Client().bucket(BUCKET).blob("trainer-1.2.tar.gz")
    blob.upload_from_filename(blob.name)
    spec = {
        "executor_image_uri": "python:3.11",
        "package_uris": [f"gs://{BUCKET}/{blob.name}"],
        "python_module": "trainer.task",
        "args": ["--epochs", "3"],
    }
    pool = {"machine_spec": MACHINE, "replica_count": 1, "python_package_spec": spec}
    return ran(aiplatform.CustomJob("package", [pool]))


def pools():
    return ran(aiplatform.CustomJob("pools", [python_pool(TALKS, count) for count in (1, 2, 1)]))


def cancel():
    job = aiplatform.CustomJob("cancel", [python_pool("import time; time.sleep(600)")])
    job.submit()
    while job.state.name in ("JOB_STATE_QUEUED", "JOB_STATE_PENDING"):
        time.sleep(0.2)
    job.cancel()
    return ended(job)


def failure():
    return ran(aiplatform.CustomJob("failure", [python_pool("raise ValueError('no rows')")]))


def accelerator():
    pool = python_pool("pass", accelerator_type="NVIDIA_TESLA_T4", accelerator_count=1)
    return ran(aiplatform.CustomJob("accelerator", [pool]))


def outcome(scenario):
    try:
        job = scenario()
        return {"name": job.resource_name, "state": job.state.name}
    except Exception:
        return {"raised": traceback.format_exc()}


aiplatform.init(project="demo", staging_bucket=f"gs://{BUCKET}", api_transport=TRANSPORT)
scenarios = [container, preview, local_script, prebuilt_script, package]
scenarios += [pools, cancel, failure, accelerator]
with ThreadPoolExecutor(len(scenarios)) as threads:
    outcomes = dict(
        zip([s.__name__ for s in scenarios], threads.map(outcome, scenarios), strict=True)
    )
Path("outcomes.json").write_text(json.dumps(outcomes))
