"""Annotations: numbers that go with the words and phones of each soundtrack.

They are kept apart from the soundtracks, so that a new column recomputes no other feature.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from heschl.formats.hdf5 import Format, read_text, require_same, write_text

FORMAT = Format("annotations", 1)
LEVELS = ("words", "phones")
# A missing value is NaN. This stands for text, or for listeners' tables that disagree.
UNUSABLE = np.inf
# The rows of one word differ, and study.token_aggregates does not say how to combine them.
UNAGGREGATED = -np.inf

Values = dict[str, dict[str, NDArray]]  # level, then column: one number for each mark


def write_annotations(
    path: Path, soundtracks: str, values: Sequence[Values], features: list[str]
) -> None:
    with FORMAT.create(path) as file:
        file.attrs["soundtracks"] = soundtracks
        write_text(file, "phone_features", features)
        for i, levels in enumerate(values):
            for level, columns in levels.items():
                group = file.create_group(f"soundtracks/{i}/{level}")
                write_text(group, "columns", list(columns))
                group["values"] = np.array(list(columns.values()), float)


class Annotations:
    def __init__(self, file: h5py.File) -> None:
        self._file = file
        self.phone_features = read_text(file, "phone_features")

    def columns(self, soundtrack: int, level: str) -> dict[str, NDArray]:
        group = self._file[f"soundtracks/{soundtrack}/{level}"]
        return dict(zip(read_text(group, "columns"), group["values"][()], strict=True))


@contextmanager
def open_annotations(path: Path, soundtracks: str) -> Iterator[Annotations]:
    with FORMAT.open(path) as file:
        require_same(path, file.attrs["soundtracks"], soundtracks, "soundtracks")
        yield Annotations(file)
