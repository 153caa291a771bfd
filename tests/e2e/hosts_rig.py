"""What rigs need that make several hosts of this machine."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

SEARCH_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
MORTAL = ["setpriv", "--pdeathsig=KILL"]
APART = ["unshare", "--mount", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]


def need_own_network():
    routes = [line.split()[1] for line in Path("/proc/net/route").read_text().splitlines()[1:]]
    if os.geteuid() or os.readlink("/proc/self/ns/net") == first_network() or "0" * 8 in routes:
        pytest.skip("a cluster runs only as root in a network of its own; use scripts/test cluster")


def first_network():
    with contextlib.suppress(OSError):
        return os.readlink("/proc/1/ns/net")


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)
