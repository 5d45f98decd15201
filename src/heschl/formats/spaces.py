"""Source spaces: the points that a group shares, and each listener's way to them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from heschl.formats.hdf5 import Format, read_text, write_text

FORMAT = Format("space", 1)
_ARRAYS = ("positions", "edges", "vertices", "hemispheres")
_SPARSE = ("data", "indices", "indptr")


@dataclass(frozen=True)
class Points:
    kind: str  # surface, volume or sensors
    template: str  # the FreeSurfer subject; "" for sensors
    names: list[str]
    positions: NDArray[np.float64]  # (points, 3) in metres: the template's MRI frame, or the head's
    edges: NDArray[np.int64]  # (edges, 2): neighbours on the mesh or the grid
    vertices: NDArray[np.int64]  # (points,): as MNE's source estimates number them
    hemispheres: NDArray[np.int64]  # (points,): 0 left, 1 right
    regions: dict[str, NDArray[np.bool_]]  # each (points,)


@dataclass(frozen=True)
class Inverse:
    channels: list[str]
    # (sources, components, channels): one component across the cortex, or three in a volume
    kernel: NDArray
    morph: csr_array  # (points, sources); a row sums to 1, or is empty where no source is near


def write_points(group: h5py.Group, points: Points) -> None:
    group.attrs.update(kind=points.kind, template=points.template)
    write_text(group, "names", points.names)
    group.update({name: getattr(points, name) for name in _ARRAYS})
    write_text(group, "region_names", list(points.regions))
    group["regions"] = np.array(list(points.regions.values()), bool)


def read_points(group: h5py.Group) -> Points:
    regions = dict(zip(read_text(group, "region_names"), group["regions"][()], strict=True))
    texts = group.attrs["kind"], group.attrs["template"], read_text(group, "names")
    return Points(*texts, **{name: group[name][()] for name in _ARRAYS}, regions=regions)


def write_space(path: Path, points: Points, inverses: Iterable[tuple[str, Inverse]]) -> None:
    with FORMAT.create(path) as file:
        write_points(file.create_group("points"), points)
        for listener, inverse in inverses:
            group = file.create_group(f"listeners/{listener}")
            write_text(group, "channels", inverse.channels)
            group["kernel"] = inverse.kernel.astype(np.float32)
            group.update({f"morph/{name}": getattr(inverse.morph, name) for name in _SPARSE})


class Space:
    def __init__(self, file: h5py.File) -> None:
        self._file = file
        self.points = read_points(file["points"])
        self.listeners = list(file["listeners"])

    def inverse(self, listener: str) -> Inverse:
        group = self._file[f"listeners/{listener}"]
        kernel = group["kernel"][()].astype(np.float64)
        parts = tuple(group[f"morph/{name}"][()] for name in _SPARSE)
        morph = csr_array(parts, shape=(len(self.points.names), len(kernel)))
        return Inverse(read_text(group, "channels"), kernel, morph)


@contextmanager
def open_space(path: Path) -> Iterator[Space]:
    with FORMAT.open(path) as file:
        yield Space(file)
