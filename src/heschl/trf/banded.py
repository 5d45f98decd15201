"""Banded ridge: a baseline and a predictor together, each with its own lambda.

With the lagged baseline B and the lagged predictor X, the weights minimise

    |y - intercept - B a - X w|^2 + anchor |a|^2 + lambda |w|^2
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from heschl.core.errors import InputError
from heschl.trf import inputs
from heschl.trf.elimination import Baseline, Blocks
from heschl.trf.memory import is_wide
from heschl.trf.problem import Problem
from heschl.trf.ridge import Fit, best, candidates, fit_outer, fit_ridge
from heschl.trf.solve import path_scores


@dataclass(frozen=True)
class BandedFit:
    """One listener's result. An infinite lambda switches its group off."""

    rho: NDArray[np.float64]  # (folds, channels): held-out correlation of both groups together
    lambdas: NDArray[np.float64]  # (folds, 2): the baseline's, then the predictor's
    weights: NDArray[np.float64] = field(repr=False)  # (folds, lags, features, channels)
    anchors: NDArray[np.float64]  # (folds, anchors): the baseline's lambdas that were tried
    grid: NDArray[np.float64]  # (candidates,): the predictor's, starting with infinity
    curves: NDArray[np.float64]  # (folds, anchors, candidates): mean inner correlation
    baseline: Fit  # the baseline alone; its features come first in `weights`
    speech_rho: NDArray[np.float64] | None = None

    @property
    def unique_rho(self) -> NDArray[np.float64]:
        """(folds, channels); exactly zero where the predictor is switched off."""
        return self.rho - self.baseline.rho


def cross_validate_banded(
    baseline: Sequence[ArrayLike],
    x: Sequence[ArrayLike],
    y: Sequence[ArrayLike],
    folds: Sequence[ArrayLike],
    *,
    fs: float,
    tmin: float,
    tmax: float,
    baseline_lambdas: ArrayLike | None = None,
    lambdas: ArrayLike | None = None,
    search: Literal["sequential", "grid"] = "sequential",
    optional: bool = True,
    gap: float = 0.0,
    device: str | torch.device = "cpu",
) -> BandedFit:
    """Fit and score `baseline` and `x` together, choosing a lambda for each in inner folds.

    The other arguments are those of `cross_validate`.

    Args:
        baseline: Segments of (time, features), as long as those of `x`.
        baseline_lambdas, lambdas: Each group's candidates, by default relative to its own scale.
        search: ``"sequential"`` gives the baseline the lambda that is best for it alone, and
            then chooses the other. ``"grid"`` tries every pair.
        optional: Whether leaving `x` out is among the candidates.
    """
    if search not in ("sequential", "grid"):
        raise InputError(f"search is {search!r}. Give 'sequential' or 'grid'.")
    own = inputs.segments(x, "x")
    base = inputs.segments(baseline, "baseline", [np.zeros(len(segment)) for segment in own])
    both = [np.hstack(pair) for pair in zip(base, own, strict=True)]
    problem = Problem(
        both,
        [y],
        folds,
        fs=fs,
        tmin=tmin,
        tmax=tmax,
        gap=gap,
        device=device,
        name="baseline with x",
    )
    first, second = slice(0, base[0].shape[1]), slice(base[0].shape[1], both[0].shape[1])
    anchors = candidates(problem.unit(first, "baseline"), baseline_lambdas)
    (alone,) = fit_ridge(problem, [(first, anchors)], keep=[0])
    grid = np.array([np.inf] * optional + [*candidates(problem.unit(second), lambdas)])
    tried = [anchors] if search == "grid" else None
    return fit_banded(problem, first, alone, [(second, grid)], [0], tried)[0][0]


def fit_banded(
    problem: Problem,
    base: slice,
    alone: list[Fit],
    models: Sequence[tuple[slice, NDArray]],
    keep: Container[int],
    anchors: ArrayLike | None = None,
) -> list[list[BandedFit]]:
    """Add each (columns, lambdas) to the columns `base`. The result is by model, then by listener.

    `alone` holds each listener's fit of `base`. Its lambdas are kept, unless `anchors` lists
    others to try. Only the models in `keep` get their weights.
    """
    own = np.array([fit.lambdas for fit in alone])  # (listeners, folds)
    tried = own[..., None] if anchors is None else np.tile(np.ravel(anchors), (*own.shape, 1))
    inner = _inner_scores(problem, base, tried, models)
    chosen = [_choose(s, tried, grid) for s, (_, grid) in zip(inner, models, strict=True)]
    finals = [
        (join(base, columns), penalties(pairs, base, columns))
        for (columns, _), pairs in zip(models, chosen, strict=True)
    ]
    scores = fit_outer(problem, finals, keep)

    result = []
    for (_, grid), curves, pairs, score in zip(models, inner, chosen, scores, strict=True):
        fits = []
        for i, (rho, speech, kept) in enumerate(score.by_listener()):
            # The same model by another route differs by rounding, which a t-test would magnify.
            same = (pairs[i, :, 0] == own[i]) & np.isinf(pairs[i, :, 1])
            rho[same] = alone[i].rho[same]
            if speech is not None and (before := alone[i].speech_rho) is not None:
                speech[same] = before[same]
            curve = curves[i].mean(1)
            fits.append(BandedFit(rho, pairs[i], kept, tried[i], grid, curve, alone[i], speech))
        result.append(fits)
    return result


