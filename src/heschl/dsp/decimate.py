"""A long FIR filter at a fraction of the signal's rate, where only low frequencies are wanted."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

ANTIALIAS_TAPS = 20  # in samples of the lower rate
_BLOCK = 2**20  # values at a time


def filter_and_decimate(values: NDArray, taps: NDArray, step: int, out: NDArray) -> NDArray:
    """Fill `out` with every `step`th sample of (channels, time) after a symmetric FIR filter.

    With a step of 1 this is MNE's `filter_data`, and `out` may be `values`. Otherwise it is
    exact to about 1e-6 up to 30% of the new rate, and nothing aliases into that range.
    """
    from scipy.signal import oaconvolve  # a second to import, and `check` does not need it

    # The filter is decimated like the signal, and their convolution is then a short one.
    margin = (len(taps) // 2 // step + ANTIALIAS_TAPS) * step
    short = step * _decimate([np.pad(taps, margin - len(taps) // 2)[None]], step)
    count = max(1, _BLOCK // (values.shape[1] + 2 * margin))
    for rows in (slice(first, first + count) for first in range(0, len(values), count)):
        signal = _decimate(_mirrored(values[rows], margin), step)
        out[rows] = oaconvolve(signal, short, "valid", axes=1)
    return out


def _mirrored(values: NDArray, margin: int) -> list[NDArray]:
    """Return the parts of `values` padded as in MNE: by odd reflection, and then with zeros."""
    size = min(margin, values.shape[1] - 1)
    before = 2 * values[:, :1] - values[:, size:0:-1]
    after = 2 * values[:, -1:] - values[:, -2 : -size - 2 : -1]
    zeros = np.zeros((len(values), margin - size))
    return [zeros, before, values, after, zeros]


def _decimate(sections: list[NDArray], step: int) -> NDArray:
    """Return every `step`th sample of the concatenated `sections`, after anti-aliasing.

    The signal is zero outside them. They are concatenated here so that they are copied once.
    """
    if step == 1:
        return np.hstack(sections)
    channels, length = len(sections[0]), sum(section.shape[1] for section in sections)
    width = ANTIALIAS_TAPS * step
    leading_zeros = np.zeros((channels, width // 2))
    trailing_zeros = np.zeros((channels, width + -(length + width // 2) % width))
    rows = np.hstack([leading_zeros, *sections, trailing_zeros])
    parts = rows.reshape(channels, -1, width) @ _kernel(step)
    result = parts[:, :-1, :ANTIALIAS_TAPS] + parts[:, 1:, ANTIALIAS_TAPS:]
    return result.reshape(channels, -1)[:, : -(-length // step)]


@cache
def _kernel(step: int) -> NDArray[np.float64]:
    """What a row of samples adds to the outputs of its own row, and to those of the row before."""
    width = ANTIALIAS_TAPS * step
    taps = np.sinc(np.arange(-width // 2, width // 2 + 1) / step) * np.kaiser(width + 1, 12)
    matrix = np.zeros((2 * width, ANTIALIAS_TAPS))
    for i in range(ANTIALIAS_TAPS):
        matrix[i * step : i * step + width + 1, i] = taps / taps.sum()
    return np.hstack(np.split(matrix, 2))
