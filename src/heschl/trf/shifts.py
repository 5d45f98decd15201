"""Circular shifts that keep all of a predictor but its timing.

Only scored samples move, so none of the predictor is lost to the silence around a soundtrack. A
soundtrack moves alike whenever it is heard. Soundtracks too short to be shifted within themselves,
such as single words, are joined into one ring, so that each gets the features of others.
"""

from collections.abc import Callable, Sequence
from itertools import count, islice

import numpy as np
from numpy.typing import NDArray

from heschl.core.errors import InputError
from heschl.dsp.shared_audio import AudioMatches
from heschl.formats.positions import audio_positions
from heschl.formats.soundtracks import Soundtrack

_SHORT = 4  # lag windows
_STEP = (3 - 5**0.5) / 2  # its multiples fill the unit interval evenly, however many are taken
_PROBES = 31


class Shifts:
    """A `number` of shifts by at least `window` samples either way, alike for all predictors."""

    def __init__(
        self,
        tracks: Sequence[Soundtrack],
        rate: float,
        window: int,
        number: int,
        matches: AudioMatches | None = None,
    ) -> None:
        self._window = window
        self._rows = [np.flatnonzero(track.scored(rate)) for track in tracks]
        self._rings: list[list[int]] = [[]]
        size = 0
        for n in sorted(range(len(tracks)), key=lambda n: len(self._rows[n])):
            if min(size, len(self._rows[n])) >= _SHORT * window:
                self._rings.append([])
            self._rings[-1].append(n)
            size += len(self._rows[n])
        if size <= 2 * window:
            raise InputError(
                f"The study's different stimuli give {size / rate:g} s, too little to shift a "
                "predictor by more than the lag window. Shorten trf.tmin to trf.tmax."
            )
        self._ring_of = {n: ring for ring in self._rings for n in ring}
        positions = audio_positions(tracks, rate, spacing=window, matches=matches)
        audio = [np.concatenate([positions[n][self._rows[n]] for n in r]) for r in self._rings]
        # Where a passage recurs in a ring, some shifts lay it on itself. Those are passed over.
        usual = np.median([self._realigned(audio, (i + 1) * _STEP % 1) for i in range(_PROBES)])
        fractions = (i * _STEP % 1 for i in count(1))
        apart = (f for f in fractions if self._realigned(audio, f) <= usual + 0.01)
        self._fractions = list(islice(apart, number))

    def apply(self, values: Callable[[int], NDArray], soundtrack: int, shift: int) -> NDArray:
        """One soundtrack's (time, features) under a shift. `values` gives any soundtrack's own."""
        ring = self._ring_of[soundtrack]
        starts = np.cumsum([0, *(len(self._rows[n]) for n in ring)])
        rows, size = self._rows[soundtrack], int(starts[-1])
        offset = self._offset(self._fractions[shift], size)
        source = (starts[ring.index(soundtrack)] + np.arange(len(rows)) - offset) % size
        owner = np.searchsorted(starts, source, "right") - 1
        result = values(soundtrack).copy()
        for i in np.unique(owner):
            theirs = self._rows[ring[i]][source[owner == i] - starts[i]]
            result[rows[owner == i]] = values(ring[i])[theirs]
        return result

    def _offset(self, fraction: float, size: int) -> int:
        return self._window + round(fraction * (size - 2 * self._window))

    def _realigned(self, rings: list[NDArray], fraction: float) -> float:
        """The share of samples that land within the lag window of the same audio."""
        near = sum(
            np.sum(
                np.abs(np.roll(audio, self._offset(fraction, len(audio))) - audio) < self._window
            )
            for audio in rings
        )
        return float(near / sum(map(len, rings)))
