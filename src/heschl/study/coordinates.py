"""Positions from BIDS sidecars: electrodes.tsv, coordsystem.json and KIT marker files."""

import re
from pathlib import Path
from typing import Any

import mne
import numpy as np
from mne.transforms import Transform, als_ras_trans, apply_trans, get_ras_to_neuromag_trans
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from heschl.core.errors import InputError
from heschl.core.tables import read_table
from heschl.study import sidecars
from heschl.study.channel_names import ELECTRODE_TYPES, channel_key, get_types

FSAVERAGE = Path(mne.__file__).parent / "data" / "fsaverage"  # the subset that MNE ships
HEAD_RADIUS = 0.095  # metres
MAX_MARKER_ERROR = 0.01  # metres
_METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001}
_HEAD_SYSTEMS = ("captrak", "elektaneuromag", "neuromagelektamegin", "chietiitab")
_ALS_SYSTEMS = ("ctf", "4dbti", "kityokogawa", "eeglab", "eeglab-hj")  # anterior, left, superior
_TEMPLATE_SYSTEM = re.compile("fsaverage.*|mni.*|talairach")
_LANDMARK_NAMES = (("nas", "nasion", "nz", "fidnz"), ("lpa", "fidt9"), ("rpa", "fidt10"))
Points = dict[str, NDArray[np.float64]]  # by channel key


def head_to_template() -> Transform:
    """Head coordinates rest on the nasion and the ears, so this roughly fits any adult."""
    return mne.read_trans(FSAVERAGE / "fsaverage-trans.fif", verbose="error")


def apply_electrodes(info: mne.Info, path: Path) -> str | None:
    """Set electrode positions from the electrodes.tsv of the recording at `path`, if it has one.

    Return why the positions are not in the head frame, or None if they are.
    """
    names = [name for name, kind in get_types(info).items() if kind in ELECTRODE_TYPES]
    if not names or (table := _find_electrodes(path)) is None:
        return None
    metadata = _read_coordsystem(table)
    prefix = _get_prefix(metadata)
    if prefix is None:
        raise InputError(
            f"{table} has no coordsystem.json with EEGCoordinateSystem or iEEGCoordinateSystem. "
            "Add one."
        )
    points = _read_electrodes(table)
    if not points:  # BIDS requires the table for intracranial recordings, so it may be all n/a
        return None
    if not points.keys() & set(map(channel_key, names)):
        raise InputError(f"{table} names no electrode of the recording. Correct its names.")
    system = str(metadata[f"{prefix}CoordinateSystem"])
    scale = _compute_scale(points, metadata.get(f"{prefix}CoordinateUnits"), table)
    points = {key: scale * point for key, point in points.items()}
    transform = _compute_landmark_transform(points)
    for group in ("AnatomicalLandmark", "Fiducials"):
        if transform is None and metadata.get(f"{group}CoordinateSystem", system) == system:
            transform = _compute_landmark_transform(_parse_points(metadata, group, table))
    if transform is None:
        transform = _get_system_transform(system)
    used_names = set(names)
    for channel in info["chs"]:
        if channel["ch_name"] in used_names:
            point = points.get(channel_key(channel["ch_name"]), np.full(3, np.nan))
            channel["loc"][:3] = point if transform is None else apply_trans(transform, point)
            channel["loc"][3:] = 0  # the reference electrode's position is not known
    if transform is None:
        return (
            f"{table} is in the coordinate system {system!r}, whose relation to the head is not "
            "known. Give NAS, LPA and RPA in AnatomicalLandmarkCoordinates of its coordsystem.json."
        )
    return None


def _find_electrodes(path: Path) -> Path | None:
    """Of the same electrodes in several coordinate systems, prefer one with a known transform."""
    tables = sidecars.list_applicable(path, "electrodes.tsv", ("space",))
    if not tables:
        return None
    precedence = sidecars.compute_precedence(tables[-1], ("space",))
    tables = [t for t in tables if sidecars.compute_precedence(t, ("space",)) == precedence]
    if len({frozenset(sidecars.parse_entities(t).keys() - {"space"}) for t in tables}) > 1:
        names = " and ".join(table.name for table in tables)
        raise InputError(f"{names} all apply to {path}. Keep one for each space.")

    def rank_system(table: Path) -> tuple[bool, bool, bool]:
        metadata = _read_coordsystem(table)
        system = str(metadata.get(f"{_get_prefix(metadata)}CoordinateSystem", "pixels")).casefold()
        is_head_system = system in _HEAD_SYSTEMS + _ALS_SYSTEMS
        return is_head_system, bool(_TEMPLATE_SYSTEM.fullmatch(system)), system != "pixels"

    return max(tables, key=rank_system)


