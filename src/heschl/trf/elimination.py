"""The inner scores of banded ridge for narrow predictors, with the baseline eliminated.

With the lagged baseline B and the lagged predictor X, eliminating the baseline's weights a leaves
a ridge problem in the predictor's weights w alone, whose matrix is the Schur complement

    S = X'X - X'B K,  where K = (B'B + anchor I)^-1 B'X,  and then  a = a0 - K w

with a0 the baseline's weights on its own. One eigendecomposition of S serves every lambda, all
that a lambda costs has the predictor's size, and all predictors share the baseline's factor.
"""

from collections.abc import Sequence
from math import inf

import torch
from numpy.typing import NDArray
from torch import Tensor

from heschl.trf import factors
from heschl.trf.gram import Gram, quadratic
from heschl.trf.problem import HeldOut, Rows, correlation
from heschl.trf.spectrum import Spectrum


def _take(values: Tensor, channels: Tensor) -> Tensor:
    """Some channels of (..., channels), as (weights, channels)."""
    some = values if len(channels) == values.shape[-1] else values.index_select(-1, channels)
    return some.flatten(0, -2)


class Blocks:
    """A predictor's products with the baseline and with itself, on one set of rows."""

    def __init__(self, rows: Rows, base: slice, columns: slice) -> None:
        self.columns, self._covariance = columns, rows.covariance[:, columns]
        self.cross, self.own = rows.gram.block(base, columns), rows.gram.block(columns, columns)

    def covariance(self, channels: Tensor) -> Tensor:
        return _take(self._covariance, channels)


class Baseline:
    """The baseline alone on one training set at one lambda, with the tests that validate it.

    Each test comes with the baseline's Gram matrix on it, and the channels that it scores.
    """

    def __init__(
        self,
        training: Rows,
        columns: slice,
        anchor: float,
        tests: Sequence[tuple[HeldOut, Gram, Tensor]],
    ) -> None:
        gram = training.gram.select(columns)
        penalty = gram.column.new_full((1, gram.n_features), anchor)
        self._solve = torch.zeros_like if anchor == inf else next(factors.solvers(gram, penalty))
        self.columns, self.channels = columns, torch.cat([test[2] for test in tests]).unique()
        covariance = _take(training.covariance[:, columns], self.channels)
        self.weights = self._solve(covariance).contiguous()
        self._validations = [_Validation(self, *test) for test in tests]

    def scores(self, training: Blocks, tests: Sequence[Blocks], lambdas: NDArray) -> list[NDArray]:
        """With a predictor added: each test's correlations, as (lambdas, channels)."""
        gain = self._solve(training.cross).contiguous()
        complement = torch.addmm(training.own, training.cross.T, gain, alpha=-1)
        spectrum = Spectrum(complement, float(training.own.trace()))
        # In the eigenbasis, the predictor's covariance with what the baseline leaves.
        left = training.covariance(self.channels) - training.cross.T @ self.weights
        target = spectrum.basis.T @ left
        pairs = zip(self._validations, tests, strict=True)
        return [own.path(gain, spectrum, target, blocks, lambdas) for own, blocks in pairs]


class _Validation:
    """Some channels of a validation set. On it, the joint prediction is B a0 + (X - B K) w."""

    def __init__(self, baseline: Baseline, test: HeldOut, gram: Gram, channels: Tensor) -> None:
        self._test, self._gram, self._channels = test, gram, channels
        self._among = torch.searchsorted(baseline.channels, channels)
        self._alone = alone = _take(baseline.weights, self._among)
        self._covariance = _take(test.covariance[:, baseline.columns], channels)
        self._product = (alone * self._covariance).sum(0)
        (self._predicted,) = quadratic([gram], alone.unflatten(0, (gram.n_lags, -1)))
        self._floor = test.floor(baseline.columns) * alone.square().sum(0)

    def path(
        self, gain: Tensor, spectrum: Spectrum, target: Tensor, blocks: Blocks, lambdas: NDArray
    ) -> NDArray:
        target = _take(target, self._among)
        explained = self._gram.apply(gain.unflatten(0, (self._gram.n_lags, -1))).flatten(0, 1)
        half = torch.add(blocks.cross, explained, alpha=-0.5).T @ gain
        own = (blocks.own - half).sub_(half.T)  # (X - B K)'(X - B K)
        covariance = blocks.covariance(self._channels) - gain.T @ self._covariance
        shared = explained.neg_().add_(blocks.cross).T @ self._alone  # (X - B K)' B a0
        product = self._product + spectrum.dot(lambdas, target, covariance)
        predicted = self._predicted + 2 * spectrum.dot(lambdas, target, shared)
        predicted += spectrum.quadratic(lambdas, target, own)
        floor = self._floor + self._test.floor(blocks.columns) * spectrum.norm(lambdas, target)
        return correlation(product, predicted, self._test.variance[self._channels], floor)
