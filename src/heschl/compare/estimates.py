"""Means over listeners, with their intervals and the test that suits the study's size."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from heschl.stats.listeners import FEWEST_LISTENERS, confidence_interval, sign_flip_test
from heschl.stats.shifts import shift_test

ALPHA = 0.05


def known_mean(values: NDArray, axis: int) -> NDArray:
    """The mean of what is not NaN, or NaN."""
    return np.ma.masked_invalid(values).mean(axis).filled(np.nan)


def against_shifts(observed: NDArray, null: NDArray) -> NDArray:
    """Corrected p of `observed` against (shifts, ...), and NaN where there is no null."""
    p, known = np.full_like(observed, np.nan), np.isfinite(null).all(0)
    if known.any():
        p[known] = shift_test(observed[known], null[:, known]).p
    return p


def estimate(values: NDArray, name: str, null: NDArray | None = None) -> pd.DataFrame:
    """For each column of (listeners, hypotheses): its mean as `name`, ci_low, ci_high and p.

    The columns are one family. `null` holds the same values for each circular shift. NaN stands
    for a value that a listener lacks, and for what one listener cannot give.
    """
    if not values.size:
        return pd.DataFrame(columns=[name, "ci_low", "ci_high", "p"], dtype=float)
    known = np.ma.masked_invalid(values)
    mean, (low, high) = known_mean(values, 0), confidence_interval(known)
    if null is not None and len(values) < FEWEST_LISTENERS:
        p = against_shifts(mean, known_mean(null, 1))
    elif len(values) > 1:
        p = np.where(np.isnan(low), np.nan, sign_flip_test(known).p)
    else:
        p = np.full_like(mean, np.nan)
    return pd.DataFrame({name: mean, "ci_low": low, "ci_high": high, "p": p})
