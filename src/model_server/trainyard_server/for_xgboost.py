"""XGBoost's boosters, in its own formats or pickled."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
import xgboost

from .for_sklearn import PICKLES, Estimator, unpickle
from .model import BadInstance, Json, Model, Request, find_file, shown
from .tables import row_of

FILES = ("model.bst", "model.json", "model.ubj", *PICKLES)
FLOAT32_MAX = float(np.finfo(np.float32).max)


def names_of(stored: Json) -> list[Json]:
    if "offsets" not in stored:
        return list(stored["values"])
    if min(stored["values"], default=0) < 0:
        return []  # XGBoost counts characters and cuts bytes, so names beyond ASCII are garbled
    text, offsets = bytes(stored["values"]).decode(), stored["offsets"]
    return [text[start:end] for start, end in zip(offsets, offsets[1:])]


def categories_of(booster: Any) -> dict[int, list[Json]]:
    """The values that each categorical column had in training. XGBoost keeps them from 3.1 on."""
    if "c" not in (booster.feature_types or ()):
        return {}
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    columns = trees.get("gbtree", trees)["model"].get("cats", {}).get("enc", ())
    return {i: names for i, stored in enumerate(columns) if (names := names_of(stored))}


class Booster(Model):
    def __init__(self, booster: Any) -> None:
        self.booster = booster
        self.columns = booster.feature_names
        self.width: int = booster.num_features()
        self.codes = {
            column: {value: code for code, value in enumerate(values)}
            for column, values in categories_of(booster).items()
        }

    def number_of(self, column: int, value: Json) -> float:
        field = self.columns[column] if self.columns else column
        try:
            is_coded = column in self.codes and value == value
            number = float(self.codes[column][value] if is_coded else value)
        except (KeyError, ValueError, TypeError) as error:
            wanted = "a category from training" if column in self.codes else "a number"
            raise BadInstance(f"{shown(value)} is not {wanted}", field) from error
        if abs(number) > FLOAT32_MAX:
            raise BadInstance(f"{shown(value)} is too large", field)
        return number

    def table_of(self, instances: list[Json]) -> Any:
        rows = (row_of(instance, self.columns, self.width) for instance in instances)
        return np.array([[self.number_of(*cell) for cell in enumerate(row)] for row in rows])

    def predict(self, instances: list[Json], request: Request) -> list[Any]:
        table = self.table_of(instances)
        matrix = xgboost.DMatrix(
            table, feature_names=self.columns, feature_types=self.booster.feature_types
        )
        return list(self.booster.predict(matrix).tolist())

    def example(self) -> Json:
        return [None] * self.width


class Wrapper(Estimator):
    """An XGBClassifier or one of its kin, which takes its columns as its booster does."""

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self.booster = Booster(estimator.get_booster())

    def table_of(self, instances: list[Json]) -> Any:
        return self.booster.table_of(instances)


def load(folder: Path) -> Model:
    path = find_file(folder, FILES)
    if path.suffix in (".joblib", ".pkl"):
        loaded = unpickle(path)
        if isinstance(loaded, xgboost.XGBModel):
            return Wrapper(loaded)
        return Booster(loaded) if isinstance(loaded, xgboost.Booster) else Estimator(loaded)
    # From memory, the contents say which format it is. From a file, its name would.
    return Booster(xgboost.Booster(model_file=bytearray(path.read_bytes())))
