"""Scaling as Google's SDK asks for it, and replicas' logs as gcloud reads them."""

import os
import subprocess
import sys

from harness import wait_for
from serving_rig import create_endpoint, serving_site, upload
from site_rig import PROJECT, REGION

DEPLOY = """
from google.cloud import aiplatform

aiplatform.init(project="{project}", location="{region}")
aiplatform.Endpoint("{endpoint}").deploy(
    aiplatform.Model("{model}"),
    machine_type="n1-standard-2",
    min_replica_count=0,
    max_replica_count=2,
    autoscaling_target_cpu_utilization=40,
    traffic_percentage=100,
)
input("deployed\\n")
answer = aiplatform.Endpoint("{endpoint}").predict([{{"age": 40, "usage": 50, "plan": "pro"}}])
print(sorted(answer.predictions[0]["classes"]))
"""


def test_a_model_scales_to_zero_and_wakes_for_the_sdk(tmp_path, churn_model):
    with serving_site(tmp_path) as site:
        endpoint, model = create_endpoint(site), upload(site, churn_model)
        script = DEPLOY.format(project=PROJECT, region=REGION, endpoint=endpoint.name, model=model)
        with subprocess.Popen(
            [sys.executable, "-u", "-c", script],
            env=os.environ | site.variables(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as client:
            assert "deployed\n" in iter(client.stdout.readline, "")
            [id] = endpoint.deployments()
            endpoint.set_options(id, idle_seconds=1)
            wait_for(lambda: not endpoint.replicas(id), "the model to sleep")
            assert "['no', 'yes']" in client.communicate("\n")[0]
        assert "a request is waiting" in endpoint.events("scaled")[1]["message"]

        query = (
            'resource.type="aiplatform.googleapis.com/Endpoint" '
            f'resource.labels.endpoint_id="{endpoint.id}" labels.deployed_model_id="{id}"'
        )
        names = site.gcloud("logging", "read", query, "--format=value(labels.replica_id)").stdout
        assert len(set(names.split()) - {"service"}) == 2
