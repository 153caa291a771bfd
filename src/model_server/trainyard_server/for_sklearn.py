"""scikit-learn's estimators and pipelines, and whatever else is pickled with a `predict`."""

from __future__ import annotations

import math
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from .answers import EXACT_IN_A_DOUBLE
from .model import BadRequest, Json, LoadError, Model, Request, find_file, parameter
from .tables import row_of

PICKLES = ("model.joblib", "model.pkl")


def dropped_columns(estimator: Any, columns: list[str]) -> set[str]:
    """Those that were in the training frame, and that the first step never looks at."""
    while hasattr(estimator, "steps") or hasattr(estimator, "best_estimator_"):
        is_pipeline = hasattr(estimator, "steps")
        estimator = estimator.steps[0][1] if is_pipeline else estimator.best_estimator_
    dropped: set[str] = set()
    for name, step, chosen in getattr(estimator, "transformers_", ()):
        if name == "remainder" and step == "drop":
            dropped |= {item if isinstance(item, str) else columns[item] for item in chosen}
    return dropped


def is_rounded_as_float(value: Json) -> bool:
    return isinstance(value, int) and abs(value) > EXACT_IN_A_DOUBLE


def column_of(values: tuple[Json, ...]) -> Any:
    """Of numbers only if that changes no value, and if the column is known to hold numbers."""
    is_numeric = all(isinstance(value, (int, float)) for value in values)
    is_empty = all(isinstance(value, float) and math.isnan(value) for value in values)
    is_exact = all(isinstance(v, int) for v in values) or not any(map(is_rounded_as_float, values))
    if is_numeric and is_exact and not is_empty:
        return np.array(values)
    return np.fromiter(values, dtype=object, count=len(values))


class Estimator(Model):
    def __init__(self, estimator: Any) -> None:
        if not callable(getattr(estimator, "predict", None)):
            raise LoadError(f"the file holds a {type(estimator).__name__}, which has no predict()")
        self.estimator = estimator
        names = getattr(estimator, "feature_names_in_", None)
        self.columns = None if names is None else [str(name) for name in names]
        self.width: int | None = getattr(estimator, "n_features_in_", None)
        self.unused = dropped_columns(estimator, self.columns) if self.columns else set()
        if self.width is None:  # a vectoriser takes for granted that it is given text
            self.input_errors += (AttributeError,)

    def table_of(self, instances: list[Json]) -> Any:
        if self.width is None and not all(isinstance(item, list) for item in instances):
            return instances  # texts or dictionaries, for a vectoriser
        rows = [row_of(item, self.columns, self.width, self.unused) for item in instances]
        if self.columns:
            import pandas  # only a model that was fitted on a data frame needs it

            return pandas.DataFrame(dict(zip(self.columns, map(column_of, zip(*rows)))))
        table: Any = np.array(rows)
        may_round = table.dtype.kind == "f" and (np.abs(table) >= EXACT_IN_A_DOUBLE).any()
        return table if table.dtype.kind in "biuf" and not may_round else np.array(rows, object)

    def predict(self, instances: list[Json], request: Request) -> list[Any]:
        method = "predict_proba" if parameter(request, "probabilities") else "predict"
        if not hasattr(self.estimator, method):
            raise BadRequest("this model gives no probabilities")
        result = getattr(self.estimator, method)(self.table_of(instances))
        if method == "predict_proba" and isinstance(result, list):  # an array for each output
            return list(zip(*result))
        return result if isinstance(result, list) else list(np.asarray(result).tolist())

    def example(self) -> Json:
        return self.width and [0] * self.width


def unpickle(path: Path) -> Any:
    try:
        import joblib  # it reads plain pickles too, and people give its files either name
    except ModuleNotFoundError:
        return pickle.loads(path.read_bytes())
    try:
        return joblib.load(path)
    except (pickle.UnpicklingError, EOFError, KeyError, IndexError) as error:
        raise LoadError(f"{path.name} is damaged, or is not a pickle ({error!r})") from error


def load(folder: Path) -> Model:
    return Estimator(unpickle(find_file(folder, PICKLES)))
