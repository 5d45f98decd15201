"""Representational dissimilarity matrices (RDMs) by correlation distance, 1 - Pearson's r.

An RDM is kept as the vector of its pairs of items, in the order of SciPy's `pdist`.
"""

from collections.abc import Sequence
from math import prod

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn import functional

from heschl.core.errors import InputError

# Items in a tile of the RDMs. One row of it, for all points, fits into a processor's own cache.
_ROWS, _COLUMNS = 32, 128
# A float32 sum of products can lose this factor to the mean, and still give r to 1e-5.
_CANCELLATION = 8
_UNDERFLOW = 1e-20  # of a sum of squares, where the largest value is 1
_FEW = 0.05  # of all patches' items: up to here, it is quicker to redo each than to split all
_MAX_LEVELS = 2**27  # values that `_split` may hold


def searchlight_rdms(
    data: ArrayLike,
    patches: Sequence[ArrayLike],
    window: int = 60,
    step: int = 10,
    device: str | torch.device = "cpu",
) -> NDArray[np.float32]:
    """Return (patches, windows, pairs) from `data`, (items, points, time).

    A patch is an array of point indices. Window w is the `window` samples from ``w * step``.
    As in SciPy, a pair is NaN where one of its items is constant over the patch and window.
    """
    values = np.asarray(data)
    if values.ndim != 3 or len(values) < 2 or values.dtype.kind not in "biuf":
        raise InputError(
            f"data is {values.shape} of {values.dtype}. "
            "Give numbers of the shape (items, points, time), with at least two items."
        )
    items, points, length = values.shape
    whole = all(isinstance(n, int | np.integer) for n in (window, step))
    if not whole or not 1 <= window <= length or step < 1:
        raise InputError(
            f"window is {window} and step is {step}. Give whole numbers of samples, "
            f"from 1 to the data's {length}."
        )
    members = [np.asarray(patch) for patch in patches]
    for i, patch in enumerate(members):
        indices = patch.ndim == 1 and patch.size and patch.dtype.kind in "iu"
        if not indices or patch.min() < 0 or patch.max() >= points:
            raise InputError(f"Patch {i} is {patch}. List point indices from 0 to {points - 1}.")
    starts = range(0, length - window + 1, step)
    rdms = np.empty((len(members), len(starts), pair_count(items)), np.float32)
    if not members:
        return rdms
    light = Searchlight(members, torch.device(device))
    kind = np.float32 if values.dtype == np.float32 else np.float64
    by_point = torch.from_numpy(np.require(values, kind, ["C", "W"])).transpose(0, 1)
    used = torch.as_tensor(light.points) if len(light.points) < points else slice(None)
    for w, start in enumerate(starts):
        result = torch.from_numpy(rdms[:, w])
        out = result.to(device)
        light.fill(by_point[used, :, start : start + window].to(device), out)
        result.copy_(out)
    return rdms


def pair_count(items: int) -> int:
    return items * (items - 1) // 2


def correlation_rdm(patterns: Tensor) -> Tensor:
    """Return (pairs,) from (items, values), one pattern at a time and in their own precision."""
    # Less its first value, a constant pattern is exactly zero, and so NaN when scaled.
    unit = patterns - patterns[:, :1]
    unit /= unit.abs().amax(1, keepdim=True)
    unit -= unit.mean(1, keepdim=True)
    unit /= unit.norm(dim=1, keepdim=True)
    first, second = torch.triu_indices(len(unit), len(unit), 1, device=unit.device)
    return 1 - (unit @ unit.T)[first, second]


