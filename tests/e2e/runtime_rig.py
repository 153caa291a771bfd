"""Small jobs and packages for the tests of runtimes, and a server that can make no namespace."""

import os
import shutil
import subprocess
import tempfile
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import PROGRAM
from job_rig import pool, submit
from site_rig import WHEELHOUSE, running_site

NOBODY = "65534"
FORBID_NAMESPACES = [
    *("unshare", "--user", "--map-user=1000", "--map-group=1000", "--keep-caps", "sh", "-ec"),
    "echo 0 >/proc/sys/user/max_user_namespaces; "
    'exec setpriv --ambient-caps=-all --inh-caps=-all "$@"',
    "sh",
]


def submit_once(site, *specs):
    """A job that is not retried, with one replica for each spec."""
    pools = [{"machineSpec": pool("")["machineSpec"], "replicaCount": 1} | spec for spec in specs]
    return submit(site, *pools, scheduling={"disableRetries": True})


def submit_script(site, image, script):
    return submit_once(site, pool(f"set -e; {script}", image=image))


def log_of(job):
    return "".join(entry.get("textPayload", "") + "\n" for entry in job.entries())


def finish(job, state="SUCCEEDED"):
    """Waits for the job to end like that, and returns its log as one text."""
    job.site.wait_for_end({"name": job.name})
    assert job.state() == state, log_of(job)
    return log_of(job)


def make_wheel(folder, name, version, requires=(), source=""):
    """A package of one module of the same name, with a script that prints its version."""
    info = f"{name}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    files = {
        f"{name}.py": f"VERSION = {version!r}\ndef main(): print({name!r}, VERSION)\n{source}",
        f"{info}/METADATA": "\n".join(metadata + [f"Requires-Dist: {r}" for r in requires]),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        f"{info}/RECORD": "",
    }
    path = Path(folder) / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for member, text in files.items():
            wheel.writestr(member, text)
    return path


def copy_build_tools(folder):
    for name in ("pip", "setuptools", "wheel", "packaging"):
        shutil.copy(max(WHEELHOUSE.glob(f"{name}-*.whl")), folder)


def become_ordinary():
    """The words that run a command as a user who is not root, if we are."""
    words = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    can = (
        os.geteuid() == 0 and subprocess.run([*words, "true"], capture_output=True).returncode == 0
    )
    return words if can else []


@contextmanager
def ordinary_site(namespaces):
    """A server of an ordinary user, installed in a folder with a space, on the system's Python.

    Everything is copied, since the checkout and pytest's folders may be for root alone.
    """
    with tempfile.TemporaryDirectory(prefix="trainyard user ") as name:
        top = Path(name)
        for folder in ("bin", "libexec/trainyard", "wheels", "user", "home"):
            (top / folder).mkdir(parents=True)
        program = shutil.copy(PROGRAM, top / "bin")
        for helper in ("trainyard-runner", "libtrainyard-gcs.so"):
            shutil.copy(PROGRAM.with_name(helper), top / "libexec/trainyard")
        copy_build_tools(top / "wheels")

        launcher = become_ordinary()
        if launcher:
            subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", top], check=True)
        if not namespaces:
            launcher += FORBID_NAMESPACES
        if (
            subprocess.run([*launcher, "unshare", "-U", "true"], capture_output=True).returncode
            == 0
        ):
            assert namespaces
        elif namespaces or subprocess.run([*launcher, "true"], capture_output=True).returncode:
            pytest.skip("this needs user namespaces, even to forbid them")
        launcher += ["env", "PATH=/usr/bin:/bin", f"HOME={top / 'user'}", "TMPDIR=/tmp"]
        config = {"python": {"find_links": [str(top / "wheels")], "no_index": True}}
        (top / "home").chmod(0o700)
        with running_site(top, config=config, launcher=launcher, program=program) as site:
            yield site
