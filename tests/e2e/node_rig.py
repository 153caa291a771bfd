"""Servers whose nodes get /gcs in each of the three ways."""

import contextlib
import os
import shutil
import uuid
from pathlib import Path

import pytest

import plugin_rig
from job_rig import job_site
from serving_rig import BUCKET, SMALL_MACHINE, bucket_folder

CLIENTS = Path(__file__).resolve().parents[2] / "build/fuse/bin"
SMALL = {"machine_types": {SMALL_MACHINE: {"cpus": 1, "memory_gib": 0.25}}, "overcommit": 4}


def client_settings(client):
    program = shutil.which(client, path=f"{CLIENTS}:{os.environ['PATH']}")
    if not program or not os.access("/dev/fuse", os.W_OK):
        pytest.skip(f"needs {client} and /dev/fuse; `scripts/test cluster` installs it")
    return {"client": client, "program": str(Path(program).resolve())}


@contextlib.contextmanager
def site_with(way, folder, node=None, config=None, **staging):
    """`way` is shared, stage, rclone or gcsfuse. The site has its cluster as `rig`."""
    with plugin_rig.rig(folder / "cluster") as rig:
        config = rig.config(folder, lost_seconds=4) | (config or {})
        config["staging"] = {"sync_seconds": 1} | staging
        config["executor"]["node"] |= {"gcs": way} | (node or {})
        if way not in ("shared", "stage"):
            config["executor"]["node"]["gcs"] = "mount"
            config["staging"] |= client_settings(way)
        if way != "shared":
            config["executor"]["node"]["buckets"] = "/not/on/this/node"
        with job_site(folder, config=config, stop_grace_seconds=20, **SMALL) as site:
            site.rig = rig
            bucket_folder(site)
            yield site


class Place:
    """A new folder in the bucket, by each of its names."""

    def __init__(self, site, files=None):
        name = uuid.uuid4().hex
        self.uri, self.gcs = f"gs://{BUCKET}/{name}", f"/gcs/{BUCKET}/{name}"
        self.path = bucket_folder(site) / name
        self.output = {"baseOutputDirectory": {"outputUriPrefix": self.uri}}
        for file, text in (files or {}).items():
            (self.path / file).parent.mkdir(parents=True, exist_ok=True)
            (self.path / file).write_text(text)

    def files(self):
        found = {}
        for file in self.path.rglob("*"):
            with contextlib.suppress(FileNotFoundError, IsADirectoryError):
                found[str(file.relative_to(self.path))] = file.read_text(errors="replace")
        return found
