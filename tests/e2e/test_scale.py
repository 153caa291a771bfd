"""Training on millions of rows, and on more data than the process may hold."""

import resource

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from harness import run, run_json
from training_runs import training

pytestmark = [pytest.mark.soak, pytest.mark.timeout(3600)]

CHUNK_ROWS = 100_000


def draw(rng, width):
    """Numbers, a shop out of 500, the true chance of a sale, and whether there was one."""
    x = rng.normal(size=(CHUNK_ROWS, width)).round(3)
    shop = rng.integers(500, size=CHUNK_ROWS)
    logit = 1.5 * x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + (x[:, 3] > 0.5) + np.cos(shop) - 0.5
    chance = 1 / (1 + np.exp(-logit))
    return x, shop, chance, rng.random(CHUNK_ROWS) < chance


def write_sales(path, rows, width, seed):
    """Returns the AUC of the true chances, which no model can beat but by luck."""
    rng, form = np.random.default_rng(seed), "%g," * width + "s%d,%d\n"
    with open(path, "w") as file:
        file.write("".join(f"x{i}," for i in range(width)) + "shop,sold\n")
        for _ in range(rows // CHUNK_ROWS):
            x, shop, chance, sold = draw(rng, width)
            file.write(form * CHUNK_ROWS % tuple(np.column_stack([x, shop, sold]).ravel().tolist()))
    return roc_auc_score(sold, chance)


def assert_near_the_best_possible(folder, width):
    best = write_sales(folder / "test.csv", CHUNK_ROWS, width, seed=1)
    found = run_json("evaluate", folder / "model", folder / "test.csv")["auc"]
    print(f"AUC {found:.4f} of a possible {best:.4f}")
    assert found > best - 0.005


def test_the_defaults_suit_three_million_rows(tmp_path):
    write_sales(tmp_path / "sales.csv", 3_000_000, 8, seed=0)
    result = run_json(*training(tmp_path / "sales.csv", tmp_path / "model", target="sold"))
    print(result["candidates"], result["ledger"])
    assert result["rows"] == {"training": 2_900_000, "validation": 100_000, "dropped": 0}
    assert not [c for c in result["candidates"] if "skipped" in c]
    assert_near_the_best_possible(tmp_path, 8)


def test_data_larger_than_the_memory_allowed(tmp_path):
    """The limit counts what a process allocates, and its peak also counts the files it maps."""
    allowed = 200 * 2**20
    write_sales(tmp_path / "sales.csv", 3_000_000, 40, seed=0)
    flags = "--algorithm mlp --epochs 2 --threads 2"
    result = run_json(
        *training(tmp_path / "sales.csv", tmp_path / "model", flags, "sold"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (allowed, allowed)),
    )
    print(result["ledger"])
    sizes = result["ledger"]["bytes"]
    assert sizes["prepared"] > 2 * allowed > 2 * sizes["peak_memory"]
    assert result["ledger"]["samples"] == 2 * 2_900_000
    assert_near_the_best_possible(tmp_path, 40)


def test_trees_fit_a_sample_when_memory_is_short(tmp_path):
    allowed = 300 * 2**20
    write_sales(tmp_path / "sales.csv", 1_000_000, 40, seed=0)
    flags = "--algorithm boosted-trees --trees 40 --threads 2"
    done = run(
        *training(tmp_path / "sales.csv", tmp_path / "model", flags, "sold"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (allowed, allowed)),
    )
    assert "fits an even sample" in done.stderr
    best = write_sales(tmp_path / "test.csv", CHUNK_ROWS, 40, seed=1)
    assert run_json("evaluate", tmp_path / "model", tmp_path / "test.csv")["auc"] > best - 0.05
