"""Whether sensor positions are plausible in the head frame, and how far a head has moved."""

from collections.abc import Sequence

import mne
import numpy as np
from mne.transforms import apply_trans
from numpy.typing import NDArray
from scipy.spatial import procrustes
from scipy.spatial.transform import Rotation

from heschl.core.errors import InputError
from heschl.formats.responses import INTRACRANIAL
from heschl.study.channel_names import (
    MEG_TYPES,
    channel_key,
    find_biosemi_montage,
    format_names,
    get_positions,
    get_types,
    read_montage,
)

# Distances are in metres. The centre is that of a sphere fitted to an adult's scalp.
HEAD_CENTRE = np.array([0.0, 0.01, 0.04])
MIN_ELECTRODE_RADIUS, MAX_ELECTRODE_RADIUS = 0.05, 0.14
MIN_MEG_RADIUS, MAX_MEG_RADIUS = 0.06, 0.18
MIN_SCALP_RADIUS, MAX_EXTENT = 0.02, 0.5
MAX_CAP_OFFSET = 0.03
MAX_HELMET_OFFSET = 0.05
# On-scalp sensors may be stored in the head frame, and then the identity transform is correct.
MAX_IDENTITY_OFFSET = 0.015
MAX_HEAD_ROTATION_DEGREES = 60
# Mean angles to the standard positions. MNE's montages reach 14, and a digitised cap 20. A cap in
# an MRI's frame has 25 or more, and so needs the lower limit where no sphere can be fitted.
STANDARD_CAP_ERROR_DEGREES = 17
MAX_SPARSE_CAP_ERROR_DEGREES, MAX_CAP_ERROR_DEGREES = 22, 35
MIN_SPHERE_FIT_POINTS = 16
MIN_STANDARD_FRACTION = 0.75  # of a cap's names that a standard montage must have
MAX_SHAPE_DISPARITY = 0.04  # the squared Procrustes residual, relative to the cap's variance
# Names such as E1 or EEG001 identify one of these only together with the cap's shape.
_NUMBERED_MONTAGES = (
    *(f"GSN-HydroCel-{size}" for size in ("32", "65_1.0", "129", "257")),
    *("EGI_256", "easycap-M10", "mgh60", "mgh70"),
)
_IDEALISED_SPHERE_SHIFT = np.array([0.0, 0.0, 0.04])  # from its centre to the head frame's origin

_MEG_REMEDY = (
    "For KIT in BIDS, add the run's markers file and HeadCoilCoordinates in coordsystem.json. "
    "Otherwise save the recording with its measured dev_head_t, or remove it from source_spaces."
)
_EEG_REMEDY = (
    "Give the positions in electrodes.tsv, with their true EEGCoordinateSystem and "
    "EEGCoordinateUnits in coordsystem.json, or set a montage in the recording."
)


def get_head_transform(info: mne.Info) -> NDArray[np.float64] | None:
    """Return the device-to-head matrix, or None if it is missing or the identity."""
    transform = info["dev_head_t"]
    if transform is None or np.allclose(transform["trans"], np.eye(4), atol=1e-6):
        return None
    return transform["trans"]


def compute_head_movement(first: NDArray, second: NDArray) -> tuple[float, float]:
    """Return the head centre's displacement in mm and the rotation in degrees.

    `first` and `second` are device-to-head matrices.
    """
    movement = second @ np.linalg.inv(first)
    displacement = np.linalg.norm(apply_trans(movement, HEAD_CENTRE) - HEAD_CENTRE)
    return 1000 * float(displacement), _compute_rotation_degrees(movement)


def is_rigid(matrix: NDArray) -> bool:
    rotation = matrix[:3, :3]
    is_orthogonal = np.allclose(rotation @ rotation.T, np.eye(3), atol=0.01)
    return bool(np.isfinite(matrix).all() and is_orthogonal and np.linalg.det(rotation) > 0)


