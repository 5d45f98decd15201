"""Statistics of a signal in consecutive windows of about 100 ms."""

from functools import cache
from math import ceil

import numpy as np
from numpy.typing import NDArray

_HOP_RATE = 50  # Hz, at most, of the slopes
_HOPS_PER_WINDOW = 5
_KAISER_BETA = 10  # over four hops, this attenuates mains hum and its harmonics by 70 dB
_GROUP_VALUES = 2**17  # channels x samples that fit in the processor's cache


def compute_window_length(sampling_rate: float) -> int:
    return _HOPS_PER_WINDOW * ceil(sampling_rate / _HOP_RATE)


def compute_window_statistics(values: NDArray, window_length: int) -> NDArray[np.float64]:
    """Return the mean, SD, minimum slope and maximum slope as (4, channels, windows).

    `values` is (channels, time), and its last window may be incomplete. A slope is the change
    of the low-passed signal over one hop. It extends into the next window, so the windows
    without a complete successor repeat the slopes before them. The SD of a constant is exactly 0.
    """
    channel_count, sample_count = values.shape
    complete_count, remainder = divmod(sample_count, window_length)
    result = np.zeros((4, channel_count, complete_count + bool(remainder)))
    if complete_count:
        group_size = max(1, _GROUP_VALUES // sample_count)
        for first in range(0, channel_count, group_size):
            rows = slice(first, first + group_size)
            windows = values[rows, : sample_count - remainder]
            windows = windows.reshape(-1, complete_count, window_length)
            result[:2, rows, :complete_count] = _compute_moments(windows)
            result[2:, rows, : complete_count - 1] = _compute_slope_limits(windows)
    if complete_count > 1:
        result[2:, :, complete_count - 1 :] = result[2:, :, complete_count - 2, None]
    if remainder:
        result[0, :, -1] = values[:, -remainder:].mean(1)
        result[1, :, -1] = _compute_moments(values[:, -window_length:])[1]
    return result


def _compute_moments(windows: NDArray) -> tuple[NDArray, NDArray]:
    """Return the mean and SD along the last axis."""
    length = windows.shape[-1]
    shifted = windows - windows[..., :1]  # so that a DC offset costs no precision
    mean = shifted @ np.full(length, 1 / length)
    variance = np.vecdot(shifted, shifted) / length - mean**2
    return windows[..., 0] + mean, np.sqrt(np.maximum(variance, 0))


def _compute_slope_limits(windows: NDArray) -> tuple[NDArray, NDArray]:
    """Return the minimum and maximum of the slopes that start in each window but the last."""
    terms = _create_slope_kernel(windows.shape[-1]) @ windows.mT
    slopes = terms[:, :_HOPS_PER_WINDOW, :-1] + terms[:, _HOPS_PER_WINDOW:, 1:]
    return slopes.min(1), slopes.max(1)


@cache
def _create_slope_kernel(window_length: int) -> NDArray[np.float64]:
    """Return a window's weights in its own slopes, stacked on those in the previous window's."""
    hop = window_length // _HOPS_PER_WINDOW
    lowpass = np.kaiser(window_length - hop, _KAISER_BETA)
    taps = (np.pad(lowpass, (hop, 0)) - np.pad(lowpass, (0, hop))) / lowpass.sum()
    rows = [np.pad(taps, (shift, window_length - shift)) for shift in range(0, window_length, hop)]
    return np.vstack(np.hsplit(np.array(rows), 2))
