"""Checks of the arrays that the solver is given."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from heschl.core.errors import InputError


def segments(
    arrays: Sequence[ArrayLike], name: str, folds: Sequence[NDArray] | None = None
) -> list[NDArray]:
    """Return segments of (time, columns). With `folds`, only rows in use need be finite."""
    if isinstance(arrays, np.ndarray) and arrays.ndim < 3 and arrays.dtype != object:
        raise InputError(f"{name} is one array of shape {arrays.shape}. Give a list of segments.")
    result = [np.asarray(array) for array in arrays]
    result = [array[:, None] if array.ndim == 1 else array for array in result]
    if not result or (folds is not None and len(result) != len(folds)):
        raise InputError(f"{name} has {len(result)} segments. Give x and y the same, at least one.")
    for i, array in enumerate(result):
        where = f"{name}[{i}] has shape {array.shape} and type {array.dtype}"
        if array.ndim != 2 or not array.size or array.dtype.kind not in "biuf":
            raise InputError(f"{where}. Give real numbers, as (time, columns).")
        if array.shape[1] != result[0].shape[1]:
            raise InputError(f"{where}. Give it {result[0].shape[1]} columns, like {name}[0].")
        if folds is not None and len(array) != len(folds[i]):
            raise InputError(f"{where}. Give it {len(folds[i])} rows, like x[{i}].")
        if np.isfinite([array.min(), array.max()]).all():
            continue
        bad = ~np.isfinite(array).all(1)
        if folds is not None:
            bad &= folds[i] >= 0
        if bad.any():
            raise InputError(f"{name}[{i}] is NaN or infinite in row {bad.argmax()}. Remove it.")
    return result


def labels(values: Sequence[ArrayLike], x: Sequence[NDArray], name: str) -> list[NDArray]:
    """Return a whole number for each sample of each segment."""
    if len(values) != len(x):
        raise InputError(
            f"{name} has {len(values)} entries. Give one for each of {len(x)} segments."
        )
    result = []
    for i, (value, segment) in enumerate(zip(values, x, strict=True)):
        label = np.asarray(value)
        whole = label.dtype.kind in "iuf" and np.all((label == np.round(label)) & (label >= -1))
        if not whole or label.shape not in ((), (len(segment),)):
            raise InputError(
                f"{name}[{i}] is {label!r}. Give a whole number from -1 up, "
                f"or one for each of the segment's {len(segment)} samples."
            )
        result.append(np.broadcast_to(label, len(segment)))
    return result


def grid(lambdas: ArrayLike) -> NDArray[np.float64]:
    values = np.array(lambdas, np.float64, ndmin=1)
    if values.ndim != 1 or not values.size or not np.all(np.isfinite(values) & (values >= 0)):
        raise InputError(f"lambdas is {lambdas!r}. Give a list of finite numbers, zero or more.")
    return values
