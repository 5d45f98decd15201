"""The sensors of all listeners as one set of points, with the regions that the user names."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from heschl.core.errors import InputError, Problems, suggest
from heschl.formats.responses import INTRACRANIAL, Listener
from heschl.formats.spaces import Points

_NEIGHBOUR = 1.7  # times the usual distance to the nearest sensor at another place


def sensor_points(listeners: Sequence[Listener], regions: dict[str, Any]) -> Points:
    known: dict[str, tuple[str, NDArray]] = {}
    for listener in listeners:
        sensors = listener.sensors
        for name, kind, place in zip(
            listener.points.values(), sensors.types, sensors.positions, strict=True
        ):
            known.setdefault(name, (kind, place))
    types, positions = map(np.array, zip(*known.values(), strict=True))
    masks = region_masks(regions, dict(zip(known, types.tolist(), strict=True)))
    sides = (positions[:, 0] > 0).astype(np.int64)
    numbers = np.arange(len(known))
    return Points(
        "sensors", "", list(known), positions, _edges(positions, types), numbers, sides, masks
    )


def region_masks(regions: dict[str, Any], types: dict[str, str]) -> dict[str, NDArray[np.bool_]]:
    """A region lists names, patterns such as MLT*, or types of sensor."""
    problems, masks = Problems(), {}
    for region, patterns in regions.items():
        masks[region] = np.zeros(len(types), bool)
        for pattern in patterns if isinstance(patterns, list) else [patterns]:
            with problems:
                masks[region] |= _matches(pattern, types, f"regions.{region}")
    problems.refuse()
    return masks


def _matches(pattern: object, types: dict[str, str], key: str) -> NDArray[np.bool_]:
    if not isinstance(pattern, str):
        raise InputError(f"{key} has {pattern!r}. List names in quotes, as in ['Fz', 'MLT*'].")

    def fits(text: str) -> bool:
        return fnmatchcase(text.casefold().replace(" ", ""), pattern.casefold().replace(" ", ""))

    # An intracranial electrode is sub-01/G12, and a CTF sensor MLT11-2908.
    found = [
        pattern == kind
        or any(map(fits, (name, name.split("/")[-1], name.rsplit("-", 1)[0] * (kind == "mag"))))
        for name, kind in types.items()
    ]
    if not any(found):
        raise InputError(
            f"{key}: no listener has a good channel {pattern!r}. {suggest(pattern, types)}"
        )
    return np.array(found)


def _edges(positions: NDArray, types: NDArray) -> NDArray[np.int64]:
    """Sensors of one type that lie close together."""
    pairs = [np.empty((0, 2), np.int64)]
    for kind in sorted(set(types.tolist()) - set(INTRACRANIAL)):
        own = np.flatnonzero((types == kind) & np.isfinite(positions).all(1))
        distinct = np.unique(positions[own].round(4), axis=0)
        if len(distinct) > 1:
            usual = np.median(KDTree(distinct).query(distinct, 2)[0][:, 1])
            near = KDTree(positions[own]).query_pairs(_NEIGHBOUR * usual, output_type="ndarray")
            pairs.append(np.unique(own[near], axis=0))
    return np.vstack(pairs)
