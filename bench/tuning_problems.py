"""What bench/tuning.py minimises: standard test functions, and two real models."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

Point = Mapping[str, Any]


@dataclass(frozen=True)
class Number:
    low: float
    high: float
    log: bool = False
    whole: bool = False


@dataclass(frozen=True)
class Problem:
    space: Mapping[str, Number | tuple[str, ...]]
    loss: Callable[[Point], float]
    least: float | None = None  # where it is unknown, the least that any run finds stands in
    noise: float = 0  # the deviation of what is added to each loss that a sampler sees


def cube(size: int, low: float = 0, high: float = 1) -> dict[str, Number]:
    return {f"x{i}": Number(low, high) for i in range(size)}


def vector(point: Point) -> Any:
    return np.array([value for name, value in sorted(point.items()) if name.startswith("x")])


def branin(point: Point) -> float:
    x, y = vector(point)
    bowl = (y - 5.1 / (4 * math.pi**2) * x**2 + 5 / math.pi * x - 6) ** 2
    return float(bowl + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x) + 10)


def hartmann(widths: list[list[float]], centres: list[list[int]], point: Point) -> float:
    distances = (np.array(widths) * (vector(point) - np.array(centres) / 10_000) ** 2).sum(axis=1)
    return float(-np.array([1, 1.2, 3, 3.2]) @ np.exp(-distances))


hartmann3 = functools.partial(
    hartmann,
    [[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]],
    [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]],
)
hartmann6 = functools.partial(
    hartmann,
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ],
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ],
)


def rosenbrock(point: Point) -> float:
    x = vector(point)
    return float((100 * (x[1:] - x[:-1] ** 2) ** 2 + (x[:-1] - 1) ** 2).sum())


def categories(point: Point) -> float:
    """One category moves a bowl and lifts it, and another stretches it. Its least is 0."""
    centre, lift = {"a": (-0.6, 0.5), "b": (0.1, 0.25), "c": (0.55, 0), "d": (0.8, 1)}[
        point["home"]
    ]
    stretch, cost = {"wide": (0.5, 0.3), "plain": (1, 0.15), "narrow": (2, 0)}[point["shape"]]
    bowl = ((vector(point) - centre * np.array([1, -1, 0.5])) ** 2).sum()
    return float(stretch * bowl + lift + cost + 0.02 * abs(point["count"] - 13))


@functools.cache
def halves(name: str) -> Any:
    """A data set that comes with scikit-learn, standardised, and split in two."""
    from sklearn import datasets, model_selection, preprocessing

    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return model_selection.train_test_split(
        preprocessing.scale(x), y, test_size=0.5, random_state=0
    )


def support_vectors(point: Point) -> float:
    from sklearn.svm import SVR

    x, held_x, y, held_y = halves("diabetes")
    model = SVR(**point, max_iter=20_000).fit(x, y)
    return float(np.sqrt(np.mean((model.predict(held_x) - held_y) ** 2)))


def boosted_trees(point: Point) -> float:
    import xgboost

    x, held_x, y, held_y = halves("breast_cancer")
    settings = {**point, "objective": "binary:logistic", "nthread": 1, "max_bin": 32}
    model = xgboost.train(settings, xgboost.DMatrix(x, y, nthread=1), num_boost_round=30)
    chance = model.inplace_predict(held_x).clip(1e-7, 1 - 1e-7)
    return float(-np.mean(np.log(np.where(held_y, chance, 1 - chance))))


PROBLEMS = {
    "branin": Problem({"x0": Number(-5, 10), "x1": Number(0, 15)}, branin, 5 / (4 * math.pi)),
    "hartmann-6": Problem(cube(6), hartmann6, -3.322368011415515),
    "rosenbrock-4": Problem(cube(4, -5, 10), rosenbrock, 0),
    "noisy-hartmann-3": Problem(cube(3), hartmann3, -3.862779787332663, noise=0.1),
    "categories": Problem(
        {
            **cube(3, -1, 1),
            "home": ("a", "c", "b", "d"),
            "shape": ("wide", "plain", "narrow"),
            "count": Number(1, 16, whole=True),
        },
        categories,
        0,
    ),
    "support-vectors": Problem(
        {
            "kernel": ("rbf", "sigmoid", "poly"),
            "C": Number(1e-2, 1e4, log=True),
            "gamma": Number(1e-4, 1, log=True),
            "epsilon": Number(1e-1, 1e2, log=True),
        },
        support_vectors,
    ),
    "boosted-trees": Problem(
        {
            "eta": Number(1e-3, 1, log=True),
            "max_depth": Number(1, 8, whole=True),
            "min_child_weight": Number(1e-2, 30, log=True),
            "lambda": Number(1e-3, 100, log=True),
            "subsample": Number(0.2, 1),
            "colsample_bynode": Number(0.1, 1),
        },
        boosted_trees,
    ),
}
