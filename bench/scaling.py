"""What ten times the rows costs, and what a checkpoint every 5 s costs."""

import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from common import (
    FASHION_MNIST,
    Report,
    arguments,
    interleave,
    mlp_flags,
    trainyard,
    write_workload_b,
)


def timed_training(out: Path, *flags: object) -> tuple[float, Any]:
    """The whole command's seconds, from reading the data to saving the model, and its ledger."""
    shutil.rmtree(out, ignore_errors=True)
    started = time.perf_counter()
    result = trainyard("train", *flags, "--out", out)
    return time.perf_counter() - started, result["ledger"]


def more_rows(report: Report, rounds: int, folder: Path) -> None:
    small, large, out = folder / "small.csv", folder / "large.csv", folder / "model"
    write_workload_b(small)
    write_workload_b(large, rows=1_024_000)
    flags = ["--target", "y", *mlp_flags("128,64", 256, 5)]
    seconds = interleave(
        rounds,
        {
            "small": lambda: timed_training(out, small, *flags)[0],
            "large": lambda: timed_training(out, large, *flags)[0],
        },
    )
    report.ratio(
        "B, seconds for ten times the rows", seconds["large"], seconds["small"], at_most=11
    )


def checkpoints(report: Report, rounds: int, folder: Path) -> None:
    flags = [FASHION_MNIST, *mlp_flags("512,256", 128, 17), "--checkpoint-every"]
    runs = interleave(
        rounds,
        {
            "often": lambda: timed_training(folder / "model", *flags, 5),
            "never": lambda: timed_training(folder / "model", *flags, 3600),
        },
    )
    often, never = ([seconds for seconds, _ in runs[side]] for side in ("often", "never"))
    report.ratio("A, seconds with a checkpoint every 5 s", often, never, at_most=1.02)
    ledgers = [ledger for _, ledger in runs["often"]]
    count = sum(ledger["checkpoints"] for ledger in ledgers)
    paused = sum(ledger["seconds"]["checkpoints"] for ledger in ledgers)
    print(
        f"        by the ledger: {count} checkpoints paused training for {paused / sum(often):.2%}"
    )


def main() -> int:
    options = arguments(__doc__, rounds=5).parse_args()
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        more_rows(report, options.rounds, Path(folder))
        checkpoints(report, options.rounds, Path(folder))
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
