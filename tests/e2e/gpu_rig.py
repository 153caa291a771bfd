"""GPUs for a machine that has none: stand_in_nvml.c, and a folder of harmless devices.

gpus = StandInGpus(tmp_path, ["NVIDIA L4", "NVIDIA L4"])
with gpus.found(), job_site(tmp_path, {"gpus": gpus.config}) as site: ...
"""

import contextlib
import os
import subprocess
import sysconfig
from pathlib import Path
from unittest import mock

from harness import ROOT

MOST = 16  # as in the stand-in


def uuid_of(index):
    return f"GPU-{index:08}-0000-0000-0000-000000000000"


def device_of(index):
    return f"nvidia{MOST - 1 - index}"


class StandInGpus:
    def __init__(self, folder, products, cuda=12020):
        self.folder = Path(folder) / "gpus"
        (self.folder / "dev").mkdir(parents=True)
        for name in ["nvidiactl", "nvidia-uvm", *map(device_of, range(MOST))]:
            (self.folder / "dev" / name).symlink_to("/dev/zero")
        [header] = Path(sysconfig.get_path("purelib")).glob("nvidia/*/include/nvml.h")
        source = Path(__file__).with_name("stand_in_nvml.c")
        flags = ["-shared", "-fPIC", "-Wall", "-Werror", f"-I{header.parent}", f"-I{ROOT}/src"]
        subprocess.run(["cc", *flags, source, "-o", self.folder / "libnvidia-ml.so.1"], check=True)

        self.config = {"device_folder": str(self.folder / "dev")}
        self.variables = {
            "LD_LIBRARY_PATH": str(self.folder),
            "STAND_IN_GPUS": str(self.folder / "state"),
        }
        self.cuda, self.products = cuda, products
        self.report()

    def report(self, **states):
        """`gpu0="ok 87 4096"` gives a state, a percentage and the MiB in use."""
        lines = [f"{states.get(f'gpu{i}', 'ok 0 0')} {p}" for i, p in enumerate(self.products)]
        (self.folder / "next").write_text("\n".join([str(self.cuda), *lines, ""]))
        (self.folder / "next").replace(self.folder / "state")

    @contextlib.contextmanager
    def found(self):
        """Programs that start meanwhile find them."""
        with mock.patch.dict(os.environ, self.variables):
            os.environ.pop("CUDA_VISIBLE_DEVICES", None)
            yield
