"""Gammatone bands and their acoustic edges.

These are Eelbrain's `gammatone_bank` and `edge_detector`, which the tests hold them to, recast as
float32 matrix products. One product takes a filter through the 16 samples of a frame. The audio
is cut into lanes of 128 frames that go through it side by side, so most arrays here are
(frames of a lane, lanes).
"""

from functools import cache
from math import ceil
from typing import NamedTuple

import numpy as np
from gammatone.filters import erb_point, make_erb_filters
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from heschl.dsp.level import FLOOR_RMS

AUDIO_RATE = 16_000
FRAME_RATE = 1000  # frame i ends at i / FRAME_RATE
CHANNELS = 256
LOWEST, HIGHEST = 20, 5000  # Hz

_HOP = AUDIO_RATE // FRAME_RATE
_ORDER, _STATE = 4, 8  # complex one-pole filters in a row, and the real numbers that they hold
_MEMORY = 22  # time constants, after which a filter's response is down to float32's rounding
_LANE = 128  # frames; the narrowest filter's memory, and longer than any window below
_CONTEXT = 3 * _LANE  # frames that fill the filters, then the windows, then the edges' delays
_STRETCH = 128 * _LANE - _CONTEXT
_SPACING, _FEWEST = 3, 11  # channels that one filter may stand for, and filters in a band
_GROUP = 16  # channels at a time, which stay in the processor's cache
_SATURATION, _DELAYS, _ROWS = 30, 40, 16


def bands_and_edges(audio: NDArray, bands: int) -> NDArray[np.float32]:
    """Return (frames, 2 * bands): log energy, then edges, each summed over adjacent channels."""
    count = len(audio) // _HOP
    result = np.empty((count, 2, bands), np.float32)
    frequencies, band, weights = _sampled(bands)
    for first in range(0, count, _STRETCH):
        own = result[first : first + _STRETCH]
        lanes = _lanes(audio, first - _CONTEXT, _CONTEXT + len(own))
        totals = np.zeros((bands, 2, _LANE, lanes.shape[1]), np.float32)
        for start in range(0, len(frequencies), _GROUP):
            filters = _filters(frequencies[start : start + _GROUP])
            for i, (wholes, ends) in enumerate(_energies(lanes, filters), start):
                level = _log_rms(wholes, ends, _window(frequencies[i]))
                totals[band[i], 0] += weights[i] * level
                totals[band[i], 1] += weights[i] * _edges(level)
        own[:] = totals.T.reshape(-1, 2, bands)[_CONTEXT : _CONTEXT + len(own)]
    return result.reshape(count, 2 * bands)