def _compute_rotation_degrees(matrix: NDArray) -> float:
    return float(np.degrees(Rotation.from_matrix(matrix[:3, :3]).magnitude()))


def _compute_sphere_offset(positions: NDArray) -> float | None:
    """Return the distance from HEAD_CENTRE to the centre of a fitted sphere, if one is defined."""
    spans = np.linalg.svd(positions - positions.mean(0), compute_uv=False)
    if len(positions) < MIN_SPHERE_FIT_POINTS or spans[-1] < 0.2 * spans[0]:
        return None
    design = np.column_stack([2 * positions, np.ones(len(positions))])
    solution = np.linalg.lstsq(design, np.square(positions).sum(1))[0]
    return float(np.linalg.norm(solution[:3] - HEAD_CENTRE))


def validate_geometry(info: mne.Info, channels: Sequence[str], source: object) -> None:
    """Refuse `channels` whose positions would misplace sources. Messages begin with `source`."""
    types = get_types(info)
    if others := [name for name in channels if types[name] not in (*MEG_TYPES, "eeg")]:
        raise InputError(
            f"{source}: {format_names(others)} are neither MEG nor scalp EEG, so no source can be "
            "located. Change study.channels, or remove the entry of source_spaces."
        )
    is_missing = np.isnan(get_positions(info, channels)[:, 0])
    if is_missing.any():
        names = format_names(np.array(channels)[is_missing])
        raise InputError(
            f"{source} lacks positions of {names}, so no source can be located. Add them to the "
            "recording or to electrodes.tsv, or mark those channels bad."
        )
    if meg_names := [name for name in channels if types[name] in MEG_TYPES]:
        _validate_helmet(info, meg_names, source)
    if eeg_names := [name for name in channels if types[name] == "eeg"]:
        _validate_cap(compute_cap_positions(info, eeg_names), eeg_names, info, source)


def _validate_helmet(info: mne.Info, names: list[str], source: object) -> None:
    matrix, positions = get_head_transform(info), get_positions(info, names)
    if matrix is None:
        offset = _compute_sphere_offset(positions)
        if info["dev_head_t"] is None or offset is None or offset > MAX_IDENTITY_OFFSET:
            state = "missing" if info["dev_head_t"] is None else "the identity"
            raise InputError(
                f"{source}: the device-to-head transform (dev_head_t) is {state}, so the head's "
                f"position is not known. {_MEG_REMEDY}"
            )
        matrix = np.eye(4)
    if fault := _find_helmet_fault(info, positions, matrix):
        raise InputError(
            f"{source}: the head's position is implausible. By the device-to-head transform "
            f"(dev_head_t), {fault}. {_MEG_REMEDY}"
        )


def _find_helmet_fault(info: mne.Info, positions: NDArray, matrix: NDArray) -> str | None:
    if not is_rigid(matrix):
        return "the head is scaled or mirrored"
    positions = apply_trans(matrix, positions)
    radii = np.linalg.norm(positions - HEAD_CENTRE, axis=1)
    if radii.min() < MIN_MEG_RADIUS or np.median(radii) > MAX_MEG_RADIUS:
        return (
            f"sensors lie {1000 * radii.min():.0f} to {1000 * radii.max():.0f} mm from its centre"
        )
    if (offset := _compute_sphere_offset(positions) or 0) > MAX_HELMET_OFFSET:
        return f"its centre lies {1000 * offset:.0f} mm from the helmet's"
    # MNE numbers on-scalp magnetometers from 8001. Their device axes follow no convention.
    is_on_scalp = any(8000 < channel["coil_type"] < 9000 for channel in info["chs"])
    rotation = _compute_rotation_degrees(matrix)
    if rotation > MAX_HEAD_ROTATION_DEGREES and not is_on_scalp:
        return f"it is rotated by {rotation:.0f} degrees in the helmet"
    return None


