"""Soundtracks: continuous stretches of what listeners heard, with silence around them."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cached_property, partial
from math import ceil
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from heschl.core.audio import Sound
from heschl.dsp.audio_rate import at_rate
from heschl.dsp.shared_audio import AudioMatch, AudioMatches
from heschl.formats.hdf5 import Format, read_text, write_text
from heschl.formats.memo import Memo

FORMAT = Format("soundtracks", 1)
_RESAMPLED = Memo(2**28)  # by content, so that it serves any file
_RECURS = 10  # seconds; longer clips are seldom in two soundtracks

# Seconds. The margins leave real silence under the widest lag window, -0.5 to 2 s.
SCORED_AFTER = 1.0
LEAD = 2.0
TAIL = SCORED_AFTER + 0.5


@dataclass(frozen=True)
class Clip:
    """One presentation of a stimulus."""

    key: str  # digest of the sound or, in a study without audio, the label
    label: str
    onset: float  # seconds
    duration: float
    skip: float = 0.0  # how far into the stimulus it starts
    whole: float = 0.0  # the length of the stimulus's file; 0 without audio

    @property
    def offset(self) -> float:
        return self.onset + self.duration


@dataclass(frozen=True)
class Mark:
    """A word or a phone."""

    label: str
    onset: float
    duration: float  # 0 where unknown


@dataclass(frozen=True)
class Soundtrack:
    clips: tuple[Clip, ...]  # by onset; the first starts at LEAD
    words: tuple[Mark, ...] = ()  # by onset, where known
    phones: tuple[Mark, ...] = ()

    @property
    def duration(self) -> float:
        return max(clip.offset for clip in self.clips) + TAIL

    def length(self, rate: float) -> int:
        return first_sample(self.duration, rate)

    def scored(self, rate: float) -> NDArray[np.bool_]:
        """Which samples lie from a sound's onset to a second after its offset."""
        mask = np.zeros(self.length(rate), bool)
        for clip in self.clips:
            mask[
                first_sample(clip.onset, rate) : first_sample(clip.offset + SCORED_AFTER, rate)
            ] = 1
        return mask


_TABLES: dict[str, type] = {"clips": Clip, "words": Mark, "phones": Mark}


def first_sample(time: float, rate: float) -> int:
    """The first sample at or after a time, allowing for rounding error."""
    return ceil(round(time * rate, 6))


def write_soundtracks(
    path: Path,
    tracks: Sequence[Soundtrack],
    sounds: Iterable[tuple[str, Sound]],
    gain: float,
    matches: AudioMatches | None = None,
) -> None:
    with FORMAT.create(path) as file:
        file.attrs.update(digest=digest(tracks), gain=gain)
        audio = file.create_group("audio")
        for key, sound in sounds:
            audio.create_dataset(key, data=sound.samples).attrs["rate"] = sound.rate
        for i, track in enumerate(tracks):
            for name, kind in _TABLES.items():
                group = file.create_group(f"soundtracks/{i}/{name}")
                for field in fields(kind):
                    column = [getattr(row, field.name) for row in getattr(track, name)]
                    if field.type is str:
                        write_text(group, field.name, column)
                    else:
                        group[field.name] = np.array(column, float)
        if matches:
            _write_matches(file.create_group("matches"), matches)


def _write_matches(group: h5py.Group, matches: AudioMatches) -> None:
    write_text(group, "key", [key for key, spans in matches.items() for _ in spans])
    rows = [match for spans in matches.values() for match in spans]
    write_text(group, "source", [match.source for match in rows])
    for name in ("start", "stop", "shift"):
        group[name] = np.array([getattr(match, name) for match in rows], float)


def _read_rows(group: h5py.Group, kind: type) -> tuple:
    columns = [
        read_text(group, field.name) if field.type is str else group[field.name][()].tolist()
        for field in fields(kind)
    ]
    return tuple(kind(*row) for row in zip(*columns, strict=True))


def digest(tracks: Sequence[Soundtrack]) -> str:
    """Carried by every later file, so that files of different studies are never combined."""
    return hashlib.sha256(repr(list(tracks)).encode()).hexdigest()


class Soundtracks:
    def __init__(self, file: h5py.File) -> None:
        self._file = file
        self.digest: str = file.attrs["digest"]
        self.has_audio = len(file["audio"]) > 0
        self.path = Path(file.filename)

    @cached_property
    def tracks(self) -> list[Soundtrack]:
        groups = self._file["soundtracks"]
        return [
            Soundtrack(*(_read_rows(groups[f"{i}/{name}"], k) for name, k in _TABLES.items()))
            for i in range(len(groups))
        ]

    @cached_property
    def matches(self) -> AudioMatches:
        """The audio that the sounds share. The file has no such table if they share none."""
        matches: dict[str, list[AudioMatch]] = {}
        if (group := self._file.get("matches")) is not None:
            starts, stops, shifts = (group[n][()].tolist() for n in ("start", "stop", "shift"))
            rows = map(AudioMatch, starts, stops, read_text(group, "source"), shifts, strict=True)
            for key, match in zip(read_text(group, "key"), rows, strict=True):
                matches.setdefault(key, []).append(match)
        return matches

    def render(self, track: Soundtrack, rate: int) -> NDArray[np.float32]:
        """The waveform at the standard speech level. Clips that overlap are mixed."""
        audio = np.zeros(track.length(rate), np.float32)
        for clip in track.clips:
            key, play = (clip.key, clip.skip, clip.duration, rate), partial(self._play, clip, rate)
            samples = _RESAMPLED.get(key, play) if clip.duration <= _RECURS else play()
            start = round(clip.onset * rate)
            audio[start : start + len(samples)] += samples
        audio *= self._file.attrs["gain"]
        return audio

    def _play(self, clip: Clip, rate: int) -> NDArray[np.float32]:
        stored = self._file["audio"][clip.key]
        own = int(stored.attrs["rate"])
        played = stored[round(clip.skip * own) : round((clip.skip + clip.duration) * own)]
        return at_rate(played, own, rate)


@contextmanager
def open_soundtracks(path: Path) -> Iterator[Soundtracks]:
    with FORMAT.open(path) as file:
        yield Soundtracks(file)