def _sampled(bands: int) -> tuple[tuple, ...]:
    """Return the frequency of each filter, its band, and how many channels it stands for.

    Nine channels fit into one's bandwidth, so the midpoint rule gives a wide band's sum from fewer.
    """
    filters = []
    for band in range(bands):
        (channels,) = np.nonzero(np.arange(CHANNELS) * bands // CHANNELS == band)
        count = min(len(channels), max(_FEWEST, ceil(len(channels) / _SPACING)))
        weight = len(channels) / count
        places = channels[0] - 0.5 + weight * (np.arange(count) + 0.5)
        filters += [(f, band, weight) for f in erb_point(LOWEST, HIGHEST, 1 - places / CHANNELS)]
    return tuple(zip(*filters, strict=True))


def _lanes(audio: NDArray, first: int, frames: int) -> NDArray[np.float32]:
    """Return (samples of a lane, lanes) from frame `first` on, in units of the floor."""
    start = (first - 1) * _HOP + 1
    samples = np.zeros(ceil(frames / _LANE) * _LANE * _HOP, np.float32)
    heard = audio[max(0, start) : start + len(samples)]
    samples[max(0, -start) :][: len(heard)] = heard / FLOOR_RMS
    # The offset keeps decaying filters out of denormal numbers, which are very slow.
    return np.ascontiguousarray(samples.reshape(-1, _LANE * _HOP).T) + np.float32(1e-7)


def _window(frequency: float) -> int:
    """The samples in two cycles."""
    return ceil(2 / frequency * AUDIO_RATE)


class _Filters(NamedTuple):
    """Matrices for each channel of a group."""

    recall: NDArray[np.float32]  # from the last samples of a lane to the state after them
    step: NDArray[np.float32]  # from a frame's samples and the state to the next state and output
    shares: NDArray[np.float32]  # of a frame's squares: all, and those that a window starts with


@cache
def _filters(frequencies: tuple[float, ...]) -> _Filters:
    """Slaney's gammatone filter is the real part of gain / (1 - pole / z)^4."""
    design = make_erb_filters(AUDIO_RATE, np.array(frequencies))
    radius = np.sqrt(design[:, 8, None])
    pole = radius * np.exp(2j * np.pi * np.array(frequencies)[:, None] / AUDIO_RATE)
    gain = (design[:, :1] / (1 - radius)) ** _ORDER / design[:, 9:]

    # Column j of each matrix is what follows if input j alone is 1.
    samples, real, imaginary = np.split(np.eye(_HOP + _STATE), [_HOP, _HOP + _ORDER])
    stages, outputs = list(real + 1j * imaginary), []
    for value in samples:
        for k in range(_ORDER):
            stages[k] = value = pole * stages[k] + (1 - radius) * value
        outputs.append(gain * value.real)
    step = np.stack([*np.real(stages), *np.imag(stages), *outputs], axis=1)

    recall = [step[:, :_STATE, :_HOP]]
    while len(recall) < min(_LANE, _MEMORY / -np.log(radius.max()) / _HOP):
        recall.insert(0, step[:, :_STATE, _HOP:] @ recall[0])

    windows = np.array([_window(frequency) for frequency in frequencies])[:, None]
    ends = np.arange(_HOP) >= _HOP - windows % _HOP
    shares = np.stack([np.ones_like(ends), ends], axis=1) / windows[..., None]
    matrices = np.concatenate(recall, axis=2), step, shares
    return _Filters(*(matrix.astype(np.float32) for matrix in matrices))


def _energies(lanes: NDArray[np.float32], filters: _Filters) -> NDArray[np.float32]:
    """Return (channels, 2, frames of a lane, lanes): the `shares` of the squared output."""
    count, (channels, _, past) = lanes.shape[1], filters.recall.shape
    # Each has a frame's samples, then the state, then the output.
    now, then = np.zeros((2, channels, 2 * _HOP + _STATE, count), np.float32)
    recalled = filters.recall.reshape(-1, past) @ lanes[-past:, :-1]
    now[:, _HOP:-_HOP, 1:] = recalled.reshape(channels, _STATE, -1)
    result = np.empty((channels, 2, _LANE, count), np.float32)
    for frame, samples in enumerate(lanes.reshape(_LANE, _HOP, count)):
        now[:, :_HOP] = samples
        np.matmul(filters.step, now[:, :-_HOP], out=then[:, _HOP:])
        output = then[:, -_HOP:]
        np.matmul(filters.shares, np.square(output, out=output), out=result[:, :, frame])
        now, then = then, now
    return result


def _with_past(values: NDArray[np.float32], frames: int) -> NDArray[np.float32]:
    """Put the last `frames` of the lane before on top of each lane."""
    result = np.zeros((frames + _LANE, values.shape[1]), np.float32)
    result[:frames, 1:], result[frames:] = values[_LANE - frames :, :-1], values
    return result


def _log_rms(wholes: NDArray, ends: NDArray, window: int) -> NDArray[np.float32]:
    """log(1 + the root mean square over the `window` samples up to each frame)."""
    frames = window // _HOP
    total, wholes = _with_past(ends, frames)[:_LANE], _with_past(wholes, frames)
    for first in range(1, frames + 1):
        total += wholes[first : first + _LANE]
    return np.log(np.sqrt(total, out=total) + 1, out=total)


@cache
def _units() -> tuple[NDArray[np.float32], float]:
    """Return the delays of a short and a long unit for `_ROWS` frames, and their weight.

    Each stands for five of Eelbrain's ten, whose inputs differ too little to saturate differently.
    """
    taus, lags = np.linspace(3, 5, 10), np.arange(_DELAYS)[::-1, None]
    delays = np.exp(-lags / taus) * lags / taus**2 / (2 * _SATURATION)
    contrast = np.diff(np.exp(-(np.arange(-5, 6) ** 2) / 8))
    weights = np.maximum([contrast, -contrast], 0)
    matrix = np.zeros((2, 1, _ROWS, _ROWS + _DELAYS - 1), np.float32)
    for row in range(_ROWS):
        matrix[:, 0, row, row : row + _DELAYS] = weights @ delays.T / weights[0].sum()
    return matrix, float(weights[0].sum())


def _edges(level: NDArray[np.float32]) -> NDArray[np.float32]:
    """Fishbach et al. (2001): saturating units with short delays minus those with long ones."""
    delays, weight = _units()
    past = _with_past(level, _DELAYS - 1)
    shape = _LANE // _ROWS, delays.shape[-1], level.shape[1]
    inputs = delays @ as_strided(past, shape, (_ROWS * past.strides[0], *past.strides))
    short, long = np.tanh(inputs, out=inputs).reshape(2, *level.shape)
    return weight * np.maximum(short - long, 0)
