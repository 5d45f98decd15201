"""Nested cross-validated ridge regression of responses on a lagged predictor.

For each channel, the weights w and an unpenalised intercept b minimise

    sum over t of (y[t] - b - sum over lags k of w[k] . x[t - k])^2 + lambda |w|^2
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from heschl.trf import inputs
from heschl.trf.gram import ALL, Columns
from heschl.trf.memory import is_wide
from heschl.trf.problem import ROUNDING, HeldOut, Problem, Rows, Scores, correlation
from heschl.trf.settings import RELATIVE_LAMBDAS
from heschl.trf.solve import path_scores, ridge_weights
from heschl.trf.spectrum import Spectrum


@dataclass(frozen=True)
class Fit:
    """One listener's result. Folds are in the order of their numbers."""

    rho: NDArray[np.float64]  # (folds, channels): held-out Pearson correlation
    lambdas: NDArray[np.float64]  # (folds,): chosen in the inner folds
    weights: NDArray[np.float64] = field(repr=False)  # (folds, lags, features, channels)
    lags: NDArray[np.float64]  # (lags,): seconds by which the response follows the stimulus
    grid: NDArray[np.float64]  # (candidates,): the lambdas that were tried
    curves: NDArray[np.float64]  # (folds, candidates): mean inner correlation; NaN if not tried
    speech_rho: NDArray[np.float64] | None = None  # as rho, on the samples marked as speech


def cross_validate(
    x: Sequence[ArrayLike],
    y: Sequence[ArrayLike],
    folds: Sequence[ArrayLike],
    *,
    fs: float,
    tmin: float,
    tmax: float,
    lambdas: ArrayLike | None = None,
    gap: float = 0.0,
    device: str | torch.device = "cpu",
) -> Fit:
    """Fit and score a temporal response function, choosing lambda in inner folds.

    Args:
        x: Segments of (time, features). The predictor is zero outside its segment.
        y: Segments of (time, channels).
        folds: Each segment's fold number, or an array with one for each of its samples.
            Samples of fold -1 give the predictor its history and are otherwise unused.
        fs: Sampling rate in Hz.
        tmin, tmax: The lag window in seconds, both ends included.
        lambdas: Candidates. The default is a grid relative to the Gram matrix's mean
            diagonal, which suits any amount of data, width and unit.
        gap: Samples within this many seconds of held-out ones are not trained on.
        device: Where torch computes, such as ``"cuda"``.
    """
    problem = Problem(x, [y], folds, fs=fs, tmin=tmin, tmax=tmax, gap=gap, device=device)
    return fit_ridge(problem, [(ALL, candidates(problem.unit(ALL), lambdas))], keep=[0])[0][0]


def candidates(unit: float, lambdas: ArrayLike | None) -> NDArray[np.float64]:
    return unit * np.array(RELATIVE_LAMBDAS) if lambdas is None else inputs.grid(lambdas)


def best(curves: NDArray[np.float64]) -> NDArray[np.intp]:
    """Index of the highest score on the last axis. Of scores equal but for rounding, the first."""
    return (curves >= np.nanmax(curves, -1, keepdims=True) - ROUNDING).argmax(-1)


def fit_ridge(
    problem: Problem, models: Sequence[tuple[slice, NDArray]], keep: Container[int]
) -> list[list[Fit]]:
    """Fit each (columns, lambdas) on its own. The result is by model, then by listener.

    Each listener has its own lambda in each fold. Only the models in `keep` get their weights.
    """
    curves = _inner_curves(problem, models)  # each (listeners, folds, candidates)
    chosen = [grid[best(curve)] for (_, grid), curve in zip(models, curves, strict=True)]
    finals = [(c, values[..., None]) for (c, _), values in zip(models, chosen, strict=True)]
    scores = fit_outer(problem, finals, keep)
    return [
        [
            Fit(rho, chosen[m][i], weights, problem.lags, grid, curves[m][i], speech)
            for i, (rho, speech, weights) in enumerate(scores[m].by_listener())
        ]
        for m, (_, grid) in enumerate(models)
    ]


def fit_outer(
    problem: Problem, models: Sequence[tuple[Columns, NDArray]], keep: Container[int]
) -> list[Scores]:
    """Fit and score each (columns, penalties), where those are (listeners, folds, features)."""
    scores = [Scores(problem, columns, m in keep) for m, (columns, _) in enumerate(models)]
    for k, (training, tests) in enumerate(problem.outer_sets()):
        for (columns, chosen), score in zip(models, scores, strict=True):
            gram, weights = training.gram.select(columns), training.covariance[:, columns].clone()
            for penalty in np.unique(chosen[:, k], axis=0):
                which = problem.channels_of((chosen[:, k] == penalty).all(1))
                weights[..., which] = ridge_weights(gram, penalty, weights[..., which])
            score.add(k, weights, tests)
    return scores


def _inner_curves(problem: Problem, models: Sequence[tuple[slice, NDArray]]) -> list[NDArray]:
    folds, inner = problem.shape
    totals = [np.zeros((folds, len(grid), problem.channels[-1].stop)) for _, grid in models]
    for training, tests in problem.inner_sets():
        for (columns, grid), total in zip(models, totals, strict=True):
            # A factor for each lambda is cheaper to make, and an eigenbasis cheaper to use.
            size = training.covariance[:, columns, 0].numel()
            many = len(grid) * total.shape[2] > 4 * size and not is_wide(size)
            path = _by_eigenbasis if many else _by_solves
            rho = path(training, columns, grid, [test for _, _, test in tests])
            for (k, _, _), each in zip(tests, rho, strict=True):
                total[k] += each
        del training, tests  # before the next are made
    return [np.stack([t[..., c].mean(2) for c in problem.channels]) / inner for t in totals]


def _by_solves(training: Rows, columns: slice, grid: NDArray, tests: list[HeldOut]) -> NDArray:
    """The correlations, as (tests, lambdas, channels)."""
    width = training.covariance[:, columns].shape[1]
    return path_scores(training, tests, columns, grid[:, None].repeat(width, 1))


def _by_eigenbasis(training: Rows, columns: slice, grid: NDArray, tests: list[HeldOut]) -> NDArray:
    matrix = training.gram.block(columns, columns)
    spectrum = Spectrum(matrix, float(matrix.trace()))
    target = spectrum.basis.T @ training.covariance[:, columns].flatten(0, 1)
    norm, result = spectrum.norm(grid, target), []
    for test in tests:
        product = spectrum.dot(grid, target, test.covariance[:, columns].flatten(0, 1))
        predicted = spectrum.quadratic(grid, target, test.gram.block(columns, columns))
        result.append(correlation(product, predicted, test.variance, test.floor(columns) * norm))
    return np.array(result)
