"""Times a batch prediction job on a large CSV file, against the pandas script that it replaces."""

import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from common import PROGRAM, Report, arguments, interleave, trainyard
from jobs import Server, serving

INPUTS = [f"x{i}" for i in range(10)]


def write_table(path: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(50, 15, (rows, len(INPUTS))).round(2), columns=INPUTS)
    table["label"] = np.where(table.x0 + rng.normal(0, 5, rows) > table.x1, "yes", "no")
    table.to_csv(path, index=False)


def time_script(estimator: LogisticRegression, source: Path, out: Path) -> float:
    began = time.perf_counter()
    with out.open("w") as file:
        for number, part in enumerate(pd.read_csv(source, chunksize=100_000)):
            scores = estimator.predict_proba(part[INPUTS])
            part["prediction"] = estimator.classes_[scores.argmax(axis=1)]
            part[["prob_no", "prob_yes"]] = scores
            part.to_csv(file, index=False, header=number == 0, float_format="%.9g")
    return time.perf_counter() - began


def driver_peak_mb(home: Path) -> float:
    for process in Path("/proc").glob("[0-9]*"):
        try:
            words = (process / "cmdline").read_bytes().split(b"\0")
            if words[1:2] == [b"drive-batch"] and home.parent.name.encode() in words[2]:
                return int((process / "status").read_text().split("VmHWM:")[1].split()[0]) / 1000
        except (OSError, IndexError):
            continue
    return 0


def run_job(home: Path, bucket: Path, name: str) -> tuple[float, float]:
    """The seconds from the command's start to its end, and the driver's peak memory in MB."""
    out = f"gs://bench/{home.parent.name}"
    words = ["models", "batch-predict", "bench", f"gs://bench/{name}", "--out", out]
    began, peak = time.perf_counter(), 0.0
    with subprocess.Popen(
        [PROGRAM, *words, "--home", str(home)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as command:
        while command.poll() is None:
            peak = max(peak, driver_peak_mb(home))
            time.sleep(0.05)
    seconds = time.perf_counter() - began
    if command.returncode:
        raise SystemExit("the batch job failed")
    shutil.rmtree(bucket / home.parent.name)
    return seconds, peak


def measure(folder: Path, server: Server, rows: int, rounds: int) -> Report:
    home = folder / "home"
    server.ask("/storage/v1/b?project=default", {"name": "bench"})
    bucket = home / "buckets/default/bench"
    write_table(bucket / "large.csv", rows)
    write_table(bucket / "small.csv", rows // 10)
    training = ["--target", "label", "--algorithm", "linear", "--epochs", 1]
    trainyard("train", bucket / "small.csv", *training, "--out", folder / "bench")
    trainyard("models", "upload", folder / "bench", "--home", home)
    small = pd.read_csv(bucket / "small.csv")
    estimator = LogisticRegression().fit(small[INPUTS], small.label)

    sides = interleave(
        rounds,
        {
            "large": lambda: run_job(home, bucket, "large.csv"),
            "small": lambda: run_job(home, bucket, "small.csv"),
            "script": lambda: (time_script(estimator, bucket / "large.csv", folder / "out"), 0.0),
        },
    )
    report = Report()
    ours, theirs = ([rows / seconds for seconds, _ in sides[side]] for side in ("large", "script"))
    report.ratio("rows/s, against pandas and scikit-learn", ours, theirs, at_least=1)
    large_mb, small_mb = ([peak for _, peak in sides[side]] for side in ("large", "small"))
    report.ratio("driver's MB, against a tenth of the rows", large_mb, small_mb, at_most=1.5)
    return report


def main() -> int:
    parser = arguments(__doc__, rounds=3)
    parser.add_argument("--rows", type=int, default=2_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder) / "home") as server:
        return measure(Path(folder), server, options.rows, options.rounds).missed


if __name__ == "__main__":
    raise SystemExit(main())
