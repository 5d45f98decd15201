"""Maps: each listener's held-out correlations at every point of a space."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from heschl.formats.hdf5 import Format, read_text, require_same, write_text
from heschl.formats.spaces import Points, read_points, write_points

FORMAT = Format("maps", 1)
_SCORES = ("alone", "unique", "null")


@dataclass(frozen=True)
class Maps:
    """By predictor, the means over folds. NaN stands where a listener lacks a point."""

    points: Points
    listeners: list[str]
    alone: dict[str, NDArray] = field(default_factory=dict)  # (listeners, points): rho_cv
    unique: dict[str, NDArray] = field(default_factory=dict)  # likewise; none for the baseline
    # (shifts, listeners, points): unique_rho once shifted, where it was refitted at the sensors
    null: dict[str, NDArray] = field(default_factory=dict)


def write_maps(path: Path, protocol: str, maps: Maps) -> None:
    with FORMAT.create(path) as file:
        file.attrs["protocol"] = protocol
        write_points(file.create_group("points"), maps.points)
        write_text(file, "listeners", maps.listeners)
        for score in _SCORES:
            values = {name: rho.astype(np.float32) for name, rho in getattr(maps, score).items()}
            file.create_group(score).update(values)


def read_maps(path: Path, protocol: str) -> Maps:
    with FORMAT.open(path) as file:
        require_same(path, file.attrs["protocol"], protocol, "fits")
        scores = [{n: rho[()].astype(float) for n, rho in file[s].items()} for s in _SCORES]
        return Maps(read_points(file["points"]), read_text(file, "listeners"), *scores)
