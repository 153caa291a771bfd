"""Each option of `train` does what it says, and the ledger accounts for the run."""

import itertools
import json
import math

import numpy as np
import pytest
from safetensors.numpy import load_file

from harness import labelled, predict, run, write_csv
from training_runs import ALGORITHMS, train, training, weights


@pytest.fixture(scope="module")
def noise_csv(tmp_path_factory):
    """Labels that can be memorised, and not learned."""
    rng = np.random.default_rng(0)
    rows = [
        {f"x{i}": round(rng.normal(), 3) for i in range(10)} | {"churned": rng.choice(["y", "n"])}
        for _ in range(300)
    ]
    return write_csv(tmp_path_factory.mktemp("data") / "noise.csv", rows)


class Descent:
    """Small steps on all the rows at once, so that every step has the same gradient."""

    RATE = 1e-4

    def __init__(self, folder):
        self.data = write_csv(folder / "data.csv", labelled(100, "spend"))
        self.folders = (folder / str(i) for i in itertools.count())
        self.start = self.weights_after("--steps 1 --learning-rate 1e-15")
        self.plain_step = self.move("--optimiser sgd")

    def weights_after(self, flags):
        out = next(self.folders)
        fixed = "--algorithm mlp --hidden 4 --batch-size 100 --validation 0 --schedule constant"
        train(self.data, out, f"{fixed} --weight-decay 0 {flags}", "spend")
        tensors = load_file(out / "weights.safetensors")
        return np.concatenate([tensors[name].ravel() for name in sorted(tensors)]).astype(float)

    def move(self, flags):
        return self.weights_after(f"--steps 1 --learning-rate {self.RATE} {flags}") - self.start

    def assert_moves(self, flags, expected):
        assert np.linalg.norm(self.move(flags) - expected) < 0.015 * np.linalg.norm(expected)


@pytest.fixture(scope="module")
def descent(tmp_path_factory):
    return Descent(tmp_path_factory.mktemp("descent"))


def test_sgd_moves_by_the_learning_rate(descent):
    flags = f"--optimiser sgd --learning-rate {3 * descent.RATE}"
    descent.assert_moves(flags, 3 * descent.plain_step)


@pytest.mark.parametrize("momentum", [0, 0.5, 0.9])
def test_momentum_carries_earlier_steps_on(descent, momentum):
    flags = f"--optimiser sgd --steps 3 --momentum {momentum}"
    descent.assert_moves(flags, (3 + 2 * momentum + momentum**2) * descent.plain_step)


def test_adamw_moves_each_weight_by_the_learning_rate(descent):
    descent.assert_moves("--optimiser adamw", descent.RATE * np.sign(descent.plain_step))


@pytest.mark.parametrize("optimiser", ["adamw", "sgd"])
def test_weight_decay_shrinks_the_weights_apart_from_the_gradient(descent, optimiser):
    decay = -descent.RATE * 100 * descent.start
    without = descent.move(f"--optimiser {optimiser}")
    descent.assert_moves(f"--optimiser {optimiser} --weight-decay 100", without + decay)


def test_clipping_shortens_only_a_long_gradient(descent):
    norm = np.linalg.norm(descent.plain_step) / descent.RATE
    descent.assert_moves(f"--optimiser sgd --clip-norm {norm / 2}", descent.plain_step / 2)
    descent.assert_moves(f"--optimiser sgd --clip-norm {norm * 2}", descent.plain_step)


@pytest.mark.parametrize(
    ("schedule", "factor"),
    [
        ("constant", lambda done: 1),
        ("linear", lambda done: 1 - done),
        ("cosine", lambda done: (1 + math.cos(math.pi * done)) / 2),
        ("plateau", lambda done: min(1, (1 - done) / 0.4)),
    ],
)
def test_schedules_and_warmup_shape_the_rate(descent, schedule, factor):
    flags = f"--optimiser sgd --momentum 0 --steps 8 --warmup-steps 7 --schedule {schedule}"
    total = sum((step + 1) / 8 * factor(step / 8) for step in range(8))
    descent.assert_moves(flags, total * descent.plain_step)


@pytest.mark.parametrize("algorithm", ["linear", "mlp", "wide-deep"])
@pytest.mark.parametrize(("target", "figure"), [("tier", "auc"), ("spend", "r2")])
def test_sgd_learns_with_its_default_rate(tmp_path, algorithm, target, figure):
    data = write_csv(tmp_path / "data.csv", labelled(600, target))
    flags = f"--algorithm {algorithm} --optimiser sgd --epochs 30"
    assert train(data, tmp_path / "model", flags, target)["metrics"][figure] > 0.88


