"""What a temporal response function predicts."""

import numpy as np
from numpy.typing import NDArray

_ROWS = 2048  # of the lagged matrix at a time


def predict(x: NDArray, weights: NDArray, first_lag: int, rows: NDArray[np.intp]) -> NDArray:
    """Return sum over k of x[t - first_lag - k] @ weights[k], for each t in `rows`.

    `x` is (time, features) and zero outside itself; `weights` is (lags, features, channels).
    The result is (rows, channels), without the intercept.
    """
    lags = first_lag + np.arange(len(weights))
    pad = int(np.abs(lags).max())
    padded = np.pad(x.astype(np.float64), ((pad, pad), (0, 0)))
    flat = weights.reshape(-1, weights.shape[2]).astype(np.float64)
    result = np.empty((len(rows), weights.shape[2]))
    for first in range(0, len(rows), _ROWS):
        lagged = padded[pad + rows[first : first + _ROWS, None] - lags]
        result[first : first + _ROWS] = lagged.reshape(len(lagged), -1) @ flat
    return result
