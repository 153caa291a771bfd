"""Uploads and exports that are cut short, cancelled, or have their source changed."""

import os
import shutil
import signal
from contextlib import contextmanager

import pytest

from harness import wait_for
from model_rig import Shelf, copies_in, read_files, write_files
from serving_rig import error_of, result_of
from site_rig import running_site

# The last is long enough in the copying to be caught at it.
BIG = {f"part-{i:02}": b"%d" % i for i in range(20)} | {"weights": os.urandom(1 << 20) * 96}


@pytest.fixture
def shelf(tmp_path):
    with running_site(tmp_path) as site:
        shelf = Shelf(site)
        write_files(shelf.folder / "big", BIG)
        yield shelf


@contextmanager
def frozen_at(site, folder, pattern):
    """Stops the server once a file like that is there."""
    wait_for(lambda: any(folder.glob(pattern)), pattern)
    site.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        site.process.send_signal(signal.SIGCONT)


def in_mid_copy(site):
    return frozen_at(site, site.home / "models", "*/*/part-00")


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_an_upload_outlives_the_server(shelf, ending):
    site = shelf.site
    operation = shelf.begin("big")
    with in_mid_copy(site):
        (unfinished,) = copies_in(site)
    getattr(site, ending)()
    site.start()
    done = result_of(site, operation)
    assert done["modelVersionId"] == "1"
    assert copies_in(site) == {shelf.copy_of(done["model"])} != {unfinished}
    assert read_files(shelf.copy_of(done["model"])) == BIG


def test_an_export_outlives_the_server_and_holds_its_version(shelf):
    site = shelf.site
    model, version = shelf.upload("big")
    operation = shelf.export(version)
    assert "in use" in site.request("DELETE", f"/v1/{model}", status=400).text
    with frozen_at(site, shelf.folder, "out/*/part-00"):
        site.kill()
    site.start()
    result_of(site, operation)
    (folder,) = (shelf.folder / "out").iterdir()
    assert operation["metadata"]["outputInfo"]["artifactOutputUri"] == shelf.uri(
        f"out/{folder.name}"
    )
    assert read_files(folder) == BIG

    site.request("DELETE", f"/v1/{model}")
    site.kill()
    site.start()
    wait_for(lambda: not copies_in(site), "the deleted model's files to go")


def test_an_upload_that_is_cancelled_or_overtaken_leaves_nothing(shelf):
    site = shelf.site
    operation = shelf.begin("big")
    site.post(f"/v1/{operation['name']}:cancel")
    assert error_of(site, operation)["code"] == 1
    assert copies_in(site) == set()

    for name in ("part-00", "newcomer"):
        operation = shelf.begin("big")
        with in_mid_copy(site):
            (shelf.folder / "big" / name).write_bytes(b"X")
        assert f'"{name}" changed while' in error_of(site, operation)["message"]
        assert copies_in(site) == set()
    assert site.get(f"{shelf.parent}/models") == {}


def test_a_model_that_the_disk_has_no_room_for_is_refused_before_any_copy(site):
    shelf = Shelf(site)
    with open(shelf.folder / "m/sparse", "wb") as file:
        file.truncate(shutil.disk_usage(site.home).total + 1)
    assert "not enough disk space" in error_of(site, shelf.begin())["message"]
    (shelf.folder / "m/sparse").unlink()
