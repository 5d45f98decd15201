"""Varying what a network hears in training, on the log spectra."""

from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from heschl.nets.frontend import FRAME_RATE, FrontEnd
from heschl.train.settings import TrainSettings

_NOISE = 120 * FRAME_RATE  # frames, from which every stretch of noise is taken
_DB = np.log(10) / 10
_MASK_FRAMES = 10


def vary(spectrum: NDArray, settings: TrainSettings, rng: np.random.Generator) -> NDArray:
    """Change a clip's tempo, the length of its speaker's vocal tract, and its microphone."""
    frames, bands = spectrum.shape
    draws = rng.uniform(-1, 1, 6)
    count = max(1, round(frames * (1 + settings.tempo * draws[0])))
    spectrum = _interpolate(spectrum, np.arange(count) * ((frames - 1) / max(1, count - 1)))
    place, shift, curves = _shapes(bands)
    shifted = (place + settings.warp * draws[1] * shift).clip(0, bands - 1)
    spectrum = _interpolate(spectrum.T, shifted).T
    spectrum += (curves @ draws[2:] * (settings.gain_db * _DB)).astype(np.float32)
    return spectrum


@cache
def _shapes(bands: int) -> tuple[NDArray, NDArray, NDArray]:
    """Return each band's number, its shift for a unit of warp, and the microphones' curves."""
    # Both band scales are linear at the bottom and logarithmic above, so a vocal tract that
    # scales all frequencies shifts the upper bands alike, by about a third of them per unit.
    place = np.arange(bands)
    curves = np.cos(np.pi * np.outer(place / bands, range(4))) / [1, 2, 3, 4]
    return place, bands / 3 * np.tanh(3 * place / bands), curves


def _interpolate(rows: NDArray, positions: NDArray) -> NDArray:
    rows, below = np.ascontiguousarray(rows), positions.astype(int)
    low, result = rows.take(below, 0), rows.take(below + 1, 0, mode="clip")
    result -= low
    result *= (positions - below).astype(np.float32)[:, None]
    result += low
    return result


class Ear:
    """Turns log spectra into a network's input, over the noise that it always hears."""

    def __init__(self, frontend: FrontEnd) -> None:
        self._frontend, self.device = frontend, frontend.mean.device
        noise = frontend.noise(_NOISE, torch.Generator().manual_seed(0))
        self._noise = frontend.power(noise.to(self.device))[0]

    def power(self, spectra: NDArray, rngs: list[np.random.Generator]) -> Tensor:
        """`spectra` is (batch, frames, bands), with a generator for each row."""
        starts = torch.tensor([int(rng.integers(_NOISE)) for rng in rngs])
        frames = (starts[:, None] + torch.arange(spectra.shape[1])) % _NOISE
        noise = self._noise.index_select(0, frames.flatten().to(self.device)).view(spectra.shape)
        return noise.add_(torch.from_numpy(spectra).to(self.device).exp())

    def hear(self, spectra: NDArray, rngs: list[np.random.Generator], masks: float = 0) -> Tensor:
        """`masks` is the mean share of the frames, and of the bands, that is hidden."""
        features = self._frontend(self.power(spectra, rngs))
        if not masks:
            return features
        keep = np.ones(spectra.shape, np.float32)
        for row, rng in zip(keep, rngs, strict=True):
            frames, bands = row.shape
            for start in rng.integers(frames, size=rng.poisson(2 * masks * frames / _MASK_FRAMES)):
                row[start : start + rng.integers(_MASK_FRAMES + 1)] = 0
            for start in rng.integers(bands, size=2):
                row[:, start : start + round(rng.uniform(0, masks * bands))] = 0
        return features * torch.from_numpy(keep).to(self.device)
