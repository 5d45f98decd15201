"""Responses: what was recorded during each soundtrack, on that soundtrack's time axis."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from heschl.formats.hdf5 import Format, read_text, write_text

FORMAT = Format("responses", 1)
INTRACRANIAL = ("ecog", "seeg", "dbs")
_MAX_PRINTED_CHANNELS = 5


@dataclass(frozen=True)
class Sensors:
    names: list[str]
    types: list[str]  # MNE's: mag, grad, eeg, ecog, seeg, dbs
    positions: NDArray[np.float64]  # (channels, 3) in metres, head frame; NaN where unknown


@dataclass(frozen=True)
class Segment:
    """One hearing of one soundtrack."""

    soundtrack: int
    run: str
    valid: NDArray[np.bool_]  # (time,): recorded, and outside every BAD span and artefact


@dataclass(frozen=True)
class Artefact:
    """An unannotated span of a run that was masked in all channels."""

    run: str  # the recording's file name
    onset: float  # seconds from the recording's first sample, on its own clock
    duration: float
    channels: list[str]  # in which it was detected

    def __str__(self) -> str:
        names = ", ".join(self.channels[:_MAX_PRINTED_CHANNELS])
        if len(self.channels) > _MAX_PRINTED_CHANNELS:
            names += f" and {len(self.channels) - _MAX_PRINTED_CHANNELS} more"
        return f"{self.run} from {self.onset:.1f} s to {self.onset + self.duration:.1f} s ({names})"


@dataclass(frozen=True)
class Listener:
    name: str
    sensors: Sensors
    bad: list[str]  # marked bad or absent in some run, and not among the sensors
    flat: list[str]  # among the sensors, but constant throughout a segment
    segments: list[Segment]
    artefacts: list[Artefact] = field(default_factory=list)

    @cached_property
    def points(self) -> dict[str, str]:
        """Each channel's name in the group."""
        pairs = zip(self.sensors.names, self.sensors.types, strict=True)
        return {name: point_name(self.name, name, kind) for name, kind in pairs}


def point_name(listener: str, channel: str, kind: str) -> str:
    """Electrodes inside two heads are never the same, whatever they are called."""
    return f"sub-{listener}/{channel}" if kind in INTRACRANIAL else channel


class ResponseWriter:
    def __init__(self, file: h5py.File) -> None:
        self._file = file
        self.hash = hashlib.sha256()

    def add_segment(self, listener: str, segment: Segment, data: NDArray) -> None:
        segments = self._file.require_group(f"listeners/{listener}/segments")
        group = segments.create_group(str(len(segments)))
        group.attrs.update(soundtrack=segment.soundtrack, run=segment.run)
        group["valid"] = segment.valid
        group["data"] = stored = np.ascontiguousarray(data, np.float32)
        self.hash.update(stored.data)

    def describe(self, listener: str, sensors: Sensors, bad: list[str], flat: list[str]) -> None:
        group = self._file.require_group(f"listeners/{listener}")
        texts = {"channels": sensors.names, "types": sensors.types, "bad": bad, "flat": flat}
        for name, values in texts.items():
            write_text(group, name, values)
        group["positions"] = sensors.positions

    def add_artefacts(self, listener: str, artefacts: list[Artefact], channels: list[str]) -> None:
        group = self._file.create_group(f"listeners/{listener}/artefacts")
        write_text(group, "run", [artefact.run for artefact in artefacts])
        group["onset"] = np.array([artefact.onset for artefact in artefacts], float)
        group["duration"] = np.array([artefact.duration for artefact in artefacts], float)
        masks = [np.isin(channels, artefact.channels) for artefact in artefacts]
        group["channels"] = np.array(masks, bool).reshape(len(artefacts), len(channels))


@contextmanager
def write_responses(
    path: Path, settings: dict[str, Any], soundtracks: str, simulated: bool
) -> Iterator[ResponseWriter]:
    with FORMAT.create(path) as file:
        yield (writer := ResponseWriter(file))
        digest = writer.hash.hexdigest()
        file.attrs.update(rate=float(settings["rate"]), settings=json.dumps(settings))
        file.attrs.update(soundtracks=soundtracks, simulated=simulated, digest=digest)


class Responses:
    def __init__(self, file: h5py.File) -> None:
        self._file = file
        self.rate = float(file.attrs["rate"])
        self.settings: dict[str, Any] = json.loads(file.attrs["settings"])  # the section `study`
        self.simulated = bool(file.attrs["simulated"])
        self.soundtracks: str = file.attrs["soundtracks"]
        self.digest: str = file.attrs["digest"]

    @cached_property
    def listeners(self) -> list[Listener]:
        return [_listener(name, group) for name, group in self._file["listeners"].items()]

    def data(self, listener: str, segment: int) -> NDArray[np.float32]:
        """(time, channels), in the recording's SI unit."""
        return self._file[f"listeners/{listener}/segments/{segment}/data"][()]


def _listener(name: str, group: h5py.Group) -> Listener:
    sensors = Sensors(
        read_text(group, "channels"), read_text(group, "types"), group["positions"][()]
    )
    stored = [group[f"segments/{i}"] for i in range(len(group["segments"]))]
    segments = [Segment(int(s.attrs["soundtrack"]), s.attrs["run"], s["valid"][()]) for s in stored]
    bad, flat = read_text(group, "bad"), read_text(group, "flat")
    return Listener(name, sensors, bad, flat, segments, _read_artefacts(group, sensors.names))


def _read_artefacts(listener_group: h5py.Group, channels: list[str]) -> list[Artefact]:
    if "artefacts" not in listener_group:  # optional in this version of the format
        return []
    group = listener_group["artefacts"]
    columns = [group[name][()].tolist() for name in ("onset", "duration", "channels")]
    return [
        Artefact(run, onset, duration, list(compress(channels, mask)))
        for run, onset, duration, mask in zip(read_text(group, "run"), *columns, strict=True)
    ]


@contextmanager
def open_responses(path: Path) -> Iterator[Responses]:
    with FORMAT.open(path) as file:
        yield Responses(file)
