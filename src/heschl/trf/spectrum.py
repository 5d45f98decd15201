"""A ridge system in its eigenbasis, where all lambdas together cost about as much as one.

With eigenvalues s and the rotated right-hand side u, the weights are u[i] d[i], where
d[i] = 1 / (s[i] + lambda). The variance that they predict under another Gram matrix Q is the sum
of Q[i, j] u[i] u[j] d[i] d[j]. By partial fractions

    d[i] d[j] = (d[i] - d[j]) / (s[j] - s[i])

so the one matrix product that this needs does not depend on lambda.
"""

from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_CLOSE = 1e-4  # partial fractions lose four digits at this relative gap, so closer pairs go direct
_CLOSE_PAIRS = 8  # for each eigenvalue; beyond that, a matrix product for each lambda is cheaper


class Spectrum:
    """`trace` is that of the Gram matrix which `matrix` came from, and sets its rounding error."""

    def __init__(self, matrix: Tensor, trace: float) -> None:
        self._scales, self.basis = torch.linalg.eigh(matrix)
        self._noise = trace * len(matrix) ** 0.5 * torch.finfo(matrix.dtype).eps

    def shrinkage(self, lambdas: NDArray) -> Tensor:
        """d, as (lambdas, eigenvalues). Directions that the data cannot tell get no weight."""
        total = self._scales + self._scales.new_tensor(lambdas)[:, None]
        return torch.where(total > self._noise, 1 / total, 0)

    def dot(self, lambdas: NDArray, target: Tensor, vectors: Tensor) -> Tensor:
        """w . v as (lambdas, channels). `target` is u, and `vectors` are not rotated."""
        return self.shrinkage(lambdas) @ (self.basis.T @ vectors).mul_(target)

    def norm(self, lambdas: NDArray, target: Tensor) -> Tensor:
        """w . w as (lambdas, channels)."""
        return self.shrinkage(lambdas).square() @ target.square()

    def quadratic(self, lambdas: NDArray, target: Tensor, gram: Tensor) -> Tensor:
        """w' gram w as (lambdas, channels). `gram` is not rotated."""
        gram, shrinkage = self.basis.T @ gram @ self.basis, self.shrinkage(lambdas)
        inverse_gaps, i, j = self._pairs
        if len(i) > _CLOSE_PAIRS * len(gram) or self._scales[0] + np.min(lambdas) <= self._noise:
            weights = (row[:, None] * target for row in shrinkage)
            return torch.stack([(gram @ w).mul_(w).sum(0) for w in weights])
        total = (shrinkage.square() * gram.diagonal()) @ target.square()
        close = shrinkage[:, i] * shrinkage[:, j] * gram[i, j]
        total.addmm_(close, target[i] * target[j], alpha=2)
        # Any constant may be taken from d. Above the spectrum, taking 1 / lambda keeps the digits.
        values = self._scales.new_tensor(lambdas)[:, None]
        above = values > self._scales[-1]
        factors = torch.where(above, -shrinkage * self._scales / values, shrinkage)
        return total.addmm_(factors, ((gram * inverse_gaps) @ target).mul_(target), alpha=2)

    @cached_property
    def _pairs(self) -> tuple[Tensor, Tensor, Tensor]:
        """1 / (s[j] - s[i]) for the pairs that are far apart, and i < j of the others."""
        gaps, sizes = self._scales - self._scales[:, None], self._scales.abs()
        close = gaps.abs() <= _CLOSE * torch.maximum(sizes, sizes[:, None]) + self._noise
        i, j = close.triu(1).nonzero().T
        return gaps.reciprocal_().masked_fill_(close, 0), i, j
