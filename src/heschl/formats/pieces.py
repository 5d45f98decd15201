"""Pieces: the finished parts of a `trf` stage, which wait in scratch until all are done."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
from numpy.typing import ArrayLike, NDArray

from heschl.core.errors import InputError
from heschl.formats.fits import FitWriter, ListenerFit, read_fit
from heschl.formats.hdf5 import Format

FORMAT = Format("piece", 1)


class Piece(FitWriter):
    """Fits, laid out as in a file of fits, and other arrays that the stage needs later."""

    def fit(self, predictor: str, listener: str) -> ListenerFit:
        return read_fit(self.file, ListenerFit, predictor, listener, "alone")

    def keep(self, name: str, values: ArrayLike) -> None:
        self.file[f"kept/{name}"] = values

    def kept(self, name: str) -> NDArray:
        return self.file[f"kept/{name}"][()]

    def copy_to(self, out: FitWriter) -> None:
        def copy(name: str, item: h5py.HLObject) -> None:
            if isinstance(item, h5py.Dataset):
                out.file[f"predictors/{name}"] = item[()]

        self.file["predictors"].visititems(copy)


@contextmanager
def write_piece(path: Path) -> Iterator[Piece]:
    with FORMAT.create(path) as file:
        file.create_group("predictors")
        yield Piece(file)


@contextmanager
def open_piece(path: Path) -> Iterator[Piece]:
    with FORMAT.open(path) as file:
        yield Piece(file)


def is_whole(path: Path) -> bool:
    try:
        with open_piece(path):
            return True
    except InputError:
        return False
