"""Where an effect lies: sign-flip tests over sensors, sources and lags, through Eelbrain.

Eelbrain finds the clusters and enhances the maps. The t values and sign flips are Heschl's, since
Eelbrain's own tests have no place for a listener who lacks a point.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

from heschl.core.errors import InputError
from heschl.stats.listeners import share_at_least, sign_patterns, t_values

_HIGHEST_T = 30  # TFCE climbs a map in steps of 0.1, and a constant difference has no top
_FLIPS = 32  # whose t values are found together


@dataclass(frozen=True)
class StatMap:
    """Shaped like one listener's values, and NaN where fewer than two listeners have one."""

    t: NDArray[np.float64]
    p: NDArray[np.float64]  # corrected over the whole map


def map_test(
    values: ArrayLike,
    edges: ArrayLike = (),
    *,
    method: Literal["tfce", "cluster"] = "tfce",
    tail: int = 1,
    permutations: int = 2**10,
    seed: int = 0,
) -> StatMap:
    """Test where the mean over listeners differs from zero.

    Args:
        values: (listeners, points) or (listeners, points, lags), NaN where a listener lacks a
            point. Successive lags are neighbours. For lags alone, give one point.
        edges: (edges, 2) numbers of points that are neighbours, in any order.
        method: Threshold-free cluster enhancement, or the mass of clusters of p < 0.05.
        tail: 1 for a score, which must be above zero; 0 for a TRF, which may have either sign.
    """
    array = np.asarray(values, np.float64)
    if array.ndim not in (2, 3) or len(array) < 2 or not array.size or np.isinf(array).any():
        raise InputError(
            f"values has shape {array.shape}. Give (listeners, points) or (listeners, points, "
            "lags) without infinities, for at least two listeners."
        )
    if method not in ("tfce", "cluster") or tail not in (0, 1):
        raise InputError(
            f"method is {method!r} and tail {tail!r}. Give tfce or cluster, and 0 or 1."
        )
    flat, shape = array.reshape(len(array), -1), array.shape[1:]
    threshold = stdtrit(len(array) - 1, 0.95 if tail else 0.975)
    enhance = _enhancer(_adjacency(shape, edges), tail, threshold if method == "cluster" else None)
    signs = sign_patterns(len(array), permutations, seed)
    t = t_values(signs[0], flat).reshape(shape)
    flipped = (t_values(signs[i : i + _FLIPS], flat) for i in range(0, len(signs), _FLIPS))
    null = np.array([enhance(row.reshape(shape)).max() for some in flipped for row in some])
    tested = (~np.isnan(array)).sum(0) > 1
    p = share_at_least(null, enhance(t))
    return StatMap(np.where(tested, t, np.nan), np.where(tested, p, np.nan))


def _adjacency(shape: tuple[int, ...], edges: ArrayLike) -> Any:
    from eelbrain import UTS, Categorial  # two seconds to import
    from eelbrain._stats.adjacency import Adjacency

    pairs = np.asarray(edges)
    if pairs.size:
        whole = pairs.ndim == 2 and pairs.shape[1] == 2 and pairs.dtype.kind in "iu"
        if not whole or pairs.min() < 0 or pairs.max() >= shape[0]:
            raise InputError(
                f"edges has shape {pairs.shape}. Give pairs of numbers from 0 to {shape[0] - 1}."
            )
        # In steps: nested, NumPy's overloads keep mypy busy for over 20 minutes.
        apart = pairs[:, 0] != pairs[:, 1]
        ordered = np.sort(pairs[apart], 1)
        pairs = np.unique(ordered, axis=0).astype(np.int64)
    points = Categorial("point", [str(i) for i in range(shape[0])], pairs if pairs.size else "none")
    return Adjacency([points, *(UTS(0, 1, n) for n in shape[1:])])


def _enhancer(adjacency: Any, tail: int, threshold: float | None) -> Callable[[NDArray], NDArray]:
    """From a map of t to each point's TFCE value or, with a threshold, its cluster's mass."""
    from eelbrain._stats.testnd import label_clusters, tfce

    def enhance(t: NDArray) -> NDArray:
        t = t.clip(-_HIGHEST_T, _HIGHEST_T)
        if threshold is None:
            return tfce(t, tail, adjacency)
        labels = label_clusters(t, threshold, tail, adjacency, None)[0]
        masses = np.abs(np.bincount(labels.ravel(), t.ravel()))
        return np.where(labels > 0, masses[labels], 0)

    return enhance
