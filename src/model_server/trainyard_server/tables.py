"""Instances as the rows of a table: arrays in the order of training, or objects by column name."""

from __future__ import annotations

import math
from collections.abc import Container

from .model import BadInstance, Json


def row_of(
    instance: Json, columns: list[str] | None, width: int | None, unused: Container[str] = ()
) -> list[Json]:
    """A null is a missing value. A column that is left out is more likely a mistake."""
    if isinstance(instance, dict) and columns:
        for name in columns:
            if name not in instance and name not in unused:
                raise BadInstance("it is absent; send null for a missing value", name)
        instance = [instance.get(name) for name in columns]
    elif isinstance(instance, dict):
        raise BadInstance("the model was fitted without column names, so send an array of values")
    elif not isinstance(instance, list):
        instance = [instance]
    if width is not None and len(instance) != width:
        raise BadInstance(f"the model takes {width} values, and this has {len(instance)}")
    return [math.nan if value is None else value for value in instance]
