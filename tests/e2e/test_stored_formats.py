"""What users stored with an earlier release still opens whole.

Each folder in stored/ was written by the program when its formats had that version, and is never
written again. A new version of a format gets a new folder.
"""

import shutil
from pathlib import Path

import pytest

from harness import predict, run
from training_runs import ALGORITHMS, FINISHED_FILES, listing

VERSIONS = sorted(Path(__file__).parent.glob("stored/v*"))


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name)
def stored(request):
    return request.param


def probabilities(rows):
    return [float(value) for row in rows for name, value in row.items() if name != "prediction"]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_model_gives_the_answers_that_it_gave(stored, algorithm):
    header, *lines = (stored / f"{algorithm}.csv").read_text().splitlines()
    then = [dict(zip(header.split(","), line.split(","), strict=True)) for line in lines]
    now = predict(stored / algorithm, stored / "new.csv")
    assert [row["prediction"] for row in now] == [row["prediction"] for row in then]
    assert probabilities(now) == pytest.approx(probabilities(then), abs=1e-5)


@pytest.mark.parametrize("algorithm", ["mlp", "boosted-trees"])
def test_a_stopped_run_resumes(stored, algorithm, tmp_path):
    out = shutil.copytree(stored / f"stopped-{algorithm}", tmp_path / "out")
    flags = (stored / f"stopped-{algorithm}.flags").read_text().split()
    done = run("train", stored / "train.csv", "--out", out, *flags)
    assert "esuming" in done.stderr
    assert "warning" not in done.stderr
    assert listing(out) == FINISHED_FILES
