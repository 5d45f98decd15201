"""Which points belong to a region: by an atlas's labels, a mask file or a ball."""

from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

import mne
import nibabel
import numpy as np
from numpy.typing import NDArray

from heschl.core.errors import InputError, suggest
from heschl.formats.spaces import Points
from heschl.localise.settings import Ball, SpaceSettings
from heschl.study.files import study_file
from heschl.study.settings import StudySettings


class Regions:
    def __init__(
        self, points: Points, settings: SpaceSettings, study: StudySettings, anatomy: Path | None
    ) -> None:
        self._points, self._settings, self._study, self._anatomy = points, settings, study, anatomy

    def mask(self, parts: list[str | Ball], key: str) -> NDArray[np.bool_]:
        masks = []
        for part in parts:
            masks.append(self._part(part, key))
            if not masks[-1].any():
                raise InputError(
                    f"{key}: no source lies in {part}. Enlarge it, or space them finer."
                )
        return np.any(masks, axis=0)

    def _part(self, part: str | Ball, key: str) -> NDArray[np.bool_]:
        if isinstance(part, Ball):
            distance = np.linalg.norm(self._points.positions * 1000 - part.centre, axis=1)
            return distance <= part.radius + 1e-3
        if part.casefold().endswith((".nii", ".nii.gz", ".mgz")):
            return np.nan_to_num(self._sample(study_file(self._study, part))) > 0
        if part.casefold().endswith(".label"):
            return self._label(mne.read_label(study_file(self._study, part)), key)
        if self._anatomy is None:
            raise InputError(f"{key}: the label {part!r} needs an atlas. Set anatomy.")
        found = [
            mask
            for name, mask in self._atlas.items()
            if fnmatchcase(name.casefold(), part.casefold())
        ]
        if not found:
            raise InputError(
                f"{key}: {self._settings.atlas} has no {part!r}. {suggest(part, self._atlas)}"
            )
        return np.any(found, axis=0)

    def _label(self, label: mne.Label, key: str) -> NDArray[np.bool_]:
        if self._points.kind != "surface":
            raise InputError(f"{key}: a .label file needs a surface. Give a NIfTI mask instead.")
        side = self._points.hemispheres == (label.hemi == "rh")
        return side & np.isin(self._points.vertices, label.vertices)

    def _sample(self, path: Path) -> NDArray:
        """An image in the template's space, at the voxel nearest to each point."""
        image = nibabel.funcs.squeeze_image(nibabel.load(path))
        if len(image.shape) != 3:
            raise InputError(f"{path} has the shape {image.shape}. Give one volume.")
        to_voxels = np.linalg.inv(image.affine)
        voxels = np.rint(mne.transforms.apply_trans(to_voxels, self._points.positions * 1000))
        inside = np.all((voxels >= 0) & (voxels < image.shape), axis=1)
        values = np.zeros(len(voxels))
        values[inside] = np.asarray(image.dataobj)[tuple(voxels[inside].astype(int).T)]
        return values

    @cached_property
    def _atlas(self) -> dict[str, NDArray[np.bool_]]:
        template, atlas = self._settings.template, self._settings.atlas
        if self._points.kind == "surface":
            labels = mne.read_labels_from_annot(template, atlas, subjects_dir=self._anatomy)
            return {label.name: self._label(label, atlas) for label in labels}
        codes = self._sample(Path(self._anatomy or "", template, "mri", f"{atlas}+aseg.mgz"))
        present = set(codes.tolist()) - {0}
        return {
            name: codes == n for name, n in mne.read_freesurfer_lut()[0].items() if n in present
        }