def _read_coordsystem(path: Path) -> dict[str, Any]:
    """Merge the files that apply to `path`, or else read the only one that has a `space`."""
    files = sidecars.list_applicable(path, "coordsystem.json")
    spatial_files = sidecars.list_applicable(path, "coordsystem.json", ("space",))
    return sidecars.read_metadata(files or (spatial_files if len(spatial_files) == 1 else []))


def _get_prefix(metadata: dict[str, Any]) -> str | None:
    return next((p for p in ("EEG", "iEEG", "MEG") if f"{p}CoordinateSystem" in metadata), None)


def _read_electrodes(table: Path) -> Points:
    """Return the positions that are known, in the table's unit."""
    sidecars.validate_fetched(table)
    points: Points = {}
    for row in read_table(table, ["name", "x", "y", "z"]):
        if any(row[axis].casefold() in ("", "nan") for axis in "xyz"):
            continue
        point = np.array([row.number(axis) for axis in "xyz"])
        if point.any() and (points.setdefault(channel_key(row["name"]), point) != point).any():
            raise InputError(f"{row.where} gives {row['name']} a second position. Keep one.")
    return points


def _compute_scale(points: Points, unit: Any, source: Path) -> float:
    """Return the factor that converts `points` to metres."""
    radii = np.linalg.norm(list(points.values()), axis=1)
    if np.allclose(radii, 1, atol=0.02):  # a unit sphere, whatever unit is declared
        return HEAD_RADIUS
    if unit in (None, "n/a"):  # the units are a factor of ten apart, and heads are not
        errors = {s: abs(np.log(s * np.median(radii) / HEAD_RADIUS)) for s in (1.0, 0.01, 0.001)}
        return min(errors, key=errors.__getitem__)
    if str(unit).casefold() not in _METRES_PER_UNIT:
        raise InputError(f"{source} is in {unit!r}. Give m, cm or mm in its coordsystem.json.")
    return _METRES_PER_UNIT[unit.casefold()]


def _parse_points(metadata: dict[str, Any], group: str, source: Path) -> Points:
    """Return `<group>Coordinates` of a coordsystem.json in metres."""
    coordinates = metadata.get(f"{group}Coordinates")
    if not isinstance(coordinates, dict):
        return {}
    try:
        points = {channel_key(k): np.array(v, float).reshape(3) for k, v in coordinates.items()}
    except TypeError, ValueError:
        raise InputError(
            f"{group}Coordinates is {coordinates} in the coordsystem.json of {source}. "
            "Give three numbers for each point."
        ) from None
    points = {key: p for key, p in points.items() if np.isfinite(p).all() and p.any()}
    if not points:
        return {}
    scale = _compute_scale(points, metadata.get(f"{group}CoordinateUnits"), source)
    return {key: scale * point for key, point in points.items()}


def _compute_landmark_transform(points: Points) -> NDArray[np.float64] | None:
    """Return the transform to the head frame, if `points` include the nasion and both ears."""
    keys = [next((name for name in names if name in points), "") for names in _LANDMARK_NAMES]
    if not all(keys):
        return None
    nasion, left, right = (points[key] for key in keys)
    if not np.cross(right - left, nasion - left).any():
        return None
    return get_ras_to_neuromag_trans(nasion, left, right)


def _get_system_transform(system: str) -> NDArray[np.float64] | None:
    if system.casefold() in _HEAD_SYSTEMS:
        return np.eye(4)
    if system.casefold() in _ALS_SYSTEMS:
        return als_ras_trans
    if _TEMPLATE_SYSTEM.fullmatch(system.casefold()):
        return np.linalg.inv(head_to_template()["trans"])
    return None


