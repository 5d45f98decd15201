"""How the phones' model RDMs lie to each other, and whether features describe that."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist, squareform
from sklearn.manifold import smacof
from sklearn.metrics import davies_bouldin_score


@dataclass(frozen=True)
class Structure:
    similarity: NDArray[np.float64]  # (windows, phones, phones): Spearman's rho
    # (windows, features), and NaN for a feature that all phones have
    davies_bouldin: NDArray[np.float64]
    eta_squared: NDArray[np.float64]


def spearman_matrix(ranked: NDArray) -> NDArray[np.float64]:
    """(phones, phones), from the `ranks` of their RDMs."""
    return (exact := ranked.astype(float)) @ exact.T


def structure(similarity: NDArray, features: NDArray[np.bool_]) -> Structure:
    """`features` is (features, phones). Each splits the phones into two classes."""
    index, eta = np.full((2, len(similarity), len(features)), np.nan)
    for w, points in enumerate(map(_points, similarity)):
        for f, has in enumerate(features):
            if has.any() and not has.all():
                index[w, f] = davies_bouldin_score(points, has)
                within = sum(points[side].var(0).sum() * side.mean() for side in (has, ~has))
                eta[w, f] = 1 - within / points.var(0).sum()
    return Structure(similarity, index, eta)


def _points(similarity: NDArray) -> NDArray[np.float64]:
    """(phones, phones), by principal axis: points as far apart as the ranked RDMs are."""
    centred = similarity - similarity.mean(0)
    values, vectors = np.linalg.eigh(centred - centred.mean(1, keepdims=True))
    return (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1]


def scaling(similarity: NDArray) -> tuple[NDArray[np.float64], float]:
    """Metric MDS of 1 - rho: (phones, 2), and how its distances correlate with those."""
    distances = squareform(1 - similarity, checks=False)
    plane, _ = smacof(squareform(distances), init=_points(similarity)[:, :2], n_init=1, eps=1e-9)
    return plane, float(np.corrcoef(pdist(plane), distances)[0, 1])
