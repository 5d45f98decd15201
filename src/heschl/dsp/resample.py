"""Band-limited resampling onto a grid that may start at any time."""

from functools import lru_cache
from math import ceil, floor

import numpy as np
from numpy.typing import NDArray

CROSSINGS = 16  # of the sinc on each side; flat to 80% of the lower Nyquist frequency
_BLOCK = 64  # output samples for each matrix product


def resample(values: NDArray, rate: float, start: float, new_rate: float, count: int) -> NDArray:
    """Evaluate a signal at ``start + k / new_rate`` for `count` k, with no delay and no aliasing.

    `values` is (time, columns), sampled at ``i / rate`` and continued by its end values.
    MNE's and SciPy's resamplers start at the first sample and round the ratio of the rates,
    so they can neither anchor a grid to a trigger nor follow 600.615 Hz without drift.
    """
    result = np.empty((count, values.shape[1]))
    for first in range(0, count, _BLOCK):
        position = round((start + first / new_rate) * rate, 6)
        offsets, kernel = _kernel(round(position % 1, 6), rate / new_rate)
        rows = floor(position) + offsets
        if rows[0] >= 0 and rows[-1] < len(values):  # a view, which saves the copy
            near = values[rows[0] : rows[-1] + 1]
        else:
            near = values[np.clip(rows, 0, len(values) - 1)]
        result[first : first + _BLOCK] = kernel[: count - first] @ near
    return result


@lru_cache(maxsize=32)
def _kernel(phase: float, step: float) -> tuple[NDArray, NDArray]:
    """Input offsets, and the Blackman-windowed sinc of each output in a block."""
    stretch = max(step, 1)
    half = ceil(CROSSINGS * stretch)
    offsets = np.arange(-half, ceil(_BLOCK * step) + half + 1)
    distance = (offsets - phase - step * np.arange(_BLOCK)[:, None]) / stretch
    angle = np.pi * np.clip(distance / CROSSINGS, -1, 1)
    kernel = np.sinc(distance) * (0.42 + 0.5 * np.cos(angle) + 0.08 * np.cos(2 * angle))
    return offsets, kernel / kernel.sum(1, keepdims=True)
