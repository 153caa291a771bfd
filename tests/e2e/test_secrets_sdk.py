"""Google's SDK names secrets, unchanged, in a project that is cut off from the network."""

import json
import sys

from job_rig import Job
from serving_rig import SCRIPTED_IMAGE, bucket_folder, serving_site
from site_rig import PROJECT, REGION

JOB = """
import os, requests
bearer = {"Authorization": "Bearer " + os.environ["TRAINYARD_TOKEN"]}
answer = requests.get("https://storage.googleapis.com/storage/v1/b/serving", headers=bearer)
print("saw", answer.status_code, os.environ["TOKEN"], os.environ["TOKEN"][::-1])
"""

SERVER = """
import http.server, json, os
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.dumps({"predictions": [os.environ["TOKEN"][::-1]]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
    do_POST = do_GET
http.server.ThreadingHTTPServer(("", int(os.environ["AIP_HTTP_PORT"])), Handler).serve_forever()
"""

CLIENT = f"""
import json
from google.api_core.exceptions import FailedPrecondition
from google.cloud import aiplatform
aiplatform.init(project={PROJECT!r}, location={REGION!r}, staging_bucket="gs://serving")
IMAGE, seen = {SCRIPTED_IMAGE!r}, {{}}
RIGHT, WRONG = ({{"TOKEN": "trainyard-secret://" + name}} for name in ("hub-token", "hub-tokne"))

def deploy(variables):
    return aiplatform.Model.upload(
        serving_container_image_uri=IMAGE,
        serving_container_command=["python3", "-c", {SERVER!r}],
        serving_container_environment_variables=variables,
    ).deploy(aiplatform.Endpoint.create(), machine_type="small")

def train(variables):
    pipeline = aiplatform.CustomContainerTrainingJob("pipeline", IMAGE, command=["true"])
    pipeline.run(environment_variables=variables)

container = {{"image_uri": IMAGE, "command": ["python3", "-c", {JOB!r}]}}
container["env"] = [{{"name": name, "value": value}} for name, value in RIGHT.items()]
machine = {{"machine_type": "small"}}
job = aiplatform.CustomJob(
    "job", [{{"machine_spec": machine, "replica_count": 1, "container_spec": container}}]
)
job.submit()
seen["job"] = job.resource_name
seen["served"] = deploy(RIGHT).predict([1]).predictions
for attempt in (deploy, train):
    try:
        attempt(WRONG)
    except FailedPrecondition as refusal:
        seen[attempt.__name__] = refusal.message
print("seen", json.dumps(seen))
"""


def test_jobs_pipelines_and_models_name_secrets(tmp_path):
    with serving_site(tmp_path) as site:
        bucket_folder(site)
        site.cli("secrets", "set", "hub-token", input="hunter2")
        if site.get(f"/trainyard/v1/projects/{PROJECT}/network")["enforceable"]:
            site.cli("network", "isolate")
        printed = site.run_client(sys.executable, "-c", CLIENT).stdout
        seen = json.loads(printed.rpartition("seen ")[2])
        job = Job(site, seen["job"])
        job.wait()
        assert job.printed("saw ") == ["200 *** 2retnuh"]
        assert seen["served"] == ["2retnuh"]
        for refusal in (seen["deploy"], seen["train"]):
            assert 'did you mean "hub-token"?' in refusal
