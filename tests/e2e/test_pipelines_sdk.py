"""Google's SDK runs a pipeline of Python components, with no line changed."""

import sys
from pathlib import Path

from site_rig import running_site

SCRIPT = Path(__file__).with_name("sdk_pipelines.py")


def test_the_sdk_runs_lists_cancels_and_deletes_pipelines(tmp_path):
    """The image stands for the Python that runs these tests."""
    with running_site(tmp_path, config={"images": {"tests": {"python": sys.executable}}}) as site:
        site.make_bucket("runs")
        site.run_client(sys.executable, SCRIPT, cwd=tmp_path, timeout=280)