def compute_cap_positions(info: mne.Info, names: list[str]) -> NDArray[np.float64]:
    """Return the head-frame positions of the EEG channels `names`.

    EEGLAB and BrainVision store idealised positions on a sphere around the origin, whereas the
    head frame's origin lies between the ears. Such a sphere is shifted.
    """
    positions = get_positions(info, names)
    radii = np.linalg.norm(positions, axis=1)
    if np.ptp(radii) > 0.01 * radii.mean():
        return positions
    error = _compute_standard_error(positions, names, info)
    if error is not None and error <= STANDARD_CAP_ERROR_DEGREES:
        return positions  # the sphere's equator already passes through the ears
    return positions + _IDEALISED_SPHERE_SHIFT


def _compute_standard_error(positions: NDArray, names: list[str], info: mne.Info) -> float | None:
    """Return the mean angle in degrees to the standard positions, or None for an unknown cap."""
    named_montage = find_biosemi_montage(info.ch_names) or "fsaverage_1005"
    keys = [channel_key(name) for name in names]
    for montage_name in (named_montage, *_NUMBERED_MONTAGES):
        montage = read_montage(montage_name)
        indices = [index for index, key in enumerate(keys) if key in montage]
        if len(indices) < MIN_STANDARD_FRACTION * len(names):
            continue
        actual, expected = positions[indices], np.array([montage[keys[i]] for i in indices])
        if montage_name == named_montage or _is_same_shape(actual, expected):
            actual, expected = actual - HEAD_CENTRE, expected - HEAD_CENTRE
            sines = np.linalg.norm(np.cross(actual, expected), axis=1)
            cosines = np.sum(actual * expected, axis=1)
            return float(np.degrees(np.arctan2(sines, cosines).mean()))
    return None


def _is_same_shape(first: NDArray, second: NDArray) -> bool:
    """Whether two point sets agree up to translation, scale, rotation and reflection."""
    if len(first) < MIN_SPHERE_FIT_POINTS or not np.ptp(first, axis=0).any():
        return False
    return bool(procrustes(first, second)[2] < MAX_SHAPE_DISPARITY)


def validate_scale(positions: NDArray, types: Sequence[str], source: object) -> None:
    """Refuse positions in another unit than metres. Their origin and axes are not checked."""
    positions = positions[np.isfinite(positions).all(1)]
    if not len(positions):
        return
    extent = np.ptp(positions, axis=0).max()
    radius = np.linalg.norm(positions, axis=1).max()
    # Depth electrodes can lie at the origin of their frame.
    is_too_small = radius < MIN_SCALP_RADIUS and not set(types) & set(INTRACRANIAL)
    if extent > MAX_EXTENT or is_too_small:
        raise InputError(
            f"{source}: the sensor positions span {1000 * extent:.3g} mm, so their unit is wrong. "
            "Correct the units in coordsystem.json, or the positions in the recording."
        )


def _validate_cap(positions: NDArray, names: list[str], info: mne.Info, source: object) -> None:
    validate_scale(positions, ["eeg"], source)
    radii = np.linalg.norm(positions - HEAD_CENTRE, axis=1)
    error = _compute_standard_error(positions, names, info)
    offset = _compute_sphere_offset(positions)
    max_error = MAX_SPARSE_CAP_ERROR_DEGREES if offset is None else MAX_CAP_ERROR_DEGREES
    is_standard = error is not None and error <= STANDARD_CAP_ERROR_DEGREES
    if not MIN_ELECTRODE_RADIUS < np.median(radii) < MAX_ELECTRODE_RADIUS:
        fault = f"{1000 * np.median(radii):.0f} mm from the head's centre"
    elif error is not None and error > max_error:
        fault = f"on average {error:.0f} degrees from the standard positions of their names"
    elif offset is not None and offset > MAX_CAP_OFFSET and not is_standard:
        fault = f"around a point {1000 * offset:.0f} mm from the head's centre"
    else:
        return
    raise InputError(
        f"{source}: the electrode positions lie {fault}, so they are in another coordinate frame "
        f"or unit. {_EEG_REMEDY}"
    )
