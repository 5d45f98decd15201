"""Features of each soundtrack, from any source. Once aligned, they are called predictors."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from heschl.formats.hdf5 import Format, read_text, require_same, write_text

FORMAT = Format("features", 1)


@dataclass(frozen=True)
class FeatureSet:
    name: str
    columns: list[str]
    rate: float
    start: float  # the true time of the first frame on the soundtrack, in seconds
    definition: dict[str, Any]  # the settings that it was made with


class Features:
    def __init__(self, file: h5py.File) -> None:
        self._file = file

    @property
    def sets(self) -> list[FeatureSet]:
        return [
            FeatureSet(
                name,
                read_text(group, "columns"),
                float(group.attrs["rate"]),
                float(group.attrs["start"]),
                json.loads(group.attrs["definition"]),
            )
            for name, group in self._file.items()
        ]

    def values(self, name: str, soundtrack: int) -> NDArray[np.float32]:
        """(frames, columns)."""
        return self._file[f"{name}/values/{soundtrack}"][()]

    def add(self, features: FeatureSet, soundtrack: int, values: NDArray) -> None:
        """Append frames to those that the soundtrack has so far."""
        key, width = f"{features.name}/values/{soundtrack}", values.shape[1]
        if (stored := self._file.get(key)) is None:
            if features.name not in self._file:
                group = self._file.create_group(features.name)
                definition = json.dumps(features.definition)
                group.attrs.update(rate=features.rate, start=features.start, definition=definition)
                write_text(group, "columns", features.columns)
            shapes = {"maxshape": (None, width), "chunks": (max(1, 8192 // width), width)}
            stored = self._file.create_dataset(key, (0, width), np.float32, **shapes)
        stored.resize(len(stored) + len(values), axis=0)
        stored[-len(values) :] = np.asarray(values, np.float32)


@contextmanager
def write_features(path: Path, soundtracks: str) -> Iterator[Features]:
    with FORMAT.create(path) as file:
        file.attrs["soundtracks"] = soundtracks
        yield Features(file)


@contextmanager
def open_features(path: Path, soundtracks: str) -> Iterator[Features]:
    with FORMAT.open(path) as file:
        require_same(path, file.attrs["soundtracks"], soundtracks, "soundtracks")
        yield Features(file)
