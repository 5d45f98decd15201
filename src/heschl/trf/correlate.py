"""Cross-correlations over spans of rows, by Fourier transforms of overlapping blocks.

For blocks this short, a transform is fastest as a matrix product, which needs no transposition.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from math import sqrt

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Fill = Callable[[int, int, NDArray], None]  # writes the rows from start to stop into its third
_BLOCKS = 96  # transformed at once; few enough to stay in the CPU's cache
_SUMS = 2**24  # values in the spectrum that is being summed, which limits its columns


class Correlator:
    """Sums of z[t] r[t]' over the rows of `spans`, where z[t] is row t of `x`'s lagged matrix."""

    def __init__(self, x: NDArray, lags: range, spans: NDArray, device: torch.device) -> None:
        self._device, self._shape = device, (len(lags), x.shape[1])
        # This length balances the cost of the transforms against that of their products.
        step = int(min(sqrt(2 * len(lags) * x.shape[1]) + 16, np.diff(spans).max()))
        self._step = step = step + (step + len(lags)) % 2  # so that the transform's size is odd
        forward, self._inverse = (t.to(device) for t in _transforms(step, len(lags)))
        self._right = forward[..., :step].flatten(0, 1).contiguous()
        self.widest = max(1, _SUMS // (2 * len(self._right) * x.shape[1]))
        self._batches = list(_batches(spans.tolist(), step))
        self._left = []
        for pieces in self._batches:
            starts = np.concatenate([np.arange(start, stop, step) for start, stop in pieces])
            # Rows beyond a span's end meet only zeros.
            rows = np.arange(forward.shape[2])[:, None] + starts - lags[-1]
            history = torch.as_tensor(x.take(rows, 0, mode="clip"), device=device)
            spectra = torch.tensordot(forward, history, 1)  # (2, frequencies, blocks, features)
            self._left.append(spectra.permute(1, 0, 3, 2).flatten(1, 2))

    def __call__(self, fill: Fill, width: int, dtype: np.dtype) -> tuple[Tensor, Tensor, Tensor]:
        """The sums of z r', as (lags, features, width), of r and of its square, in float64."""
        buffer = np.empty((_BLOCKS * self._step, width), dtype)
        right = self._right.to(torch.from_numpy(buffer).dtype)
        sums = right.new_zeros(2, *self._left[0].shape[:2], width)
        totals = self._right.new_zeros(2, width)
        for pieces, left in zip(self._batches, self._left, strict=True):
            row = 0
            for start, stop in pieces:
                fill(start, stop, buffer[row : (end := row + stop - start)])
                row = end + -end % self._step
                buffer[end:row] = 0
            values = torch.as_tensor(buffer[:row], device=self._device)
            spectra = (right @ values.view(-1, self._step, width)).unflatten(1, (2, -1))
            for part, total in enumerate(sums):
                total.baddbmm_(left.to(right.dtype), spectra[:, part].transpose(0, 1))
            exact = values.double()
            totals[0] += exact.sum(0)
            totals[1] += exact.square_().sum(0)
        lagged = self._inverse @ sums.double().view(self._inverse.shape[1], -1)
        return lagged.view(*self._shape, width), totals[0], totals[1]


def _batches(spans: list[list[int]], step: int) -> Iterator[list[tuple[int, int]]]:
    """Pieces of spans, each starting a block, that together fill a batch of blocks."""
    pieces, room = [], _BLOCKS
    for start, stop in spans:
        while start < stop:
            pieces.append((start, end := min(stop, start + room * step)))
            start, room = end, room + (start - end) // step
            if not room:
                yield pieces
                pieces, room = [], _BLOCKS
    if pieces:
        yield pieces


@lru_cache(maxsize=8)
def _transforms(step: int, n_lags: int) -> tuple[Tensor, Tensor]:
    """Cosines and sines, as (2, frequencies, time), and what turns their products into lags."""
    size = step + n_lags - 1
    angles = 2 * np.pi / size * (np.outer(np.arange(size // 2 + 1), np.arange(size)) % size)
    forward = torch.as_tensor(np.stack([np.cos(angles), np.sin(angles)]))
    cos, sin = forward[..., :n_lags].flip(2) * (2 / size)
    cos[0] /= 2
    # By r's part, frequency and z's part: cos(a - b) and sin(a - b), written out.
    inverse = torch.stack([torch.stack([cos, sin], 1), torch.stack([-sin, cos], 1)])
    return forward, inverse.flatten(0, 2).T.contiguous()
