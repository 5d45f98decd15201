"""Variance partitioning between two predictors."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Partition:
    """Shares of the response's variance. The three add up to what the joint fit explains."""

    first: NDArray[np.float64]  # explained by the first predictor only
    second: NDArray[np.float64]
    shared: NDArray[np.float64]


def partition_variance(first: ArrayLike, second: ArrayLike, joint: ArrayLike) -> Partition:
    """From held-out correlations of each predictor alone and of both, element by element.

    Explained variance is rho |rho|: a plain square would turn noise into explained variance.
    Parts can be negative, and are left so, since clipping would bias their means.
    """
    rhos = [np.asarray(rho, np.float64) for rho in (first, second, joint)]
    a, b, both = (rho * np.abs(rho) for rho in rhos)
    return Partition(both - b, both - a, a + b - both)
