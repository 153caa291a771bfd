"""Jobs of an ordinary user on a machine that forbids namespaces, where /gcs is a shim."""

import subprocess

import pytest

from runtime_rig import finish, ordinary_site, submit_once, submit_script

FILE_CALLS = """
import glob, os, shutil, sqlite3, subprocess, tempfile
from multiprocessing import Manager
from pathlib import Path

assert "data" in os.listdir("/gcs")
os.makedirs("/gcs/data/a/b")
Path("/gcs/data/a/b/one").write_text("1")
shutil.copytree("/gcs/data/a", "/gcs/data/copy")
os.replace("/gcs/data/copy/b/one", "/gcs/data/copy/two")
shutil.rmtree("/gcs/data/a")
assert glob.glob("/gcs/data/**/t*", recursive=True) == ["/gcs/data/copy/two"]
os.symlink("/gcs/data/copy", "link")
assert Path("link/two").resolve() == Path("/gcs/data/copy/two")
os.chdir("/gcs/data/copy")
assert os.getcwd() == "/gcs/data/copy"
with tempfile.NamedTemporaryFile(dir="/gcs/data") as file:
    assert os.path.exists(file.name)
sqlite3.connect("/gcs/data/db").execute("create table t(x)")
assert subprocess.check_output(["/bin/cat", "/gcs/data/copy/two"], env={}) == b"1"
assert not os.path.exists("/gcsdata")
Manager().shutdown()  # its socket's path must be short
"""

SHELL_CALLS = """
cd /gcs/data; test "$(pwd -P)" = /gcs/data
printf '#!/bin/sh\\necho script\\n' >/gcs/data/run; chmod +x /gcs/data/run; /gcs/data/run
cp -a /gcs/data/copy /gcs/data/again; sed -i s/1/2/ /gcs/data/again/two; ls -l /gcs/data
mkdir -p /gcs/data/x/y; tar cf /gcs/data/x/y/t.tar -C /gcs/data/again .; find /gcs -name two
"""

CLIENT = """
from google.cloud import aiplatform

aiplatform.init(project="demo", location="us-central1", staging_bucket="gs://staging")
aiplatform.CustomJob.from_local_script(
    display_name="local", script_path="task.py", container_uri="python:3", args=["--n", "7"]
).run()
"""


@pytest.fixture(scope="module")
def site():
    with ordinary_site(namespaces=False) as running:
        yield running


def test_gcs_works_for_python_and_the_shell(site):
    assert "without a sandbox" in site.log.read_text()
    site.make_bucket("data")
    upload = "/upload/storage/v1/b/data/o?uploadType=media&name=calls.py"
    site.request("POST", upload, data=FILE_CALLS)
    log = finish(submit_script(site, "python:3", "python /gcs/data/calls.py" + SHELL_CALLS))
    assert "on the host for python:3, without a sandbox" in log
    assert "\nscript\n" in log
    assert site.request("GET", "/storage/v1/b/data/o/again%2Ftwo?alt=media").text == "2"


def test_a_static_program_gets_real_paths_as_arguments(site, tmp_path):
    source = tmp_path / "touch.c"
    source.write_text('#include <stdio.h>\nint main(int n, char **a) { return !fopen(a[1], "w"); }')
    bucket = site.make_bucket("static")
    subprocess.run(["cc", "-static", source, "-o", bucket / "touch"], check=True)
    command = ["/gcs/static/touch", "/gcs/static/direct"]
    finish(submit_once(site, {"containerSpec": {"imageUri": "trainyard", "command": command}}))
    finish(submit_script(site, "trainyard", "/gcs/static/touch /gcs/static/nested"))
    assert {path.name for path in bucket.iterdir()} == {"touch", "direct", "nested"}


def test_from_local_script(site, tmp_path):
    bucket = site.make_bucket("staging")
    task = "import sys; open('/gcs/staging/result', 'w').write(' '.join(sys.argv[1:]))"
    (tmp_path / "task.py").write_text(task)
    site.python(CLIENT, cwd=tmp_path)
    assert (bucket / "result").read_text() == "--n 7"
