"""From a listener's sources to the template's."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import mne
import numpy as np
from mne.minimum_norm import InverseOperator
from mne.transforms import apply_trans, invert_transform
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from heschl.core.errors import InputError
from heschl.localise.settings import SpaceSettings
from heschl.localise.template import places
from heschl.study.coordinates import head_to_template


def morph_matrix(
    operator: InverseOperator,
    group: mne.SourceSpaces,
    settings: SpaceSettings,
    anatomy: Path | None,
    what: str,
) -> csr_array:
    """(points, sources)."""
    own = operator["src"]
    subject = own[0].get("subject_his_id")
    if (own.kind == "surface") != (group.kind == "surface") or own.kind == "mixed":
        raise InputError(
            f"{what} has a {own.kind} source space, but spacing is {settings.spacing!r}. "
            "Give millimetres for a volume, and a name such as ico4 for a surface."
        )
    if own.kind == "surface":
        return _on_the_sphere(own, group, subject, settings.template, Path(anatomy or ""))
    in_head = places(own)  # MNE keeps an operator's sources in head coordinates
    if subject is None:
        positions = apply_trans(head_to_template(), in_head)
    else:
        positions = apply_trans(invert_transform(operator["mri_head_t"]), in_head)
        if subject != settings.template:
            if anatomy is None:
                raise InputError(f"{what} is of the MRI {subject!r}. Name its folder in anatomy.")
            positions = apply_trans(mne.read_talxfm(subject, anatomy), positions)
    tree = KDTree(positions)
    distance, nearest = tree.query(places(group))
    near = np.flatnonzero(distance <= 0.9 * np.median(tree.query(positions, 2)[0][:, 1]))
    shape = (len(distance), len(positions))
    return csr_array((np.ones(len(near)), (near, nearest[near])), shape=shape)


def _on_the_sphere(
    own: mne.SourceSpaces, group: mne.SourceSpaces, subject: str, template: str, anatomy: Path
) -> csr_array:
    # MNE would save its morph maps among the user's subjects, so it gets a copy of what it needs.
    with TemporaryDirectory() as copy:
        for name in {subject, template}:
            Path(copy, name, "surf").mkdir(parents=True)
            for side in ("lh", "rh"):
                sphere = Path(name, "surf", f"{side}.sphere.reg")
                shutil.copyfile(anatomy / sphere, copy / sphere)
        vertices = [part["vertno"] for part in group]
        morph = mne.compute_source_morph(own, subject, template, copy, spacing=vertices, warn=False)
    return csr_array(morph.morph_mat)
