"""Trainyard installed outside the checkout: from source, and from its Debian package."""

import os
import shutil
import subprocess

import pytest

from harness import ROOT, predict, write_csv
from model_server import serving

pytestmark = pytest.mark.timeout(900)


def shell(*command, **options):
    return subprocess.check_output([*map(str, command)], text=True, **options)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Both installations of a clone of the last commit. The clone is gone before they are used."""
    if not (ROOT / ".git").exists():
        pytest.skip("this copy of the source is not a git checkout, so it cannot be cloned")
    folder = tmp_path_factory.mktemp("installed")
    clone = folder / "clone"
    shell("git", "clone", "--quiet", "--depth", 1, ROOT.as_uri(), clone)
    unoptimised = "-DCMAKE_BUILD_TYPE=None"  # as Debian's own tools ask, and much quicker to build
    shell("cmake", "--preset", "release", unoptimised, cwd=clone)
    shell("cmake", "--build", "build", cwd=clone)
    shell("cmake", "--install", "build", "--prefix", folder / "source", cwd=clone)
    shell("cpack", "-B", folder, cwd=clone / "build")
    shutil.rmtree(clone)
    shell("dpkg-deb", "--extract", next(folder.glob("*.deb")), folder / "deb")
    return folder


@pytest.fixture(params=["source", "deb/usr"])
def prefix(request, installed):
    return installed / request.param


def test_it_trains_and_serves(prefix, churn_csv, tmp_path):
    program = prefix / "bin/trainyard"
    shell(program, "train", churn_csv, "--target", "churned", "--out", "model", cwd=tmp_path)
    with serving(tmp_path / "model", "--port", 0, program=program) as server:
        likely, unlikely = server.predict([[75, 10, "pro"], [20, 90, "basic"]])
    assert likely["scores"][1] > 0.8 > 0.2 > unlikely["scores"][1]


def test_its_server_runs_a_job(prefix, churn_csv, tmp_path):
    program, data = prefix / "bin/trainyard", f"data={churn_csv.parent}"
    job = ["jobs", "submit", "--follow", "--image=trainyard", "--"]
    train = ["train", f"gs://data/{churn_csv.name}", "--target=churned"]
    command = [program, "exec", "--ephemeral", "--bucket", data, "--", program, *job, *train]
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    assert "validation accuracy" in shell(*command, cwd=tmp_path, env=env)


def test_the_c_example_builds_with_pkg_config(prefix, churn_model, tmp_path):
    description = next(prefix.glob("**/trainyard.pc"))
    env = os.environ | {
        "PKG_CONFIG_PATH": str(description.parent),
        "LD_LIBRARY_PATH": str(description.parents[1]),
    }
    flags = shell("pkg-config", "--cflags", "--libs", "trainyard", env=env).split()
    shell("cc", "-Wall", "-Werror", ROOT / "examples/predict.c", *flags, "-o", tmp_path / "example")
    printed = shell(tmp_path / "example", churn_model, 41, 52.5, "plus", env=env)

    data = write_csv(tmp_path / "row.csv", [{"age": 41, "usage": 52.5, "plan": "plus"}])
    (expected,) = predict(churn_model, data)
    scores = {name: float(score) for name, score in map(str.split, printed.splitlines())}
    assert scores == pytest.approx({c: float(expected[f"prob_{c}"]) for c in ("no", "yes")})


def test_the_library_exports_only_its_header(prefix):
    library = next(prefix.glob("**/libtrainyard.so"))
    symbols = shell("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    names = {symbol.partition("@")[0] for symbol in symbols if not symbol.isupper()}
    header = (prefix / "include/trainyard.h").read_text()
    assert "trainyard_model_open" in names
    assert [name for name in names if f"{name}(" not in header] == []


def test_the_package_names_what_it_needs(installed):
    package = next(installed.glob("*.deb"))
    assert "libjansson" in shell("dpkg-deb", "--field", package, "Depends")
    assert "libxgboost" in shell("dpkg-deb", "--field", package, "Recommends")
    shell("apt-get", "install", "--simulate", package)
