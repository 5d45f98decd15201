"""Epochs: each listener's mean response to each labelled item, such as a word."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from heschl.formats.hdf5 import Format, read_text, require_same, write_text
from heschl.formats.responses import Sensors

FORMAT = Format("epochs", 1)


@dataclass(frozen=True)
class Presentations:
    """What went into a listener's epochs: one value for each time that an item was heard."""

    item: NDArray[np.intp]  # its number among the file's items
    soundtrack: NDArray[np.intp]
    onset: NDArray[np.float64]  # seconds on the soundtrack
    run: NDArray[np.intp]
    clock: NDArray[np.float64]  # seconds, with the listener's runs laid end to end


@dataclass(frozen=True)
class Listener:
    name: str
    sensors: Sensors
    scales: NDArray[np.float64]  # (channels,): the RMS of the channel's type; 0 if it is flat
    heard: Presentations
    dropped: int  # presentations that touch a BAD span or an end of the recording


@dataclass(frozen=True)
class Header:
    rate: int
    tmin: float  # sample i stands for the interval from tmin + i / rate, and lies at its middle
    tmax: float
    simulated: bool
    soundtracks: str
    left_out: int  # items that too few listeners have, or that are too rare


class Epochs:
    def __init__(self, file: h5py.File) -> None:
        self._file, self.path = file, Path(file.filename).absolute()
        stored = {f.name: np.asarray(file.attrs[f.name]).item() for f in fields(Header)}
        self.header = Header(**stored)
        self.items = read_text(file, "items")

    @property
    def listeners(self) -> list[Listener]:
        return [
            Listener(
                name,
                Sensors(read_text(own, "channels"), read_text(own, "types"), own["positions"][()]),
                own["scales"][()],
                Presentations(*(own[f"heard/{f.name}"][()] for f in fields(Presentations))),
                int(own.attrs["dropped"]),
            )
            for name, own in self._file["listeners"].items()
        ]

    @property
    def digest(self) -> str:
        """Of what was heard, which is all that machine states depend on."""
        digest = hashlib.sha256(repr([self.header.soundtracks, self.items]).encode())
        for heard in (listener.heard for listener in self.listeners):
            digest.update(np.stack([heard.item, heard.soundtrack, heard.onset]).tobytes())
        return digest.hexdigest()

    def data(self, listener: str, samples: slice) -> NDArray[np.float32]:
        """(samples, the items that it heard, channels), in the recording's SI unit."""
        return self._file[f"listeners/{listener}/data"][samples]

    def add(self, listener: Listener, data: NDArray[np.float32]) -> None:
        group = self._file.create_group(f"listeners/{listener.name}")
        group.attrs["dropped"] = listener.dropped
        write_text(group, "channels", listener.sensors.names)
        write_text(group, "types", listener.sensors.types)
        group.update(positions=listener.sensors.positions, scales=listener.scales, data=data)
        group.create_group("heard").update(vars(listener.heard))


@contextmanager
def write_epochs(path: Path, header: Header, items: list[str]) -> Iterator[Epochs]:
    with FORMAT.create(path) as file:
        file.attrs.update(vars(header))
        write_text(file, "items", items)
        yield Epochs(file)


@contextmanager
def open_epochs(path: Path, soundtracks: str | None = None) -> Iterator[Epochs]:
    with FORMAT.open(path) as file:
        if soundtracks:
            require_same(path, file.attrs["soundtracks"], soundtracks, "soundtracks")
        yield Epochs(file)
