"""The lag window in whole samples."""

import math

from heschl.core.errors import InputError

_MOST = 5001  # the widest window that the settings allow, at the highest rate
_ROUNDING = 1e-6  # samples; 0.29 * 100 is 28.999999999999996


def lag_samples(fs: float, tmin: float, tmax: float) -> range:
    """Return every k with ``tmin <= k / fs <= tmax``."""
    if not (math.isfinite(fs + tmin + tmax) and fs > 0):
        raise InputError(f"fs={fs}, tmin={tmin}, tmax={tmax}: give finite values and fs > 0.")
    lags = range(math.ceil(tmin * fs - _ROUNDING), math.floor(tmax * fs + _ROUNDING) + 1)
    if not lags:
        raise InputError(f"No sample at {fs} Hz lies from tmin={tmin} to tmax={tmax} s. Widen it.")
    if len(lags) > _MOST:
        raise InputError(
            f"tmin={tmin} to tmax={tmax} s is {len(lags)} lags at {fs} Hz, and the limit is "
            f"{_MOST}. Give the window in seconds, or shorten it."
        )
    return lags
