"""The points that the group shares: on the template's cortex, or in a grid inside its skull."""

from pathlib import Path

import mne
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import triu
from scipy.spatial import KDTree

from heschl.formats.spaces import Points
from heschl.localise.settings import SpaceSettings
from heschl.study.coordinates import FSAVERAGE


def template_sources(settings: SpaceSettings, anatomy: Path | None) -> mne.SourceSpaces:
    if isinstance(settings.spacing, str):
        return mne.setup_source_space(
            settings.template, settings.spacing, subjects_dir=anatomy, add_dist=False
        )
    skull = FSAVERAGE / "fsaverage-inner_skull-bem.fif"
    return mne.setup_volume_source_space(pos=settings.spacing, bem=skull, add_interpolator=False)


def places(sources: mne.SourceSpaces) -> NDArray[np.float64]:
    return np.vstack([part["rr"][part["vertno"]] for part in sources])


def points_of(sources: mne.SourceSpaces, template: str) -> Points:
    """Without regions."""
    positions = places(sources)
    vertices = np.concatenate([part["vertno"] for part in sources])
    if sources.kind == "surface":
        hemispheres = np.repeat([0, 1], [part["nuse"] for part in sources])
        names = [f"{'lr'[h]}h{v}" for h, v in zip(hemispheres, vertices, strict=True)]
        adjacent = triu(mne.spatial_src_adjacency(sources), 1)
        kind, edges = "surface", np.column_stack(adjacent.nonzero()).astype(np.int64)
    else:
        hemispheres, names = (positions[:, 0] > 0).astype(np.int64), [f"v{v}" for v in vertices]
        tree = KDTree(positions)
        step = tree.query(positions, 2)[0][:, 1].min()
        kind, edges = (
            "volume",
            np.unique(tree.query_pairs(1.01 * step, output_type="ndarray"), axis=0),
        )
    return Points(kind, template, names, positions, edges, vertices, hemispheres, {})
