"""Recognise tones, hum and clicks, which agree with unrelated sounds of their kind."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from heschl.dsp.audio_fingerprints import FRAME_SIZE, RATE, WINDOW

_MIN_AMPLITUDE = 0.01  # of a segment that is not silent
_MIN_ACTIVE_POWER = 0.01  # of a frame, relative to the loudest
_TONAL_BIN_COUNT = 8  # two tones
_TONAL_POWER_FRACTION = 0.997
_TONAL_FRAME_FRACTION = 0.25  # of the active frames; the others hold onsets and offsets
_CLICK_SAMPLE_COUNT = RATE // 50
_CLICK_ENERGY_FRACTION = 0.95
_MIN_PERIOD, _MAX_PERIOD = RATE // 32, RATE  # samples; a voice drifts within the shorter
_MIN_PERIODIC_CORRELATION = 0.9


def is_distinctive(samples: NDArray[np.float32]) -> bool:
    """Return whether a segment of a sound at `RATE`, whose peak is 1, can identify that sound."""
    if np.abs(samples).max() < _MIN_AMPLITUDE:
        return False
    return not (_is_impulsive(samples) or _is_tonal(samples) or _is_periodic(samples))


def _is_impulsive(samples: NDArray) -> bool:
    """Return whether a few samples hold nearly all the energy."""
    energy = np.sort(np.square(samples))
    return bool(energy[-_CLICK_SAMPLE_COUNT:].sum() >= _CLICK_ENERGY_FRACTION * energy.sum())


def _is_tonal(samples: NDArray) -> bool:
    """Return whether two spectral lines hold nearly all the power in many frames."""
    frames = sliding_window_view(samples, FRAME_SIZE)[:: FRAME_SIZE // 2]
    power = np.sort(np.abs(np.fft.rfft(frames * WINDOW)) ** 2)
    totals, line_totals = power.sum(1), power[:, -_TONAL_BIN_COUNT:].sum(1)
    is_active = totals >= _MIN_ACTIVE_POWER * totals.max()
    is_tonal = line_totals >= _TONAL_POWER_FRACTION * totals
    return bool(is_tonal[is_active].mean() >= _TONAL_FRAME_FRACTION)


def _is_periodic(samples: NDArray) -> bool:
    """Return whether the samples correlate with themselves at a lag of up to half their length."""
    size = 2 << len(samples).bit_length()
    lags = np.arange(_MIN_PERIOD, min(_MAX_PERIOD, len(samples) // 2) + 1)
    power = np.abs(np.fft.rfft(samples.astype(float), size)) ** 2
    envelope = 2 * np.abs(np.fft.ifft(power, size)[lags])
    energy = np.cumsum(np.square(samples, dtype=float))
    head_energy, tail_energy = energy[-1 - lags], energy[-1] - energy[lags - 1]
    norms = np.maximum(np.sqrt(head_energy * tail_energy), energy[-1] / 4)
    return bool(np.any(envelope >= _MIN_PERIODIC_CORRELATION * norms))
