"""The centred Gram matrix G of a lagged predictor, and products with it.

G has one block for each pair of lags. A step down a block diagonal shifts every span of
rows by one sample, so it adds the row that enters each span and drops the one that leaves:

    G[i + 1, j + 1] = G[i, j] + sum over edges of sign * edge[i] edge[j]'

The first block column and the edges therefore describe G exactly. With few edges, working
from that description costs O(lags^2) where the dense matrix costs O(lags^3).
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from heschl.trf.memory import is_wide
from heschl.trf.moments import Design, Moments

Columns = slice | list[int]  # some of a predictor's features
ALL = slice(None)


class Gram:
    def __init__(self, column: Tensor, edges: Tensor, signs: Tensor) -> None:
        self.n_lags, self.n_features = column.shape[:2]
        self.size = self.n_lags * self.n_features
        self.column = column  # (lags, features, features)
        self.edges = edges  # (edges, lags - 1, features)
        self.signs = signs
        self._by_dense = 16 * len(signs) > self.size and not is_wide(self.size)

    @classmethod
    def of(cls, design: Design, moments: Moments) -> Gram:
        mean = moments.z / moments.n**0.5
        # Centring subtracts mean[i] mean[j]', which acts as two more edges.
        rows = design.rows(list(moments.edges))[:, :-1]
        return cls(
            torch.addcmul(moments.zz, mean[..., None], mean[0], value=-1),
            torch.cat([rows, mean[None, :-1], mean[None, 1:]]),
            mean.new_tensor([*moments.edges.values(), 1, -1]),
        )

    def select(self, columns: Columns) -> Gram:
        every = list(range(self.n_features))
        columns = ALL if columns == every else columns  # which copies nothing
        column, edges = self.column[:, columns][..., columns], self.edges[..., columns]
        return Gram(column.contiguous(), edges.contiguous(), self.signs)

    def block(self, rows: Columns, columns: Columns) -> Tensor:
        """The dense products of some features with others, each in the order (lag, feature)."""
        left, top = self.column[:, rows][..., columns], self.column[:, columns][..., rows]
        height, width = left.shape[1:]
        out = left.new_empty(self.n_lags * height, self.n_lags * width)
        out[:height] = top.flatten(0, 1).T
        out[:, :width] = left.flatten(0, 1)
        signed = self.edges[..., rows].flatten(1).T * self.signs
        out[height:, width:] = signed @ self.edges[..., columns].flatten(1)
        for row in range(height, len(out), height):
            out[row : row + height, width:] += out[row - height : row, :-width]
        return out

    @cached_property
    def dense(self) -> Tensor:
        return self.block(ALL, ALL)

    def diagonal(self) -> Tensor:
        """Each feature's mean, over lags, of G's diagonal."""
        return self.variances().mean(0)

    def variances(self) -> Tensor:
        """G's diagonal, as (lags, features)."""
        steps = torch.tensordot(self.signs, self.edges.square(), 1)
        return torch.cat([self.column[0].diagonal()[None], steps]).cumsum(0)

    def apply(self, weights: Tensor) -> Tensor:
        """Return G w; both are (lags, features, channels)."""
        if self._by_dense:
            return (self.dense @ weights.reshape(self.size, -1)).view(weights.shape)
        forward, (toeplitz, edges) = _fourier(self.n_lags, weights.device), self._spectral
        spectrum = _transform(weights)
        u, v = spectrum.unbind(1)
        plus, minus = u + v, u - v
        steps = self._steps(spectrum).mul_(self.signs[:, None])
        back = (forward.flatten(0, 1)[:, 1:] @ steps.flatten(1)).view(self.n_lags, -1, u.shape[2])
        torch.bmm(edges.mT, back, out=spectrum.flatten(1, 2))
        u += torch.bmm(toeplitz, minus).baddbmm_(toeplitz.mT, plus, beta=0.5, alpha=0.5)
        v += torch.bmm(toeplitz, plus).baddbmm_(toeplitz.mT, minus, beta=0.5, alpha=-0.5)
        return (forward.flatten(0, 1).T @ spectrum.view(2 * self.n_lags, -1)).view(weights.shape)

    def _steps(self, spectrum: Tensor) -> Tensor:
        """An edge enters G once for each step down the diagonals: (steps, edges, channels)."""
        inverse = _fourier(self.n_lags, spectrum.device).flatten(0, 1).T[1:]
        products = (self._spectral[1] @ spectrum.flatten(1, 2)).view(2 * self.n_lags, -1)
        return (inverse @ products).view(-1, len(self.signs), spectrum.shape[-1])

    @cached_property
    def _spectral(self) -> tuple[Tensor, Tensor]:
        """G's Toeplitz part and its edges at each frequency.

        The first is Hermitian, so one real matrix holds it: its real part, which is symmetric,
        plus its imaginary part, which is antisymmetric. The edges are real matrices that act on
        stacked real and imaginary parts.
        """
        cos, sin = _fourier(self.n_lags, self.column.device).unbind(1)
        parseval = torch.full_like(cos[0], 2 / (2 * self.n_lags - 1))[:, None, None]
        parseval[0] /= 2
        toeplitz = torch.tensordot(cos + sin, self.column, 1).sub_(self.column[0])
        toeplitz += torch.tensordot(cos - sin, self.column, 1).mT
        re, im = (torch.tensordot(part[:, :-1], self.edges, ([1], [1])) for part in (cos, -sin))
        edges = torch.cat([torch.cat([re, -im], 2), torch.cat([im, re], 2)], 1)
        return toeplitz.mul_(parseval), edges.mul_(parseval)


def quadratic(grams: Sequence[Gram], weights: Tensor) -> list[Tensor]:
    """For each G, w' G w by channel: the variance of the prediction, times the rows."""
    result, parts = [], None
    for gram in grams:
        if gram._by_dense:
            result.append(gram.apply(weights).mul_(weights).sum((0, 1)))
            continue
        if parts is None:
            u, v = (spectrum := _transform(weights)).unbind(1)
            parts = u - v, u + v
        toeplitz = gram._spectral[0]
        total = torch.bmm(toeplitz, parts[0]).mul_(u).addcmul_(torch.bmm(toeplitz, parts[1]), v)
        result.append(
            total.flatten(0, 1).sum(0) + gram.signs @ gram._steps(spectrum).square_().sum(0)
        )
    return result


def _transform(weights: Tensor) -> Tensor:
    """Over lags, as (frequencies, real and imaginary, features, channels)."""
    return torch.tensordot(_fourier(len(weights), weights.device), weights, 1)


@lru_cache(maxsize=4)
def _fourier(n_lags: int, device: torch.device) -> Tensor:
    """(frequencies, real and imaginary, lags), padded so that no product wraps around.

    For transforms this short, matrix products beat an FFT, whose output must be transposed.
    """
    identity = torch.eye(n_lags, dtype=torch.float64, device=device)
    return (
        torch.view_as_real(torch.fft.rfft(identity, 2 * n_lags - 1)).permute(1, 2, 0).contiguous()
    )
