"""Sums of products of a lagged predictor and responses, without the lagged matrix.

Row t of the lagged matrix is z[t] = (x[t - k] for k in lags), with shape (lags, features).
Any set of rows is a list of spans, and the sums over disjoint sets add up.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from heschl.trf.correlate import Correlator, Fill

_FEW_ROWS = 256  # up to here, as at the cuts between folds, a plain product beats the transforms


def spans(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The (start, stop) of each run of true values."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


@dataclass(frozen=True)
class Moments:
    """Sums over a set of rows."""

    n: int
    z: Tensor  # (lags, features): sum of z[t]
    zz: Tensor  # (lags, features, features): first block column of the Gram matrix
    zy: Tensor  # (lags, features, channels)
    y: Tensor  # (channels,)
    yy: Tensor  # (channels,)
    edges: dict[int, int]  # row before each span: +1; last row of each span: -1

    def __add__(self, other: Moments) -> Moments:
        signs = {t: self.edges.get(t, 0) + other.edges.get(t, 0) for t in self.edges | other.edges}
        return Moments(
            self.n + other.n,
            self.z + other.z,
            self.zz + other.zz,
            self.zy + other.zy,
            self.y + other.y,
            self.yy + other.yy,
            {t: sign for t, sign in signs.items() if sign},  # spans that touch have merged
        )

    def covariance(self) -> Tensor:
        """Centred sum of z[t] y[t], with shape (lags, features, channels)."""
        return torch.addcmul(self.zy, self.z[..., None], self.y / self.n, value=-1)

    def variance(self) -> Tensor:
        """Centred sum of y[t]^2, with shape (channels,)."""
        return self.yy - self.y**2 / self.n


class Design:
    """Segments laid on one time line, with enough zeros between them that no lag crosses.

    `responses` holds each listener's segments. Their channels stand side by side. Responses in
    float32 are multiplied at that precision, which loses no more than storing them did. The Gram
    matrix, whose errors a small lambda would magnify, is always in float64.
    """

    def __init__(
        self,
        x: Sequence[NDArray],
        responses: Sequence[Sequence[NDArray]],
        lags: range,
        spacing: int,
        device: torch.device,
    ) -> None:
        self.lags, self.device, self.responses = lags, device, responses
        lengths = np.array([len(segment) for segment in x])
        pad = max(abs(lags[0]) + 1, abs(lags[-1]) + 1, spacing)
        self.starts = pad + np.cumsum([0, *(lengths[:-1] + pad)])
        self.length = int(self.starts[-1] + lengths[-1] + pad)
        self.x = self.spread(x, np.float64(0))
        # The intercept absorbs a constant, and removing one here keeps the sums accurate.
        self.x -= self.x.sum(0) / lengths.sum()
        squares = np.einsum("tf,tf->f", self.x, self.x)
        self.power = torch.as_tensor(squares / self.length, device=device)  # of each feature
        bounds = np.cumsum([0, *(y[0].shape[1] for y in responses)])
        self.channels = [slice(*pair) for pair in pairwise(bounds)]
        self._origin: Tensor | None = None  # what all sums of responses are taken from

    def spread(self, segments: Sequence[NDArray], fill: np.generic) -> NDArray:
        """Put each segment's values at its place on the time line."""
        line = np.full((self.length, *segments[0].shape[1:]), fill)
        for start, segment in zip(self.starts, segments, strict=True):
            line[start : start + len(segment)] = segment
        return line

    def rows(self, times: Sequence[int] | NDArray) -> Tensor:
        """Rows of the lagged matrix, with shape (times, lags, features)."""
        index = np.subtract.outer(np.array(times, int), np.array(self.lags))
        return torch.as_tensor(self.x[index], device=self.device)

    def moments(self, mask: NDArray[np.bool_]) -> Moments:
        """Sum over the rows in `mask`."""
        bounds, n = spans(mask), int(mask.sum())
        if not n:
            lags, width, channels = len(self.lags), self.x.shape[1], self.channels[-1].stop
            shapes = (
                (lags, width),
                (lags, width, width),
                (lags, width, channels),
                *[(channels,)] * 2,
            )
            z, zz, zy, y_sum, yy = (torch.zeros(s, device=self.device).double() for s in shapes)
            return Moments(0, z, zz, zy, y_sum, yy, {})
        # Each set is centred by its own first rows, which keeps float32 accurate.
        offsets = [self._response(y, *bounds[0])[:_FEW_ROWS].mean(0) for y in self.responses]
        sums = (_Products if n <= _FEW_ROWS else Correlator)(self.x, self.lags, bounds, self.device)

        def columns(fill: Callable[..., None], width: int, dtype: np.dtype) -> list[tuple]:
            some = (range(width)[i : i + sums.widest] for i in range(0, width, sums.widest))
            return [sums(partial(fill, slice(c.start, c.stop)), len(c), dtype) for c in some]

        parts = []
        for y, offset in zip(self.responses, offsets, strict=True):
            precision = np.result_type(np.float32, *{segment.dtype for segment in y})
            parts += columns(partial(self._fill_response, y, offset), len(offset), precision)
        zy, y_sum, yy = (torch.cat(side, -1) for side in zip(*parts, strict=True))
        parts = columns(self._fill_predictor, self.x.shape[1], self.x.dtype)
        zz = torch.cat([part[0] for part in parts], -1)
        # Each step in lag moves every span back a row, so one row enters it and one leaves.
        edges = {
            t - 1: sign for span in bounds.tolist() for t, sign in zip(span, (1, -1), strict=True)
        }
        steps = torch.tensordot(zz.new_tensor(list(edges.values())), self.rows(list(edges)), 1)
        z = torch.cat([part[1] for part in parts]) + steps.cumsum(0) - steps
        shift = z.new_tensor(np.concatenate(offsets))
        self._origin = shift if self._origin is None else self._origin
        shift = shift - self._origin
        yy += shift * (2 * y_sum + n * shift)
        return Moments(n, z, zz, zy.addcmul_(z[..., None], shift), y_sum + n * shift, yy, edges)

    def _response(self, y: Sequence[NDArray], start: int, stop: int) -> NDArray:
        segment = int(self.starts.searchsorted(start, "right")) - 1
        return y[segment][start - self.starts[segment] : stop - self.starts[segment]]

    def _fill_response(
        self,
        y: Sequence[NDArray],
        offset: NDArray,
        some: slice,
        start: int,
        stop: int,
        out: NDArray,
    ) -> None:
        np.subtract(self._response(y, start, stop)[:, some], offset[some], out=out)

    def _fill_predictor(self, some: slice, start: int, stop: int, out: NDArray) -> None:
        out[:] = self.x[start - self.lags[0] : stop - self.lags[0], some]


class _Products:
    """What `Correlator` gives, from the lagged matrix itself."""

    widest = 4096

    def __init__(self, x: NDArray, lags: range, spans: NDArray, device: torch.device) -> None:
        self._spans, self._ends = spans, np.diff(spans).cumsum()
        times = np.concatenate([np.arange(*span) for span in spans])
        self._rows = torch.as_tensor(x[np.subtract.outer(times, lags)], device=device)

    def __call__(self, fill: Fill, width: int, dtype: np.dtype) -> tuple[Tensor, Tensor, Tensor]:
        buffer = np.empty((len(self._rows), width), dtype)
        for (start, stop), out in zip(self._spans, np.split(buffer, self._ends), strict=False):
            fill(start, stop, out)
        values = torch.as_tensor(buffer).to(self._rows)
        return (
            torch.tensordot(self._rows, values, ([0], [0])),
            values.sum(0),
            values.square().sum(0),
        )
