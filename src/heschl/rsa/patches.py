"""Which points make up each searchlight. Positions and radii are in metres."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra, reverse_cuthill_mckee
from scipy.spatial import KDTree

Patches = list[NDArray[np.intp]]
# A grid's points lie exactly on a radius of whole steps, and files hold them as float32.
_BOUNDARY = 1 + 1e-5
_SOURCES = 256  # of shortest paths at a time


def in_space(positions: NDArray, radius: float) -> Patches:
    """The points within a straight-line distance of each, the boundary included."""
    near = KDTree(positions).query_ball_point(positions, radius * _BOUNDARY, return_sorted=True)
    return [np.array(patch, np.intp) for patch in near]


def on_surface(positions: NDArray, edges: NDArray, mask: NDArray, radius: float) -> Patches:
    """The same along the `edges`, (edges, 2), of a mesh. Paths may leave the mask.

    Only points of the mask are centres and members, and they are numbered within it.
    """
    first, second = np.unique(np.sort(edges, axis=1), axis=0).T.astype(np.int32)
    lengths = np.linalg.norm(positions[first] - positions[second], axis=1)
    mesh = csr_array((lengths, (first, second)), shape=(len(positions),) * 2)
    inside, patches = np.flatnonzero(mask), []
    for start in range(0, len(inside), _SOURCES):
        centres = inside[start : start + _SOURCES]
        distances = dijkstra(mesh, directed=False, indices=centres, limit=radius * _BOUNDARY)
        patches += [np.flatnonzero(np.isfinite(row)) for row in distances[:, inside]]
    return patches


def neighbourhoods(patches: Patches, most: int) -> Patches:
    """Split the patches' numbers into groups of at most `most` that overlap much."""
    if len(patches) <= most:
        return [np.arange(len(patches))]
    members, ends = np.concatenate(patches), np.cumsum([0, *map(len, patches)])
    contains = csr_array((np.ones(len(members), bool), members, ends))
    order = reverse_cuthill_mckee((contains @ contains.T).tocsr(), symmetric_mode=True)
    return np.array_split(order.astype(np.intp), -(-len(patches) // most))
