"""examples/retrain.py, run as its opening lines say."""

import json
import sys

import pytest

from harness import ROOT, labelled, write_csv
from serving_rig import serving_site
from site_rig import PARENT


@pytest.mark.soak
@pytest.mark.timeout(1800)
def test_it_deploys_the_first_model_and_then_only_a_better_one(tmp_path):
    compiled = tmp_path / "retrain.yaml"
    with serving_site(tmp_path) as site:
        site.run_client(sys.executable, ROOT / "examples/retrain.py", compiled)
        table = site.make_bucket("data") / "customers.csv"

        def retrain():
            """Returns the states of the tasks, and the one version that is then deployed."""
            values = ["name=churn", "data=gs://data/customers.csv", "target=churned", "trials=4"]
            done = site.cli("pipelines", "run", compiled, *values, "--follow", "--json")
            [endpoint] = site.get(f"{PARENT}/endpoints")["endpoints"]
            assert len(endpoint["deployedModels"]) == 1
            leaver = {"age": 78, "usage": 15, "plan": "pro"}
            answer = site.post(f"/v1/{endpoint['name']}:predict", {"instances": [leaver]})
            [prediction] = answer["predictions"]
            assert prediction["scores"][prediction["classes"].index("yes")] > 0.5
            states = {task["name"]: task["state"] for task in json.loads(done.stdout)["tasks"]}
            return states, answer["modelVersionId"]

        write_csv(table, labelled(100))
        states, version = retrain()
        assert (states["first"], states["challenge"], version) == (
            "SUCCEEDED",
            "NOT_TRIGGERED",
            "1",
        )

        states, version = retrain()
        assert states["hyperparameter-tuning-job"] == "SKIPPED"
        assert (states["is-better"], states["replace"], version) == (
            "SUCCEEDED",
            "NOT_TRIGGERED",
            "1",
        )

        write_csv(table, labelled(4000))
        states, version = retrain()
        assert states["hyperparameter-tuning-job"] == "SUCCEEDED"
        assert (states["replace"], version) == ("SUCCEEDED", "2")