def join(first: slice, second: slice) -> list[int]:
    """The columns of a joint fit."""
    return [*range(first.start, first.stop), *range(second.start, second.stop)]


def penalties(pairs: NDArray, base: slice, columns: slice) -> NDArray:
    """From the lambdas of (..., 2) groups to those of each feature of a joint fit."""
    return np.repeat(pairs, [base.stop - base.start, columns.stop - columns.start], -1)


def _choose(scores: NDArray, tried: NDArray, grid: NDArray) -> NDArray:
    """From (listeners, folds, inner, anchors, candidates) to lambdas of (listeners, folds, 2)."""
    curves = scores.mean(2)
    curves[np.isinf(tried)[..., None] & np.isinf(grid)] = -np.inf  # no model at all
    # The predictor's lambda varies slowest, so that a tie goes to leaving it out.
    flat = best(curves.swapaxes(2, 3).reshape(*tried.shape[:2], -1))
    candidate, anchor = np.divmod(flat, tried.shape[2])
    return np.stack([np.take_along_axis(tried, anchor[..., None], 2)[..., 0], grid[candidate]], -1)


def _inner_scores(
    problem: Problem, base: slice, tried: NDArray, models: Sequence[tuple[slice, NDArray]]
) -> list[NDArray]:
    """For each model, the mean over channels: (listeners, folds, inner, anchors, candidates)."""
    scores = [np.empty((len(tried), *problem.shape, tried.shape[2], len(g))) for _, g in models]
    sizes = np.array([c.stop - c.start for c in problem.channels])
    narrow = [_suits_elimination(problem, base, *model) for model in models]
    for training, tests in problem.inner_sets():
        blocks = {
            m: [Blocks(rows, base, columns) for rows in (training, *(test[2] for test in tests))]
            for m, (columns, _) in enumerate(models)
            if narrow[m]
        }
        grams = [test.gram.select(base) for _, _, test in tests]
        for anchor in np.unique(tried[:, [k for k, _, _ in tests]]):
            wanted = {n: (tried[:, k] == anchor).any(1) for n, (k, _, _) in enumerate(tests)}
            own = {n: problem.channels_of(who) for n, who in wanted.items() if who.any()}
            if blocks:
                users = [(tests[n][2], grams[n], channels) for n, channels in own.items()]
                baseline = Baseline(training, base, float(anchor), users)
            for m, (columns, grid) in enumerate(models):
                if narrow[m]:
                    rho = baseline.scores(blocks[m][0], [blocks[m][n + 1] for n in own], grid)
                else:
                    both = torch.cat(list(own.values())).unique()
                    each = penalties(
                        np.column_stack(np.broadcast_arrays(anchor, grid)), base, columns
                    )
                    held_out = [tests[n][2] for n in own]
                    found = path_scores(training, held_out, join(base, columns), each, both)
                    places = (
                        torch.searchsorted(both, channels).tolist() for channels in own.values()
                    )
                    rho = [values[:, place] for values, place in zip(found, places, strict=True)]
                for n, values in zip(own, rho, strict=True):
                    (k, j, _), who = tests[n], np.flatnonzero(wanted[n])
                    means = (
                        np.add.reduceat(values, sizes[who].cumsum() - sizes[who], 1) / sizes[who]
                    )
                    for i, mean in zip(who, means.T, strict=True):
                        scores[m][i, k, j, tried[i, k] == anchor] = mean
        del training, tests, blocks, grams  # before the next are made
    return scores


def _suits_elimination(problem: Problem, base: slice, columns: slice, grid: NDArray) -> bool:
    """Whether one eigendecomposition takes fewer operations than a factor for each lambda."""
    b, p = (len(problem.lags) * (part.stop - part.start) for part in (base, columns))
    channels, features = problem.channels[0].stop, (b + p) / len(problem.lags)
    eliminated = 20 * p**3 + 4 * b * p * (b + p) + 10 * p**2 * channels
    factorised = len(grid) * (b + p) ** 2 * (2 * channels + 10 * features)
    return eliminated < factorised and not is_wide(b + p)
