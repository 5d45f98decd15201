"""Intervals and tests of means over listeners. Arrays are (listeners, ...)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

from heschl.core.errors import InputError

FEWEST_LISTENERS = 5  # n listeners have 2^n sign patterns, so with fewer p cannot reach 0.05
PERMUTATIONS = 2**14
ROUNDING = 1e-12  # a difference of correlations that is smaller than this is none
_LARGEST_T = 1e6  # stands for the infinite t of a constant difference


def checked(
    values: ArrayLike, name: str, dimensions: tuple[int, ...], gaps: bool = False
) -> NDArray[np.float64]:
    """With `gaps`, what a masked array hides becomes NaN: a value that some listeners lack."""
    masked = np.ma.asarray(values, np.float64)
    array, absent = masked.filled(np.nan), np.ma.getmaskarray(masked) & gaps
    usable = array.ndim in dimensions and array.size and (np.isfinite(array) | absent).all()
    if not usable or absent.all(0).any():
        axes = " or ".join(map(str, dimensions))
        raise InputError(f"{name} has shape {array.shape}. Give finite numbers on {axes} axes.")
    return array


def confidence_interval(values: ArrayLike, level: float = 0.95) -> tuple[NDArray, NDArray]:
    """Student's two-sided interval for the mean over the first axis. One listener gives NaN."""
    array = checked(values, "values", (1, 2, 3, 4), gaps=True)
    if not 0 < level < 1:
        raise InputError(f"level is {level}. Give a share between 0 and 1, such as 0.95.")
    n, mean = (~np.isnan(array)).sum(0), np.nanmean(array, 0)
    half = stdtrit(n - 1, (1 + level) / 2) * np.nanstd(array, 0) / np.maximum(n - 1, 1) ** 0.5
    return mean - half, mean + half


def sign_patterns(listeners: int, most: int, seed: int) -> NDArray[np.float64]:
    """(patterns, listeners): all of them if there are at most `most`. The first flips nobody."""
    if most < 2:
        raise InputError(f"permutations is {most}. Give at least 2.")
    if 2**listeners <= most:
        flipped = (np.arange(2**listeners)[:, None] >> np.arange(listeners)) & 1
    else:
        flipped = np.random.default_rng(seed).integers(2, size=(most, listeners))
        flipped[0] = 0
    return 1.0 - 2 * flipped


def t_values(signs: NDArray, values: NDArray) -> NDArray[np.float64]:
    """One-sample t of (listeners, points) under (..., listeners) signs. NaN marks absence.

    A point has t = 0 if all its values are zero, or if fewer than two listeners have it.
    """
    count, filled = (~np.isnan(values)).sum(0), np.nan_to_num(values)
    norm = np.sqrt(count * np.square(filled).sum(0))
    cosine = signs @ np.divide(filled, norm, out=np.zeros_like(filled), where=norm > 0)
    spread = np.sqrt(np.maximum(1 - cosine**2, _LARGEST_T**-2))
    return cosine * np.sqrt(np.maximum(count - 1, 0)) / spread


def share_at_least(null: NDArray, observed: NDArray) -> NDArray[np.float64]:
    """For each observed value, the share of the 1-D `null` that reaches it, but for rounding."""
    below = np.searchsorted(np.sort(null), observed - 1e-9 * np.abs(observed) - ROUNDING)
    return (len(null) - below) / len(null)


@dataclass(frozen=True)
class Significance:
    """One value for each hypothesis of a family."""

    statistic: NDArray[np.float64]
    p: NDArray[np.float64]  # corrected across the family
    p_uncorrected: NDArray[np.float64]

    @classmethod
    def of(cls, statistics: NDArray) -> Significance:
        """From (rearrangements, hypotheses), whose first row is the data as observed."""
        observed = statistics[0]
        each = [share_at_least(column, column[0]) for column in statistics.T]
        return cls(observed, share_at_least(statistics.max(1), observed), np.array(each))


def sign_flip_test(
    differences: ArrayLike, permutations: int = PERMUTATIONS, seed: int = 0
) -> Significance:
    """Test whether each mean of (listeners, predictors) is above zero, by the maximum t.

    A listener's sign flips for all predictors at once, so their correlations are respected.
    The test is one-sided: a useless predictor is slightly negative in most listeners.
    """
    values = checked(differences, "differences", (2,), gaps=True)
    if len(values) < 2:
        raise InputError("differences has one listener. Test it against the circular-shift null.")
    values = np.where(np.abs(values) < ROUNDING, 0, values)
    return Significance.of(t_values(sign_patterns(len(values), permutations, seed), values))


def best_without_own_data(scores: ArrayLike) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """For each row of (listeners, layers): the layer that is best for the others, and its score.

    The mean of those scores estimates what choosing a best layer is worth, without the optimism
    of a maximum.
    """
    values = checked(scores, "scores", (2,))
    if len(values) < 2:
        raise InputError("scores has one listener. Choose by the inner folds instead.")
    chosen = (values.sum(0) - values).argmax(1)
    return chosen, values[np.arange(len(values)), chosen]


def best_by_inner_folds(
    inner: ArrayLike, outer: ArrayLike
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """For one listener's (folds, layers): each fold's best layer by `inner`, and its `outer` score.

    The other folds' test scores would not do, since their models were trained on this fold.
    """
    first, second = checked(inner, "inner", (2,)), checked(outer, "outer", (2,))
    if first.shape != second.shape:
        raise InputError(f"inner is {first.shape} and outer {second.shape}. Give them one shape.")
    chosen = first.argmax(1)
    return chosen, second[np.arange(len(second)), chosen]
