"""Ridge weights for given penalties, by the method that suits the problem's size."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from heschl.trf import factors
from heschl.trf.gradients import conjugate_gradients
from heschl.trf.gram import ALL, Columns, Gram
from heschl.trf.memory import is_wide
from heschl.trf.problem import HeldOut, Rows, Scorer

_HARD = 30  # steps of conjugate gradients; each smaller lambda then takes some three times more


def ridge_path(gram: Gram, penalties: NDArray, rhs: Tensor) -> Iterator[tuple[Tensor, int]]:
    """For each row P of (systems, features): (G + P)^-1 rhs, and the iterations that it took.

    An infinite penalty leaves its feature out. The weights are (lags, features, channels).
    """
    for used, rows in groupby(penalties, lambda row: np.flatnonzero(np.isfinite(row)).tolist()):
        values = rhs.new_tensor(np.array(list(rows))[:, used])
        if len(used) == gram.n_features:
            yield from _finite_path(gram, values, rhs)
        elif not used:
            yield from ((torch.zeros_like(rhs), 0) for _ in values)
        else:
            for some, steps in _finite_path(gram.select(used), values, rhs[:, used]):
                weights = torch.zeros_like(rhs)
                weights[:, used] = some
                yield weights, steps


def ridge_weights(gram: Gram, penalty: NDArray | float, rhs: Tensor) -> Tensor:
    return next(ridge_path(gram, np.full((1, gram.n_features), penalty), rhs))[0]


def _finite_path(gram: Gram, penalties: Tensor, rhs: Tensor) -> Iterator[tuple[Tensor, int]]:
    if is_wide(gram.size):
        weights = None
        for penalty in penalties:
            weights, steps = conjugate_gradients(gram, penalty, rhs, weights)
            yield weights, steps
    else:
        flat = rhs.reshape(gram.size, -1)
        for solver in factors.solvers(gram, penalties):
            yield solver(flat).contiguous().view(rhs.shape), 0


def path_scores(
    training: Rows,
    tests: Sequence[HeldOut],
    columns: Columns,
    penalties: NDArray,
    channels: Tensor | slice = ALL,
) -> NDArray:
    """The correlations for each row of `penalties`, as (tests, systems, channels).

    Conjugate gradients go from the largest penalty down. They stop once the systems have become
    hard and every score has fallen, and what was not tried is NaN.
    """
    score, rhs = Scorer(tests, columns, channels), training.covariance[:, columns][..., channels]
    order = np.lexsort(-penalties.T)
    rho = np.full((len(tests), len(penalties), rhs.shape[2]), np.nan)
    path = ridge_path(training.gram.select(columns), penalties[order], rhs)
    before = np.full(len(tests), -np.inf)
    for i, (weights, steps) in zip(order, path, strict=True):
        rho[:, i] = score(weights)
        if steps > _HARD and np.all(rho[:, i].mean(1) < before):
            break
        before = rho[:, i].mean(1)
    return rho
