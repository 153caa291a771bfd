"""Google's SDK trains models, with no line changed. The scenarios are in sdk_training.py."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import labelled, write_csv
from serving_rig import serving_site

SCENARIOS = Path(__file__).with_name("sdk_training.py")
TRAINING = "us-docker.pkg.dev/vertex-ai/training/sklearn-cpu.1-6:latest"
SERVING = "us-docker.pkg.dev/vertex-ai/prediction/sklearn-cpu.1-6:latest"


def test_every_kind_of_training_job_over_both_transports(tmp_path):
    """The prebuilt images stand for the Python that runs these tests."""

    def run_scenarios(transport):
        bucket, folder = site.make_bucket(f"over-{transport}"), tmp_path / transport
        folder.mkdir()
        for target in ("churned", "spend"):
            write_csv(bucket / f"{target}.csv", labelled(400, target))
        arguments = [SCENARIOS, transport, TRAINING, SERVING]
        site.run_client(sys.executable, *arguments, cwd=folder, timeout=600)

    with serving_site(tmp_path, {"images": {TRAINING: {"python": sys.executable}}}) as site:
        site.variables()  # written once, before two threads ask
        with ThreadPoolExecutor() as pool:
            list(pool.map(run_scenarios, ["grpc", "rest"]))
