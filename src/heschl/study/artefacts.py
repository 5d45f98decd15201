"""Finding gross artefacts: windows whose amplitude is far above a channel's typical peak.

Amplitude is measured in three ways, because each is insensitive to another kind of background.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from heschl.study.activity import Activity
from heschl.study.blocks import SampleRange

_MIN_INTERVAL_WINDOWS, _MAX_INTERVAL_WINDOWS = 5, 20  # of an interval with one peak
_MIN_INTERVAL_COUNT = 8  # intervals are shortened to reach this
_MAX_QUARTILE_RATIO = 30  # of the typical peak to the peaks' lower quartile
_EXTENSION_RATIO = 3  # an artefact extends over adjacent windows above this times the typical peak
_SATURATION_RATIO = 6  # of a constant level's distance from the median to the usual distance
_MAX_GAP_WINDOWS = 10  # closer artefacts are merged
_ROUNDING_ERROR = 1e-13  # of a slope, relative to the signal's level


class Detection(NamedTuple):
    start: int  # samples
    stop: int
    channel_indices: list[int]


def detect_artefacts(
    activity: Activity,
    segments: list[SampleRange],
    is_scored: NDArray[np.bool_],
    channel_types: list[str],
    threshold: float,
) -> tuple[list[Detection], NDArray[np.float64]]:
    """Return the artefacts, and each channel's typical peak of slope, which is 0 if unknown.

    Typical peaks come from the windows where `is_scored`: a simulation can be silent elsewhere.
    """
    is_constant = activity.stds == 0
    if not is_scored.any():
        return [], np.zeros(len(is_constant))
    is_sparse = is_constant[:, is_scored].mean(1) > 0.5
    is_gross, is_elevated = np.zeros((2, *is_constant.shape), bool)
    for amplitudes in _iter_amplitudes(activity):
        peaks = _estimate_typical_peaks(amplitudes[:, is_scored], is_sparse, channel_types)
        limits = np.where(peaks > 0, peaks, np.inf)[:, None]
        is_gross |= amplitudes > threshold * limits
        is_elevated |= amplitudes > _EXTENSION_RATIO * limits

    detections = []
    for segment in segments:
        windows = activity.find_windows(*segment)
        starts, stops = activity.starts[windows], activity.stops[windows]
        is_core = is_gross[:, windows] | _detect_saturation(activity, windows)
        for first, last in _find_masked_ranges(is_core, is_core | is_elevated[:, windows]):
            channel_indices = np.flatnonzero(is_core[:, first:last].any(1)).tolist()
            detections.append(Detection(int(starts[first]), int(stops[last - 1]), channel_indices))
    return detections, peaks  # of the last measure, which mains hum does not affect


def _iter_amplitudes(activity: Activity) -> Iterator[NDArray[np.float64]]:
    """Yield each measure of amplitude as (channels, windows). No DC offset affects any."""
    yield activity.stds  # at all frequencies
    tolerance = _ROUNDING_ERROR * np.abs(activity.means)
    drift = np.median(activity.min_slopes + activity.max_slopes, 1, keepdims=True) / 2
    # Without mains hum and any slow drift.
    ranges = activity.max_slopes - activity.min_slopes
    yield np.where(ranges > tolerance, ranges, 0)
    # Without mains hum and linear drift. This is the most sensitive to steps and slow artefacts.
    slopes = np.maximum(activity.max_slopes - drift, drift - activity.min_slopes)
    yield np.where(slopes > tolerance, slopes, 0)


def _estimate_typical_peaks(
    amplitudes: NDArray, is_sparse: NDArray[np.bool_], channel_types: list[str]
) -> NDArray[np.float64]:
    """Return each channel's median over intervals of the interval's largest amplitude.

    Intervals without any change do not count, so the zeros between spikes do not lower it.
    """
    window_count = amplitudes.shape[1]
    interval_length = np.clip(
        window_count // _MIN_INTERVAL_COUNT, _MIN_INTERVAL_WINDOWS, _MAX_INTERVAL_WINDOWS
    )
    interval_starts = np.arange(0, max(1, window_count - interval_length + 1), interval_length)
    peaks = np.sort(np.maximum.reduceat(amplitudes, interval_starts, axis=1))
    last_rank = np.maximum(np.count_nonzero(peaks, axis=1) - 1, 0)
    lower, median, upper = (
        peaks[np.arange(len(peaks)), -1 - depth]
        for depth in (last_rank - last_rank // 4, last_rank - last_rank // 2, last_rank // 4)
    )
    # The limit applies where artefacts fill most intervals. In a sparse channel, the smallest
    # peaks are instead the tails of responses.
    typical = np.where(is_sparse, upper, np.minimum(median, _MAX_QUARTILE_RATIO * lower))
    # The normal part of a channel that is nearly dead elsewhere is no artefact.
    for channel_type in set(channel_types):
        has_type = np.equal(channel_types, channel_type)
        typical[has_type] = np.maximum(typical[has_type], np.median(typical[has_type]))
    return typical


def _detect_saturation(activity: Activity, windows: slice) -> NDArray[np.bool_]:
    """Return the `windows` in which a channel is constant at a level far from its usual ones."""
    is_constant = activity.stds[:, windows] == 0
    is_saturated = np.zeros_like(is_constant)
    for channel in np.flatnonzero(is_constant.any(1) & ~is_constant.all(1)):
        is_varying, means = ~is_constant[channel], activity.means[channel, windows]
        distances = np.abs(means - np.median(means[is_varying]))
        ranges = activity.max_slopes[channel, windows] - activity.min_slopes[channel, windows]
        ranges[1:] = np.maximum(ranges[1:], ranges[:-1])  # a change can be in either's slopes
        usual_distance = max(np.median(distances[is_varying]), 2 * np.median(ranges[is_varying]))
        is_saturated[channel] = ~is_varying & (distances > _SATURATION_RATIO * usual_distance)
    return is_saturated


def _find_masked_ranges(
    is_core: NDArray[np.bool_], is_elevated: NDArray[np.bool_]
) -> list[tuple[int, int]]:
    """Return the ranges of elevated windows that contain a core window of the same channel,
    extended by one window at each end and merged."""
    window_count = is_core.shape[1]
    is_masked = np.zeros(window_count, bool)
    for channel in np.flatnonzero(is_core.any(1)):
        for first, last in _find_true_ranges(is_elevated[channel]):
            if is_core[channel, first:last].any():
                is_masked[max(0, first - 1) : last + 1] = True
    for first, last in _find_true_ranges(~is_masked):
        if first > 0 and last < window_count and last - first < _MAX_GAP_WINDOWS:
            is_masked[first:last] = True
    return _find_true_ranges(is_masked)


def _find_true_ranges(mask: NDArray[np.bool_]) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
