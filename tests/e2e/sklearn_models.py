"""Real scikit-learn models for the tests that serve them."""

import joblib
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def customers(count=200):
    """A data frame, and whether each customer left."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "id": np.arange(count),
            "age": rng.integers(18, 80, count),
            "spend": rng.normal(50, 20, count).round(2),
            "city": rng.choice(["Rome", "Zürich", "Oslo"], count),
        }
    )
    return frame, np.where((frame.age > 45) ^ (frame.city == "Oslo"), "yes", "no")


def fit_pipeline():
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["age", "spend"]),
        (OneHotEncoder(), ["city"]),
    )
    return make_pipeline(columns, LogisticRegression()).fit(*customers())


def saved(folder, model):
    folder.mkdir(exist_ok=True)
    joblib.dump(model, folder / "model.joblib")
    return folder