@pytest.mark.parametrize("algorithm", ["mlp", "wide-deep"])
def test_dropout_hinders_memorising_and_is_off_in_prediction(tmp_path, noise_csv, algorithm):
    flags = f"--algorithm {algorithm} --validation 0 --epochs 60 --dropout"
    without = train(noise_csv, tmp_path / "without", f"{flags} 0")
    dropped = train(noise_csv, tmp_path / "dropped", f"{flags} 0.7")
    assert dropped["metrics"]["log_loss"] > 2 * without["metrics"]["log_loss"]
    header, first = noise_csv.read_text().splitlines(keepends=True)[:2]
    (tmp_path / "same.csv").write_text(header + first * 20)
    assert len({row["prob_y"] for row in predict(tmp_path / "dropped", tmp_path / "same.csv")}) == 1


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("flag", "share"), [("rare=1", 0.1), ("balanced", 0.5), ("rare=27", 0.75)])
def test_class_weights_set_the_odds(tmp_path, algorithm, flag, share):
    """The input says nothing, so the best answer is the weighted share of each class."""
    rows = [{"x": i // 10 % 2, "y": "usual" if i % 10 else "rare"} for i in range(400)]
    data, model = write_csv(tmp_path / "data.csv", rows), tmp_path / "model"
    flags = f"--algorithm {algorithm} --validation 0 --epochs 100 --class-weights {flag}"
    train(data, model, flags, "y")
    mean = np.mean([float(row["prob_rare"]) for row in predict(model, data)])
    assert mean == pytest.approx(share, abs=0.1)


@pytest.mark.parametrize("algorithm", ["mlp", "wide-deep", "boosted-trees"])
def test_early_stopping_keeps_the_best_weights(tmp_path, noise_csv, algorithm):
    flags = f"--algorithm {algorithm} --patience 4"
    flags += "" if algorithm == "boosted-trees" else " --schedule constant"
    long = train(noise_csv, tmp_path / "long", f"{flags} --steps 100000")
    assert long["stopped"] == "no more progress"
    assert (
        long["kept_step"] < long["steps"] <= long["kept_step"] + 4 * long["recipe"]["check_every"]
    )
    assert long["metrics"]["log_loss"] == pytest.approx(long["validation_loss"], rel=1e-5)

    train(noise_csv, tmp_path / "short", f"{flags} --steps {long['kept_step']}")
    assert weights(tmp_path / "long") == weights(tmp_path / "short")


def test_steps_and_batch_size_are_exact(tmp_path, churn_csv):
    result = train(churn_csv, tmp_path / "model", "--algorithm mlp --steps 37 --batch-size 10")
    assert (result["steps"], result["stopped"]) == (37, "complete")
    assert result["ledger"]["samples"] == 370


def test_without_validation_every_row_is_seen_in_every_epoch(tmp_path, noise_csv):
    flags = "--algorithm mlp --validation 0 --epochs 40 --batch-size 64"
    result = train(noise_csv, tmp_path / "model", flags)
    assert result["rows"] == {"training": 300, "validation": 0, "dropped": 0}
    assert (result["epochs"], result["steps"], result["kept_step"]) == (40, 200, 200)
    assert result["ledger"]["samples"] == 40 * 300
    assert result["measured_on"] == "training"


def test_hidden_sets_the_layers(tmp_path, noise_csv):
    result = train(noise_csv, tmp_path / "model", "--algorithm mlp --hidden 7,5,3 --steps 1")
    assert result["parameters"] == 11 * 7 + 8 * 5 + 6 * 3 + 4 * 2


def test_trees_and_max_depth_set_the_forest(tmp_path, churn_csv):
    flags = "--algorithm boosted-trees --trees 9 --max-depth 1 --validation 0"
    assert train(churn_csv, tmp_path / "model", flags)["parameters"] == 9 * 3


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_seed_decides_the_weights(tmp_path, churn_csv, algorithm):
    for name, seed in [("first", 1), ("again", 1), ("other", 2)]:
        flags = f"--algorithm {algorithm} --steps 20 --validation 0 --seed {seed}"
        train(churn_csv, tmp_path / name, flags)
    assert weights(tmp_path / "first") == weights(tmp_path / "again") != weights(tmp_path / "other")


def test_the_ledger_has_every_part_and_adds_up(tmp_path, noise_csv):
    flags = "--algorithm mlp --hidden 16 --epochs 200 --patience 0 --checkpoint-every 0"
    result = train(noise_csv, tmp_path / "model", flags)
    ledger = json.loads((tmp_path / "model/ledger.json").read_text())
    assert ledger["checksum"] == result["ledger"]["checksum"]

    seconds = ledger["seconds"]
    steps = ["input_wait", "forward", "backward", "optimiser"]
    assert all(seconds[part] > 0 for part in ["reading", *steps, "validation", "checkpoints"])
    assert seconds["boosting"] == 0
    assert sum(seconds.values()) == pytest.approx(ledger["wall_seconds"])
    assert ledger["samples"] == 200 * 240
    in_steps = sum(seconds[part] for part in steps)
    assert ledger["samples_per_second"] == pytest.approx(ledger["samples"] / in_steps)

    # A multiply and an add for each weight, in three products; the inputs need no gradient.
    assert ledger["flops"] == ledger["samples"] * 2 * (2 * 10 * 16 + 3 * 16 * 2)
    sizes = ledger["bytes"]
    assert sizes["source"] == noise_csv.stat().st_size
    assert sizes["loaded"] == ledger["samples"] * sizes["prepared"] / 300
    assert sizes["checkpoints"] >= ledger["checkpoints"] * 4 * result["parameters"] > 0
    assert sizes["peak_memory"] > 1e6


def test_the_ledger_of_auto_covers_every_candidate(tmp_path, churn_csv):
    result = train(churn_csv, tmp_path / "model", "--epochs 3 --trees 10")
    ledger, candidates = result["ledger"], result["candidates"]
    assert ledger["steps"] == sum(c["steps"] for c in candidates)
    assert ledger["seconds"]["boosting"] > 0
    assert sum(c["seconds"] for c in candidates) < ledger["wall_seconds"]
    assert sum(ledger["seconds"].values()) == pytest.approx(ledger["wall_seconds"])


def test_a_model_that_learned_nothing_comes_with_a_warning(tmp_path, churn_csv):
    warning = "hardly better than a naive guess"
    flags = "--algorithm mlp --epochs 30 --schedule constant"
    assert warning not in run(*training(churn_csv, tmp_path / "churn", flags)).stderr
    rows = [{"x": i // 2 % 3, "churned": i % 2} for i in range(600)]  # each x has both as often
    data = write_csv(tmp_path / "even.csv", rows)
    assert warning in run(*training(data, tmp_path / "even", f"{flags} --validation 0")).stderr
