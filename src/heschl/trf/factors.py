"""Ridge systems (G + P) w = b, solved by factorising them. P has a penalty for each feature."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from heschl.trf.gram import Gram

Solver = Callable[[Tensor], Tensor]  # on (lags * features, channels)
_FACTOR_VALUES = 2**22  # held at once, over penalties; a larger buffer costs page faults
# Trace / lambda bounds the condition number. Beyond this the Schur recursion is not tried.
_SCHUR_CONDITION = 1e10
_SCHUR_ERROR = 1e-6  # of U'U, against the penalty


def solvers(gram: Gram, penalties: Tensor) -> Iterator[Solver]:
    """One for each row of (systems, features). Each is valid until the next is asked for."""
    rank = 2 * gram.n_features + len(gram.signs)
    schur_is_cheaper = 3 * rank**2 < gram.n_lags * gram.n_features**2
    bounds = gram.n_lags * (gram.diagonal() / penalties).nan_to_num(torch.inf).sum(1)
    batch = max(1, _FACTOR_VALUES // gram.size**2)
    uppers = penalties.new_empty(min(batch, len(penalties)), gram.size, gram.size)
    for values, conditions in zip(penalties.split(batch), bounds.split(batch), strict=True):
        exact = [False] * len(values)
        if schur_is_cheaper and conditions.max() < _SCHUR_CONDITION:
            exact = (_schur(gram, values, uppers[: len(values)]) < _SCHUR_ERROR).tolist()
        for value, condition, upper, done in zip(values, conditions, uppers, exact, strict=False):
            if done or (condition < 1e3 * _SCHUR_CONDITION and _cholesky(gram, value, upper)):
                yield partial(_substitute, upper)
            else:
                yield _least_norm(gram, value)


def _substitute(upper: Tensor, rhs: Tensor) -> Tensor:
    half = torch.linalg.solve_triangular(upper.mT, rhs, upper=False)
    return torch.linalg.solve_triangular(upper, half, upper=True, out=half)


def _cholesky(gram: Gram, penalty: Tensor, upper: Tensor) -> bool:
    """Write U with U'U = G + P, and say whether it exists."""
    upper.copy_(gram.dense).diagonal().add_(penalty.repeat(gram.n_lags))
    lower, failed = torch.linalg.cholesky_ex(upper.mT)
    upper.copy_(lower.mT)
    return not failed


def _least_norm(gram: Gram, penalty: Tensor) -> Solver:
    """For a lambda that rounding error swallows: leave out what the data cannot tell."""
    system = gram.dense + penalty.repeat(gram.n_lags).diag()
    # Features with a real penalty may be in another unit, which must not set what is too small.
    own = torch.where(penalty > penalty.min(), gram.diagonal() + penalty, gram.diagonal().max())
    scale = own.rsqrt().repeat(gram.n_lags)[:, None]
    inverse = scale * torch.linalg.pinv(scale * system * scale.T, hermitian=True) * scale.T
    return inverse.matmul


def _schur(gram: Gram, penalties: Tensor, uppers: Tensor) -> Tensor:
    """Write the upper triangle of each U with U'U = G + P, a block row at a time.

    The generalised Schur algorithm. What is left to factorise, S, is held through
    S - shift(S) = A'A + V' M V, where shift moves one block down the diagonal. Each step
    clears V's first block, reads off a block row of U, and shifts that row to get A.

    V can grow, as it does with fewer rows than weights, and rounding errors with it. They add up
    down the diagonal, so U'U's last block gives each system's error, which is returned.
    """
    count, width = penalties.shape
    identity = torch.eye(width, dtype=torch.float64, device=uppers.device)
    top = gram.column.reshape(gram.size, width).T.repeat(count, 1, 1)
    top[..., :width] += penalties.diag_embed()
    pivot = torch.linalg.cholesky_ex(top[..., :width]).L
    row = torch.linalg.solve_triangular(pivot, top, upper=False)
    uppers[:, :width] = row
    v = torch.cat([row[..., width:], gram.edges.flatten(1).expand(count, -1, -1)], dim=1)
    m = torch.cat([-identity.diagonal(), gram.signs]).diag().repeat(count, 1, 1)
    for start in range(width, gram.size, width):
        a = row[..., :-width]
        gain = torch.linalg.solve_triangular(a[..., :width].mT, v[..., :width].mT, upper=False)
        coupling = gain @ m
        root = torch.linalg.cholesky_ex(torch.baddbmm(identity, coupling, gain.mT)).L
        inverse = torch.linalg.solve_triangular(root, identity, upper=False)
        coupling = inverse @ coupling
        row = (inverse @ a).baddbmm_(coupling, v)
        uppers[:, start : start + width, start:] = row
        v = torch.baddbmm(v[..., width:], gain.mT, a[..., width:], alpha=-1)
        m.baddbmm_(coupling.mT, coupling, alpha=-1)
    last = uppers[..., -width:]
    signed = (gram.edges * gram.signs[:, None, None]).flatten(0, 1)
    error = last.mT @ last - top[..., :width] - signed.T @ gram.edges.flatten(0, 1)
    scale = penalties.rsqrt()
    return gram.n_lags * torch.linalg.matrix_norm(scale[:, None] * error * scale[..., None])
