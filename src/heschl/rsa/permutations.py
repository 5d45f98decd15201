"""Inference by permuting the words' labels."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial.distance import squareform
from torch import Tensor

from heschl.rsa.searchlight import pair_count

_BATCH = 2**25  # permuted weights at a time


def draw(items: int, count: int, seed: int) -> NDArray[np.intp]:
    """Return (count, items). One permutation serves all listeners, points, windows and lags."""
    return np.random.default_rng(seed).permuted(np.tile(np.arange(items), (count, 1)), axis=1)


def shifts(sequence: NDArray[np.intp], count: int, seed: int) -> NDArray[np.intp]:
    """At most `count` permutations that keep neighbours in a `sequence` of the items together.

    They move the labels round it, forwards or reversed.
    """
    turns = np.array(
        [np.roll(way, k) for way in (sequence, sequence[::-1]) for k in range(len(way))]
    )
    orders = np.empty_like(turns[1:])
    orders[:, sequence] = turns[1:]
    return np.random.default_rng(seed).permutation(orders)[:count]


def permuted_sums(rdms: Tensor, weights: Tensor, orders: NDArray[np.intp]) -> Tensor:
    """Return (patches, orders, sums) of `weights` times the RDM ``D[order][:, order]``.

    `rdms` is (patches, pairs) and `weights` is (sums, pairs). The sum is the same if the few
    weights are permuted the other way, and the many RDMs stay as they are.
    """
    items, device = orders.shape[1], rdms.device
    numbers = torch.as_tensor(squareform(np.arange(pair_count(items))), device=device).int().ravel()
    first, second = torch.triu_indices(items, items, 1, device=device)
    by_pair = weights.T.contiguous()
    inverses = torch.as_tensor(np.argsort(orders, axis=1), device=device).int()
    # Long batches repay reading many RDMs. For few, short ones stay in the processor's cache.
    room = min(_BATCH, max(_BATCH // 4, rdms.numel()))
    size = max(1, room // (len(by_pair) * max(8, len(weights))))
    buffer = by_pair.new_empty(len(by_pair) * min(size, len(orders)), len(weights))
    sums = []
    for batch in inverses.split(size):
        batch = batch.T.contiguous()
        cells = (batch * items).index_select(0, first).add_(batch.index_select(0, second)).ravel()
        moved = buffer[: len(cells)]
        torch.index_select(by_pair, 0, numbers.index_select(0, cells), out=moved)
        sums.append((rdms @ moved.view(len(by_pair), -1)).view(len(rdms), -1, len(weights)))
    return torch.cat(sums, 1)


@dataclass(frozen=True)
class Test:
    """One-sided. Each array is (lags, features, points), and NaN at masked points."""

    z: NDArray[np.float64]  # the fit over the root mean square of its own permutations
    p_family_wise: NDArray[np.float64]
    p_pooled: NDArray[np.float64]


def assess(observed: NDArray, null: NDArray) -> Test:
    """Test (lags, features, points) against (permutations, lags, features, points).

    The labels as they are count as one more permutation, which makes the p values exact.
    """
    kept = np.isfinite(observed).all((0, 1))
    fits = np.concatenate([observed[None].astype(null.dtype), null]).compress(kept, axis=3)
    z, family_wise, pooled = np.full((3, *observed.shape), np.nan)
    for lag, feature in np.ndindex(observed.shape[:2]):
        pooled[lag, feature, kept] = _share(fits[:, lag, feature], fits[0, lag, feature])
    # A null has mean zero, but widens with a feature's phones and differs between points.
    fits /= np.sqrt(np.einsum("p...,p...->...", fits, fits) / len(fits))
    z[..., kept] = fits[0]
    family_wise[..., kept] = _share(fits.max((1, 2, 3)), fits[0])
    return Test(z, family_wise, pooled)


def _share(null: NDArray, values: NDArray) -> NDArray[np.float64]:
    """How much of the null is at least as large as each value."""
    return (null.size - np.searchsorted(np.sort(null, axis=None), values)) / null.size


def pooled_thresholds(null: NDArray, alpha: float) -> NDArray[np.float64]:
    """The paper's theta, (lags, features): a quantile of each null, pooled over the points."""
    return np.nanquantile(null, 1 - alpha, axis=(0, 3)).astype(float)