class Searchlight:
    """A patch's Gram matrix is the sum of its points', so neighbours share nearly all the work."""

    def __init__(self, patches: Sequence[NDArray], device: torch.device) -> None:
        self.points, members = np.unique(np.concatenate(patches), return_inverse=True)
        self._members = torch.as_tensor(members, device=device)
        self._sizes = torch.tensor([len(patch) for patch in patches], device=device)
        self._starts = self._sizes.cumsum(0) - self._sizes
        self._patches = self._members.split(self._sizes.tolist())

    def _sum(self, values: Tensor) -> Tensor:
        """From (points, columns) to (patches, columns), by torch's fastest sparse product."""
        return functional.embedding_bag(
            self._members, values.contiguous(), self._starts, mode="sum"
        )

    def _split(self, patterns: Tensor, peak: Tensor, x: Tensor) -> Tensor:
        """Put each point's variation over time into `x`, and return its mean less its patch's.

        The result is (patches, items, members), padded with zeros. Its Gram matrix and that of
        `x` add up to the centred patch's, and nothing has to be taken away.
        """
        # Less a first value, whatever is constant is exactly zero.
        x.copy_((patterns - patterns[..., :1]).div_(peak))
        x -= (rest := x.mean(2, keepdim=True))
        firsts, root = patterns[..., 0].contiguous(), x.shape[2] ** 0.5
        levels = x.new_zeros(len(self._patches), x.shape[1], int(self._sizes.max()))
        for own, patch in zip(levels, self._patches, strict=True):
            means = (firsts[patch] - firsts[patch[:1]]) / peak.T + rest[patch, :, 0]
            own[:, : len(patch)] = ((means - means.mean(0)) * root).T
        return levels

    def fill(self, patterns: Tensor, out: Tensor) -> Tensor:
        """Turn (self.points, items, samples) into `out`, (patches, pairs).

        Return which patches are constant for some item, and so hold NaN.
        """
        _, items, samples = patterns.shape
        # An item's offset and scale change no correlation, but tesla would underflow float32.
        x = torch.empty_like(patterns, memory_format=torch.contiguous_format).copy_(patterns)
        x -= x.mean(0).mean(1, keepdim=True)
        peak = torch.maximum(x.amax(0), -x.amin(0)).amax(1, keepdim=True)
        if not peak.isfinite().all():
            raise InputError("data holds NaN or infinity. Leave those points or items out.")
        x = x.div_(peak := peak.where(peak > 0, 1)).float()

        # (patches, items). These few sums are float64, so that their difference is good.
        squares = self._sum(torch.linalg.vector_norm(x, dim=2).double().square())
        means = self._sum(x.sum(2).double()) / (self._sizes[:, None] * samples).double().sqrt()
        spread = squares - means.square()
        # Where a patch's mean dwarfs its variation, as in smooth fields, float32 products fail.
        # A pair loses the geometric mean of its items' losses, so it is safe unless both are here.
        loss = (squares + _UNDERFLOW) / spread.clamp(min=0)
        inexact, levels = loss * loss.amax(1, keepdim=True) > _CANCELLATION**2, None
        if inexact.float().mean() > _FEW and spread.numel() * self._sizes.max() <= _MAX_LEVELS:
            levels = self._split(patterns, peak, x)
            spread = self._sum(torch.linalg.vector_norm(x, dim=2).square())
            spread += torch.linalg.vector_norm(levels, dim=2).square()
            inexact = (spread < _UNDERFLOW).any(1, keepdim=True).expand_as(spread)
        means, scale = means.float(), spread.rsqrt().float()
        one, tile = x.new_ones(()), x.new_empty(len(x) * _ROWS * _COLUMNS)
        for left in range(items % -_COLUMNS, items, _COLUMNS):
            right = left + _COLUMNS
            for top in range(0, right - 1, _ROWS):
                columns = slice(max(left, top + 1), right)
                rows = slice(top, min(top + _ROWS, right - 1))
                a, b = x[:, rows], x[:, columns].mT
                shape = len(x), a.shape[1], b.shape[2]
                grams = torch.bmm(a, b, out=tile[: prod(shape)].view(shape))
                mean, size = means[:, columns].contiguous(), scale[:, columns].contiguous()
                between = None if levels is None else levels[:, rows] @ levels[:, columns].mT
                for i, gram in enumerate(grams.unbind(1), top):
                    if between is None:
                        r = self._sum(gram).addcmul_(means[:, i, None], mean, value=-1)
                    else:
                        r = self._sum(gram).add_(between[:, i - top])
                    r = r.mul_(size)[:, max(0, i + 1 - columns.start) :]
                    last = pair_count(items) - pair_count(items - i - 1) - (items - right)
                    own = out[:, last - r.shape[1] : last]
                    torch.addcmul(one, r, scale[:, i, None], value=-1, out=own)

        constant = inexact.new_zeros(len(inexact))
        for p in (inexact.sum(1) > 1).nonzero()[:, 0].tolist():
            some = inexact[p].nonzero()
            first, second = some[torch.triu_indices(len(some), len(some), 1, device=x.device), 0]
            redone = correlation_rdm(patterns[self._patches[p], some].flatten(1))
            out[p, _place(first, second, items)] = redone.float()
            constant[p] = redone.isnan().any()
        return constant


def _place(first: Tensor, second: Tensor, items: int) -> Tensor:
    """Where each pair, with `first` below `second`, stands in an RDM."""
    return first * (2 * items - first - 3) // 2 + second - 1