def fit_head_transform(path: Path) -> Transform | None:
    """Fit the device-to-head transform of the recording at `path` to its KIT markers, if any."""
    files = _find_markers(path)
    if not files:
        return None
    try:
        # As in MNE, measurements before and after a run are averaged.
        markers = np.mean([mne.io.kit.read_mrk(file) for file in files], axis=0)
    except Exception as error:  # MNE raises whatever the file's bytes lead to
        names = ", ".join(map(str, files))
        raise InputError(f"The markers in {names} cannot be read ({error!r}). Fix them.") from error
    markers = apply_trans(als_ras_trans, markers)
    coils = _read_coils(path, len(markers))
    rotation, _ = Rotation.align_vectors(coils - coils.mean(0), markers - markers.mean(0))
    matrix = np.eye(4)
    matrix[:3, :3] = rotation.as_matrix()
    matrix[:3, 3] = coils.mean(0) - rotation.apply(markers.mean(0))
    distance = np.linalg.norm(apply_trans(matrix, markers) - coils, axis=1).max()
    if distance > MAX_MARKER_ERROR:
        raise InputError(
            f"The markers in {files[0]} lie up to {1000 * distance:.0f} mm from the digitised head "
            f"coils, over the limit of {1000 * MAX_MARKER_ERROR:g} mm. Check the order and the "
            "unit of HeadCoilCoordinates in coordsystem.json."
        )
    return Transform("meg", "head", matrix)


def _find_markers(path: Path) -> list[Path]:
    """MNE-BIDS names markers with `acq-pre`, `acq-post`, `acq-run01` or `acq-run01pre`."""
    entities = sidecars.parse_normalised_entities(path)
    files_by_key_count: dict[int, list[Path]] = {}
    for file in sorted(path.parent.glob("sub-*_markers.*", case_sensitive=False)):
        labels = sidecars.parse_normalised_entities(file)
        if match := re.fullmatch(r"(?:run(\d+))?(?:pre|post)?", labels.get("acq", "")):
            labels.pop("acq", None)
            if match[1]:
                labels["run"] = sidecars.normalise_label(match[1])
        if labels.items() <= entities.items() and file.suffix != ".json":
            files_by_key_count.setdefault(len(labels), []).append(file)
    return files_by_key_count[max(files_by_key_count)] if files_by_key_count else []


def _read_coils(path: Path, coil_count: int) -> NDArray[np.float64]:
    """Return the digitised head coils in the head frame, (coil_count, 3)."""
    metadata = _read_coordsystem(path)
    points = _parse_points(metadata, "HeadCoil", path) or _read_stylus_points(path)
    system = metadata.get("HeadCoilCoordinateSystem")
    if metadata.get("AnatomicalLandmarkCoordinateSystem", system) == system:
        points = _parse_points(metadata, "AnatomicalLandmark", path) | points
    # Landmarks come first: MNE-BIDS labels head-frame coordinates of KIT recordings as ALS.
    transform = _compute_landmark_transform(points)
    if transform is None:
        transform = _get_system_transform(str(system))
    keys = [f"coil{index + 1}" for index in range(coil_count)]
    if transform is None or not points.keys() >= set(keys):
        raise InputError(
            f"{path} has markers, but no digitised head coils. Give NAS, LPA, RPA and "
            f"{', '.join(keys)} in HeadCoilCoordinates of its coordsystem.json."
        )
    return apply_trans(transform, [points[key] for key in keys])


def _read_stylus_points(path: Path) -> Points:
    """Read the Polhemus FastSCAN file that MNE-BIDS copies to `acq-ELP_headshape.pos`."""
    files = sidecars.list_applicable(path, "headshape.pos", ("acq",))
    files = [file for file in files if sidecars.parse_normalised_entities(file).get("acq") == "elp"]
    if not files:
        return {}
    keys = ["nas", "lpa", "rpa", *(f"coil{index}" for index in range(1, 6))]
    try:
        millimetres = np.loadtxt(files[-1], comments="%").reshape(len(keys), 3)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{files[-1]} does not hold {len(keys)} points ({error}). "
            "Give HeadCoilCoordinates in coordsystem.json instead."
        ) from None
    return dict(zip(keys, millimetres / 1000, strict=True))
